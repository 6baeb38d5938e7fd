import gzip
import json
import random
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectors.history import read_job
from connectors.history.mapreduce import events
from connectors.history.mapreduce.counters import parse_attempt_counters, parse_job_counters
from simulator.errors import HistoryError
from simulator.hadoop.failures import Failure, FailureCause, Role, extract_failures
from simulator.hadoop.mapreduce.records import MAP, REDUCE, JobRun
from simulator.hadoop.redaction import MAX_SUMMARY_LENGTH
from tests.support.history_files import (
    JOB_ID,
    SUBMIT_MS,
    TASK_GROUP,
    build_attempt_events,
    build_counters,
    build_event,
    build_job_events,
    render_conf_xml,
    write_history,
    write_job,
)
from tests.support.json_strategies import replace_one_value

both_encodings = pytest.mark.parametrize("binary", [False, True], ids=["json", "binary"])


def read_events_as_job(tmp_path, task_events, end_event=None, binary=False, maps=1):
    """Return a job with `task_events` between its JOB_INITED event and its end."""
    default_events = list(build_job_events(maps, 0))
    all_events = [*default_events[:3], *task_events, end_event or default_events[-1]]
    return read_job(write_history(tmp_path / "a.jhist", all_events, binary))


def test_every_sample_gives_its_expected_values_or_a_named_error(samples):
    refused = []
    for name, expected in json.loads((samples / "expected.json").read_text()).items():
        try:
            run = read_job(samples / name)
        except HistoryError as error:
            assert name in str(error)
            refused.append(name.split("/")[1])
        else:
            assert {key: getattr(run, key, run.counters.get(key)) for key in expected} == expected
    assert sorted(refused) == ["eagle", "hraven"]  # one file of each was edited by hand


def test_command_line_settings_of_real_runs_are_pinned(samples):
    for line in (samples / "sandbox-runs/runs.jsonl").read_text().splitlines():
        recorded = json.loads(line)
        (path,) = samples.glob(f"sandbox-runs/*/{recorded['job_ids'][0]}*.jhist*")
        run = read_job(path)
        assert run.complete == (recorded["state"] == "SUCCEEDED")
        command_line_keys = {
            key for key, origin in run.pinned.items() if origin == "the command line"
        }
        assert command_line_keys <= recorded["settings"].keys()
        assert run.conf.keys() & recorded["settings"].keys() <= run.pinned.keys()


def test_all_encodings_give_the_same_run(tmp_path):
    runs = [
        read_job(write_history(tmp_path / name, build_job_events(), binary))
        for name in ("a.jhist", "a.jhist.gz")
        for binary in (False, True)
    ]
    run = runs[0]
    assert runs == [run] * 4
    assert JobRun.from_json(json.loads(json.dumps(run.to_json()))) == run
    assert (run.runtime_s, run.complete, run.conf) == (30, True, {})
    assert (run.am_start_ms, run.launch_ms) == (SUBMIT_MS + 2000, SUBMIT_MS + 3000)
    (reducer,) = run.get_successful_attempts(REDUCE)
    assert (reducer.host, reducer.rack, reducer.locality) == ("node0:8041", "/rack", "NODE_LOCAL")
    assert reducer.input_done_ms - reducer.start_ms == 4000
    assert reducer.merge_done_ms - reducer.start_ms == 5000


def test_binary_event_may_span_two_chunks(tmp_path, monkeypatch):
    path = write_job(tmp_path, binary=True)
    run = read_job(path)
    monkeypatch.setattr(events, "_CHUNK_BYTES", 7)
    assert read_job(path) == run


def test_event_skipping_does_not_change_real_runs(samples, monkeypatch):
    paths = list(samples.glob("sandbox-runs/small-files/*.jhist"))
    runs = list(map(read_job, paths))
    monkeypatch.setattr(events, "_CHUNK_BYTES", 5000)
    assert runs
    assert list(map(read_job, paths)) == runs


@pytest.mark.parametrize(("maps", "reduces"), [(0, 1), (3, 0), (0, 0)])
def test_job_may_have_no_maps_or_no_reduces(tmp_path, maps, reduces):
    run = read_job(write_job(tmp_path, maps, reduces))
    assert (run.maps, run.reduces, run.complete) == (maps, reduces, True)


