"""Each Hadoop release, under each scheduler."""

import json
import os
import re
import subprocess
import sys
import uuid
from pathlib import Path
from typing import NamedTuple

import pytest

from connectors.config.reader import load_site_conf
from connectors.history.mapreduce.remote import fetch_job
from connectors.history.mapreduce.server import HistoryServer
from connectors.launch import OutputDirectory, launch_command
from connectors.yarn import Yarn
from simulator.hadoop.failures import classify_failure
from simulator.hadoop.mapreduce.effective_settings import (
    get_effective_settings,
    infer_hadoop_version,
)
from simulator.hadoop.mapreduce.parameters import CODECS
from simulator.mapreduce.calibration.workload_extraction import extract_workload
from simulator.mapreduce.risk import get_available_codecs
from tests.support.waiting import wait_until

pytestmark = pytest.mark.exhaustive


class Expected(NamedTuple):
    version: tuple[int, ...]
    heap_mb: int
    codecs: list[str]
    kills_for_memory: bool = False  # Hadoop 3 leaves that to cgroups, which are not configured


EXPECTED = {
    "2.10": Expected((2, 10, 2), 200, ["zlib"], kills_for_memory=True),
    "3.4": Expected((3, 4, 3), 820, ["zlib", "snappy"]),
    "3.5": Expected((3, 5, 0), 820, ["zlib", "snappy"]),
}
# The other tests have 3.4 and 2.10 with the capacity scheduler.
FULLY_TESTED = [("2.10", "fair"), ("3.5", "capacity")]
SMOKE_TESTED = [("3.4", "fair"), ("3.5", "fair")]
FAST_AM_SETTINGS = {
    "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": "100",
    "yarn.app.mapreduce.am.command-opts": "-Xmx512m -XX:TieredStopAtLevel=1",
}
MAPPER = """\
import sys, time
action = sys.stdin.read().strip()
held = b"x" * (2**31 if action == "grow" else 0)
time.sleep(0 if action == "work" else 600)
"""


def parametrize_cluster(clusters):
    return pytest.mark.parametrize("cluster", clusters, indirect=True, ids="-".join)


@pytest.fixture(scope="module")
def cluster(request, start_sandbox):
    hadoop, scheduler = request.param
    with start_sandbox(hadoop, scheduler) as environment:
        yield {**environment, "hadoop": hadoop, "scheduler": scheduler}


def build_wordcount(source, output):
    return ["hadoop", "jar", os.environ["HADOOP_EXAMPLES_JAR"], "wordcount", source, output]


def launch_job(build_command, settings):
    """Run the command that `build_command(output_path)` returns, and return its one job."""
    site = load_site_conf()
    tag = f"mrtune-{uuid.uuid4().hex}"
    with OutputDirectory(site, None, tag).allocate_path() as output:
        launch = launch_command(site, build_command(output), FAST_AM_SETTINGS | settings, tag)
    assert launch.succeeded, launch.tail
    (job,) = launch.jobs
    return job


@parametrize_cluster(FULLY_TESTED + SMOKE_TESTED)
def test_defaults_codecs_scheduler_and_replies_are_understood(cluster, small_files, mrtune):
    expected = EXPECTED[cluster["hadoop"]]
    compressed = {
        "mapreduce.map.output.compress": "true",
        "mapreduce.map.output.compress.codec": CODECS[expected.codecs[-1]],
    }

    job = launch_job(lambda output: build_wordcount(f"{small_files}/part0", output), compressed)

    yarn_cluster = Yarn(load_site_conf()).fetch_cluster(job.queue)
    assert yarn_cluster.hadoop_version == expected.version
    assert (
        yarn_cluster.node_count,
        yarn_cluster.largest_container_mb,
        yarn_cluster.queue_share,
    ) == (1, 8192, 1)
    assert yarn_cluster.scheduler.counts_vcores == (cluster["scheduler"] == "fair")
    assert infer_hadoop_version(job.conf)[0] == expected.version[0]
    assert get_effective_settings(job.conf)["map_heap_mb"] == expected.heap_mb
    assert (
        job.get_successful_attempts("map")[0].counters["COMMITTED_HEAP_BYTES"]
        <= expected.heap_mb * 2**20
    )
    assert set(get_available_codecs(extract_workload([job]), yarn_cluster)) == set(expected.codecs)
    served_job = HistoryServer(load_site_conf()).fetch_job(job.job_id)
    assert (served_job.complete, served_job.counters) == (True, job.counters)
    assert (served_job.runtime_s, get_effective_settings(served_job.conf)) == (
        job.runtime_s,
        get_effective_settings(job.conf),
    )
    assert served_job.pinned == job.pinned
    doctor = mrtune("doctor")
    assert doctor.returncode == 0, doctor.stdout


