"""What `sandbox up --hosts` refuses before it starts. tests/exhaustive/test_hosts.py starts it."""

import os

import pytest

from connectors.local.state_directory import get_state_directory
from connectors.sandbox.hosts import plan
from tests.support.cli import invoke_mrtune


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (text, 12_500_000)
            for text in ("100Mbit", "100mbit", "100 Mbit/s", "100Mbps", "0.1Gb/s")
        ),
        *((text, 25_000_000) for text in ("25MB/s", "25MB", " 25 MBps ", "25000kB/s")),
        ("1MiB/s", 2**20),
    ],
)
def test_rates_are_read_as_people_write_them(text, expected):
    assert plan.parse_rate("--link", text) == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--hosts 2 --link 100", "--link takes a rate such as"),
        ("--hosts 2 --link 100M", "--link takes a rate such as"),
        ("--hosts 2 --disk 25mb/s", "--disk takes a rate such as"),
        ("--hosts 2 --disk=", "--disk takes a rate such as"),
        ("--hosts 2 --disk 0MB/s", "--disk must be from"),
        ("--link 100Mbit", "need --hosts"),
        ("--hosts 2 --nodes 2", "either --nodes or --hosts"),
        ("--hosts 250", "MB of memory, and this machine has"),
    ],
)
def test_bad_options_are_named(options, cause):
    result = invoke_mrtune("sandbox", "up", *options.split())
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
    assert not (get_state_directory() / "sandbox/run").exists()


@pytest.fixture
def enough_memory(monkeypatch):
    monkeypatch.setattr(plan, "WORKER_MEMORY_MB", 0)


def test_a_missing_loop_device_is_named(enough_memory, monkeypatch, tmp_path):
    monkeypatch.setattr(plan, "LOOP_CONTROL", tmp_path / "loop-control")
    result = invoke_mrtune("sandbox", "up", "--hosts", "2", "--disk", "25MB/s")
    assert (result.exit_code, "needs root and a loop device" in result.stderr) == (2, True)


def test_forbidden_namespaces_are_named(enough_memory, monkeypatch, tmp_path):
    unshare = tmp_path / "unshare"
    unshare.write_text("#!/bin/sh\necho 'unshare failed: Operation not permitted' >&2\nexit 1\n")
    unshare.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    result = invoke_mrtune("sandbox", "up", "--hosts", "2")
    assert (result.exit_code, "Operation not permitted" in result.stderr) == (2, True)
    assert "user namespaces" in result.stderr


def test_a_missing_program_is_named_with_its_package(enough_memory, monkeypatch, tmp_path):
    monkeypatch.setattr(plan, "get_search_path", lambda: str(tmp_path))
    result = invoke_mrtune("sandbox", "up", "--hosts", "2")
    assert (result.exit_code, "apt-get install util-linux" in result.stderr) == (8, True)
