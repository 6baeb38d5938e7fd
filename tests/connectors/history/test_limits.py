"""Files that are small on disk and would take unbounded time or memory to read."""

import gzip
import io
import json
import tracemalloc

import pytest

from connectors.history import read_job
from connectors.history.mapreduce.events import MAX_EVENT_BYTES
from connectors.history.mapreduce.files import parse_history
from connectors.history.mapreduce.limits import ReadLimits
from simulator.errors import HistoryError
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.redaction import MASK
from simulator.units import MB
from tests.support.history_files import (
    JOB_ID,
    TASK_GROUP,
    build_attempt_events,
    build_counters,
    build_event,
    build_job_events,
    write_history,
    write_job,
)

JSON_HEADER = b"Avro-Json\n{}\n"


@pytest.mark.parametrize(
    "line",
    [
        b"\n",
        b" " * (MB - 1) + b"\n",
        b'{"type":"TASK_FINISHED"}\n',
        b'{"type":"TASK_STARTED","event":{"a":{"taskid":"same"}}}\n',
        b'{"type":"OTHER","event":{"a":{}}}\n',
    ],
    ids=range(5),
)
def test_two_gigabytes_of_useless_lines_are_refused_near_the_start(line):
    gzip_member = gzip.compress(line * (MB // len(line)))
    stream = io.BytesIO(gzip.compress(JSON_HEADER) + gzip_member * 2048)
    with pytest.raises(HistoryError, match=r"a\.jhist\.gz: too large for a job history"):
        parse_history(stream, "a.jhist.gz")
    assert stream.tell() < len(stream.getvalue()) / 8


def test_repeated_binary_events_are_refused(tmp_path):
    events = [build_event("JOB_INITED")] * 11_000
    with pytest.raises(HistoryError, match="too large for a job history"):
        read_job(write_history(tmp_path / "a.jhist.gz", events, binary=True))


@pytest.mark.parametrize(
    "field_type",
    [{"type": "array", "items": "null"}, "Event", {"type": "fixed", "name": "Empty", "size": 0}],
    ids=["array of nulls", "recursion", "empty fixed"],
)
def test_schema_that_decodes_without_consuming_input_is_refused(field_type):
    fields = [{"name": name, "type": field_type} for name in ("type", "event")]
    schema = json.dumps({"type": "record", "name": "Event", "fields": fields})
    with pytest.raises(HistoryError, match="not the Avro schema of a job history"):
        parse_history(io.BytesIO(f"Avro-Binary\n{schema}\n\0".encode()), "a.jhist")


@pytest.mark.parametrize(
    ("limits", "cause"),
    [(ReadLimits(10, 60), "over 10 tasks"), (ReadLimits(100, -1), "CPU time")],
)
def test_history_above_the_callers_limits_is_refused(tmp_path, limits, cause):
    with write_job(tmp_path, maps=20).open("rb") as file, pytest.raises(HistoryError, match=cause):
        parse_history(file, "a.jhist", limits)


def test_oversized_event_and_counts_are_refused(tmp_path):
    path = tmp_path / "a.jhist.gz"
    path.write_bytes(gzip.compress(JSON_HEADER + b"x" * (MAX_EVENT_BYTES + 1), 1))
    with pytest.raises(HistoryError, match="line 3 is over 16 MB"):
        read_job(path)
    with pytest.raises(HistoryError, match="claims 2000000000 maps"):
        read_job(write_history(path, [build_event("JOB_INITED", totalMaps=2 * 10**9)]))
    counters = build_counters({TASK_GROUP: {f"C{index}": 1 for index in range(300)}})
    with pytest.raises(HistoryError, match="300 built-in counters"):
        read_job(write_history(path, build_attempt_events("MAP", 0, counters=counters)))


def test_configuration_of_millions_of_elements_is_refused_before_parsing(tmp_path):
    path = write_job(tmp_path)
    (tmp_path / f"{JOB_ID}_conf.xml").unlink()
    xml = b"<configuration>" + b"<a/>" * 2_000_000 + b"</configuration>"
    (tmp_path / f"{JOB_ID}_conf.xml.gz").write_bytes(gzip.compress(xml, 1))
    with pytest.raises(HistoryError, match=r"_conf\.xml\.gz.*over [\d,]+ tags"):
        read_job(path)


def test_oversized_value_is_not_retained():
    key = "mapreduce.map.java.opts"
    assert keys.filter_allowed_keys({key: "-Dkey" * MB}) == {key: MASK}


@pytest.mark.parametrize("binary", [False, True], ids=["json", "binary"])
def test_memory_depends_on_the_task_count_and_not_the_file_size(tmp_path, binary):
    task_events = (
        event
        for task in range(200)
        for event in build_attempt_events("MAP", task, state="x" * 100_000)
    )
    job_events = list(build_job_events(0, 0))
    path = tmp_path / "a.jhist"
    write_history(path, [*job_events[:3], *task_events, job_events[-1]], binary)
    tracemalloc.start()
    try:
        assert len(read_job(path).attempts) == 200
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 3
    finally:
        tracemalloc.stop()


def test_many_attempts_that_never_got_a_container_are_read(tmp_path):
    job_events = list(build_job_events())
    unallocated = (
        build_event("MAP_ATTEMPT_KILLED", attemptId=f"attempt_{index}") for index in range(11_000)
    )
    path = write_history(tmp_path / "a.jhist", [*job_events[:-1], *unallocated, job_events[-1]])
    assert read_job(path).complete
