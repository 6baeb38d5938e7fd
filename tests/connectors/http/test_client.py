import socket
import threading
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from connectors.http import client as http_client
from connectors.http import credentials, minimum_rate
from simulator.errors import ClusterError
from tests.support.fake_servers import build_remote_error

HEADERS = b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n"


def create_service(*addresses):
    return http_client.WebService("the Service", addresses, "its.address")


def test_user_name_is_sent_and_loopback_bypasses_the_proxy(serve, dead_address, monkeypatch):
    monkeypatch.setenv("HADOOP_USER_NAME", "ann")
    monkeypatch.setenv("http_proxy", f"http://{dead_address}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert create_service(serve(lambda path, query: query)).get_json("/") == {"user.name": "ann"}


@pytest.mark.parametrize(
    "standby",
    [
        b"This is standby RM. Redirecting",
        (307, b"", {"Location": "/elsewhere"}),
        build_remote_error(403, "StandbyException"),
        build_remote_error(403, "ObserverRetryOnActiveException"),
    ],
)
def test_dead_and_standby_servers_are_skipped(serve, dead_address, standby):
    active = serve(lambda *_: {"active": True})
    client = create_service(dead_address, serve(lambda *_: standby), active)
    assert client.get_json("/") == {"active": True}
    assert client.addresses[0] == active


@pytest.mark.parametrize(
    ("reply", "cause", "request_count"),
    [
        (b"<html>Log in</html>", "not JSON", 3),
        ((502, b"<html>Bad gateway</html>"), "HTTP 502", 3),
        (b"x" * 2000, "too large", 1),
        ((200, b"{", {"Content-Length": 99}), "incomplete HTTP reply", 3),
        ((404, b"<html></html>"), "HTTP 404", 1),
        ((401, b"", {"WWW-Authenticate": 'Basic realm="gateway"'}), "asks for a password", 1),
        ((401, b"", {"WWW-Authenticate": "Negotiate"}), "Kerberos", 1),
        (build_remote_error(403, "IOException", "token=abc refused"), "token=<hidden> refused", 1),
    ],
    ids=range(8),
)
def test_bad_reply_error_names_the_service(serve, monkeypatch, reply, cause, request_count):
    monkeypatch.setattr(http_client, "MAX_REPLY_BYTES", 1000)
    requested_paths = []
    with pytest.raises(ClusterError, match=f"the Service.*{cause}"):
        create_service(serve(lambda path, _: requested_paths.append(path) or reply)).get_json("/")
    assert len(requested_paths) == request_count


def test_dead_or_silent_server_error_names_the_setting(serve, dead_address, monkeypatch):
    monkeypatch.setattr(http_client, "READ_TIMEOUT_S", 0.02)
    silent = serve(lambda *_: time.sleep(0.2) or b"")
    with pytest.raises(ClusterError, match=r"unreachable.*not answer in time.*its\.address"):
        create_service(dead_address, silent).get_json("/")


def test_request_rate_is_limited(serve, monkeypatch):
    monkeypatch.setattr(
        credentials, "_configured_credentials", credentials.Credentials(requests_per_second=20)
    )
    client = create_service(serve(lambda *_: {}))
    start = time.monotonic()
    for _ in range(4):
        client.get_json("/")
    assert time.monotonic() - start >= 0.15


def test_unreachable_datanode_is_named(serve, dead_address):
    namenode = serve(lambda *_: (307, b"", {"Location": f"http://{dead_address}/a"}))
    with (
        pytest.raises(ClusterError, match=f"redirects to {dead_address}"),
        create_service(namenode).stream("/a", {}),
    ):
        pass


def test_request_waits_for_failover(serve, dead_address):
    replies = iter([(307, b"")] * 10 + [{"active": True}])
    assert create_service(dead_address, serve(lambda *_: next(replies))).get_json("/") == {
        "active": True
    }


def test_failover_that_never_ends_is_an_error(serve, dead_address):
    with pytest.raises(ClusterError, match=r"the Service.*unreachable.*standby"):
        create_service(dead_address, serve(lambda *_: (307, b""))).get_json("/")


def test_post_is_never_retried(serve):
    requested_paths = []
    with pytest.raises(ClusterError, match="HTTP 503"):
        create_service(serve(lambda *_: requested_paths.append(1) or (503, b""))).send(
            "POST", "/", body={}
        )
    assert len(requested_paths) == 1


def test_foreign_404_is_not_a_not_found_error(serve):
    with pytest.raises(http_client.RefusedError) as caught:
        create_service(serve(lambda *_: (404, {"message": "Not Found", "status": "404"}))).get_json(
            "/"
        )
    assert not isinstance(caught.value, http_client.NotFoundError)


@contextmanager
def serve_slowly(prefix):
    """Yield a client of a server that sends `prefix`, and then one byte every 10 ms."""

    def send_slowly():
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(prefix)
            while connection.send(b" "):
                time.sleep(0.01)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=send_slowly, daemon=True).start()
        yield create_service(f"127.0.0.1:{listener.getsockname()[1]}")


def test_slow_reply_times_out(monkeypatch):
    monkeypatch.setattr(http_client, "MAX_REPLY_S", 0.1)
    with serve_slowly(HEADERS) as client, pytest.raises(ClusterError, match=r"takes over 0\.1 s"):
        client.get_json("/", once=True)


def test_headers_and_files_below_the_minimum_rate_time_out(monkeypatch):
    monkeypatch.setattr(minimum_rate, "MAX_LAG_S", 1)
    with serve_slowly(HEADERS[:20]) as client, pytest.raises(ClusterError, match="answer in time"):
        client.get_json("/", once=True)
    with (
        serve_slowly(HEADERS) as client,
        pytest.raises(ClusterError, match=r"the Service.*stalled"),
        client.stream("/a", {}) as file,
    ):
        file.read()


def test_no_retry_starts_after_the_retry_timeout(serve, monkeypatch):
    monkeypatch.setattr(http_client, "RETRY_TIMEOUT_S", 0.2)
    requested_paths = []
    with pytest.raises(ClusterError, match="HTTP 503"):
        create_service(
            serve(lambda *_: requested_paths.append(time.sleep(0.3)) or (503, b""))
        ).get_json("/")
    assert len(requested_paths) == 1


def test_redirect_loop_is_an_error(serve):
    client = create_service(serve(lambda *_: (307, b"", {"Location": "/a"})))
    with pytest.raises(ClusterError, match="redirects over 3 times"), client.stream("/a", {}):
        pass


def test_failed_requests_leak_no_file_descriptors(serve, dead_address):
    client = create_service(dead_address, serve(lambda *_: (503, b"busy")))
    before = psutil.Process().num_fds()
    for _ in range(15):
        with pytest.raises(ClusterError):
            client.get_json("/")
    assert psutil.Process().num_fds() < before + 5
