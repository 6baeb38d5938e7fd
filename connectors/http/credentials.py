"""Holds the Kerberos identity, trusted CA and request rate of this process."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path

from simulator.errors import ConfigurationError

CA_VARIABLE = "MRTUNE_CA_FILE"

_KEYTAB_VERSIONS = (b"\x05\x01", b"\x05\x02")


@dataclass(frozen=True)
class Credentials:
    """Without a `keytab`, Kerberos tickets come from the user's ticket cache."""

    principal: str | None = None
    keytab: Path | None = None
    ca_file: Path | None = None
    requests_per_second: float = 100  # to all services together

    def check(self) -> None:
        """Raise ConfigurationError if `keytab` or `ca_file` is unusable. Contacts no server."""
        if self.keytab:
            try:
                with self.keytab.open("rb") as file:
                    version = file.read(2)
            except OSError as error:
                raise ConfigurationError(
                    f"cannot read the keytab {self.keytab}: {error.strerror}"
                ) from None
            if version not in _KEYTAB_VERSIONS:
                raise ConfigurationError(f"{self.keytab} is not a keytab")
        if self.ca_file:
            load_ca_certificates(self.ca_file, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))


_configured_credentials: Credentials | None = None


def set_credentials(credentials: Credentials | None) -> None:
    """Use `credentials` for all later requests. None restores those of the environment."""
    global _configured_credentials
    _configured_credentials = credentials


def get_credentials() -> Credentials:
    if _configured_credentials:
        return _configured_credentials
    ca_file = os.environ.get(CA_VARIABLE)
    return Credentials(ca_file=Path(ca_file).expanduser() if ca_file else None)


def load_ca_certificates(path: Path, context: ssl.SSLContext) -> None:
    """Add the CAs of a PEM file, or of an OpenSSL certificate directory, to `context`."""
    try:
        if os.path.isdir(path):
            context.load_verify_locations(capath=path)
        else:
            context.load_verify_locations(cafile=path)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigurationError(f"cannot use the CA file {path}: {cause}") from None
