"""The text of `mrtune advise`."""

from collections import defaultdict
from collections.abc import Sequence

from simulator.hadoop.permissions import PERMISSIONS
from tuner.advice.results import (
    MIN_MEMORY_GAIN,
    MIN_TIME_GAIN,
    DetailedRecommendation,
    GroupSavings,
    PermissionGain,
    Recommendation,
)
from tuner.terminal.bottlenecks import describe_bottlenecks
from tuner.terminal.formatting import (
    WIDTH,
    format_before_after,
    format_deadline_notice,
    format_flags,
    format_list_item,
    format_locked_keys,
    format_table,
    sanitize_text,
    shorten_text,
    wrap_paragraph,
)
from tuner.terminal.reasons import format_permission_notice, format_reason_list
from tuner.tuning.descriptions.findings import Finding

_MAX_RANKING_ROWS = 25
_MAX_LISTED_JOB_IDS = 3
_RANKING_FOOTER = ["", "For one job's settings and reasons, advise on its run alone."]


def format_advice(advice: DetailedRecommendation) -> str:
    lines = [shorten_text(sanitize_text(f"{advice.job_id} {advice.name}"), WIDTH)]
    if advice.has_configuration:
        lines += wrap_paragraph(describe_bottlenecks(advice.bottlenecks))
    lines.append("")
    largest_gain_s = max((reason.predicted_gain_s for reason in advice.reasons), default=0)
    leading_findings = [
        finding
        for finding in advice.findings
        if (finding.predicted_gain_s or 0) > max(largest_gain_s, 0)
    ]
    other_findings = [finding for finding in advice.findings if finding not in leading_findings]
    if leading_findings:
        lines += ["The largest gain needs a change that -D cannot make:"]
        lines += [*format_findings(leading_findings), ""]
    if advice.settings:
        lines += _format_settings(advice)
    else:
        lines += wrap_paragraph(_explain_no_settings(advice))
    lines += format_deadline_notice(advice.deadline_s, advice.predicted_runtime_s)
    if other_findings:
        lines += ["", "Findings:", *format_findings(other_findings)]
    lines += _format_permission_gains(advice)
    if advice.has_configuration:
        lines += format_locked_keys(advice.locked_keys)
    return "\n".join(lines)


def format_findings(findings: Sequence[Finding]) -> list[str]:
    lines = []
    for finding in findings:
        lines += format_list_item(f"{finding.kind.capitalize()}. {finding.text}")
        # A finding with a gain states its settings, which the command line cannot change.
        if finding.settings and finding.predicted_gain_s is None:
            lines += [f"    {line}" for line in format_flags(finding.settings).split("\n")]
    return lines


def _format_settings(advice: DetailedRecommendation) -> list[str]:
    low_s, high_s = advice.predicted_range_s
    return [
        f"As it is ({advice.baseline_source}), and with the settings below (simulated):",
        *format_before_after(
            (advice.baseline_runtime_s, advice.predicted_runtime_s),
            (advice.baseline_memory_gb_s, advice.predicted_memory_gb_s),
        ),
        f"  The 80% range of the runtime is {low_s:,.1f} to {high_s:,.1f} s.",
        "",
        "Settings, in place of any -D of yours for the same key:",
        format_flags(advice.settings),
        "",
        *format_permission_notice(advice.required_permissions),
        *format_reason_list(advice.reasons),
    ]


def _explain_no_settings(advice: DetailedRecommendation) -> str:
    if not advice.has_configuration:
        return "No advice: the job's _conf.xml is missing, so its settings are unknown."
    if any(finding.settings for finding in advice.findings):
        verdict = "Apart from the findings,"
    elif advice.findings or _select_notable_gains(advice):
        verdict = "Its settings are fine:"
    else:
        verdict = "This job is fine:"
    return (
        f"{verdict} no safe change would take {MIN_TIME_GAIN:.0%} off its "
        f"{advice.baseline_runtime_s:,.1f} s ({advice.baseline_source}), "
        f"or {MIN_MEMORY_GAIN:.0%} off its memory."
    )


def _select_notable_gains(advice: DetailedRecommendation) -> dict[str, PermissionGain]:
    min_gain_s = MIN_TIME_GAIN / 2 * advice.baseline_runtime_s
    min_gain_gb_s = MIN_MEMORY_GAIN / 2 * advice.baseline_memory_gb_s
    return {
        permission: gain
        for permission, gain in advice.permission_gains.items()
        if gain.gain_s >= min_gain_s or gain.gain_gb_s >= min_gain_gb_s
    }


def _format_permission_gains(advice: DetailedRecommendation) -> list[str]:
    if not advice.permission_gains:
        return []
    lines = ["", "What each permission would add (simulated):"]
    notable_gains = _select_notable_gains(advice)
    for permission, gain in notable_gains.items():
        text = f"--allow {permission}: {gain.gain_s:,.1f} s and {gain.gain_gb_s:,.0f} GB-s"
        if gain.settings:
            text += ", with " + ", ".join(f"{key}={value}" for key, value in gain.settings.items())
        lines += format_list_item(f"{text}. It {PERMISSIONS[permission]}.")
    if others := [name for name in advice.permission_gains if name not in notable_gains]:
        lines += format_list_item(f"Negligible: {', '.join(others)}.")
    return lines


def format_job_ranking(recommendations: Sequence[Recommendation]) -> str:
    rows = [
        (job.name, job.job_id, job.run_count, round(job.saving_s), round(job.saving_gb_s))
        for job in recommendations
    ]
    lines = _format_savings_table(("Job", "Latest run"), rows)
    job_ids_by_kind: dict[str, dict[str, None]] = defaultdict(dict)
    for job in recommendations:
        for finding in job.findings:
            job_ids_by_kind[finding.kind][job.job_id] = None
    if job_ids_by_kind:
        lines += ["", "Findings:"]
    for kind, job_ids in job_ids_by_kind.items():
        listed_ids = ", ".join(list(job_ids)[:_MAX_LISTED_JOB_IDS])
        if len(job_ids) > _MAX_LISTED_JOB_IDS:
            listed_ids += f", and {len(job_ids) - _MAX_LISTED_JOB_IDS:,} more"
        lines += format_list_item(f"{kind.capitalize()}: {listed_ids}.")
    return "\n".join([*lines, *_RANKING_FOOTER])


def format_group_ranking(groups: Sequence[GroupSavings]) -> str:
    rows = [
        (
            group.name,
            group.job_count,
            group.run_count,
            round(group.saving_s),
            round(group.saving_gb_s),
        )
        for group in groups
    ]
    lines = _format_savings_table((groups[0].grouped_by.capitalize(), "Jobs"), rows)
    return "\n".join([*lines, *_RANKING_FOOTER])


def _format_savings_table(
    first_titles: tuple[str, str], rows: Sequence[Sequence[object]]
) -> list[str]:
    lines = [
        "What the advice would have saved over these runs (simulated):",
        format_table((*first_titles, "Runs", "Seconds", "GB-s"), rows[:_MAX_RANKING_ROWS]),
    ]
    if len(rows) > _MAX_RANKING_ROWS:
        lines.append(f"And {len(rows) - _MAX_RANKING_ROWS:,} more, which --json lists.")
    return lines
