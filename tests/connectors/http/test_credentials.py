"""Where credentials are sent, and which CAs are trusted. tests/secured uses a real Hadoop."""

import base64
import logging
import sys

import pytest

from connectors.config.reader import SiteConf
from connectors.config.writer import write_settings
from connectors.http import client as http_client
from connectors.http import credentials, kerberos, session
from simulator.errors import ClusterError, ConfigurationError
from tests.support.certificates import STORE_PASSWORD, Certificates
from tests.support.fake_servers import build_remote_error, serve_http_requests

CHALLENGE = 401, b"", {"WWW-Authenticate": "Negotiate"}


@pytest.fixture(autouse=True)
def no_retry_delays(monkeypatch):
    monkeypatch.setattr(http_client, "RETRY_DELAYS_S", (0, 0, 0))


@pytest.fixture
def ticket(monkeypatch):
    monkeypatch.setattr(kerberos, "create_authorization_header", lambda host: "Negotiate dGlja2V0")


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("authority"))


def create_service(address, **options):
    return http_client.WebService("the Service", [address], "its.address", **options)


def use_hostname(address):
    return address.replace("127.0.0.1", "localhost")


def test_ticket_and_cookie_are_not_sent_to_a_redirect_target(ticket):
    datanode_headers, tickets = [], []

    def handle_namenode_request(request):
        if "Authorization" not in request.headers and "Cookie" not in request.headers:
            return CHALLENGE
        tickets.append(request.headers["Authorization"])
        return 307, b"", {"Set-Cookie": "hadoop.auth=c; Path=/", "Location": f"http://{datanode}/"}

    with (
        serve_http_requests(
            lambda request: datanode_headers.append(request.headers) or CHALLENGE
        ) as datanode,
        serve_http_requests(handle_namenode_request) as address,
    ):
        client = create_service(address)
        for _ in range(2):
            with pytest.raises(http_client.RefusedError), client.stream("/a", {}):
                pass
    assert tickets == ["Negotiate dGlja2V0", None]
    assert [(sent["Authorization"], sent["Cookie"]) for sent in datanode_headers] == [
        (None, None)
    ] * 2


def test_rejected_ticket_is_not_retried(ticket):
    requests = []

    def handle_request(request):
        requests.append(request)
        rejection = 403, b"<h2>GSSException: Clock skew too great</h2>"
        return rejection if "Authorization" in request.headers else CHALLENGE

    with (
        serve_http_requests(handle_request) as address,
        pytest.raises(http_client.LoginError, match="Clock skew"),
    ):
        create_service(address).get_json("/")
    assert len(requests) == 2


def test_missing_kerberos_extra_is_named(serve, monkeypatch):
    monkeypatch.setitem(sys.modules, "gssapi", None)
    with pytest.raises(http_client.LoginError, match=r"the Service.*\[kerberos\]"):
        create_service(serve(lambda *_: CHALLENGE)).get_json("/")


def test_password_is_sent_without_user_name_and_netrc_is_ignored(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login ann password datanode")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with serve_http_requests(lambda r: {"as": r.headers["Authorization"], **r.query}) as address:
        assert create_service(address).get_json("/")["as"] is None
        basic = base64.b64encode("ann:pä€".encode()).decode()
        assert create_service(address, password=("ann", "pä€")).get_json("/") == {
            "as": f"Basic {basic}"
        }


@pytest.fixture
def set_proxy(monkeypatch):
    monkeypatch.setattr(session, "is_loopback", lambda host: False)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    return lambda address: monkeypatch.setenv("http_proxy", f"http://{address}")


def test_proxy_receives_no_password_or_ticket(set_proxy, ticket):
    proxy_headers = []
    with (
        serve_http_requests(
            lambda r: proxy_headers.append(r.headers["Authorization"]) or CHALLENGE
        ) as proxy,
        serve_http_requests(lambda r: {"as": r.headers["Authorization"]}) as address,
    ):
        set_proxy(proxy)
        assert (
            create_service(address, password=("ann", "a")).get_json("/")["as"].startswith("Basic")
        )
        assert create_service(address).get_json("/")["as"].startswith("Negotiate")
    assert proxy_headers == [None]


def test_dead_proxy_error_omits_its_password(set_proxy, serve, dead_address):
    set_proxy(f"ann:hunter2@{dead_address}")
    with pytest.raises(ClusterError, match="through the proxy") as caught:
        create_service(serve(lambda *_: {})).get_json("/")
    assert "hunter2" not in str(caught.value)


def test_delegation_token_is_in_no_error_or_log(serve, dead_address, caplog):
    echo = serve(lambda *_: build_remote_error(403, "IOException", "bad URL /a?delegation=T0KEN"))
    for target in (dead_address, echo):
        redirect = 307, b"", {"Location": f"http://{target}/a?delegation=T0KEN"}
        with (
            caplog.at_level(logging.DEBUG),
            pytest.raises(ClusterError) as caught,
            create_service(serve(lambda *_, reply=redirect: reply)).stream("/a", {}),
        ):
            pass
        assert "T0KEN" not in f"{caught.value} {caught.value.__context__} {caplog.text}"


def test_tls_verifies_the_ca_and_the_hostname(certificates, monkeypatch):
    with serve_http_requests(
        lambda _: {"up": True}, certificates.create_server_context()
    ) as address:
        with pytest.raises(ClusterError, match=r"not trusted.*MRTUNE_CA_FILE"):
            create_service(use_hostname(address), tls=True).get_json("/")
        for variable in ("REQUESTS_CA_BUNDLE", "MRTUNE_CA_FILE"):
            with monkeypatch.context() as patch:
                patch.setenv(variable, str(certificates.ca_file))
                assert create_service(use_hostname(address), tls=True).get_json("/") == {"up": True}
                with pytest.raises(ClusterError, match="host name that is in the certificate"):
                    create_service(address, tls=True).get_json("/")


@pytest.mark.parametrize(("kind", "password"), [("jks", ""), ("pkcs12", STORE_PASSWORD)])
def test_hadoop_client_truststore_is_trusted(certificates, tmp_path, kind, password):
    store = {"location": str(certificates.create_truststore(kind)), "password": password}
    settings = {f"ssl.client.truststore.{field}": value for field, value in store.items()}
    write_settings(tmp_path / "ssl-client.xml", settings)
    site = SiteConf({}, frozenset(), tmp_path)
    with serve_http_requests(
        lambda _: {"up": True}, certificates.create_server_context()
    ) as address:
        assert create_service(use_hostname(address), tls=True, site=site).get_json("/") == {
            "up": True
        }


def test_redirect_from_https_to_http_is_refused(certificates, serve, monkeypatch):
    monkeypatch.setenv("MRTUNE_CA_FILE", str(certificates.ca_file))
    redirect = 307, b"", {"Location": f"http://{serve(lambda *_: b'plain')}/a?delegation=T"}
    with (
        serve_http_requests(lambda _: redirect, certificates.create_server_context()) as address,
        pytest.raises(ClusterError, match="without TLS"),
        create_service(use_hostname(address), tls=True).stream("/a", {}),
    ):
        pass


@pytest.mark.parametrize("field", ["keytab", "ca_file"])
def test_invalid_or_missing_credential_file_is_named(tmp_path, field):
    configured = credentials.Credentials(**{field: tmp_path / "file"})
    with pytest.raises(ConfigurationError, match="file: No such file"):
        configured.check()
    (tmp_path / "file").write_text("hello")
    with pytest.raises(ConfigurationError, match=r"not a keytab|no PEM"):
        configured.check()
