"""Sends single requests with the right proxy, TLS context and credentials."""

import logging
import ssl
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies

from connectors.config.reader import SiteConf
from connectors.http import kerberos
from connectors.http.addresses import is_loopback
from connectors.http.credentials import get_credentials
from connectors.http.errors import AddressError
from connectors.http.failure_causes import is_negotiate_challenge
from connectors.http.minimum_rate import add_minimum_rate
from connectors.http.rate_limit import wait_for_request_slot
from connectors.http.tls import get_tls_context

_MAX_REDIRECT_COUNT = 3

# Below this level urllib3 logs URLs, and a redirect to a DataNode holds a delegation token.
logging.getLogger("urllib3").setLevel(logging.ERROR)


class _Adapter(HTTPAdapter):
    """Verifies certificates against the configured CAs, and enforces the minimum transfer rate."""

    def __init__(self, site: SiteConf | None) -> None:
        super().__init__()
        self._site = site

    @cached_property
    def _tls_context(self) -> ssl.SSLContext:
        return get_tls_context(self._site)

    def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
        host, pool_options = super().build_connection_pool_key_attributes(*args, **options)
        if host["scheme"] == "https":
            return host, {**pool_options, "ssl_context": self._tls_context}
        return host, pool_options

    def get_connection_with_tls_context(self, *args: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **options)
        pool.ConnectionCls = add_minimum_rate(type(pool).ConnectionCls)
        return pool

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """Do nothing: the TLS context verifies, and the inherited method would add CAs to it."""


class _Session(requests.Session):
    def __init__(self, site: SiteConf | None) -> None:
        super().__init__()
        self.trust_env = False  # otherwise a default entry in ~/.netrc is sent to every host
        for scheme in ("http://", "https://"):
            self.mount(scheme, _Adapter(site))
        self._proxies_by_host: dict[str, dict[str, str]] = {}

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Report no redirect: requests would read its body without a size limit."""

    def send_request(
        self, method: str, url: str, has_credentials: bool, **options: Any
    ) -> requests.Response:
        """Send one request. If it `has_credentials`, it uses a proxy only inside TLS."""
        host = urlsplit(url).hostname or ""
        if host not in self._proxies_by_host:
            self._proxies_by_host[host] = {} if is_loopback(host) else get_environ_proxies(url)
        proxies = self._proxies_by_host[host]
        if has_credentials and not url.startswith("https:"):
            proxies = {}
        wait_for_request_slot(get_credentials().requests_per_second)
        return self.request(method, url, stream=True, proxies=proxies, **options)


class HttpSession:
    """Sends credentials and cookies to configured addresses only, never to a redirect's host."""

    def __init__(self, site: SiteConf | None, password: tuple[str, str] | None, user: str) -> None:
        self._configured_session = _Session(site)
        self._redirect_session = _Session(site)
        if password:
            basic_auth: Any = (password[0].encode(), password[1].encode())
            self._configured_session.auth = basic_auth
        self._has_credentials = bool(password or (site and site.secured))
        # A secured NameNode rejects a user.name that differs from the ticket's.
        self._user_query = {} if self._has_credentials else {"user.name": user}
        self.uses_kerberos = False

    def send(
        self, method: str, url: str, query: Mapping[str, str], **options: Any
    ) -> requests.Response:
        """Send a request, and repeat it with a Kerberos ticket if the server asks for one."""
        session = self._configured_session
        options["params"] = {**query, **self._user_query}
        reply = session.send_request(method, url, self._has_credentials, **options)
        if session.auth or not is_negotiate_challenge(reply):
            return reply
        reply.close()
        self.uses_kerberos = True
        self._has_credentials = True
        header = kerberos.create_authorization_header(urlsplit(url).hostname or "")
        options["headers"] = {**options["headers"], "Authorization": header}
        return session.send_request(method, url, self._has_credentials, **options)

    def follow_redirects(
        self, reply: requests.Response, rewrite_path: Callable[[str], str], **options: Any
    ) -> requests.Response:
        """Return the final reply. `rewrite_path` maps the URL-encoded path of each redirect.

        A NameNode's redirect carries the delegation token that its DataNode needs.
        """
        origin = urlsplit(reply.url)
        for _ in range(_MAX_REDIRECT_COUNT):
            if not reply.is_redirect:
                break
            reply.close()
            target = urlsplit(urljoin(reply.url, reply.headers["Location"]))
            if target.scheme not in ("https", origin.scheme):
                raise AddressError(f"redirects to {target.hostname} without TLS")
            is_same_origin = target[:2] == origin[:2]  # HttpFS serves the data itself
            session = self._configured_session if is_same_origin else self._redirect_session
            url = target._replace(path=rewrite_path(target.path)).geturl()
            reply = session.send_request("GET", url, self._has_credentials, **options)
        if reply.is_redirect:
            reply.close()
            raise AddressError(f"redirects over {_MAX_REDIRECT_COUNT} times")
        return reply
