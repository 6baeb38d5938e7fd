"""Replies and errors that the real JobHistory Server in tests/secured cannot produce."""

from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from connectors.config.reader import SiteConf
from connectors.history.mapreduce.poller import HistoryPoller
from connectors.history.mapreduce.remote import fetch_job, list_cluster_jobs
from connectors.history.mapreduce.server import JOBS_PATH, HistoryServer
from connectors.http.json_values import get_object
from simulator.errors import ClusterError, HistoryError
from tests.support.fake_servers import build_remote_error
from tests.support.json_strategies import replace_one_value

JOB_ID = "job_1700000000000_0001"
TASK_ID = "task_1700000000000_0001_m_000000"
ATTEMPT_ID = "attempt_1700000000000_0001_m_000000_0"
START_MS = 1_700_000_000_000
SORT = "mapreduce.task.io.sort.mb"


def build_group(field):
    counter = {"name": "MAP_INPUT_RECORDS", field: 2**60 + 1}
    return {"counterGroupName": "org.apache.hadoop.mapreduce.TaskCounter", "counter": counter}


@pytest.fixture
def server(serve, tmp_path):
    """The site and replies of a Hadoop 3.5, which unwraps a list of one and guesses types."""
    job = {"id": JOB_ID, "name": 2024, "state": "SUCCEEDED", "mapsTotal": 1, "reducesTotal": 0}
    job |= {
        "submitTime": START_MS + 1000,
        "startTime": START_MS + 3000,
        "finishTime": START_MS + 9000,
    }
    attempt = {
        "id": ATTEMPT_ID,
        "state": "SUCCEEDED",
        "startTime": START_MS + 4000,
        "finishTime": START_MS + 8000,
    }
    attempts = f"/{JOB_ID}/tasks/{TASK_ID}/attempts"
    properties = [
        {
            "name": SORT,
            "value": 50,
            "source": ["from command line", "job.xml", f"/{JOB_ID}_conf.xml"],
        },
        {"name": "mapreduce.map.speculative", "value": False, "source": "mapred-site.xml"},
        {"name": "db.password", "value": "secret"},
        {"name": "field.delim", "value": "\x01"},
    ]
    replies = {
        "": {"jobs": {"job": job}},
        f"/{JOB_ID}": {"job": job},
        f"/{JOB_ID}/jobattempts": {"jobAttempts": {"jobAttempt": {"startTime": START_MS + 2000}}},
        f"/{JOB_ID}/counters": {"jobCounters": {"counterGroup": build_group("totalCounterValue")}},
        f"/{JOB_ID}/conf": {"conf": {"property": properties}},
        f"/{JOB_ID}/tasks": {"tasks": {"task": {"id": TASK_ID, "type": "MAP"}}},
        attempts: {"taskAttempts": {"taskAttempt": attempt}},
        f"{attempts}/{ATTEMPT_ID}/counters": {
            "jobTaskAttemptCounters": {"taskAttemptCounterGroup": build_group("value")}
        },
    }
    missing = build_remote_error(404, "NotFoundException")
    values = {
        "fs.defaultFS": "hdfs://main",
        "dfs.namenode.http-address": serve(
            lambda *_: build_remote_error(403, "AccessControlException")
        ),
        "mapreduce.jobhistory.webapp.address": serve(
            lambda path, _: replies.get(path.removeprefix(JOBS_PATH), missing)
        ),
    }
    return SiteConf(values, frozenset({"mapreduce.map.speculative"}), tmp_path), replies


def test_job_with_an_unreadable_file_is_read_through_rest(server):
    run = fetch_job(server[0], JOB_ID, 0)
    assert (run.name, run.complete, run.runtime_s, run.queued_s) == ("2024", True, 8, 1)
    assert run.counters == run.attempts[0].counters == {"MAP_INPUT_RECORDS": 2**60 + 1}
    assert run.conf == {SORT: "50", "mapreduce.map.speculative": "false"}
    assert run.pinned == {SORT: "the command line", "mapreduce.map.speculative": "final"}


def test_cluster_without_hdfs_is_read_through_rest(server):
    site, _ = server
    site.values["fs.defaultFS"] = "s3a://bucket"
    assert fetch_job(site, JOB_ID, 0).complete
    assert [read().job_id for _, read in list_cluster_jobs(site, pytest.fail, None)] == [JOB_ID]


