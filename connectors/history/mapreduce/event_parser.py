"""Builds a JobRun from the events of a history file."""

import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from connectors.history.mapreduce.counters import parse_attempt_counters, parse_job_counters
from connectors.history.mapreduce.events import CorruptHistoryError, Event, Record
from connectors.history.mapreduce.limits import (
    MAX_AM_ATTEMPT_COUNT,
    MAX_STRING_LENGTH,
    MAX_TASK_COUNT,
    ReadBudget,
    ReadLimits,
)
from connectors.history.mapreduce.timestamps import fill_missing_times, parse_timestamp
from simulator.hadoop.application import KILLED, SUCCEEDED
from simulator.hadoop.mapreduce.records import MAP, REDUCE, JobRun, TaskAttempt
from simulator.hadoop.redaction import redact_secrets, summarize_diagnostics

JOB_ID = re.compile(r"job_\d+_\d+")

_TASK_KINDS = {"MAP": MAP, "REDUCE": REDUCE}
_JOB_END_EVENTS = ("JOB_FINISHED", "JOB_FAILED", "JOB_KILLED", "JOB_ERROR")


def parse_events(events: Iterable[Event], limits: ReadLimits) -> JobRun:
    """Return the job that `events` describe, without its configuration."""
    run = JobRun(
        job_id="",
        name="",
        user="",
        queue="",
        state=None,
        submit_ms=0,
        am_start_ms=None,
        finish_ms=None,
    )
    attempts: dict[str, TaskAttempt] = {}
    # With attempts that never got a container, which the run omits.
    attempt_ids: set[str] = set()
    task_ids: set[str] = set()
    budget = ReadBudget(limits)
    for event_type, record, byte_count in events:
        budget.charge_event(byte_count, len(task_ids), len(attempt_ids))
        try:
            task_type, _, transition = event_type.partition("_ATTEMPT_")
            if task_type in _TASK_KINDS:
                attempt_id = _parse_string(record["attemptId"])
                attempt_ids.add(attempt_id)
                if transition == "STARTED" and _has_container(record):
                    attempts[attempt_id] = _start_attempt(_TASK_KINDS[task_type], record)
                elif transition != "STARTED" and attempt_id in attempts:
                    attempts[attempt_id] = _end_attempt(attempts[attempt_id], transition, record)
            elif event_type == "TASK_STARTED":
                task_ids.add(_parse_string(record["taskid"]))
            else:
                run = _apply_job_event(run, event_type, record)
        except ValueError, LookupError, TypeError, AttributeError, OverflowError:
            raise CorruptHistoryError(f"a {event_type!s:.40} event lacks a valid field") from None
    if run.state is None:
        raise CorruptHistoryError("truncated: no event records the end of the job")
    if not run.job_id:
        raise CorruptHistoryError("it has no JOB_SUBMITTED event")
    return fill_missing_times(replace(run, attempts=list(attempts.values())))


def _parse_sequence_number(identifier: str) -> int:
    """Return the last number of a task, attempt or application attempt id."""
    return int(identifier.rpartition("_")[2])


def clamp_phase_end(phase_end_ms: int, start_ms: int, finish_ms: int) -> int | None:
    """Return `phase_end_ms` within its attempt, or None if it is not recorded.

    Phases are timed by the worker's clock, and attempts by the ApplicationMaster's.
    """
    if parse_timestamp(phase_end_ms) is None:
        return None
    return max(min(int(phase_end_ms), finish_ms), start_ms)


