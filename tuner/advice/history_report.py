"""Reports from job history alone: the advice for one job, or the ranking of many."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from connectors.history.mapreduce.sources import read_source
from simulator.errors import HistoryError
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.mapreduce.front_ends import get_skip_reason
from simulator.hadoop.permissions import PERMISSIONS
from tuner.advice.history_loader import get_origin_cluster, read_jobs
from tuner.advice.ranking import rank_recommendations
from tuner.advice.recommendation import recommend_with_details
from tuner.advice.results import (
    MIN_MEMORY_GAIN,
    MIN_TIME_GAIN,
    DetailedRecommendation,
    Recommendation,
)
from tuner.advice.run_groups import RunGroup, group_runs
from tuner.engines.mapreduce.diagnostics import find_failed_runs
from tuner.engines.mapreduce.run_details import MAP_STAGE, REDUCE_STAGE, describe_run
from tuner.engines.mapreduce.search import create_search_strategy
from tuner.report.models import (
    Alert,
    Forecast,
    JobReport,
    OverviewRow,
    PermissionGain,
    RunMetrics,
    RunRow,
    Savings,
)
from tuner.report.overview_page import render_overview_page
from tuner.terminal.bottlenecks import describe_bottlenecks
from tuner.terminal.formatting import format_deadline_notice
from tuner.terminal.reasons import format_permission_notice
from tuner.tuning.descriptions.findings import Finding, FindingKind
from tuner.tuning.descriptions.run_details import RunDetails
from tuner.tuning.objective import Objective


def render_history_page(sources: Sequence[str], objective: Objective, since_ms: int | None) -> str:
    """Return a job's page if `sources` hold the runs of one job, else the overview."""
    if len(sources) == 1 and os.path.isfile(sources[0]) and not since_ms:
        # Unlike `read_jobs`, this keeps a job that failed because of an invalid setting.
        jobs = group_runs(read_source(sources[0]))
    else:
        jobs = read_jobs(sources, since_ms)
    if len(jobs) > 1:
        rows = _build_overview_rows(jobs, sources, objective)
        return render_overview_page(rows, from_history=True)
    from tuner.report.job_page import render_job_page  # loads matplotlib

    get_cluster = partial(get_origin_cluster, sources=sources)
    return render_job_page(build_job_report(jobs[0], objective, get_cluster))


def build_job_report(
    job: RunGroup, objective: Objective, get_cluster: Callable[[RunGroup], Cluster]
) -> JobReport:
    runs = sorted([*job.succeeded, *job.failed], key=lambda run: run.submit_ms)
    details_by_id = {run.job_id: describe_run(run) for run in runs}
    latest = details_by_id[job.latest.job_id]
    report = JobReport(
        id=latest.id,
        name=latest.name,
        status=_get_state(latest).lower(),
        summary="",
        run_count=job.count,
        baseline=RunMetrics(latest.runtime_s or 0, latest.memory_gb_s),
        before=[latest],
        failed=[details_by_id[run.job_id] for run in job.failed[:1]],
        runs=[_build_run_row(*entry) for entry in enumerate(details_by_id.values(), 1)],
    )
    if not latest.complete:
        alerts = _build_alerts(find_failed_runs(job))
        return replace(report, summary="This job has no successful run.", alerts=alerts)
    if reason := get_skip_reason(job.latest):
        return replace(report, summary=f"No advice: {reason}.")
    cluster = get_cluster(job)
    try:
        advice = recommend_with_details(job, cluster, cluster, objective, create_search_strategy())
    except HistoryError as error:
        return replace(report, summary=f"No advice: {str(error).removesuffix('.')}.")
    return _add_advice(report, advice)


def _get_state(details: RunDetails) -> str:
    if details.state == "SUCCEEDED" and not details.complete:
        return "INCOMPLETE"
    return details.state or "FAILED"


def _build_run_row(number: int, details: RunDetails) -> RunRow:
    return RunRow(
        number=number,
        purpose="as it ran",
        state=_get_state(details),
        application_ids=[details.id],
        runtime_s=details.runtime_s,
        memory_gb_s=details.memory_gb_s,
        input_bytes=details.input_bytes,
    )


