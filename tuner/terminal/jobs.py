"""The text output of `mrtune jobs`."""

from collections.abc import Sequence

from tuner.store.records import JobSummary
from tuner.terminal.formatting import format_table, shorten_text, wrap_paragraph

_MAX_USER_WIDTH = 12


def format_job_list(jobs: Sequence[JobSummary]) -> str:
    """Return a table with each job's reason under its row. Skipped histories come last."""
    if not jobs:
        return "No job is stored yet. Start `mrtune daemon`, and run a job."
    listed = [job for job in jobs if not job.is_skipped_history]
    rows = [
        (
            job.id,
            job.name,
            shorten_text(job.user, _MAX_USER_WIDTH),
            job.status,
            job.run_count,
            _format_time_change(job),
            round(job.saved_s),
        )
        for job in listed
    ]
    header = ("Id", "Name", "User", "Status", "Runs", "Time", "Saved s")
    header_line, *row_lines = format_table(header, rows).split("\n")
    lines = [header_line]
    for job, row_line in zip(listed, row_lines, strict=True):
        lines += [row_line, *wrap_paragraph(job.reason, 2)]
    for job in jobs:
        if job.is_skipped_history:
            lines += [f"{job.id}  {job.status}", *wrap_paragraph(job.reason, 2)]
    if not all(job.measured for job in jobs):
        lines += ["", "* Simulated. Other values are measured."]
    return "\n".join(lines)


def _format_time_change(job: JobSummary) -> str:
    if not (job.best_runtime_s and job.baseline_runtime_s):
        return ""
    change = f"{job.best_runtime_s / job.baseline_runtime_s - 1:+.0%}"
    return change if job.measured else f"{change}*"
