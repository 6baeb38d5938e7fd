"""From the cluster's history into the database, round by round."""

import pytest

from connectors.config.reader import load_site_conf
from simulator.hadoop.mapreduce import keys
from tests.support.fake_servers import build_remote_error
from tests.support.service_process import FakeCluster
from tests.support.waiting import wait_until
from tuner.service.config import Config
from tuner.service.worker import Worker
from tuner.store import queries
from tuner.wrapper.launch_metadata import LaunchMetadata

DAY_S = 86_400


@pytest.fixture
def cluster(tmp_path):
    with FakeCluster(tmp_path).serve() as fake_cluster:
        yield fake_cluster


@pytest.fixture
def worker(cluster):
    return Worker(Config(poll_seconds=0.1, requests_per_second=5000), load_site_conf(cluster.conf))


def count_runs():
    return sum(job.run_count for job in queries.list_jobs())


def run_rounds_until(worker, condition):
    return wait_until(lambda: worker.run_round() is not None and condition())


def test_the_newest_go_first_and_each_costs_two_files(cluster, worker):
    for number, age_s in enumerate((300, 100, 400, 200), 1):
        cluster.finish_job(number, age_s=age_s)
    for _ in range(3):
        worker.run_round()
    opened = {name: count for name, count in cluster.opened.items() if count}
    assert [name[:10] for name in opened][::2] == [f"job_1_000{n}" for n in (2, 4, 1, 3)]
    assert list(opened.values()) == [1] * 8


def test_a_directory_is_listed_again_only_when_it_has_changed(cluster, worker):
    cluster.finish_job(1)
    for _ in range(5):
        worker.run_round()
    assert cluster.listed["000000"] == 2
    cluster.finish_job(2)
    worker.run_round()
    assert count_runs() == 2


def test_a_job_that_moves_to_the_done_directory_counts_once(cluster, worker):
    cluster.finish_job(1, cluster.intermediate)
    worker.run_round()
    cluster.get_done_directory().parent.mkdir(parents=True)
    cluster.intermediate.rename(cluster.get_done_directory())
    worker.run_round()
    Worker(worker.config, load_site_conf(cluster.conf)).run_round()
    assert (count_runs(), sum(cluster.opened.values())) == (1, 2)


def test_unreadable_jobs_are_skipped_and_a_late_configuration_is_awaited(cluster, worker):
    truncated, late = (
        cluster.finish_job(1, age_s=10),
        cluster.finish_job(2).with_name("job_1_0002_conf.xml"),
    )
    truncated.write_bytes(truncated.read_bytes()[:9000])
    hidden = late.rename(late.with_name("hidden"))
    cluster.finish_job(3, conf={"mapreduce.task.io.sort.mb": "lots"})
    cluster.finish_job(4, age_s=500)
    worker.run_round()
    assert count_runs() == 1
    hidden.rename(late)
    run_rounds_until(worker, lambda: not worker.history_queue.backlog)
    reasons = {job.id: job.reason for job in queries.list_jobs() if not job.run_count}
    assert (count_runs(), sorted(reasons), worker.errors) == (2, ["job_1_0001", "job_1_0003"], {})
    assert "truncated" in reasons["job_1_0001"] and "'lots'" in reasons["job_1_0003"]
    Worker(worker.config, load_site_conf(cluster.conf)).run_round()
    assert cluster.opened[truncated.name] == 3


def test_jobs_outlast_data_nodes_that_are_down(cluster, worker):
    for number in range(1, 5):
        cluster.finish_job(number)
    cluster.get_error_reply = lambda _, query: (
        query.get("op") == "OPEN" and build_remote_error(403, "IOException")
    )
    worker.run_round()
    assert "reading" in worker.errors
    run_rounds_until(worker, lambda: len(queries.list_jobs()) == 4)
    cluster.get_error_reply = lambda *_: None
    run_rounds_until(worker, lambda: count_runs() == 4)
    assert len(queries.list_jobs()) == 1


def test_dates_do_not_split_a_job_and_expired_histories_are_not_read(cluster, worker):
    cluster.finish_job(1, name="sales 2025-01-31 Friday", age_s=50 * DAY_S)
    cluster.finish_job(2, name="sales 2025-02-01 Saturday")
    cluster.finish_job(3, name="expired", age_s=100 * DAY_S)
    worker.run_round()
    assert [job.run_count for job in queries.list_jobs()] == [2]


def test_an_oversized_history_is_traced_to_its_job_without_being_read(cluster, worker):
    stamp = LaunchMetadata("0" * 16, "ann", "c" * 12, "d" * 12, "nightly")
    path = cluster.finish_job(1, maps=2, conf={keys.LAUNCH_METADATA: stamp.to_text()})
    path = path.rename(path.with_name(path.name.replace("-2-1-SUCCEEDED", "-30000-1-SUCCEEDED")))
    worker.run_round()
    (job,) = queries.list_jobs()
    assert (job.name, job.status, job.run_count) == ("nightly", "set aside", 1)
    assert not cluster.opened[path.name]


def test_a_wrong_done_directory_is_named_and_what_is_readable_is_read(cluster, worker):
    (cluster.root / "history/done").rmdir()
    cluster.finish_job(1, cluster.intermediate)
    worker.run_round()
    assert count_runs() == 1 and "mapreduce.jobhistory.done-dir" in worker.errors["listing"]


def test_directories_that_a_user_nests_are_not_entered(cluster, worker):
    cluster.finish_job(1, cluster.intermediate)
    cluster.intermediate.joinpath(*"d" * 110).mkdir(parents=True)
    worker.run_round()
    assert (count_runs(), worker.errors, cluster.listed["d"]) == (1, {}, 0)


def test_a_history_steers_only_the_owner_of_its_file(cluster, worker):
    for number, owner in enumerate(("ann", "eve"), 1):
        stamp = LaunchMetadata(f"{number:016x}", "ann", "c" * 12, "d" * 12)
        cluster.owners[
            cluster.finish_job(number, conf={keys.LAUNCH_METADATA: stamp.to_text()}).name
        ] = owner
    run_rounds_until(worker, lambda: len(queries.list_jobs()) == 2)
    assert count_runs() == 1 and "belongs to eve" in queries.find_job("job_1_0002").reason


def test_a_files_name_is_not_shown_as_it_may_hold_a_query(cluster, worker):
    file = cluster.finish_job(1)
    file.rename(file.with_name(file.name.replace("count", "password%3Dhunter2"))).write_text("no")
    (job,) = run_rounds_until(worker, queries.list_jobs)
    assert "job_1_0001" in job.reason and "hunter2" not in job.reason


def test_health_returns_in_the_round_after_the_nodes_do(cluster, worker):
    worker.run_round()
    cluster.get_error_reply = lambda path, _: path.endswith("/nodes") and {"nodes": None}
    worker.check_cluster()
    assert worker.errors
    cluster.get_error_reply = lambda *_: None
    worker.run_round()
    assert not worker.errors
