"""Builds the pages of the jobs that `tune` and the daemon have stored."""

from dataclasses import replace
from pathlib import Path

from simulator.hadoop.application import ApplicationRun
from tuner.report.models import Alert, JobReport, OverviewRow, RunMetrics, RunRow, Savings
from tuner.report.output import save_page
from tuner.report.overview_page import render_overview_page
from tuner.store.job_detail import list_stage_names, load_job_detail, load_runs
from tuner.store.queries import list_jobs
from tuner.store.records import JobSource, JobSummary
from tuner.terminal.reasons import format_permission_notice
from tuner.tuning.descriptions.run_details import RunDetails
from tuner.tuning.descriptions.trial_summary import TrialSummary
from tuner.tuning.engine import get_engine


def refresh_overview(directory: Path) -> None:
    """Write `index.html` in `directory`, so that a web server under any account can read it."""
    save_page(directory / "index.html", render_stored_overview(auto_refresh=True), public=True)


def render_stored_overview(since_ms: int | None = None, auto_refresh: bool = False) -> str:
    stage_names = list_stage_names()
    rows = [
        _build_overview_row(job, stage_names.get(job.id, []))
        for job in list_jobs()
        if job.last_ms >= (since_ms or 0)
    ]
    return render_overview_page(rows, auto_refresh=auto_refresh)


def build_stored_report(job: JobSummary) -> JobReport:
    detail = load_job_detail(job)
    failed_runs = load_runs(detail.failed_trial)
    baseline_runs = load_runs(detail.baseline_trial)
    tuned_runs = load_runs(detail.tuned_trial)
    baseline = best = None
    if job.baseline_runtime_s:
        baseline = RunMetrics(job.baseline_runtime_s, job.baseline_memory_gb_s)
    if baseline and job.best_runtime_s and job.settings:
        best = RunMetrics(job.best_runtime_s, job.best_memory_gb_s, simulated=not job.measured)
    current_runs = tuned_runs or baseline_runs
    report = JobReport(
        id=job.id,
        name=job.name or job.id,
        status=job.status,
        summary=job.reason,
        run_count=job.run_count,
        baseline=baseline,
        best=best,
        scaled_to_input=job.source is JobSource.RUN,
        before=[_describe_run(run) for run in baseline_runs or failed_runs],
        after=[_describe_run(run) for run in tuned_runs],
        failed=[_describe_run(run) for run in failed_runs if not run.complete],
        runs=[_build_run_row(number, run) for number, run in enumerate(detail.runs, 1)],
        settings=job.settings,
        settings_warning=" ".join(format_permission_notice(job.required_permissions)),
        reasons=detail.state.reasons,
        alerts=[
            Alert(finding.kind, finding.text, stage_name=run.name if len(current_runs) > 1 else "")
            for run in current_runs
            for finding in get_engine(run.engine).diagnose_run(run)
        ],
        locked_keys=detail.state.locked_keys,
    )
    if job.source is JobSource.RUN:
        return replace(report, settings_instruction="`mrtune run` applies them.")
    return report


def _describe_run(run: ApplicationRun) -> RunDetails:
    return get_engine(run.engine).describe_run(run)


def _build_overview_row(job: JobSummary, stage_names: list[str]) -> OverviewRow:
    best_runtime_s = job.best_runtime_s if job.settings else None
    return OverviewRow(
        id=job.id,
        name=job.name or job.id,
        user=job.user,
        queue=job.queue,
        status=job.status,
        status_reason=job.reason,
        run_count=job.run_count,
        stage_names=stage_names,
        baseline_runtime_s=job.baseline_runtime_s,
        tuned_runtime_s=best_runtime_s if job.measured else None,
        predicted_runtime_s=None if job.measured else best_runtime_s,
        measured_savings=Savings(job.saved_s, job.saved_gb_s),
        simulated_savings=Savings(job.possible_s, job.possible_gb_s),
        settings=job.settings,
        settings_warning=" ".join(format_permission_notice(job.required_permissions)),
        alerts=[Alert(job.status, job.reason)] if job.needs_attention else [],
    )


def _build_run_row(number: int, run: TrialSummary) -> RunRow:
    return RunRow(
        number=number,
        purpose=run.purpose,
        state=run.state,
        tuned=bool(run.settings),
        application_ids=run.job_ids,
        runtime_s=run.runtime_s,
        memory_gb_s=run.memory_gb_s,
        input_bytes=run.input_bytes,
        predicted_runtime_s=run.predicted_runtime_s,
        predicted_range_s=run.predicted_range_s,
        note=run.note,
    )