@parametrize_cluster(FULLY_TESTED)
def test_tune_finds_a_gain_with_equal_output(cluster, small_files, mrtune):
    command = build_wordcount(small_files, "{output}")

    process = mrtune("tune", "--runs", 3, "--allow", "uber,combine", "--json", "--", *command)

    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert [run["state"] for run in result["runs"]] == ["SUCCEEDED"] * 3
    assert result["settings"] and result["output"] == "equal"
    assert result["best_runtime_s"] < result["baseline_runtime_s"]


@pytest.fixture
def daemon(tmp_path):
    (tmp_path / "mrtune.yaml").write_text("listen: off\npoll_seconds: 1\n")
    program = Path(sys.executable).with_name("mrtune")
    with subprocess.Popen([program, "daemon", "--config", tmp_path / "mrtune.yaml"]) as process:
        yield process
        process.terminate()


@parametrize_cluster(FULLY_TESTED)
def test_the_daemon_learns_a_job_and_its_settings_reach_a_run(cluster, daemon, small_files, mrtune):
    def find_job_with_runs(run_count):
        assert daemon.poll() is None, "the daemon exited"
        for job in map(json.loads, mrtune("jobs", "--json").stdout.splitlines()):
            if job["source"] == "run" and job["runs"] == run_count and job["status"] != "new":
                return job
        return None

    settings_by_run = []
    while len(settings_by_run) < 6 and all(
        settings == settings_by_run[0] for settings in settings_by_run
    ):
        command = build_wordcount(f"{small_files}/part0", f"{small_files}-{len(settings_by_run)}")
        process = mrtune("run", "--name", "nightly", "--", *command)
        assert process.returncode == 0, process.stderr
        job = fetch_job(load_site_conf(), re.search(r"job_\d+_\d+", process.stderr)[0])
        settings_by_run.append(get_effective_settings(job.conf))
        summary = wait_until(lambda: find_job_with_runs(len(settings_by_run)), 180, interval_s=1)

    assert settings_by_run[-1] != settings_by_run[0], summary
    assert job.complete and not summary["needs_attention"], summary


@parametrize_cluster(FULLY_TESTED)
def test_real_kills_are_classified_and_a_job_that_lost_tasks_is_incomplete(cluster, tmp_path):
    (tmp_path / "mapper.py").write_text(MAPPER)
    actions = tmp_path / "actions"
    actions.mkdir()
    for action in ("work", "hang", "grow"):
        (actions / action).write_text(f"{action}\n")
    subprocess.run(["hadoop", "fs", "-put", actions, "/"], check=True)
    tolerant = {
        "mapreduce.job.maps": "1",
        "mapreduce.job.reduces": "0",
        "mapreduce.map.maxattempts": "1",
        "mapreduce.map.speculative": "false",
        "mapreduce.map.failures.maxpercent": "90",
        "mapreduce.task.timeout": "30000",
        "mapreduce.task.timeout.check-interval-ms": "1000",
    }
    mapper = f"{sys.executable} {tmp_path}/mapper.py"
    streaming = ["mapred", "streaming", "-input", "/actions", "-mapper", mapper]

    job = launch_job(lambda output: [*streaming, "-output", output], tolerant)

    causes = {classify_failure(a.diagnostics) for a in job.attempts if a.state == "FAILED"}
    kills = EXPECTED[cluster["hadoop"]].kills_for_memory
    assert causes == ({"physical memory", "timeout"} if kills else {"timeout"})
    assert job.state == "SUCCEEDED" and not job.complete
