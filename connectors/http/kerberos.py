"""Obtains SPNEGO tokens for Hadoop's web ports, from a ticket cache or a keytab."""

import base64
import threading
from typing import Any

from connectors.http.credentials import get_credentials
from simulator.errors import ClusterError

_login_lock = threading.Lock()


class NoTicketError(ClusterError):
    """No valid Kerberos ticket can be obtained."""


def create_authorization_header(host: str) -> str:
    """Return the Authorization header for `host`'s challenge. It is valid for one request."""
    gssapi = _import_gssapi()
    server_name = gssapi.Name(f"HTTP@{host}", gssapi.NameType.hostbased_service)
    with _login_lock:
        # The default flags do not delegate the ticket, so the server cannot act as this user.
        context = gssapi.SecurityContext(name=server_name, creds=_log_in(), usage="initiate")
        try:
            return f"Negotiate {base64.b64encode(context.step()).decode()}"
        except gssapi.exceptions.GSSError as error:
            raise NoTicketError(
                f"there is no ticket for HTTP/{host} ({_describe_gss_error(error)})",
                "The KDC must be up, and the site files must name the host as its principal does",
            ) from None


def get_principal() -> str:
    """Return the principal of the current ticket. Raises NoTicketError if none is valid."""
    with _login_lock:
        return str(_log_in().name)


def _log_in() -> Any:
    """Return GSSAPI credentials. With a keytab, they renew after half of a ticket's lifetime."""
    gssapi = _import_gssapi()
    configured = get_credentials()
    store = None
    if configured.keytab:
        # A cache in memory leaves the user's cache unchanged, and needs no writable directory.
        store = {
            "client_keytab": f"FILE:{configured.keytab}",
            "ccache": f"MEMORY:mrtune {configured.principal} {configured.keytab}",
        }
    try:
        name = None
        if configured.principal:
            name = gssapi.Name(configured.principal, gssapi.NameType.kerberos_principal)
        credentials = gssapi.Credentials(
            name=name, usage="initiate", mechs=[gssapi.MechType.kerberos], store=store
        )
        if credentials.lifetime != 0:
            return credentials
        cause = "the ticket has expired"
    except gssapi.exceptions.ExpiredCredentialsError:
        cause = "the ticket has expired"
    except gssapi.exceptions.GSSError as error:
        cause = _describe_gss_error(error)
    if configured.keytab:
        raise NoTicketError(
            f"the login from {configured.keytab} fails ({cause})",
            "Check that the KDC is up, and that `klist -k` lists the principal",
        )
    raise NoTicketError(f"there is no valid ticket ({cause})", "Run `kinit`")


def _describe_gss_error(error: Any) -> str:
    is_major = not error.min_code
    code = error.maj_code if is_major else error.min_code
    return "; ".join(error.get_all_statuses(code, is_major))


def _import_gssapi() -> Any:
    try:
        import gssapi
    except ImportError:
        raise NoTicketError(
            "mrtune was installed without Kerberos support",
            "Install the extra: `pip install '.[kerberos]'`",
        ) from None
    return gssapi
