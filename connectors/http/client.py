"""The client for Hadoop's web services, with failover and limits on time, size and retries."""

import io
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import quote

import orjson

from connectors.config.substitution import get_login_name
from connectors.http.addresses import is_wildcard
from connectors.http.errors import (
    AddressError,
    LoginError,
    NoActiveError,
    NonRetryableError,
    NotFoundError,
    RefusedError,
    StandbyError,
    TicketError,
)
from connectors.http.failure_causes import classify_network_error, classify_reply
from connectors.http.json_values import (
    get_object,
    get_objects,
    parse_float,
    parse_int,
    parse_string,
)
from connectors.http.kerberos import NoTicketError
from simulator.errors import ClusterError
from simulator.units import MB

if TYPE_CHECKING:  # imported on first use, as it takes longer than reading a local history
    import requests

    from connectors.config.reader import SiteConf

__all__ = [
    "LoginError",
    "NotFoundError",
    "RefusedError",
    "WebService",
    "get_object",
    "get_objects",
    "get_user_name",
    "parse_float",
    "parse_int",
    "parse_string",
]

CONNECT_TIMEOUT_S = 5.0
READ_TIMEOUT_S = 20.0  # between two bytes
MAX_REPLY_S = 120.0
MAX_REPLY_BYTES = 128 * MB
RETRY_DELAYS_S = (0.0, 0.3, 1.0)  # before each round over the addresses
RETRY_TIMEOUT_S = 30.0  # no round starts later than this
FAILOVER_ROUND_COUNT = 20  # further rounds, while one of several servers is standby

_BUFFER_BYTES = 2**16

Query = Mapping[str, str] | None

# By service name, so that a dead server costs its timeout only once.
_last_active_addresses: dict[str, str] = {}


