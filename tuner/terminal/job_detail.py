"""The text output of `mrtune show`."""

import time

from simulator.units import MB
from tuner.store.job_detail import JobDetail
from tuner.store.records import JobSource
from tuner.terminal.formatting import (
    format_before_after,
    format_flags,
    format_locked_keys,
    format_table,
    wrap_paragraph,
)
from tuner.terminal.reasons import format_permission_notice, format_reason_list
from tuner.tuning.descriptions.trial_summary import TrialSummary
from tuner.wrapper.launch_metadata import Origin

_SHOWN_RUN_COUNT = 15
_SHOWN_DECISION_COUNT = 5


def format_job_detail(detail: JobDetail) -> str:
    job = detail.job
    lines = wrap_paragraph(f"{job.id} {job.name}")
    if not job.is_skipped_history:
        lines += wrap_paragraph(f"User {job.user}, queue {job.queue}")
    lines += wrap_paragraph(f"{job.status.capitalize()}. {job.reason}")
    if detail.runs:
        header = ("Started", "Purpose", "In MB", "Measured s", "Simulated s", "GB-s", "")
        rows = [_build_run_row(run, job.source) for run in detail.runs[-_SHOWN_RUN_COUNT:]]
        lines += ["", format_table(header, rows)]
    if len(detail.stages) > 1:
        stage_rows = [(number, *stage) for number, stage in enumerate(detail.stages, 1)]
        lines += ["", format_table(("Stage", "Name", "Untuned s", "Tuned s"), stage_rows)]
    if job.best_runtime_s:
        source = "measured" if job.measured else "simulated"
        lines += ["", f"Untuned, and with the settings below ({source}):"]
        lines += format_before_after(
            (job.baseline_runtime_s or 0, job.best_runtime_s),
            (job.baseline_memory_gb_s or 0, job.best_memory_gb_s or 0),
        )
    if job.saved_s or job.saved_gb_s:
        lines.append(f"Saved so far: {job.saved_s:,.0f} s and {job.saved_gb_s:,.0f} GB-s.")
    if job.settings:
        lines += ["", format_flags(job.settings), ""]
        lines += format_permission_notice(job.required_permissions)
    if job.settings and detail.state.reasons:
        lines += format_reason_list(detail.state.reasons)
    lines += format_locked_keys(detail.state.locked_keys)
    if len(detail.decisions) > 1:
        lines += ["", "Latest decisions:"]
        for decision in detail.decisions[-_SHOWN_DECISION_COUNT:]:
            text = f"{_format_time(decision.time_ms)} {decision.status}. {decision.reason}"
            lines += wrap_paragraph(text, 4, "- ")
    return "\n".join(lines)


def _build_run_row(run: TrialSummary, source: JobSource) -> tuple[object, ...]:
    notes = [run.note]
    if run.origin is Origin.VALIDATE or (run.origin is Origin.TUNE and source is JobSource.RUN):
        notes.insert(0, f"by {run.origin}")
    return (
        _format_time(run.started_ms),
        run.purpose,
        round(run.input_bytes / MB),
        run.runtime_s,
        run.predicted_runtime_s,
        round(run.memory_gb_s),
        "; ".join(filter(None, notes)),
    )


def _format_time(time_ms: int) -> str:
    return time.strftime("%m-%d %H:%M", time.localtime(time_ms / 1000))
