"""The text that an operator reads before confirming `apply` or `rollback`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from connectors.cluster_defaults.edits import Edit, EditKind
from simulator.hadoop.permissions import Permission
from simulator.hadoop.redaction import redact_secrets
from simulator.units import DAY_MS
from tuner.cluster_defaults.permissions import RISKS, DefaultsPermission
from tuner.terminal.formatting import (
    format_before_after,
    format_table,
    format_utc_time,
    sanitize_text,
    wrap_paragraph,
)

if TYPE_CHECKING:  # `rollback` does not load the simulator
    from tuner.cluster_defaults.history import ObservedHistory
    from tuner.cluster_defaults.proposal import DefaultsProposal, JobPrediction, UncheckedJob
    from tuner.cluster_defaults.rollback import RollbackPlan

_TOP_ROW_COUNT = 15
_BOTTOM_ROW_COUNT = 5
_NAME_WIDTH = 16
_MAX_NAMED_JOB_COUNT = 5


def format_history_span(history: ObservedHistory, retention_ms: int) -> list[str]:
    """Return the period that `history` covers. Hadoop keeps histories for `retention_ms`."""
    first_ms = history.span.first_finish_ms
    last_ms = history.span.last_finish_ms
    if first_ms is None or last_ms is None:
        sentences = ["No job history was found."]
    else:
        sentences = [
            f"The history covers {(last_ms - first_ms) / DAY_MS:,.1f} days: "
            f"{history.span.job_count:,} run(s) that finished from {format_utc_time(first_ms)} to "
            f"{format_utc_time(last_ms)}."
        ]
        if history.since_ms and first_ms - history.since_ms > DAY_MS:
            sentences.append(
                f"It has nothing for the first {(first_ms - history.since_ms) / DAY_MS:,.1f} days "
                f"of --since. Hadoop deletes a history after {retention_ms / DAY_MS:,.3g} days "
                "(mapreduce.jobhistory.max-age-ms)."
            )
    if history.stored_span.first_finish_ms is not None:
        sentences.append(
            f"The daemon's stored jobs add {history.stored_span.job_count:,} older run(s), from "
            f"{format_utc_time(history.stored_span.first_finish_ms)} on."
        )
    return wrap_paragraph(" ".join(sentences))


def format_proposal(
    proposal: DefaultsProposal, edits: Sequence[Edit], target_notes: Sequence[str]
) -> list[str]:
    return [
        *_format_diff(edits, proposal.hadoop_defaults),
        "",
        f"Over {_format_scope(proposal)}, with the current defaults and these (simulated):",
        *format_before_after(
            (proposal.baseline_runtime_s, proposal.predicted_runtime_s),
            (proposal.baseline_memory_gb_s, proposal.predicted_memory_gb_s),
        ),
        "",
        *_format_job_table(proposal.jobs),
        "",
        *_format_notes(["Jobs outside this history get these defaults too.", *target_notes]),
        *_format_unchecked_jobs(proposal.unchecked),
    ]


def format_empty_proposal(proposal: DefaultsProposal, allow: Collection[str]) -> list[str]:
    """Return the text for a search that found nothing, with the permissions that widen it."""
    summary = (
        f"Nothing to change. Over {_format_scope(proposal)}, no other permitted defaults gain more "
        "than noise without harming one of them (simulated)."
    )
    notes = [
        f"--allow {name} widens the search. It {RISKS[name]}."
        for name in (*DefaultsPermission, Permission.SPILLS)
        if name not in allow
    ]
    return [
        *wrap_paragraph(summary),
        *_format_notes(notes),
        *_format_unchecked_jobs(proposal.unchecked),
    ]


def format_rollback_plan(plan: RollbackPlan) -> list[str]:
    change = plan.change
    return [
        sanitize_text(f"Change {change.number}, of {change.time}, to {plan.target.name}"),
        *(_format_diff(plan.edits, {}, reverse=True) or ["None of its values is in place."]),
        *(f"Kept as someone else set it: {key}" for key in plan.conflicting_keys),
    ]


def format_tuned_jobs(job_names: Sequence[str]) -> list[str]:
    """Return a note that names the tuned jobs whose settings a change of defaults withdraws."""
    if not job_names:
        return []
    listed_names = ", ".join(job_names[:_TOP_ROW_COUNT])
    if unlisted_names := job_names[_TOP_ROW_COUNT:]:
        listed_names += f", and {len(unlisted_names):,} more, which --json lists"
    note = (
        f"{len(job_names):,} tuned job(s) lose their settings, which were confirmed under the "
        f"current defaults, and are tuned again: {listed_names}."
    )
    return _format_notes([note])


def _format_diff(
    edits: Iterable[Edit], hadoop_defaults: Mapping[str, str], reverse: bool = False
) -> list[str]:
    """Return a diff of values and not of lines, as the next line of a site file may be secret."""
    lines = []
    for location, location_edits in groupby(edits, key=lambda edit: edit.location):
        lines.append(f"--- {sanitize_text(location)}")
        for edit in location_edits:
            if edit.before is not None:
                before = edit.before
            elif edit.kind is not EditKind.SET_TEXT and hadoop_defaults.get(edit.key):
                before = f"(not set here; Hadoop's default is {hadoop_defaults[edit.key]})"
            else:
                before = "(not set here)"
            removed, added = (edit.after, before) if reverse else (before, edit.after)
            lines += [
                f"  {edit.key}",
                f"-   {sanitize_text(redact_secrets(removed))}",
                f"+   {sanitize_text(redact_secrets(added))}",
            ]
    return lines


def _format_job_table(jobs: Sequence[JobPrediction]) -> list[str]:
    """Return the rows of the jobs that gain most and least."""
    omitted_count = len(jobs) - _TOP_ROW_COUNT - _BOTTOM_ROW_COUNT
    if omitted_count > 0:
        jobs = [*jobs[:_TOP_ROW_COUNT], *jobs[-_BOTTOM_ROW_COUNT:]]
    rows = [
        (
            sanitize_text(job.name)[:_NAME_WIDTH] + ("*" if job.sets_itself else ""),
            job.job_id,
            job.runs,
            job.baseline_runtime_s,
            job.predicted_runtime_s,
            f"{job.predicted_runtime_s / job.baseline_runtime_s - 1:+z5.0%}",
        )
        for job in jobs
    ]
    lines = format_table(("Job", "Run", "Runs", "Now s", "New s", "Change"), rows).splitlines()
    if omitted_count > 0:
        lines.insert(1 + _TOP_ROW_COUNT, f"... {omitted_count:,} more, which --json lists")
    if any(job.sets_itself for job in jobs):
        lines.append("* sets some of these keys itself, and keeps its own values")
    return lines


def _format_unchecked_jobs(jobs: Sequence[UncheckedJob]) -> list[str]:
    if not jobs:
        return []
    notes = [
        f"{len(jobs):,} job(s) could not be simulated, and were checked only against Hadoop's "
        "limits:",
        *(f"{job.job_id}: {job.why}." for job in jobs[:_MAX_NAMED_JOB_COUNT]),
    ]
    if unlisted_jobs := jobs[_MAX_NAMED_JOB_COUNT:]:
        notes.append(f"... {len(unlisted_jobs):,} more, which --json lists.")
    return _format_notes(notes)


def _format_notes(notes: Iterable[str]) -> list[str]:
    return [line for note in notes for line in wrap_paragraph(note, 2, "- ")]


def _format_scope(proposal: DefaultsProposal) -> str:
    return f"{sum(job.runs for job in proposal.jobs):,} run(s) of {len(proposal.jobs):,} job(s)"
