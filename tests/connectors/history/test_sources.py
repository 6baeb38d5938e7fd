import shutil

import pytest

from connectors.config.reader import load_site_conf
from connectors.history.mapreduce.remote import fetch_job
from connectors.history.mapreduce.sources import is_local_source, read_source
from connectors.history.span import HistorySpan, get_retention_ms
from simulator.errors import ClusterError, HistoryError
from simulator.units import DAY_MS
from tests.support.fake_servers import build_remote_error
from tests.support.history_files import JOB_ID, SUBMIT_MS, write_job

OTHER_ID = "job_1700000000000_0002"


def read_job_ids(source, **options):
    return sorted(run.job_id for run in read_source(str(source), **options))


def test_directory_yields_each_job_once_and_continues_after_a_corrupt_file(tmp_path):
    shutil.copy(write_job(tmp_path / "a"), tmp_path / "a/renamed.jhist")
    write_job(tmp_path / "b/deeper", binary=True)
    write_job(tmp_path / "c", job_id=OTHER_ID)
    (tmp_path / "a/bad.jhist").write_text("Avro-Json\n")
    errors = []
    assert read_job_ids(tmp_path, on_error=errors.append) == [JOB_ID, OTHER_ID]
    assert ["bad.jhist" in str(error) for error in errors] == [True]


def test_source_without_histories_is_an_error(tmp_path):
    with pytest.raises(HistoryError, match="holds no job history"):
        read_job_ids(tmp_path)
    with pytest.raises(HistoryError, match="absent: no such file"):
        read_job_ids(tmp_path / "absent")


@pytest.mark.parametrize("day", ["14", "15"])  # it ends at 22:15 UTC on the 14th
def test_job_is_found_under_the_servers_local_date(cluster, day):
    write_job(cluster.done / f"2023/11/{day}/000000")
    assert read_job_ids(JOB_ID) == read_job_ids(JOB_ID.replace("job", "application")) == [JOB_ID]
    assert read_job_ids("cluster", since_ms=SUBMIT_MS) == [JOB_ID]


def test_job_is_found_under_the_previous_day_west_of_utc(cluster):
    after_midnight = SUBMIT_MS + 3 * 3_600_000
    write_job(cluster.done / "2023/11/14/000000", submit_ms=after_midnight)
    assert read_job_ids("cluster", since_ms=after_midnight) == [JOB_ID]


@pytest.mark.parametrize("suffix", [".jhist", "_conf.xml"])
@pytest.mark.parametrize("source", [JOB_ID, "cluster"])
def test_job_that_moves_during_the_read_is_found_once(cluster, source, suffix):
    write_job(cluster.intermediate)

    def move_to_done(path):
        if path.endswith(suffix) and cluster.intermediate.exists():
            shutil.move(cluster.intermediate, cluster.done / "2023/11/14/000000")

    cluster.intercept = move_to_done
    (run,) = read_source(source)
    assert run.conf["mapreduce.job.maps"] == "2"


def test_late_configuration_is_awaited_until_the_timeout(cluster):
    write_job(cluster.intermediate)
    conf = cluster.intermediate / f"{JOB_ID}_conf.xml"
    temporary_conf = conf.rename(conf.with_suffix(".xml_tmp"))
    assert fetch_job(load_site_conf(), JOB_ID, wait_s=0).conf == {}
    cluster.requested_paths.clear()

    def publish_conf(path):
        if cluster.requested_paths.count(path) == 2 and path.endswith("done_intermediate"):
            temporary_conf.rename(conf)

    cluster.intercept = publish_conf
    assert fetch_job(load_site_conf(), JOB_ID, wait_s=5).conf


def test_purged_job_costs_few_requests(cluster):
    write_job(cluster.intermediate, job_id=JOB_ID + "0")
    cluster.done.mkdir()
    with pytest.raises(HistoryError, match=f"{JOB_ID} has no history .* purged"):
        fetch_job(load_site_conf(), JOB_ID, wait_s=0.2)
    assert len(cluster.requested_paths) < 15