def _add_advice(report: JobReport, advice: DetailedRecommendation) -> JobReport:
    runtime_s = advice.predicted_runtime_s
    deadline_notice = format_deadline_notice(advice.deadline_s, runtime_s)
    sentences = [_summarize_advice(advice), *deadline_notice]
    if advice.has_configuration:
        sentences.append(describe_bottlenecks(advice.bottlenecks))
    report = replace(
        report,
        summary=" ".join(sentences),
        alerts=_build_alerts(advice.findings),
        permission_gains=[
            PermissionGain(name, PERMISSIONS[name], gain.gain_s, gain.gain_gb_s)
            for name, gain in advice.permission_gains.items()
            if gain.gain_s or gain.gain_gb_s
        ],
        locked_keys={**advice.unpermitted_keys, **advice.locked_keys},
    )
    if not advice.settings:
        return report
    range_s = advice.predicted_range_s
    elapsed_s_by_stage = {
        MAP_STAGE.name: advice.predicted_map_phase_s,
        REDUCE_STAGE.name: advice.predicted_reduce_phase_s,
    }
    predicted_run = RunRow(
        number=len(report.runs) + 1,
        purpose="with the advice",
        state=None,
        predicted_runtime_s=runtime_s,
        predicted_range_s=range_s,
    )
    return replace(
        report,
        best=RunMetrics(runtime_s, advice.predicted_memory_gb_s, simulated=True, range_s=range_s),
        forecast=Forecast(runtime_s, range_s, elapsed_s_by_stage),
        runs=[*report.runs, predicted_run],
        settings=advice.settings,
        settings_warning=" ".join(format_permission_notice(advice.required_permissions)),
        reasons=advice.reasons,
    )


def _summarize_advice(advice: Recommendation) -> str:
    if advice.settings:
        return (
            "The simulator predicts a gain from other settings. They have not run yet: "
            "`mrtune tune` measures the gain on the cluster."
        )
    if not advice.has_configuration:
        return "No advice: the job's _conf.xml is missing, so its settings are unknown."
    return (
        f"{'Apart from the fixes below, no' if _has_fix(advice) else 'No'} safe change of settings "
        f"would reduce its runtime by {MIN_TIME_GAIN:.0%}, or its memory by {MIN_MEMORY_GAIN:.0%}."
    )


def _has_fix(advice: Recommendation) -> bool:
    return any(finding.settings for finding in advice.findings)


def _build_alerts(findings: Iterable[Finding]) -> list[Alert]:
    return [
        Alert(finding.kind, finding.text, is_failure=finding.kind is FindingKind.FAILED_RUNS)
        for finding in findings
    ]


def _build_overview_rows(
    jobs: Sequence[RunGroup], sources: Sequence[str], objective: Objective
) -> list[OverviewRow]:
    successful_jobs = [job for job in jobs if job.succeeded]
    clusters = [get_origin_cluster(job, sources) for job in successful_jobs]
    try:
        recommendations = rank_recommendations(successful_jobs, clusters, clusters, objective)
    except HistoryError:  # no job has advice, but the page still shows their failures
        recommendations = []
    advice_by_id = {advice.job_id: advice for advice in recommendations}
    return [_build_overview_row(job, advice_by_id.get(job.latest.job_id)) for job in jobs]


def _build_overview_row(job: RunGroup, advice: Recommendation | None) -> OverviewRow:
    latest = job.latest
    row = OverviewRow(
        id=latest.job_id,
        name=latest.name,
        user=latest.user,
        queue=latest.queue,
        status="no advice" if job.succeeded else "failed",
        run_count=job.count,
        baseline_runtime_s=latest.runtime_s,
        alerts=_build_alerts(advice.findings if advice else find_failed_runs(job)),
    )
    if advice is None or not advice.has_configuration:
        return row
    if not advice.settings:
        return replace(row, status="advice" if _has_fix(advice) else "fine")
    return replace(
        row,
        status="advice",
        predicted_runtime_s=advice.predicted_runtime_s,
        simulated_savings=Savings(advice.saving_s, advice.saving_gb_s),
        settings=advice.settings,
        settings_warning=" ".join(format_permission_notice(advice.required_permissions)),
    )
