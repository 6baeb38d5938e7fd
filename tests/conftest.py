"""Fixtures, timeouts and hypothesis settings for all tests."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest

from connectors.http import credentials
from connectors.sandbox import get_environment, start_sandbox, stop_sandbox
from tests.support.directories import CACHE_DIRECTORY, REPOSITORY_ROOT
from tests.support.full_disk import mount_small_disk

# Other tests get the `timeout` of setup.cfg. Each includes the setup of the test's fixtures.
_TIMEOUTS_S = {"exhaustive": 3600, "sandbox": 1800}

hypothesis.configuration.set_hypothesis_home_dir(CACHE_DIRECTORY / "hypothesis")
hypothesis.settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("quick")


def pytest_configure():
    # Under `nohup` or `&`, children would inherit ignored signals. Handlers are not inherited.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_collection_modifyitems(items):
    for item in items:
        for marker, timeout_s in _TIMEOUTS_S.items():
            if item.get_closest_marker(marker) and not item.get_closest_marker("timeout"):
                item.add_marker(pytest.mark.timeout(timeout_s))


@pytest.fixture(autouse=True)
def private_state(tmp_path_factory, monkeypatch):
    """Isolate every test from the developer's own state directory and cluster."""
    monkeypatch.setenv("MRTUNE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.delenv("HADOOP_CONF_DIR", raising=False)
    monkeypatch.setattr(credentials, "_configured_credentials", None)  # which a daemon sets


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    """Return the environment of a running sandbox: a new one, or that in MRTUNE_TEST_SANDBOX."""
    existing_home = os.environ.get("MRTUNE_TEST_SANDBOX")
    home = existing_home or str(tmp_path_factory.mktemp("sandbox"))

    def call_in_home(function):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MRTUNE_HOME", home)
            return function()

    def get_test_environment():
        # Clients are short-lived, so the optimizing compiler costs more than it gains.
        return call_in_home(get_environment) | {"HADOOP_CLIENT_OPTS": "-XX:TieredStopAtLevel=1"}

    if existing_home:
        yield get_test_environment()
        return
    try:
        call_in_home(start_sandbox)
        yield get_test_environment()
    finally:
        call_in_home(stop_sandbox)


@pytest.fixture(scope="session")
def samples():
    """Return the directory of real histories and site files, which is beside the checkout."""
    directory = REPOSITORY_ROOT.parent / "shared/samples"
    if not directory.is_dir():
        pytest.skip(f"there are no samples in {directory}")
    return directory


@pytest.fixture
def small_disk(tmp_path):
    """Return an empty 16 MB `SmallDisk`."""
    with mount_small_disk(tmp_path / "small-disk") as disk:
        yield disk


@pytest.fixture(scope="session")
def mrtune():
    """Return a function that runs the installed command, with `env` added to the environment."""

    def run_command(*args, env=None):
        return subprocess.run(
            [Path(sys.executable).with_name("mrtune"), *map(str, args)],
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    return run_command
