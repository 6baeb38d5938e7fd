"""Converts HTTP error replies and network exceptions to errors that hold no secret."""

import html
import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPException
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import orjson

from connectors.http.credentials import CA_VARIABLE
from connectors.http.errors import (
    AddressError,
    NonRetryableError,
    NotFoundError,
    RefusedError,
    StandbyError,
    TicketError,
)
from connectors.http.json_values import get_object, parse_string
from simulator.hadoop.redaction import MASK, redact_secrets

if TYPE_CHECKING:
    import requests

_HTTP_CREDENTIAL = re.compile(r"(delegation=|Negotiate |Basic |hadoop\.auth=)\S+")
_GSS_ERROR = re.compile(r"GSSException[^<\"\n]*")
# An Observer NameNode serves most reads, and refers writes and some reads to the active one.
_STANDBY_EXCEPTIONS = ("StandbyException", "ObserverRetryOnActiveException")
_MAX_MESSAGE_LENGTH = 400
# OpenSSL's X509_V_ERR codes.
_HOSTNAME_MISMATCH = 62
_IP_ADDRESS_MISMATCH = 64


def is_negotiate_challenge(reply: requests.Response) -> bool:
    """Return whether `reply` asks for Kerberos.

    A job's ACL also denies access with 401, but omits the header or puts a token in it.
    """
    schemes = reply.headers.get("WWW-Authenticate", "").lower().split(",")
    return reply.status_code == 401 and "negotiate" in map(str.strip, schemes)


def classify_reply(
    service_name: str, reply: requests.Response, body: bytes
) -> AddressError | RefusedError:
    """Return the error for a `reply` whose status is 300 or above."""
    status = reply.status_code
    exception, message = _parse_remote_exception(body)
    if status == 307 or exception in _STANDBY_EXCEPTIONS:
        return StandbyError("is standby")
    if status < 400:
        return AddressError("redirects to another page")
    sent_scheme = parse_string(reply.request.headers.get("Authorization")).partition(" ")[0]
    if sent_scheme == "Negotiate":
        gss_error = _GSS_ERROR.search(body.decode(errors="replace"))
        if gss_error or is_negotiate_challenge(reply):
            detail = f" ({_sanitize_message(html.unescape(gss_error[0]))})" if gss_error else ""
            return TicketError(
                f"rejects the Kerberos ticket{detail}", "Run `kinit`, and check this host's clock"
            )
    offered_schemes = reply.headers.get("WWW-Authenticate", "").lower()
    if status == 401 and not sent_scheme and "basic" in offered_schemes:
        return NonRetryableError(
            "asks for a password, as a gateway does", "Configure the server behind the gateway"
        )
    if exception == "WebApplicationException" and status >= 500:
        # Hadoop's web services turn the 401 of a job's ACL into this.
        return RefusedError(f"{service_name} refuses the request", 401)
    if status >= 500 or status == 429 or exception == "RetriableException":
        return AddressError(f"answers HTTP {status} {message}".strip())
    # A 404 without the service's own body comes from some other server, and proves nothing.
    is_from_service = exception or (message and sent_scheme == "Basic")
    error_type = NotFoundError if status == 404 and is_from_service else RefusedError
    detail = message or _sanitize_message(reply.reason)
    return error_type(f"{service_name} answers HTTP {status}: {detail}", status)


def classify_network_error(error: Exception, address: str) -> AddressError:
    """Return the error for a failed request to `address`, without the URL, which may be secret."""
    from requests.exceptions import ProxyError

    chain = list(_walk_exception_chain(error))
    url = getattr(getattr(error, "request", None), "url", "")
    failed_address = urlsplit(url).netloc.rpartition("@")[2]
    is_redirect = failed_address not in ("", address.lower())
    prefix = f"redirects to {failed_address}, which " if is_redirect else ""
    for exception in chain:
        if isinstance(exception, ssl.SSLCertVerificationError):
            if exception.verify_code in (_HOSTNAME_MISMATCH, _IP_ADDRESS_MISMATCH):
                hint = "Use the host name that is in the certificate"
            else:
                hint = f"Set {CA_VARIABLE} (the daemon's ca_file) to the PEM file of its CA"
            reason = exception.verify_message.rstrip(".")
            return NonRetryableError(
                f"{prefix}has a certificate that is not trusted ({reason})", hint
            )
    for exception_type, cause in (
        (ProxyError, "is unreachable through the proxy, which no_proxy would avoid"),
        (TimeoutError, "does not answer in time"),
        (socket.gaierror, "is unreachable: its name does not resolve"),
        (ssl.SSLError, "fails the TLS handshake"),
        (HTTPException, "sends an incomplete HTTP reply"),
    ):
        if any(isinstance(exception, exception_type) for exception in chain):
            return AddressError(prefix + cause)
    return AddressError(f"{prefix}is unreachable")


def _parse_remote_exception(body: bytes) -> tuple[str, str]:
    """Return the exception's class name and message, from Hadoop or from Cloudera Manager."""
    error = {}
    with suppress(orjson.JSONDecodeError):
        error = get_object(orjson.loads(body))
    error = get_object(error, "RemoteException") or error
    message = _sanitize_message(parse_string(error.get("message")))
    return parse_string(error.get("exception")), message


def _walk_exception_chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _sanitize_message(message: str) -> str:
    """Return the start of the first line of a server's `message`, printable and redacted."""
    line = "".join(filter(str.isprintable, message.partition("\n")[0][:2000]))
    return redact_secrets(_HTTP_CREDENTIAL.sub(rf"\1{MASK}", line))[:_MAX_MESSAGE_LENGTH]
