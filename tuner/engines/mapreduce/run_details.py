"""Describes a MapReduce job in the engine-neutral terms of reports."""

from dataclasses import replace

from simulator.hadoop.failures import classify_failure
from simulator.hadoop.mapreduce.keys import strip_numbers
from simulator.hadoop.mapreduce.records import MAP, REDUCE, JobRun, TaskAttempt
from simulator.hadoop.redaction import summarize_diagnostics
from simulator.mapreduce.calibration.cluster_inference import compute_memory_gb_s
from simulator.mapreduce.calibration.workload_extraction import get_input_bytes
from tuner.advice.run_groups import get_code_signature
from tuner.engines.mapreduce.run_summary import summarize_run
from tuner.terminal.inspection import list_summary_facts
from tuner.tuning.descriptions.run_details import (
    AttemptDetails,
    AttemptState,
    Phase,
    PhaseInterval,
    RunDetails,
    TaskStage,
)

MAP_STAGE = TaskStage("Map")
REDUCE_STAGE = TaskStage("Reduce", parent_names=(MAP_STAGE.name,))

_MAP_PHASE = Phase("Map", "#2f74d0")
_SORT_PHASE = Phase("Sort and spill", "#93c0f2")
_SHUFFLE_PHASE = Phase("Wait and shuffle", "#f2c75c")
_MERGE_PHASE = Phase("Merge", "#d9822b")
_REDUCE_PHASE = Phase("Reduce", "#2aa583")

_STAGE_NAMES = {MAP: MAP_STAGE.name, REDUCE: REDUCE_STAGE.name}
_INPUT_RECORD_COUNTERS = {MAP: "MAP_INPUT_RECORDS", REDUCE: "REDUCE_INPUT_RECORDS"}


def describe_run(run: JobRun) -> RunDetails:
    # Reports show diagnostics in a section of their own.
    summary = replace(summarize_run(run), diagnostics=None, first_failure=None)
    return RunDetails(
        id=run.job_id,
        name=run.name,
        signature=(strip_numbers(run.name), get_code_signature(run)),
        user=run.user,
        queue=run.queue,
        state=run.state,
        complete=run.complete,
        diagnostics=summarize_diagnostics(run.diagnostics),
        submit_ms=run.submit_ms,
        runtime_s=run.runtime_s,
        queued_s=run.queued_s,
        input_bytes=get_input_bytes(run),
        task_stages=(MAP_STAGE, REDUCE_STAGE),
        phases=(_MAP_PHASE, _SORT_PHASE, _SHUFFLE_PHASE, _MERGE_PHASE, _REDUCE_PHASE),
        attempts=[_describe_attempt(attempt) for attempt in run.attempts],
        memory_gb_s_by_role=_compute_memory_by_role(run),
        summary=[(label, value) for label, value in list_summary_facts(summary) if value],
    )


def _describe_attempt(attempt: TaskAttempt) -> AttemptDetails:
    state = AttemptState(attempt.state)
    failed = state is AttemptState.FAILED
    return AttemptDetails(
        stage_name=_STAGE_NAMES[attempt.kind],
        task_index=attempt.task,
        host=attempt.host,
        state=state,
        start_ms=attempt.start_ms,
        finish_ms=attempt.finish_ms,
        intervals=_split_into_phases(attempt) if state is AttemptState.SUCCEEDED else (),
        input_record_count=attempt.counters.get(_INPUT_RECORD_COUNTERS[attempt.kind]),
        failure_cause=classify_failure(attempt.diagnostics) if failed else "",
        diagnostics=summarize_diagnostics(attempt.diagnostics) if failed else "",
    )


def _split_into_phases(attempt: TaskAttempt) -> list[PhaseInterval]:
    """Return the non-empty phases of `attempt`; without recorded marks, only its main phase."""
    start_ms = attempt.start_ms
    if attempt.kind == MAP:
        ends_ms = {
            _MAP_PHASE: attempt.input_done_ms or attempt.finish_ms,
            _SORT_PHASE: attempt.finish_ms,
        }
    else:
        ends_ms = {
            _SHUFFLE_PHASE: attempt.input_done_ms or start_ms,
            _MERGE_PHASE: attempt.merge_done_ms or start_ms,
            _REDUCE_PHASE: attempt.finish_ms,
        }
    intervals = []
    for phase, end_ms in ends_ms.items():
        if end_ms > start_ms:
            intervals.append(PhaseInterval(phase, start_ms, end_ms))
            start_ms = end_ms
    return intervals


def _compute_memory_by_role(run: JobRun) -> dict[str, float]:
    # Without the configuration, container sizes are unknown; a failed job's may be invalid.
    if not (run.complete and run.conf):
        return {}
    am_gb_s = compute_memory_gb_s(replace(run, attempts=()))
    memory_gb_s = {"ApplicationMaster": am_gb_s}
    for kind, stage_name in _STAGE_NAMES.items():
        attempts = [attempt for attempt in run.attempts if attempt.kind == kind]
        with_am_gb_s = compute_memory_gb_s(replace(run, attempts=attempts))
        memory_gb_s[f"{stage_name} tasks"] = with_am_gb_s - am_gb_s
    return memory_gb_s