class WebService:
    """A service whose active server is at one of `addresses`, which come from the key `setting`.

    With `password`, a (user, password) pair, requests use HTTP Basic. Otherwise they use Hadoop's
    `user.name` parameter, or Kerberos if the server asks for it. A request with `once=True` tries
    each address once, with no retry.
    """

    def __init__(
        self,
        name: str,
        addresses: Sequence[str],
        setting: str,
        tls: bool = False,
        site: SiteConf | None = None,
        password: tuple[str, str] | None = None,
    ) -> None:
        from connectors.http.session import HttpSession

        self.name = name
        self._addresses = [address for address in addresses if not is_wildcard(address)]
        self._setting = setting
        if not self._addresses:
            raise ClusterError(
                f"the address of {name} is left at 0.0.0.0", f"Set {setting} to its host and port"
            )
        self._scheme = "https" if tls else "http"
        self._session = HttpSession(site, password, get_user_name())

    @property
    def addresses(self) -> list[str]:
        """The addresses, starting with the one that answered last."""
        last_active = _last_active_addresses.get(self.name)
        return sorted(self._addresses, key=lambda address: address != last_active)

    @property
    def uses_kerberos(self) -> bool:
        return self._session.uses_kerberos

    def get_json(self, path: str, query: Query = None, once: bool = False) -> dict[str, Any]:
        return self._request("GET", path, _read_json, query, once=once)

    def send(
        self, method: str, path: str, query: Query = None, body: Any = None, once: bool = False
    ) -> dict[str, Any]:
        """Send `body` as JSON, and return the JSON reply or {}. A POST is always sent `once`."""
        read = partial(_read_json, default_body=b"{}")
        return self._request(method, path, read, query, once=once or method == "POST", body=body)

    def get_body(self, path: str, accept: str = "*/*") -> bytes:
        return self._request("GET", path, _read_body, accept=accept)

    @contextmanager
    def stream(
        self, path: str, query: Query, rewrite_redirect_path: Callable[[str], str] = str
    ) -> Iterator[IO[bytes]]:
        """Yield the body of a GET as a stream, after following redirects.

        No other request follows redirects, because a standby server's may drop the query.
        """
        from urllib3.exceptions import HTTPError

        with self._request(
            "GET", path, lambda reply: reply, query, "*/*", rewrite_redirect_path
        ) as reply:
            reply.raw.decode_content = True
            reply.raw.auto_close = False
            try:
                yield io.BufferedReader(reply.raw, _BUFFER_BYTES)
            except HTTPError:
                raise ClusterError(
                    f"{self.name} closed the connection or stalled while sending {path}"
                ) from None

    def _request[T](
        self,
        method: str,
        path: str,
        read: Callable[[requests.Response], T],
        query: Query = None,
        accept: str = "application/json",
        rewrite_redirect_path: Callable[[str], str] | None = None,
        once: bool = False,
        body: Any = None,
    ) -> T:
        """Return `read(reply)` for the first address that answers.

        Redirects are followed only with a `rewrite_redirect_path`.
        """
        from urllib3.exceptions import HTTPError

        options = {
            "headers": {"Accept": accept},
            "timeout": (CONNECT_TIMEOUT_S, READ_TIMEOUT_S),
            "json": body,
        }
        errors: dict[str, AddressError] = {}
        for address in self.addresses if once else self._iterate_attempts(errors):
            try:
                url = f"{self._scheme}://{address}{quote(path)}"
                reply = self._session.send(method, url, query or {}, **options)
                if rewrite_redirect_path:
                    reply = self._session.follow_redirects(reply, rewrite_redirect_path, **options)
                if reply.status_code >= 300:
                    raise classify_reply(self.name, reply, _read_body(reply))
                result = read(reply)
            except AddressError as error:
                errors[address] = error
            except NoTicketError as error:
                errors[address] = TicketError(f"asks for Kerberos, but {error.cause}", error.hint)
            except (OSError, ValueError, HTTPError) as error:  # the libraries' base classes
                errors[address] = classify_network_error(error, address)
            else:
                _last_active_addresses[self.name] = address
                return result
        raise self._combine_errors(errors)

    def _iterate_attempts(self, errors: Mapping[str, AddressError]) -> Iterator[str]:
        """Yield the address of each attempt. The caller records each failure in `errors`."""
        deadline = time.monotonic() + RETRY_TIMEOUT_S
        failover_delays_s = [RETRY_DELAYS_S[-1]] * FAILOVER_ROUND_COUNT
        for round_index, delay_s in enumerate([*RETRY_DELAYS_S, *failover_delays_s]):
            candidates = [
                address
                for address in self.addresses
                if not isinstance(errors.get(address), NonRetryableError)
            ]
            has_standby = any(isinstance(error, StandbyError) for error in errors.values())
            may_fail_over = has_standby and len(candidates) > 1
            if round_index >= len(RETRY_DELAYS_S) and not may_fail_over:
                return
            if not candidates or time.monotonic() > deadline:
                return
            time.sleep(delay_s)
            yield from candidates

    def _combine_errors(self, errors: Mapping[str, AddressError]) -> ClusterError:
        """Return one error for the last error of every address."""
        addresses_by_cause: dict[str, list[str]] = {}
        for address, error in errors.items():
            addresses_by_cause.setdefault(error.cause, []).append(address)
        causes = "; ".join(
            f"{', '.join(addresses)} {cause}" for cause, addresses in addresses_by_cause.items()
        )
        hint = ". ".join(dict.fromkeys(error.hint for error in errors.values() if error.hint))
        error_types = set(map(type, errors.values()))
        if not any(issubclass(error_type, NonRetryableError) for error_type in error_types):
            hint = f"Check that it runs, and check {self._setting}"
        cause = f"cannot use {self.name}: {causes}"
        if TicketError in error_types:
            return LoginError(cause, hint)
        if error_types == {StandbyError}:
            return NoActiveError(cause, hint)
        return ClusterError(cause, hint)


def get_user_name() -> str:
    """Return the user that Hadoop sees when there is no Kerberos."""
    return os.environ.get("HADOOP_USER_NAME") or get_login_name()


def _read_body(reply: requests.Response) -> bytes:
    body = bytearray()
    deadline = time.monotonic() + MAX_REPLY_S
    with reply:
        # `read` would block until a whole chunk has arrived, past the deadline.
        while chunk := reply.raw.read1(_BUFFER_BYTES, decode_content=True):
            body += chunk
            if len(body) + (reply.raw.length_remaining or 0) > MAX_REPLY_BYTES:
                raise NonRetryableError(
                    f"sends a reply too large to read (over {MAX_REPLY_BYTES // MB} MB)"
                )
            if time.monotonic() > deadline:
                raise AddressError(f"takes over {MAX_REPLY_S:g} s to send its reply")
    return bytes(body)


def _read_json(reply: requests.Response, default_body: bytes = b"") -> dict[str, Any]:
    body = _read_body(reply) or default_body
    if body.startswith(b"This is standby"):  # the page of a standby ResourceManager
        raise StandbyError("is standby")
    try:
        parsed = orjson.loads(body)
    except orjson.JSONDecodeError:
        parsed = None
    if not isinstance(parsed, dict):
        raise AddressError("sends a page, not JSON")
    return parsed
