"""The sandbox with several hosts, on real namespaces and, as root, real loop devices."""

import json
import os
import subprocess
from pathlib import Path

import psutil
import pytest

from connectors.local.state_directory import get_state_directory
from connectors.sandbox.processes import OWNER_VARIABLE, find_running_daemons
from tests.support.service_process import MRTUNE
from tests.support.waiting import wait_until

pytestmark = pytest.mark.exhaustive

UP = ["sandbox", "up", "--hosts", "2", "--link", "100Mbit"]
if os.geteuid() == 0:
    UP += ["--disk", "25MB/s"]


def run_mrtune(*arguments):
    return subprocess.run([MRTUNE, *arguments], capture_output=True, text=True, check=True).stdout


def list_resources():
    """Return the sandbox's processes, and this machine's block devices, mounts and interfaces."""
    processes = psutil.process_iter(["environ"])
    home = str(get_state_directory())
    return (
        [
            p.pid
            for p in processes
            if (p.info["environ"] or {}).get(OWNER_VARIABLE, "").startswith(home)
        ],
        sorted(os.listdir("/sys/block")),
        [line for line in Path("/proc/mounts").read_text().splitlines() if home in line],
        sorted(psutil.net_if_addrs()),
    )


@pytest.fixture
def resources_before():
    yield list_resources()
    run_mrtune("sandbox", "down")


def test_a_job_runs_on_separate_hosts_and_down_leaves_nothing(resources_before):
    status = json.loads(run_mrtune(*UP, "--json"))
    assert list_resources()[2:] == resources_before[2:]  # they are private to its namespaces
    worker_pids = [status["daemons"][f"nodemanager-{number}"] for number in (1, 2)]
    assert len({tuple(psutil.Process(pid).cpu_affinity()) for pid in worker_pids}) == 2
    assert "100Mbit" in run_mrtune("sandbox", "exec", "--", "/sbin/tc", "qdisc", "show")
    if "--disk" in UP:
        assert "node-1/local ext4" in Path(f"/proc/{worker_pids[0]}/mounts").read_text()

    script = 'hadoop jar "$HADOOP_EXAMPLES_JAR" pi 6 10 >&2 && mrtune advise cluster --json'
    advice = json.loads(run_mrtune("sandbox", "exec", "--", "sh", "-c", script))
    assert "heartbeat" not in json.dumps(advice["settings"])  # which one host would be granted
    assert list(get_state_directory().glob("sandbox/**/node-attribute/*.mirror"))
    simulate = ["mrtune", "simulate", "--history", "cluster", "--json"]
    assert json.loads(run_mrtune("sandbox", "exec", "--", *simulate))["nodes"] == 2

    refused = subprocess.run([MRTUNE, "sandbox", "up", "--hosts", "3"], capture_output=True)
    assert (refused.returncode, b"running with --hosts 2" in refused.stderr) == (2, True)
    run_mrtune("sandbox", "down")
    assert list_resources() == resources_before


@pytest.mark.parametrize("victim", ["up", "namenode"])
def test_a_crash_during_the_start_leaves_nothing(resources_before, victim):
    root = get_state_directory() / "sandbox"
    with subprocess.Popen([MRTUNE, *UP], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: "datanode-2" in find_running_daemons(root), interval_s=0.2)
        psutil.Process(process.pid if victim == "up" else find_running_daemons(root)[victim]).kill()
        stderr = process.stderr.read()
    assert victim == "up" or "namenode exited with code -9" in stderr
    wait_until(lambda: list_resources() == resources_before, interval_s=0.2)
