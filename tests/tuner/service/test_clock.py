"""A wall clock that jumps, and histories with wrong dates."""

import logging
import threading
from datetime import datetime, timedelta

import pytest

from simulator.units import DAY_MS
from tests.support.cli import invoke_mrtune
from tests.support.waiting import wait_until
from tuner.service.timers import Timers
from tuner.store import queries
from tuner.store.job_detail import load_job_detail

DAY_S = DAY_MS // 1000


@pytest.mark.parametrize("step", [timedelta(hours=-1), timedelta(days=100)])
def test_timers_keep_firing_after_the_clock_jumps(monkeypatch, step):
    class SteppedDatetime(datetime):
        offset = timedelta()

        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + cls.offset

    for module in ("tuner.service.timers", "apscheduler.schedulers.base"):
        monkeypatch.setattr(f"{module}.datetime", SteppedDatetime)
    has_fired = threading.Event()
    timers = Timers()
    timers.schedule({has_fired.set: 0.05})
    timers.start()
    try:
        assert has_fired.wait(30)
        SteppedDatetime.offset = step
        for _ in range(3):
            has_fired.clear()
            wait_until(lambda: timers.check_clock() or has_fired.is_set(), 30)
    finally:
        timers.stop()


def test_a_daemon_that_starts_100_days_ahead_deletes_nothing_and_reads_on(service):
    run_count = len(service.run_until_converged())
    service.clock.error_s = 100 * DAY_S
    service.start_daemon()
    assert service.run_job().purpose == "best"
    service.worker.run_maintenance()
    assert len(load_job_detail(service.job).runs) == run_count + 1


def test_expired_runs_are_deleted_with_a_log_entry_and_never_read_again(service, caplog):
    caplog.set_level(logging.INFO)
    service.run_job(name="retired")
    service.run_job()
    service.run_job(delay_ms=50 * DAY_MS)
    service.worker.run_maintenance()
    service.start_daemon(keep_days=40)
    assert "Deleted 2 runs and 1 jobs" in caplog.text
    service.start_daemon(keep_days=90)
    (job,) = queries.list_jobs()
    assert (job.run_count, len(load_job_detail(job).runs)) == (2, 1)


@pytest.mark.parametrize("is_reset", [False, True])
def test_a_future_dated_history_blocks_nothing(service, is_reset):
    stamp = service.launch(code="old")
    service.finish(stamp, [service.simulate_launch(stamp, clock_error_ms=3650 * DAY_MS)])
    if is_reset:
        invoke_mrtune("reset", "job")
    assert service.collect_purposes(3) == ["baseline", "baseline", "trial"]


def test_a_job_is_tuned_while_this_hosts_clock_is_a_year_behind(service):
    service.run_job()
    service.clock.error_s = -365 * DAY_S
    service.run_until_converged()
    assert service.job.status == "tuned"


def test_a_history_that_a_release_skipped_is_read_by_the_next(service, monkeypatch):
    run = service.add_history(None, service.simulate_run({}))
    service.corrupt_ids.add(run.job_id)
    for _ in range(3):
        service.run_daemon()
        service.clock.advance(60_000)
    service.corrupt_ids.clear()
    service.start_daemon()
    assert (service.job.id, service.job.status) == (run.job_id, "set aside")
    monkeypatch.setattr("tuner.store.runs.skipped_histories._get_version", lambda: "99.0")
    service.start_daemon()
    assert [(job.run_count, job.status) for job in queries.list_jobs()] == [(1, "new")]


def test_a_jump_after_months_of_uptime_deletes_nothing(service):
    service.start_daemon()
    service.clock.advance(120 * DAY_MS)
    service.worker.run_maintenance()
    service.collect_purposes(3)
    service.clock.error_s = 100 * DAY_S
    service.worker.run_maintenance()
    assert [len(load_job_detail(job).runs) for job in queries.list_jobs()] == [3]


def test_a_future_dated_history_is_not_read_again_after_keep_days(service):
    stamp = service.launch(code="old")
    service.finish(stamp, [service.simulate_launch(stamp, clock_error_ms=3650 * DAY_MS)])
    for _ in range(2):
        service.run_job(delay_ms=50 * DAY_MS)
    service.worker.run_maintenance()
    service.run_daemon()
    assert service.job.run_count == 3


@pytest.mark.parametrize("error_days", [-100, 100])
def test_a_withdrawal_lasts_until_the_next_run_whatever_the_clock(service, error_days):
    service.run_until_converged()
    service.clock.error_s = error_days * DAY_S
    service.write_site_values({"mapreduce.task.io.sort.factor": "64"})
    service.worker.check_cluster()
    service.start_daemon(allow=["splits"])
    assert service.job.status == "learning"
    assert service.collect_purposes(3) == ["baseline", "baseline", "trial"]
