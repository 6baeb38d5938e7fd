"""Builds the TLS context from the trusted CAs. Verification cannot be turned off."""

import logging
import os
import re
import shutil
import ssl
import subprocess
import threading
from functools import lru_cache
from pathlib import Path

from connectors.config.reader import SiteConf, read_properties
from connectors.http.credentials import get_credentials, load_ca_certificates

_TRUSTSTORE_KEY = "ssl.client.truststore"
_PEM_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\s")
_KEYTOOL_TIMEOUT_S = 30

_cache_lock = threading.Lock()


def get_tls_context(site: SiteConf | None) -> ssl.SSLContext:
    """Return a context that trusts the system's CAs, and the CA file or else `site`'s truststore.

    Modification times are part of the cache keys, so a replaced file is read again.
    """
    ca_file = get_credentials().ca_file
    ca_paths = [Path(path) for path in (ca_file, os.environ.get("REQUESTS_CA_BUNDLE")) if path]
    with _cache_lock:
        pem = _read_client_truststore(site) if site and not ca_file else ""
        return _create_context(tuple((path, _get_mtime(path)) for path in ca_paths), pem)


@lru_cache(maxsize=2)
def _create_context(paths_and_mtimes: tuple[tuple[Path, float], ...], pem: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Java accepts the CAs without key usage that `openssl req` creates, so clusters have them.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    for path, _ in paths_and_mtimes:
        load_ca_certificates(path, context)
    if pem:
        context.load_verify_locations(cadata=pem)
    return context


def _get_mtime(path: Path | str) -> float:
    return os.path.getmtime(path) if os.path.exists(path) else 0


def _read_client_truststore(site: SiteConf) -> str:
    """Return the certificates of the truststore that ssl-client.xml names, as PEM."""
    conf_path = site.directory / site.get("hadoop.ssl.client.conf")
    if not os.access(conf_path, os.R_OK):
        return ""
    values = {**site.values, **read_properties(conf_path).values}
    client_conf = SiteConf(values, site.finals, site.directory)
    truststore = client_conf.get(f"{_TRUSTSTORE_KEY}.location")
    if not os.path.isfile(truststore):  # vendors' files name one whether or not it exists
        return ""
    password = client_conf.get(f"{_TRUSTSTORE_KEY}.password")
    return _export_certificates(truststore, password, _get_mtime(truststore))


@lru_cache(maxsize=2)
def _export_certificates(truststore: str, password: str, mtime: float) -> str:
    """Return the certificates in a JKS or PKCS12 `truststore` as PEM, using Java's keytool."""
    keytool = shutil.which("keytool", path=f"{os.environ.get('JAVA_HOME', '/usr')}/bin")
    command = [keytool or "keytool", "-list", "-rfc", "-keystore", truststore]
    if password:
        command += ["-storepass:env", "STORE_PASSWORD"]  # every user can read a command line
    try:
        listing = subprocess.run(
            command,
            env={**os.environ, "STORE_PASSWORD": password},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_KEYTOOL_TIMEOUT_S,
            start_new_session=True,  # so that it cannot prompt on the terminal
        ).stdout.decode(errors="replace")
    except OSError, subprocess.TimeoutExpired:
        listing = ""
    certificates = _PEM_CERTIFICATE.findall(listing)
    if not certificates:
        logging.getLogger(__name__).warning("keytool lists no certificate in %s", truststore)
    return "".join(certificates)
