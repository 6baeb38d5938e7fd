"""Selects the page for the arguments of `mrtune report`, and loads only what that page needs."""

import os
import re
from collections.abc import Sequence

from simulator.errors import UsageError
from tuner.store import queries
from tuner.store.records import JobSummary
from tuner.tuning.objective import Objective

_HISTORY_SOURCE = re.compile(r"cluster|hdfs://.*|(job|application)_\d+_\d+|.*\.jhist(\.gz)?")


def render_report(sources: Sequence[str], objective: Objective, since_ms: int | None) -> str:
    """Return the HTML for `sources`: histories, one stored job, or, if empty, all stored jobs."""
    job = _find_stored_job(sources[0]) if len(sources) == 1 else None
    if sources and not job:
        from tuner.advice.history_report import render_history_page

        return render_history_page(sources, objective, since_ms)
    if objective != Objective():
        raise UsageError(
            "--allow, --objective and --deadline apply only to advice on job history",
            "Omit them: stored jobs are shown as they were tuned.",
        )
    from tuner.report.from_store import build_stored_report, render_stored_overview

    if not job:
        return render_stored_overview(since_ms)
    from tuner.report.job_page import render_job_page

    return render_job_page(build_stored_report(job))


def _find_stored_job(source: str) -> JobSummary | None:
    """Return the stored job that `source` names, or None if `source` names a history."""
    if os.path.lexists(source) or _HISTORY_SOURCE.fullmatch(source):
        return None
    try:
        return queries.find_job(source)
    except UsageError as error:
        if os.sep in source:
            return None  # a mistyped path, which the history reader reports
        cause = f"there is no file or directory {source!r}, and {error.cause}"
        raise UsageError(cause, error.hint) from None
