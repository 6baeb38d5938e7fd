"""The daemon, while a real Hadoop stops and starts under it."""

import pytest

from connectors import sandbox
from tests.support.service_process import DaemonProcess
from tests.support.waiting import wait_until
from tuner.store import queries

pytestmark = pytest.mark.exhaustive


@pytest.fixture(scope="module")
def cluster(start_sandbox):
    with start_sandbox(None) as environment:
        yield environment


def test_no_run_is_lost_or_counted_twice(cluster, tmp_path, mrtune):
    def run_and_count(count):
        job = ["hadoop", "jar", cluster["HADOOP_EXAMPLES_JAR"], "pi", "1", "10"]
        assert mrtune("run", "--name", "pi", "--", *job).returncode == 0
        wait_until(lambda: sum(job.run_count for job in queries.list_jobs()) >= count, 300)

    def call_in_sandbox_home(function):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MRTUNE_HOME", cluster["MRTUNE_HOME"])
            function()

    with DaemonProcess(tmp_path, cluster["HADOOP_CONF_DIR"], "poll_seconds: 1\n") as service:
        run_and_count(1)
        call_in_sandbox_home(sandbox.stop_sandbox)
        wait_until(lambda: "listing" in service.get("/health").json()["faults"], 300)
        call_in_sandbox_home(sandbox.start_sandbox)
        run_and_count(2)
        wait_until(lambda: service.get("/health").ok, 300)
    assert [(job.name, job.run_count) for job in queries.list_jobs()] == [("pi", 2)]
