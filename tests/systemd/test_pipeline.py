"""A two-job pipeline on the sandbox, from untuned to `tuned`, under a real systemd.

The user `hadoop` runs the sandbox inside the container, and `ann` runs the pipeline.
"""

import json
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from connectors.sandbox.distribution import find_distribution
from connectors.sandbox.releases import DEFAULT_HADOOP
from tests.support.service_host import (
    CHECKOUT,
    LIBRARY_DIRECTORY,
    PYTHON,
    REPORT_DIRECTORY,
    fetch_metrics,
    fetch_url,
    start_service_host,
)
from tests.support.waiting import wait_until

pytestmark = pytest.mark.exhaustive

MAX_RUN_COUNT = 16
JOB_METRICS = ("mrtune_jobs", "mrtune_trials", "mrtune_saved_")
# The daemon reads every user's history as a member of HDFS's supergroup.
USERS_SCRIPT = """
useradd --create-home hadoop
echo supergroup:x:2000:mrtune >>/etc/group
"""
# The sandbox must be up before the service is installed, so it runs from the checkout.
SANDBOX_SCRIPT = f"""
export JAVA_HOME=/opt/java PYTHONPATH={CHECKOUT}:{LIBRARY_DIRECTORY}
mkdir -p ~/.cache/mrtune
ln -s /opt/jars/* ~/.cache/mrtune/
{PYTHON} -c 'from tuner.cli.entry import main; main()' sandbox up --json
"""
CLIENT_SCRIPT = """
mkdir /etc/hadoop
cp -r /home/hadoop/.local/state/mrtune/sandbox/run/conf /etc/hadoop/
cp /home/hadoop/.local/state/mrtune/sandbox/run/bin/* /usr/local/bin/
"""
HDFS_SCRIPT = """
cd
mkdir input
for number in 1 2; do seq 1000 >input/$number; done
hadoop fs -mkdir -p /user/ann /output
hadoop fs -put input /input
hadoop fs -chown ann /user/ann /output
hadoop fs -chmod 1777 /tmp /tmp/hadoop-yarn /tmp/hadoop-yarn/staging \
    /tmp/hadoop-yarn/staging/history
"""
PIPELINE = """\
#!/bin/sh -e
hadoop jar /opt/jars/*/hadoop-mapreduce-examples-*.jar wordcount /input "$1/first"
hadoop jar /opt/jars/*/hadoop-mapreduce-examples-*.jar wordmean "$1/first" "$1/second"
"""


@dataclass(frozen=True)
class Snapshot:
    """What an operator and an edge node can see of the job."""

    statuses: list[tuple[str, str, dict]]
    published_files: dict[str, dict]
    metrics: dict[str, float]


def take_snapshot(host):
    return Snapshot(
        [(job["status"], job["reason"], job["settings"]) for job in host.list_jobs()],
        host.read_published_files(),
        {key: value for key, value in fetch_metrics().items() if key.startswith(JOB_METRICS)},
    )


@pytest.fixture
def host(tmp_path):
    distribution = find_distribution(print, DEFAULT_HADOOP)
    jar_directory = distribution.examples_jar.parent
    binds = {distribution.java.home: "/opt/java", jar_directory: f"/opt/jars/{jar_directory.name}"}
    # Debian's JDKs link to their configuration there.
    binds |= {path: str(path) for path in Path("/etc").glob("java-*-openjdk")}
    with start_service_host(tmp_path, binds) as host:
        yield host


@pytest.fixture
def namenode_url(host):
    host.run(USERS_SCRIPT)
    sandbox_status = json.loads(host.run(SANDBOX_SCRIPT, user="hadoop").stdout)
    host.run(CLIENT_SCRIPT)
    host.run(HDFS_SCRIPT, user="hadoop")
    return sandbox_status["urls"]["namenode"]