def test_old_jobs_are_skipped_without_reading_them(cluster):
    write_job(
        cluster.done / "2023/11/01/000000",
        job_id="job_1_0001",
        submit_ms=SUBMIT_MS - 13 * DAY_MS,
    )
    write_job(
        cluster.done / "2023/11/14/000000",
        job_id=OTHER_ID,
        submit_ms=SUBMIT_MS - 60_000,
    )
    write_job(cluster.intermediate)
    assert read_job_ids("cluster", since_ms=SUBMIT_MS) == [JOB_ID]
    assert not [path for path in cluster.requested_paths if "11/01" in path or OTHER_ID in path]


def test_denied_directory_is_reported_and_others_are_read(cluster):
    write_job(cluster.intermediate)
    denied = build_remote_error(403, "AccessControlException", "Permission denied")
    cluster.intercept = lambda path: denied if path.endswith("/done") else None
    errors = []
    assert read_job_ids("cluster", on_error=errors.append) == [JOB_ID]
    assert "Permission denied" in str(*errors)
    with pytest.raises(HistoryError, match="Permission denied"):
        fetch_job(load_site_conf(), OTHER_ID, wait_s=0)


def test_hdfs_files_and_directories_are_read(cluster):
    name = write_job(cluster.intermediate).name
    directory = "staging/history/done_intermediate/ann"
    assert (
        read_job_ids(f"hdfs:///{directory}/{name}")
        == read_job_ids(f"hdfs://main/{directory}/")
        == [JOB_ID]
    )
    with pytest.raises(HistoryError, match="no such file"):
        read_job_ids("hdfs:///absent")
    with pytest.raises(ClusterError, match="is not on hdfs://main"):
        read_job_ids(f"hdfs://other/{directory}")


def test_interrupted_transfer_is_a_cluster_error(cluster):
    partial_reply = (
        200,
        write_job(cluster.intermediate).read_bytes()[:9000],
        {"Content-Length": 10**6},
    )
    cluster.intercept = lambda path: partial_reply if path.endswith(".jhist") else None
    with pytest.raises(ClusterError, match="the NameNode closed the connection"):
        read_job_ids(JOB_ID)


def test_listed_file_that_cannot_be_opened_is_reported(cluster):
    write_job(cluster.done / "2023/11/14/000000")
    missing = build_remote_error(404, "FileNotFoundException")
    cluster.intercept = lambda path: missing if path.endswith(".jhist") else None
    for source in ("cluster", "hdfs:///staging"):
        errors = []
        assert read_job_ids(source, on_error=errors.append) == []
        assert f"{JOB_ID}-" in str(*errors) and "was listed" in str(*errors)
    with pytest.raises(HistoryError, match="was listed"):
        fetch_job(load_site_conf(), JOB_ID, wait_s=0)


@pytest.mark.parametrize("source", ["cluster", JOB_ID])
def test_local_path_does_not_change_the_meaning_of_a_source(
    cluster, tmp_path, monkeypatch, caplog, source
):
    write_job(cluster.done / "2023/11/14/000000")
    write_job(tmp_path / source, job_id=OTHER_ID)
    monkeypatch.chdir(tmp_path)
    assert (is_local_source(source), read_job_ids(source)) == (False, [JOB_ID])
    assert f"./{source}" in caplog.text
    assert (is_local_source(f"./{source}"), read_job_ids(f"./{source}")) == (True, [OTHER_ID])


def test_directory_named_after_the_job_that_it_holds_is_read_locally(tmp_path, monkeypatch):
    write_job(tmp_path / JOB_ID)
    monkeypatch.chdir(tmp_path)
    assert (is_local_source(JOB_ID), read_job_ids(JOB_ID)) == (True, [JOB_ID])


def test_span_covers_only_the_jobs_that_were_read(cluster):
    write_job(cluster.intermediate)
    write_job(cluster.done / "2023/11/12/000000", job_id=OTHER_ID, submit_ms=SUBMIT_MS - 2 * DAY_MS)
    span = HistorySpan()
    for run in read_source("cluster", since_ms=SUBMIT_MS - 35 * DAY_MS):
        span = span.including(run)
    assert (span.last_finish_ms - span.first_finish_ms, span.job_count) == (2 * DAY_MS, 2)
    assert get_retention_ms(load_site_conf()) == 7 * DAY_MS
