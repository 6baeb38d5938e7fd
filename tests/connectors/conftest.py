"""Fixtures for the connectors' tests."""

import socket
from contextlib import ExitStack

import pytest

from connectors.http import client
from tests.support.fake_servers import serve_http


@pytest.fixture
def serve(monkeypatch):
    """A function that starts a fake web service and returns its address. Retries do not wait."""
    monkeypatch.setattr(client, "RETRY_DELAYS_S", (0, 0, 0))
    with ExitStack() as stack:
        yield lambda handler: stack.enter_context(serve_http(handler))


@pytest.fixture
def dead_address():
    """The address of a reserved port that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"