def _apply_job_event(run: JobRun, event_type: str, record: Record) -> JobRun:
    if event_type == "AM_STARTED":
        # The id also counts attempts that died before they could write this event.
        attempt_id = record["applicationAttemptId"]
        attempt_number = min(_parse_sequence_number(attempt_id), MAX_AM_ATTEMPT_COUNT)
        return replace(
            run,
            am_start_ms=run.am_start_ms or parse_timestamp(record["startTime"]),
            am_attempt_count=max(run.am_attempt_count, attempt_number),
        )
    if event_type == "JOB_SUBMITTED":
        if not JOB_ID.fullmatch(record["jobid"]):
            raise CorruptHistoryError("its job id is not of the form job_1700000000000_0001")
        if run.job_id not in ("", record["jobid"]):
            raise CorruptHistoryError("it holds more than one job")
        return replace(
            run,
            job_id=record["jobid"],
            name=redact_secrets(_parse_string(record["jobName"])),
            user=_parse_string(record["userName"]),
            queue=_parse_string(record.get("jobQueueName")),
            submit_ms=parse_timestamp(record["submitTime"]) or 0,
        )
    if event_type == "JOB_QUEUE_CHANGED":
        return replace(run, queue=_parse_string(record["jobQueueName"]))
    if event_type == "JOB_INITED":
        maps = int(record["totalMaps"])
        reduces = int(record["totalReduces"])
        if not (0 <= maps <= MAX_TASK_COUNT and 0 <= reduces <= MAX_TASK_COUNT):
            raise CorruptHistoryError(f"it claims {maps} maps and {reduces} reduces")
        launch_ms = parse_timestamp(record["launchTime"])
        uber = bool(record.get("uberized"))
        return replace(run, launch_ms=launch_ms, maps=maps, reduces=reduces, uber=uber)
    if event_type in _JOB_END_EVENTS:
        return replace(
            run,
            state=SUCCEEDED if event_type == "JOB_FINISHED" else _parse_string(record["jobStatus"]),
            finish_ms=parse_timestamp(record["finishTime"]),
            diagnostics=summarize_diagnostics(_unwrap_string(record.get("diagnostics"))),
            counters=parse_job_counters(_get_counter_groups(record.get("totalCounters"))),
        )
    return run


def _has_container(start_record: Record) -> bool:
    """Return False for the start that Hadoop writes for an attempt that never got a container."""
    has_start_time = parse_timestamp(start_record["startTime"]) is not None
    return has_start_time and start_record["trackerName"] != "UNKNOWN"


def _start_attempt(kind: str, record: Record) -> TaskAttempt:
    """Return the attempt as it stands if no later event mentions it: killed with its job."""
    return TaskAttempt(
        kind=kind,
        task=_parse_sequence_number(record["taskid"]),
        state=KILLED,
        host=_parse_string(record["trackerName"]),
        rack="",
        locality=_parse_string(record.get("locality")),
        start_ms=int(record["startTime"]),
        finish_ms=0,
        input_done_ms=None,
        merge_done_ms=None,
        counters={},
        diagnostics="",
    )


def _end_attempt(previous: TaskAttempt, transition: str, record: Record) -> TaskAttempt:
    """Return the `previous` state of an attempt, updated by an event that ends it.

    A finished map ends a second time if its output is lost. Its phase times and counters remain.
    """
    start_ms = previous.start_ms
    finish_ms = parse_timestamp(record["finishTime"]) or 0
    input_done_field = "mapFinishTime" if previous.kind == MAP else "shuffleFinishTime"
    input_done_ms = clamp_phase_end(record.get(input_done_field, 0), start_ms, finish_ms)
    hostname = record.get("hostname")
    port = record.get("port", -1)
    counters = parse_attempt_counters(_get_counter_groups(record.get("counters")))
    error = record.get("error")
    return TaskAttempt(
        kind=previous.kind,
        task=previous.task,
        state=SUCCEEDED if transition == "FINISHED" else _parse_string(transition),
        host=_parse_string(f"{hostname}:{port}") if hostname and port > 0 else previous.host,
        rack=_parse_string(record.get("rackname") or previous.rack),
        locality=previous.locality,
        start_ms=start_ms,
        finish_ms=finish_ms,
        input_done_ms=input_done_ms or previous.input_done_ms,
        merge_done_ms=clamp_phase_end(record.get("sortFinishTime", 0), start_ms, finish_ms),
        counters=counters or previous.counters,
        diagnostics=sys.intern(summarize_diagnostics(error)) if error else "",
    )


def _parse_string(value: Any) -> str:
    """Return a name or an id, truncated and shared between the attempts that repeat it."""
    return sys.intern(_unwrap_string(value)[:MAX_STRING_LENGTH])


def _unwrap_string(value: Any) -> str:
    """Return an optional string, which Avro's JSON encoding wraps in the name of its type."""
    return str((value["string"] if isinstance(value, dict) else value) or "")


def _get_counter_groups(counters: Any) -> list[Any]:
    if counters and "groups" not in counters:  # an optional value, wrapped in the name of its type
        (counters,) = counters.values()
    return list(counters["groups"]) if counters else []