def test_succeeded_job_with_a_failed_task_is_incomplete(tmp_path):
    task_events = [
        *build_attempt_events("MAP", 0),
        *build_attempt_events("MAP", 1, "FAILED", error="bad record"),
    ]
    run = read_events_as_job(tmp_path, task_events, maps=2)
    assert (run.state, run.complete) == ("SUCCEEDED", False)
    assert run.attempts[1].diagnostics == "bad record"


@both_encodings
def test_last_event_of_an_attempt_sets_its_state(tmp_path, binary):
    lost = build_attempt_events("MAP", 0, "KILLED", error="node lost")[1]
    task_events = [*build_attempt_events("MAP", 0), lost, *build_attempt_events("MAP", 0, number=1)]
    run = read_events_as_job(tmp_path, task_events, binary=binary)
    assert [attempt.state for attempt in run.attempts] == ["KILLED", "SUCCEEDED"]
    assert run.get_successful_attempts(MAP) == [run.attempts[1]]


@both_encodings
def test_killed_job_keeps_only_started_attempts(tmp_path, binary):
    unallocated = build_attempt_events("MAP", 1, "KILLED", trackerName="UNKNOWN")
    end_event = build_event(
        "JOB_KILLED",
        jobStatus="KILLED",
        finishTime=SUBMIT_MS + 9000,
        diagnostics="Kill job received from client",
    )
    run = read_events_as_job(
        tmp_path, [build_attempt_events("MAP", 0)[0], *unallocated], end_event, binary
    )
    assert (run.state, run.diagnostics, run.counters) == (
        "KILLED",
        "Kill job received from client",
        {},
    )
    assert [(a.task, a.state, a.duration_s) for a in run.attempts] == [(0, "KILLED", 4)]


def test_phase_times_from_a_skewed_clock_stay_inside_the_attempt(tmp_path):
    late = build_attempt_events("MAP", 0, mapFinishTime=SUBMIT_MS + 10**6)
    first, second = read_events_as_job(
        tmp_path, [*late, *build_attempt_events("MAP", 1, mapFinishTime=0)]
    ).attempts
    assert (first.input_done_ms, second.input_done_ms) == (first.finish_ms, None)


def test_user_counter_never_replaces_a_hadoop_counter(tmp_path):
    user_counters = {"SPILLED_RECORDS": 1, "REDUCE_SHUFFLE_BYTES": 1, "ROWS": 3, "TWICE": 1}
    counters = build_counters(
        {TASK_GROUP: {"SPILLED_RECORDS": 7}, "mine": user_counters, "yours": {"TWICE": 2}}
    )
    end_event = build_event("JOB_FINISHED", finishTime=SUBMIT_MS + 1, totalCounters=counters)
    run = read_events_as_job(tmp_path, build_attempt_events("MAP", 0, counters=counters), end_event)
    assert run.counters == {"SPILLED_RECORDS": 7, "ROWS": 3}
    assert run.attempts[0].counters == {"SPILLED_RECORDS": 7}


def test_secrets_are_removed_and_diagnostics_are_truncated(tmp_path):
    conf = {"db.password": "hunter2", "mapreduce.map.java.opts": "-Ddb.password=hunter2 -Xmx1g"}
    (tmp_path / f"{JOB_ID}_conf.xml.gz").write_bytes(gzip.compress(render_conf_xml(conf).encode()))
    error = "jdbc:db?password=hunter2 " + "at Frame\n" * 5000 + "Exit code is 143"
    run = read_events_as_job(tmp_path, build_attempt_events("MAP", 0, "FAILED", error=error))
    assert "hunter2" not in repr(run)
    assert run.conf["mapreduce.map.java.opts"].endswith("-Xmx1g")
    assert len(run.attempts[0].diagnostics) <= MAX_SUMMARY_LENGTH
    assert run.attempts[0].diagnostics.endswith("Exit code is 143")


