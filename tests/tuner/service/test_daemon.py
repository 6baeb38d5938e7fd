"""The daemon as a real process."""

import json
import random
import re
import resource
import signal
import socket
import time
from urllib.parse import urlsplit

import psutil
import pytest

from simulator.hadoop.mapreduce import keys
from tests.support.fake_servers import build_remote_error
from tests.support.service_process import DaemonProcess, FakeCluster
from tests.support.waiting import wait_until
from tuner.store import queries
from tuner.wrapper.launch_metadata import LaunchMetadata

pytestmark = pytest.mark.server


@pytest.fixture
def cluster(tmp_path):
    with FakeCluster(tmp_path).serve() as fake_cluster:
        yield fake_cluster


def count_runs():
    return sum(job.run_count for job in queries.list_jobs())


def test_it_notifies_systemd_and_survives_a_bad_reload(cluster, tmp_path, mrtune):
    with DaemonProcess(tmp_path, cluster.conf) as service:
        service.wait_for_notification("READY=1")
        service.wait_for_notification("WATCHDOG=1")
        second = mrtune("daemon", "--config", service.config)
        assert (second.returncode, "another daemon" in second.stderr) == (2, True)

        service.config.write_text(service.base_config + "keep_days: 3\nallow: [split]\n")
        service.process.send_signal(signal.SIGHUP)
        assert "MONOTONIC_USEC=" in service.wait_for_notification("RELOADING=1")
        notification = service.wait_for_notification("READY=1")
        assert (
            "Keeping the old" in notification
            and "keep_days" in notification
            and "allow" in notification
        )
        cluster.finish_job(1)
        wait_until(lambda: count_runs() == 1)

        report = tmp_path / "report"
        service.config.write_text(
            service.base_config + f"exclude_users: ann\nreport_folder: {report}\n"
        )
        service.process.send_signal(signal.SIGHUP)
        wait_until(lambda: queries.list_jobs()[0].status == "excluded")
        wait_until((report / "index.html").exists)
        assert 'mrtune_jobs{status="excluded"} 1.0' in service.get("/metrics").text
        assert service.get("/health").json()["status"] == "ok"

        service.process.terminate()
        service.wait_for_notification("STOPPING=1")
        assert service.process.wait(60) == 0


def test_a_bad_configuration_stops_the_start(cluster, tmp_path):
    with DaemonProcess(tmp_path, cluster.conf, "max_trails: 3\n") as service:
        assert service.process.wait(60) == 3
        assert "Did you mean max_trials?" in service.log


def test_an_outage_shows_in_health_leaks_nothing_and_leaves_no_gap(cluster, tmp_path):
    with DaemonProcess(tmp_path, cluster.conf) as service:
        wait_until(lambda: service.get("/health").ok)
        cluster.get_error_reply = lambda *_: build_remote_error(
            403, "AccessControlException", "denied"
        )
        cluster.finish_job(1)
        error = wait_until(lambda: service.get("/health").json()["faults"].get("listing"))
        assert "denied" in error and service.get("/health").status_code == 503
        process = psutil.Process(service.process.pid)
        descriptor_count = process.num_fds()
        pattern = r'faults_total{work="listing"} (\d+)'
        wait_until(lambda: int(re.findall(pattern, service.get("/metrics").text)[0]) >= 4)
        assert process.num_fds() <= descriptor_count + 3
        assert service.log.count("Listing fails") == 1
        cluster.get_error_reply = lambda *_: None
        wait_until(lambda: count_runs() == 1 and service.get("/health").ok)


def test_a_full_disk_loses_no_run(cluster, tmp_path):
    with DaemonProcess(tmp_path, cluster.conf) as service:
        wait_until(lambda: service.get("/health").ok)
        unlimited = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (0, unlimited[1]))
        for number in range(1, 4):
            cluster.finish_job(number)
        wait_until(lambda: "reading" in service.get("/health").json()["faults"])
        assert count_runs() == 0
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, unlimited)
        wait_until(lambda: count_runs() == 3 and service.get("/health").ok)