@pytest.mark.parametrize(
    "listing",
    [
        build_remote_error(404, "FileNotFoundException"),
        {"FileStatuses": {"FileStatus": {"pathSuffix": "deeper", "type": "DIRECTORY"}}},
    ],
    ids=["missing directory", "endless nesting"],
)
def test_unusable_history_directories_fall_back_to_rest(server, serve, listing):
    site, _ = server
    site.values["dfs.namenode.http-address"] = serve(lambda *_: listing)
    assert fetch_job(site, JOB_ID, 0).complete
    assert [name for name, _ in list_cluster_jobs(site, pytest.fail, None)] == [JOB_ID]


def test_unrelated_json_is_not_an_empty_job_list(server):
    site, replies = server
    replies[""] = {"error": "log in first"}
    with pytest.raises(ClusterError, match="not a list of jobs"):
        HistoryServer(site).list_finished_jobs(0)


@pytest.mark.parametrize("empty_value", [None, "", {}])
def test_empty_job_list_is_read(server, empty_value):
    site, replies = server
    replies[""] = {"jobs": empty_value}
    assert HistoryServer(site).list_finished_jobs(0) == []


@pytest.mark.parametrize(
    ("path", "reply", "error", "cause"),
    [
        ("", build_remote_error(404, "NotFoundException"), HistoryError, "purged"),
        ("", (401, b""), HistoryError, "acl-view-job"),
        ("", {"job": ""}, ClusterError, "JobHistory Server's reply is not about"),
        ("", (404, b"<html></html>"), ClusterError, "JobHistory Server answers HTTP 404"),
        ("/tasks", {"tasks": ""}, HistoryError, "loadedjob.tasks.max"),
        ("/conf", b"<html>Log in</html>", ClusterError, "the JobHistory Server.*not JSON"),
    ],
    ids=range(6),
)
def test_bad_reply_is_an_error(server, path, reply, error, cause):
    site, replies = server
    replies[f"/{JOB_ID}{path}"] = reply
    with pytest.raises(error, match=cause):
        fetch_job(site, JOB_ID, 0)


def test_job_above_the_task_limit_is_refused_before_its_tasks_are_requested(server):
    site, replies = server
    del replies[f"/{JOB_ID}/tasks"]
    with pytest.raises(HistoryError, match=r"at most 0 .*mrtune doctor"):
        fetch_job(site, JOB_ID, 0, max_task_count=0)


def test_rest_job_is_redacted_and_has_its_am_attempts_and_missing_submit_time(server):
    site, replies = server
    replies[f"/{JOB_ID}"]["job"] |= {
        "name": "load password: hunter2",
        "diagnostics": "Task failed hunter2",
        "submitTime": -1,
    }
    am_attempts = [{"id": 1, "startTime": START_MS + 2000}, {"id": 2, "startTime": 0}]
    replies[f"/{JOB_ID}/jobattempts"] = {"jobAttempts": {"jobAttempt": am_attempts}}
    run = fetch_job(site, JOB_ID, 0)
    assert "hunter2" not in repr([run, HistoryServer(site).list_finished_jobs(0)])
    assert (run.am_attempt_count, run.submit_time_missing, run.runtime_s) == (2, True, 7)


def test_polled_job_reads_its_configuration_without_its_tasks(server):
    site, replies = server
    del replies[f"/{JOB_ID}/tasks"]
    (job,) = HistoryPoller(site).poll_finished_applications(0)
    assert (job.name, job.from_file, job.read_conf()[SORT]) == ("2024", False, "50")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_value_in_a_reply_gives_a_run_or_a_known_error(server, monkeypatch, data):
    site, replies = server
    modified = data.draw(replace_one_value(list(replies.values())))
    replies_by_path = dict(zip(replies, modified, strict=True))
    history_server = HistoryServer(site)
    monkeypatch.setattr(
        history_server._service,
        "get_json",
        lambda path, *_: get_object(replies_by_path.get(path.removeprefix(JOBS_PATH))),
    )
    with suppress(ClusterError, HistoryError):
        history_server.list_finished_jobs(0)
        assert history_server.fetch_job(JOB_ID).job_id == JOB_ID