@pytest.mark.parametrize(
    ("sources", "origin"),
    [
        (["mapred-default.xml"], None),
        (["Vendor Cluster Properties", "mapred-site.xml"], None),
        (["file:/etc/hadoop/conf/mapred-site.xml"], None),
        ([], None),
        (["from command line"], "the command line"),
        (["custom.xml"], "the command line"),
        (["/home/ann/mapred-site.xml"], "the command line"),
        (["programatically"], "job code"),
        (["because io.sort.mb is deprecated"], "job code"),
        (["distcp-default.xml"], "job code"),
        (["programatically", "org.apache.hadoop.hive.conf.Stream@1e7eee8f"], "job code"),
    ],
)
def test_origin_of_an_override_is_recorded(tmp_path, sources, origin):
    key = "mapreduce.task.io.sort.mb"
    path = write_job(tmp_path)
    conf = tmp_path / f"{JOB_ID}_conf.xml"
    conf.write_text(render_conf_xml({key: 50}, {key: sources}))
    assert read_job(path).pinned.get(key) == origin
    conf.write_text(conf.read_text().replace("<final>false", "<final>true"))
    assert read_job(path).pinned == {key: "final"}


@both_encodings
@pytest.mark.parametrize("name", ["a.jhist", "a.jhist.gz"])
def test_truncated_file_error_names_the_file(tmp_path, binary, name):
    path = write_history(tmp_path / name, build_job_events(), binary)
    content = path.read_bytes()
    for length in range(0, len(content) - 2, len(content) // 40):
        path.write_bytes(content[:length])
        with pytest.raises(HistoryError, match=f"{name}: (truncated|not a job history)"):
            read_job(path)


@both_encodings
def test_corrupt_bytes_give_a_run_or_a_named_error(tmp_path, binary):
    path = write_history(tmp_path / "a.jhist", build_job_events(), binary)
    content = path.read_bytes()
    generator = random.Random(1)
    errors = []
    for _ in range(300):
        changed = bytearray(content)
        changed[generator.randrange(len(content))] = generator.randrange(256)
        path.write_bytes(changed)
        try:
            read_job(path)
        except HistoryError as error:
            errors.append(str(error))
    assert errors
    assert all(str(path) in error for error in errors)


def test_invalid_configuration_error_names_the_file(tmp_path):
    path = write_job(tmp_path)
    (tmp_path / f"{JOB_ID}_conf.xml").write_text("<configuration>\n<property>")
    with pytest.raises(HistoryError, match=r"_conf.xml, line 2"):
        read_job(path)


def read_modified_job(tmp_path, modified_type, **fields):
    """Return a job whose events of `modified_type` have these `fields`."""
    job_events = [
        (event_type, record | fields if event_type == modified_type else record)
        for event_type, record in build_job_events()
    ]
    return read_job(write_history(tmp_path / "a.jhist", job_events))


@pytest.mark.parametrize("submit_ms", [0, -1, SUBMIT_MS // 1000, SUBMIT_MS + 10**9])
def test_invalid_submit_time_is_missing_and_the_runtime_starts_with_the_am(tmp_path, submit_ms):
    run = read_modified_job(tmp_path, "JOB_SUBMITTED", submitTime=submit_ms)
    assert (run.submit_time_missing, run.runtime_s, run.complete) == (True, 28, True)
    assert JobRun.from_json(run.to_json()) == run


@pytest.mark.parametrize("time_ms", [0, -1])
def test_other_unrecorded_times_are_missing_too(tmp_path, time_ms):
    assert read_modified_job(tmp_path, "AM_STARTED", startTime=time_ms).am_start_ms is None
    assert read_modified_job(tmp_path, "JOB_INITED", launchTime=time_ms).launch_ms is None
    with pytest.raises(HistoryError, match="no valid finish time"):
        read_modified_job(tmp_path, "JOB_FINISHED", finishTime=time_ms)
    end_event = build_event("JOB_KILLED", jobStatus="KILLED", finishTime=time_ms)
    run = read_events_as_job(tmp_path, build_attempt_events("MAP", 0)[:1], end_event)
    assert (run.runtime_s, run.attempts[0].duration_s) == (None, 0)


def test_am_restart_is_counted_stored_and_a_failure(tmp_path):
    attempt_id = "appattempt_1700000000000_0001_000002"
    restart = build_event("AM_STARTED", applicationAttemptId=attempt_id, startTime=SUBMIT_MS + 4000)
    run = read_events_as_job(tmp_path, [restart, *build_attempt_events("MAP", 0)])
    assert (run.am_attempt_count, run.queued_s, run.active_runtime_s) == (2, 2, 28)
    assert JobRun.from_json(run.to_json()) == run
    assert extract_failures([run]) == [Failure(Role.AM, FailureCause.UNKNOWN)]


@pytest.mark.parametrize(
    ("state", "diagnostics", "failures"),
    [
        ("FAILED", "Exit code is 137", [Failure(Role.MAP, FailureCause.KILLED)]),
        ("KILLED", "Exit code is 137", [Failure(Role.MAP, FailureCause.KILLED)]),
        ("KILLED", "Container preempted by scheduler. Exit code is 137", []),
        ("KILLED", "Speculation: attempt_1_1_m_0_1 succeeded first!\nExit code is 137", []),
    ],
)
def test_only_an_unexplained_kill_is_a_failure(tmp_path, state, diagnostics, failures):
    killed = build_attempt_events("MAP", 0, state, error=diagnostics)
    run = read_events_as_job(tmp_path, [*killed, *build_attempt_events("MAP", 0, number=1)])
    assert extract_failures([run]) == failures


def test_secret_in_a_job_name_is_in_neither_the_run_nor_an_error(tmp_path):
    path = write_job(tmp_path, name="export --api-key hunter2 daily")
    assert read_job(path).name == "export --api-key <hidden> daily"
    path = path.with_name(path.name.replace("word%2Dcount+1", "token%3A+hunter2"))
    path.write_text("corrupt")
    with pytest.raises(HistoryError, match=f"{JOB_ID}.*-ann-<hidden>-"):
        read_job(path)


@pytest.fixture(scope="module")
def json_history(tmp_path_factory):
    """The path of a small JSON history, its two header lines, and its events."""
    counters = build_counters({TASK_GROUP: {"SPILLED_RECORDS": 1}})
    default_events = list(build_job_events(1, 0))
    job_events = [
        *default_events[:4],
        *build_attempt_events("MAP", 0, counters=counters),
        *build_attempt_events("MAP", 1, "FAILED", error="Error"),
        build_event("JOB_FINISHED", finishTime=SUBMIT_MS + 30_000, totalCounters=counters),
    ]
    path = write_history(tmp_path_factory.mktemp("history") / "a.jhist", job_events)
    lines = path.read_text().splitlines()
    return path, lines[:2], [json.loads(line) for line in lines[2:]]


@given(st.data())
def test_any_field_value_gives_a_storable_run_or_a_history_error(json_history, data):
    path, header_lines, job_events = json_history
    for _ in range(4):
        lines = [*header_lines, *map(json.dumps, data.draw(replace_one_value(job_events)))]
        path.write_text("\n".join(lines) + "\n")
        with suppress(HistoryError):
            run = read_job(path)
            assert JobRun.from_json(json.loads(json.dumps(run.to_json()))) == run
            assert run.runtime_s >= 0


COUNTERS = st.dictionaries(
    st.sampled_from(["SPILLED_RECORDS", "HDFS_BYTES_READ", "HDFS_READ_OPS", "ROWS"]),
    st.integers(0, 2**63 - 1),
)


@given(COUNTERS, st.dictionaries(st.sampled_from(["first", "second"]), COUNTERS))
def test_user_counters_never_change_the_values_of_hadoop_counters(hadoop_counters, user_groups):
    groups = build_counters({TASK_GROUP: hadoop_counters, **user_groups})["groups"]
    job_counters = parse_job_counters(groups)
    assert hadoop_counters.items() <= job_counters.items()
    assert job_counters.keys() - hadoop_counters.keys() <= {"ROWS", "HDFS_READ_OPS"}
    assert parse_attempt_counters(groups).items() <= hadoop_counters.items()
