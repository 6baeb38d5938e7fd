"""A container on which the service is installed and operated as the docs say."""

import importlib.util
import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.support.python39 import find_python39
from tests.support.source_tree import copy_source_tree
from tests.support.systemd_container import Container, start_container
from tests.support.waiting import wait_until

CHECKOUT = "/usr/src/mrtune"
CONFIG_PATH = "/etc/mrtune/mrtune.yaml"
PUBLISHED_DIRECTORY = "/var/lib/mrtune-published"
REPORT_DIRECTORY = "/var/lib/mrtune-report"
LIBRARY_DIRECTORY = "/opt/libraries"
PYTHON = f"python3.{sys.version_info.minor}"

# The host has no network, so the libraries of the test environment are preinstalled.
_PROVISIONING_SCRIPT = f"""
ln -s /opt/python3.9/bin/python3.9 /usr/local/bin/python3
find /opt/python/lib /opt/python3.9/lib -maxdepth 1 -name 'libpython3.*.so.*' \
    -exec ln -s -t /usr/lib {{}} +
mkdir -p /opt/mrtune/lib/{PYTHON}/site-packages
find {LIBRARY_DIRECTORY} -mindepth 1 -maxdepth 1 \
    ! -name pip ! -name 'pip-*' ! -name '*mrtune*' ! -name __pycache__ \
    -exec ln -s -t /opt/mrtune/lib/{PYTHON}/site-packages {{}} +
useradd --create-home ann
"""
# Through a symlink, `venv` would not find the standard library of a relocated Python.
_PYTHON_LAUNCHER = f'#!/bin/sh\nexec /opt/python/bin/{PYTHON} "$@"\n'
# In pip's configuration, the value false switches this negative option on.
_PIP_CONFIG = "[global]\nno-index = true\nno-build-isolation = false\n"


class ServiceHost(Container):
    """A container with the ordinary user `ann`, whose `python3` is Python 3.9."""

    def run_documented_steps(self, page: str, heading: str) -> None:
        """Run the first shell block under `heading` of `page`, as root in the checkout."""
        text = self.get_path(f"{CHECKOUT}/{page}").read_text()
        block = re.search(rf"^#+ {heading}\n.*?^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
        assert block, f"{page} has no shell block under the heading {heading!r}"
        editor = "export SUDO_EDITOR='cp /root/edited.yaml'"
        for line in block[1].replace("\\\n", "").splitlines():
            self.run(f"cd {CHECKOUT}; {editor}; {line}")

    def install_as_documented(self, config: str) -> None:
        """Install and start the service, with `config` added to the shipped configuration."""
        shipped_config = self.get_path(f"{CHECKOUT}/deploy/mrtune.yaml").read_text()
        self.write_file("/root/edited.yaml", shipped_config + config)
        self.run_documented_steps("docs/service.md", "Installing")
        self.run(f"install {CHECKOUT}/files/mrtune-run /usr/local/bin/")

    def install_without_starting(self, checkout: str = CHECKOUT) -> None:
        """Run only the installer. The documented steps include `doctor`, which needs Hadoop."""
        self.run(f"""
            cd {checkout}
            {PYTHON} -m venv /opt/mrtune
            /opt/mrtune/bin/pip install .
            /opt/mrtune/bin/mrtune deploy-files files
            files/install.sh
            install files/mrtune-run /usr/local/bin/
            systemctl daemon-reload
        """)

    def get_unit_property(self, name: str) -> str:
        return self.run(f"systemctl show --value --property={name} mrtune").stdout.strip()

    def read_journal(self) -> str:
        return self.run("journalctl --unit=mrtune --output=cat").stdout

    def run_mrtune(self, arguments: str) -> str:
        """Run `mrtune` as the daemon's user, and return its stdout."""
        return self.run(f"sudo -Hu mrtune /opt/mrtune/bin/mrtune {arguments}").stdout

    def list_jobs(self) -> list[dict]:
        return [json.loads(line) for line in self.run_mrtune("jobs --json").splitlines()]

    def read_published_files(self) -> dict[str, dict]:
        """Return the content of each published file, by job id."""
        paths = self.get_path(PUBLISHED_DIRECTORY).glob("[!.]*.json")
        return {path.stem: json.loads(path.read_text()) for path in paths}

    def wait_for_polls(self, count: int = 3) -> None:
        """Wait for `count` more polls of the history, and so for the work between them."""
        timestamps = set()

        def has_polled_enough():
            timestamps.add(fetch_metrics()["mrtune_last_look_timestamp_seconds"])
            return len(timestamps) > count

        wait_until(has_polled_enough, 300, f"the daemon polls {count} times", interval_s=0.3)

    def wait_until_healthy(self, address: str = "127.0.0.1:9746") -> None:
        wait_until(lambda: is_healthy(address), 120, f"{address} is healthy", interval_s=0.3)

    def wait_for_restart(self, old_pid: str, timeout_s: float = 120) -> None:
        """Wait until a healthy daemon has replaced the process `old_pid`."""
        wait_until(
            lambda: self.get_unit_property("MainPID") not in ("0", old_pid),
            timeout_s,
            "systemd restarts the daemon",
            interval_s=1,
        )
        self.wait_until_healthy()


@contextmanager
def start_service_host(
    work_directory: Path, extra_binds: Mapping[Path, str] | None = None
) -> Iterator[ServiceHost]:
    """Boot a host with mrtune's source and prerequisites, and print the journal at the end."""
    binds = {
        Path(sys.base_prefix): "/opt/python",
        Path(importlib.util.find_spec("torch").origin).parents[1]: LIBRARY_DIRECTORY,
        find_python39().parents[1]: "/opt/python3.9",
        **(extra_binds or {}),
    }
    with start_container(work_directory, binds) as container:
        host = ServiceHost(container.pid)
        host.write_file("/etc/pip.conf", _PIP_CONFIG)
        host.write_file(f"/usr/local/bin/{PYTHON}", _PYTHON_LAUNCHER, mode=0o755)
        host.run(_PROVISIONING_SCRIPT)
        copy_source_tree(host.get_path(CHECKOUT))
        try:
            yield host
        finally:
            print(host.read_journal())


def fetch_url(url: str) -> requests.Response:
    """GET `url` on loopback, ignoring any proxy in the environment."""
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, timeout=60)


def fetch_metrics() -> dict[str, float]:
    """Return the daemon's samples, under keys such as `mrtune_jobs tuned`."""
    text = fetch_url("http://127.0.0.1:9746/metrics").text
    return {
        " ".join([sample.name, *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def is_healthy(address: str) -> bool:
    try:
        return fetch_url(f"http://{address}/health").ok
    except requests.ConnectionError:
        return False