def test_kills_lose_no_run_and_count_none_twice(cluster, tmp_path, mrtune):
    """`benchmarks.service_kills` does this 200 times."""
    rng = random.Random(0)
    for number in range(1, 31):
        cluster.finish_job(number, name=f"report {number}")
    for _ in range(3):
        with DaemonProcess(tmp_path, cluster.conf) as service:
            service.wait_for_notification("READY=1")
            time.sleep(rng.uniform(0, 0.8))  # the moment of the kill, and no wait for anything
    with DaemonProcess(tmp_path, cluster.conf) as service:
        wait_until(lambda: count_runs() >= 30 and service.get("/health").json()["backlog"] == 0)
    (line,) = mrtune("jobs", "--json").stdout.splitlines()
    assert json.loads(line)["runs"] == 30


def test_it_continues_after_it_was_suspended(cluster, tmp_path):
    with DaemonProcess(tmp_path, cluster.conf) as service:
        service.wait_for_notification("WATCHDOG=1")
        wait_until(lambda: service.get("/health").ok)
        service.process.send_signal(signal.SIGSTOP)
        time.sleep(1.5)  # longer than it waits between two feeds of the watchdog
        service.process.send_signal(signal.SIGCONT)
        cluster.finish_job(1)
        wait_until(lambda: count_runs() == 1 or service.process.poll() is not None)
        service.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "Reloaded" in service.log or service.process.poll() is not None)
        assert service.process.poll() is None


def test_a_reload_moves_listen_to_another_host_on_the_same_port(cluster, tmp_path):
    with DaemonProcess(tmp_path, cluster.conf) as service:
        port = urlsplit(service.get("/metrics").url).port
        with socket.create_server(("127.0.0.3", 0)) as occupied:
            taken_address = f"127.0.0.3:{occupied.getsockname()[1]}"
            for address, outcome in (
                (f"127.0.0.1:{port}", "Reloaded"),
                (taken_address, "Keeping the old"),
                (f"localhost:{port}", "Reloaded"),
            ):
                service.config.write_text(f"hadoop_conf_dir: {cluster.conf}\nlisten: {address}\n")
                service.process.send_signal(signal.SIGHUP)
                assert outcome in service.wait_for_notification("READY=1\nSTATUS=")
                response = service.get("/metrics")
                assert (response.ok, urlsplit(response.url).port) == (True, port)


@pytest.mark.parametrize("key", ["published_folder", "report_folder"])
def test_an_unusable_directory_fails_the_check_and_the_start(cluster, tmp_path, mrtune, key):
    (tmp_path / "file").touch()
    with DaemonProcess(tmp_path, cluster.conf, f"{key}: {tmp_path}/file/below\n") as service:
        assert service.process.wait(60) == 3
        assert key in service.log
        checked = mrtune("daemon", "--check", "--config", service.config)
    assert (checked.returncode, key in checked.stderr) == (3, True)


def test_the_daemon_does_not_start_if_it_cannot_write_a_published_file(
    cluster, tmp_path, small_disk
):
    small_disk.fill()
    with DaemonProcess(tmp_path, cluster.conf, f"published_folder: {small_disk.path}\n") as service:
        assert service.process.wait(60) == 3
        assert "No space left" in service.log


def test_the_log_has_no_control_character_from_a_history(cluster, tmp_path):
    note = "a\x1b[2J\nERROR forged"
    stamp = LaunchMetadata("0" * 16, "ann", "c" * 12, "d" * 12, "nightly", note=note)
    cluster.finish_job(1, conf={keys.LAUNCH_METADATA: stamp.to_text()})
    with DaemonProcess(tmp_path, cluster.conf) as service:
        wait_until(lambda: "forged" in service.log)
        assert r"a\x1b[2J ERROR forged" in service.log
