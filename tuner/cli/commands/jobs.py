"""The commands that show and control the stored jobs."""

import json
import sys
from enum import StrEnum
from typing import Annotated

import typer

from simulator.errors import UsageError
from tuner.cli import options

app = typer.Typer()

_JOB_ARGUMENT = typer.Argument(
    metavar="JOB",
    help="Its id or name, as `mrtune jobs` shows them.",
    autocompletion=options.complete_job_names,
)
JobArgument = Annotated[str, _JOB_ARGUMENT]
OptionalJobArgument = Annotated[str | None, _JOB_ARGUMENT]
AllOption = Annotated[bool, typer.Option("--all", help="Every job, including future ones.")]


class ExportFormat(StrEnum):
    FLAGS = "flags"
    XML = "xml"
    OOZIE = "oozie"
    HIVE = "hive"
    JSON = "json"


@app.command("jobs")
def list_jobs(as_json: options.Json = False) -> None:
    """List the stored jobs, and why each is or is not being tuned.

    \b
    Example:
      mrtune jobs --json
    """
    from tuner.store import queries
    from tuner.terminal.jobs import format_job_list

    jobs = queries.list_jobs()
    if not jobs:
        queries.check_daemon_account()
    if as_json:
        sys.stdout.writelines(json.dumps(job.to_json()) + "\n" for job in jobs)
    else:
        typer.echo(format_job_list(jobs))


@app.command("show")
def show_job(job: JobArgument, as_json: options.Json = False) -> None:
    """Show one job: its runs, its settings and the reasons for them.

    \b
    Example:
      mrtune show nightly
    """
    from tuner.store.job_detail import load_job_detail
    from tuner.store.queries import find_job
    from tuner.terminal.job_detail import format_job_detail

    detail = load_job_detail(find_job(job))
    typer.echo(json.dumps(detail.to_json()) if as_json else format_job_detail(detail))


@app.command("pause")
def pause_jobs(job: OptionalJobArgument = None, all_jobs: AllOption = False) -> None:
    """Let a job run unchanged from now on. Works with the daemon down.

    \b
    Example:
      mrtune pause --all
    """
    from tuner.store import job_control

    job_id = _resolve_job_id(job, all_jobs)
    job_control.pause_jobs(job_id)
    typer.echo(f"Paused {_describe_jobs(job_id)}.")


@app.command("resume")
def resume_jobs(job: OptionalJobArgument = None, all_jobs: AllOption = False) -> None:
    """Undo a pause.

    \b
    Example:
      mrtune resume nightly
    """
    from tuner.store import job_control

    job_id = _resolve_job_id(job, all_jobs)
    pauses = job_control.resume_jobs(job_id)
    if pauses.covers(job_id):
        typer.echo(f"{job_id} is resumed, but all jobs are still paused: `mrtune resume --all`.")
        return
    typer.echo(f"Resumed {_describe_jobs(job_id)}.")
    if all_jobs and pauses.job_ids:
        typer.echo(f"Still paused: {', '.join(sorted(pauses.job_ids))}. Resume each by its id.")


@app.command("reset")
def reset_job(job: JobArgument) -> None:
    """Forget a job's settings and failures, and learn it from scratch.

    \b
    Example:
      mrtune reset nightly
    """
    from tuner.store import job_control

    job_id = job_control.find_daemon_job(job).id
    job_control.reset_job(job_id)
    typer.echo(f"{job_id} is reset: its next runs are untuned.")


@app.command("export")
def export_settings(
    job: JobArgument,
    export_format: Annotated[
        ExportFormat,
        typer.Option("--format", help="-D flags, a site file, a job-xml, SET lines or JSON."),
    ] = ExportFormat.FLAGS,
    as_json: options.Json = False,
) -> None:
    """Print a job's confirmed settings, or its advice.

    \b
    Example:
      mrtune export nightly --format hive > tuned.hql
    """
    from tuner.store.queries import find_job
    from tuner.terminal.export_formats import EXPORT_FORMATTERS
    from tuner.terminal.formatting import report_progress, sanitize_text
    from tuner.terminal.reasons import format_permission_notice

    summary = find_job(job)
    if not summary.settings:
        raise UsageError(f"{summary.id} has no settings to export", sanitize_text(summary.reason))
    if not summary.measured:
        report_progress("mrtune: this is advice from the simulator, which no run has confirmed")
    for line in filter(None, format_permission_notice(summary.required_permissions)):
        report_progress(line)
    typer.echo(EXPORT_FORMATTERS[ExportFormat.JSON if as_json else export_format](summary.settings))


def _resolve_job_id(job: str | None, all_jobs: bool) -> str:
    """Return the id of `job`, or ALL_JOBS, for which the database is not opened."""
    from tuner.store.job_control import find_daemon_job
    from tuner.store.publishing.pauses import ALL_JOBS
    from tuner.store.queries import check_daemon_account

    if all_jobs == (job is not None):
        raise UsageError("give either a job or --all")
    check_daemon_account()
    return ALL_JOBS if job is None else find_daemon_job(job).id


def _describe_jobs(job_id: str) -> str:
    from connectors.local.state_directory import get_state_directory
    from tuner.store.publishing.pauses import ALL_JOBS

    return f"all jobs of {get_state_directory()}" if job_id == ALL_JOBS else job_id
