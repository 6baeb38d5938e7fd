"""`run` and the daemon on real Hadoop, with nothing between them but the history and the files."""

import os

import pytest

from tests.support.service_process import DaemonProcess
from tests.support.waiting import wait_until
from tuner.store import queries
from tuner.store.connection import open_database
from tuner.store.job_detail import load_job_detail
from tuner.store.job_repository import JobRepository
from tuner.store.records import JobSource

pytestmark = pytest.mark.sandbox


def test_a_real_job_is_given_a_trial_and_credited_with_it(sandbox, mrtune, tmp_path):
    name, environment = (
        f"pi {os.urandom(4).hex()}",
        {**sandbox, "MRTUNE_HOME": os.environ["MRTUNE_HOME"]},
    )
    command = ["hadoop", "jar", sandbox["HADOOP_EXAMPLES_JAR"], "pi", "2"]

    def is_decided(count):
        read = [job for job in queries.list_jobs() if job.name == name and job.run_count == count]
        return read and not JobRepository(open_database()).find_pending_job(JobSource.RUN)

    with DaemonProcess(tmp_path, sandbox["HADOOP_CONF_DIR"], "poll_seconds: 1\n"):
        for count in range(1, 7):  # three, unless the machine is busy during one
            completed = mrtune("run", "--name", name, "--", *command, 100 + count, env=environment)
            assert completed.returncode == 0 and "Estimated value of Pi" in completed.stdout
            wait_until(lambda count=count: is_decided(count), 300)
            *untuned, last = load_job_detail(queries.find_job(name)).runs
            if last.settings:
                break
    assert (last.purpose, len(untuned) >= 2) == ("trial", True)
    assert last.note != "not applied"
