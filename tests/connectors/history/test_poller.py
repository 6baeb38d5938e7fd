import time
from types import SimpleNamespace

import pytest

from connectors.config.reader import load_site_conf
from connectors.history.mapreduce import poller
from connectors.history.mapreduce.poller import HistoryPoller
from simulator.errors import ClusterError, HistoryError
from simulator.hadoop.mapreduce import keys
from simulator.units import DAY_MS
from tests.support.fake_servers import build_remote_error
from tests.support.history_files import JOB_ID, SUBMIT_MS, write_job

OTHER_ID = "job_1700000000000_0002"


@pytest.fixture
def clock(monkeypatch):
    """The poller's wall clock, which starts one minute after the test job's submission."""
    fake = SimpleNamespace(now_ms=SUBMIT_MS + 60_000, monotonic=time.monotonic)
    fake.time = lambda: fake.now_ms / 1000
    monkeypatch.setattr(poller, "time", fake)
    return fake


def poll_job_ids(history_poller, since_ms=0):
    return {job.job_id for job in history_poller.poll_finished_applications(since_ms)}


def test_job_with_a_corrupt_history_has_its_user_name_and_configuration(cluster):
    conf = {keys.LAUNCH_METADATA: "metadata", "db.password": "hunter2"}
    write_job(cluster.done / "2023/11/14/000000", conf=conf).write_text("corrupt")
    (job,) = HistoryPoller(load_site_conf()).poll_finished_applications(0)
    assert (job.user, job.name, job.task_count) == ("ann", "word-count 1", 3)
    assert job.read_conf().keys() & conf.keys() == {keys.LAUNCH_METADATA}
    assert not any(path.endswith(".jhist") for path in cluster.requested_paths)
    with pytest.raises(HistoryError, match="not a job history"):
        job.read()


@pytest.mark.parametrize("jump_days", [100, -100])
def test_new_job_is_found_at_once_after_a_clock_jump(cluster, clock, jump_days):
    directory = cluster.done / "2023/11/14/000000"
    write_job(directory)
    history_poller = HistoryPoller(load_site_conf())
    assert poll_job_ids(history_poller) == {JOB_ID}
    clock.now_ms += jump_days * DAY_MS
    poll_job_ids(history_poller)
    write_job(directory, job_id=OTHER_ID, submit_ms=SUBMIT_MS + 60_000)
    assert OTHER_ID in poll_job_ids(history_poller)


def test_jobs_are_found_once_a_clock_that_started_ahead_is_corrected(cluster, clock):
    write_job(cluster.done / "2023/11/04/000000", submit_ms=SUBMIT_MS - 10 * DAY_MS)
    history_poller = HistoryPoller(load_site_conf())
    clock.now_ms += 100 * DAY_MS
    assert poll_job_ids(history_poller, clock.now_ms - 90 * DAY_MS) == set()
    clock.now_ms -= 100 * DAY_MS
    assert poll_job_ids(history_poller, clock.now_ms - 90 * DAY_MS) == {JOB_ID}


def test_history_dated_in_the_future_does_not_hide_new_jobs(cluster, clock):
    cluster.done.mkdir(parents=True)
    write_job(cluster.intermediate, submit_ms=SUBMIT_MS + 100 * DAY_MS)
    history_poller = HistoryPoller(load_site_conf())
    poll_job_ids(history_poller)
    write_job(cluster.done / "2023/11/14/000000", job_id=OTHER_ID)
    assert OTHER_ID in poll_job_ids(history_poller)


def test_later_polls_skip_old_directories(cluster, clock):
    write_job(cluster.done / "2023/11/04/000000", submit_ms=SUBMIT_MS - 10 * DAY_MS)
    write_job(cluster.done / "2023/11/14/000000", job_id=OTHER_ID)
    history_poller = HistoryPoller(load_site_conf())
    assert poll_job_ids(history_poller) == {JOB_ID, OTHER_ID}
    assert poll_job_ids(history_poller) == {OTHER_ID}


def test_only_a_denied_done_directory_is_an_error_without_the_rest_api(cluster):
    cluster.intermediate.mkdir(parents=True)
    write_job(cluster.done / "2023/11/14/000000")
    history_poller = HistoryPoller(load_site_conf())
    denied = build_remote_error(403, "AccessControlException", "Permission denied")
    cluster.intercept = lambda path: denied if path.endswith("/ann") else None
    assert poll_job_ids(history_poller) == {JOB_ID}
    cluster.intercept = lambda path: denied if path.endswith("/done") else None
    with pytest.raises(ClusterError, match="Permission denied"):
        poll_job_ids(history_poller)