def run_pipeline(host, namenode_url, run_number, log_path):
    """Run the pipeline once, and return the snapshots taken before its last job committed."""

    def has_committed(stage):
        path = f"/output/{run_number}/{stage}/_SUCCESS"
        return fetch_url(f"{namenode_url}/webhdfs/v1{path}?op=GETFILESTATUS&user.name=ann").ok

    script = f"""
        export HADOOP_CONF_DIR=/etc/hadoop/conf HADOOP_CLIENT_OPTS=-XX:TieredStopAtLevel=1
        cd
        mrtune-run --name nightly -- pipeline.sh /output/{run_number}
    """
    snapshots = []
    first_stage_was_read = False
    with log_path.open("w") as log, host.start(script, "ann", stdout=log, stderr=log) as process:
        history_count = fetch_metrics()["mrtune_histories_total read"]
        while process.poll() is None:
            was_read = fetch_metrics()["mrtune_histories_total read"] > history_count
            snapshot = take_snapshot(host)
            # A job's history appears after its commit, so until then the run is in progress.
            if has_committed("second"):
                break
            snapshots.append(snapshot)
            first_stage_was_read |= was_read
            time.sleep(1)
    assert process.returncode == 0, log_path.read_text()
    assert "mrtune:" not in log_path.read_text()
    assert first_stage_was_read, "no snapshot was taken between the two jobs' histories"
    return snapshots


def wait_for_decision(host, run_count):
    wait_until(
        lambda: [job["runs"] for job in host.list_jobs()] == [run_count],
        timeout_s=300,
        description=f"the daemon counts {run_count} runs of one job",
        interval_s=1,
    )
    host.wait_for_polls()
    (job,) = host.list_jobs()
    print(f"Run {run_count}: {job['status']}. {job['reason']}")
    return job


def test_a_pipeline_gets_tuned_and_no_run_in_progress_changes_its_status(
    host, namenode_url, tmp_path
):
    host.install_as_documented(f"poll_seconds: 1\nreport_folder: {REPORT_DIRECTORY}\n")
    assert host.get_unit_property("DropInPaths") == ""
    host.write_file("/usr/local/bin/pipeline.sh", PIPELINE, mode=0o755)
    assert host.run("python3 --version", user="ann").stdout.startswith("Python 3.9.")
    host.wait_until_healthy()

    # The last run starts with the status `tuned`.
    for run_number in range(1, MAX_RUN_COUNT + 1):
        before = take_snapshot(host)
        snapshots = run_pipeline(host, namenode_url, run_number, tmp_path / f"{run_number}.log")
        if run_number == 1:  # The job may appear, but nothing else may change.
            assert len({status for item in snapshots for status, *_ in item.statuses}) <= 1
        else:
            for snapshot in snapshots:
                assert snapshot == before, f"run {run_number} changed the job while in progress"
        job = wait_for_decision(host, run_number)
        if before.statuses and before.statuses[0][0] == job["status"] == "tuned":
            break
    else:
        pytest.fail(f"the pipeline is not tuned after {MAX_RUN_COUNT} runs: {job}")

    assert (job["name"], job["user"], job["source"]) == ("nightly", "ann", "run")
    assert job["best_runtime_s"] < job["baseline_runtime_s"]
    last_run = json.loads(host.run_mrtune("show nightly --json"))["runs"][-1]
    assert last_run["settings"] == job["settings"] != {}
    assert fetch_metrics()["mrtune_jobs tuned"] == 1
    assert "nightly" in host.get_path(f"{REPORT_DIRECTORY}/index.html").read_text()
    # The runs have outlasted WatchdogSec, so the daemon has been pinging the watchdog.
    assert host.get_unit_property("NRestarts") == "0"

    tuned = take_snapshot(host)
    pid = host.get_unit_property("MainPID")
    host.run(f"systemctl reload mrtune; kill -KILL {pid}")
    host.wait_for_restart(pid)
    host.wait_for_polls()
    assert take_snapshot(host) == tuned
    assert host.list_jobs() == [job]
