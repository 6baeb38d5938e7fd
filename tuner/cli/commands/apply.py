"""`mrtune apply` and `mrtune rollback`: change the cluster's defaults."""

import json
import os
import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simulator.errors import ConfigurationError, UsageError
from tuner.cli import options

if TYPE_CHECKING:
    from tuner.cluster_defaults.rollback import RollbackPlan

app = typer.Typer()


class DefaultsObjective(StrEnum):
    RUNTIME = "runtime"
    COST = "cost"


Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the diff, and change nothing.")]


def _complete_permissions() -> list[str]:
    from tuner.cluster_defaults.permissions import RISKS

    return list(RISKS)


@app.command()
def apply(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE",
            help="As for `inspect`. Default: the cluster's history and the daemon's jobs.",
        ),
    ] = None,
    since: options.Since = None,
    definitions: Annotated[
        list[str] | None,
        typer.Option("-D", metavar="KEY=VALUE", help="Check and apply this, with no search."),
    ] = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Let riskier defaults change: slowdown, memory, collector, spills, splits, "
            "reducers, uber, heartbeat, no-speculation.",
            autocompletion=_complete_permissions,
        ),
    ] = None,
    objective: Annotated[
        DefaultsObjective, typer.Option(help="Minimize runtime, or memory at no loss of runtime.")
    ] = DefaultsObjective.RUNTIME,
    cm_url: Annotated[
        str | None,
        typer.Option(
            "--cloudera-manager",
            metavar="URL",
            help="Change it there, not in HADOOP_CONF_DIR. "
            "The login is MRTUNE_CM_USER and MRTUNE_CM_PASSWORD.",
        ),
    ] = None,
    cm_cluster: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The cluster, if Cloudera Manager has several."),
    ] = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Change the cluster's defaults to suit all observed jobs.

    Shows the diff and who gains, asks, keeps a backup, and reads the result back.

    \b
    Examples:
      mrtune apply --since 35d --dry-run
      mrtune apply --cloudera-manager https://cm.example.com:7183
    """
    from dataclasses import asdict
    from functools import partial

    from connectors.cluster_defaults import Address, ClouderaAddress, SiteFilesAddress
    from connectors.cluster_defaults.targets import open_target
    from connectors.config.reader import load_site_conf
    from connectors.history.span import get_retention_ms
    from simulator.hadoop.mapreduce.overrides import parse_overrides
    from tuner.advice.history_loader import get_origin_cluster
    from tuner.cluster_defaults import change_log, transaction
    from tuner.cluster_defaults.history import ObservedHistory
    from tuner.cluster_defaults.permissions import RISKS
    from tuner.cluster_defaults.proposal import propose_defaults
    from tuner.store import site_changes
    from tuner.terminal import cluster_defaults as text
    from tuner.tuning.objective import Objective

    if cm_cluster and not cm_url:
        raise UsageError("--cm-cluster needs --cloudera-manager URL")
    tuning_objective = Objective(options.parse_permissions(allow, RISKS), objective.value)
    history = ObservedHistory(sources or [], options.parse_since_ms(since))
    requested_settings, cluster_overrides = parse_overrides(definitions or (), 1)
    if cluster_overrides:
        raise UsageError("-D takes a job's settings here: slots and block sizes are not defaults")
    address: Address
    if cm_url:
        address = ClouderaAddress(cm_url, cm_cluster)
    else:
        address = SiteFilesAddress(str(load_site_conf().directory))
    target = open_target(address)
    if not dry_run:
        transaction.check_target_ready(target)

    site = target.load_site_conf()
    get_cluster = partial(get_origin_cluster, sources=sources or [])
    proposal = propose_defaults(history, get_cluster, site, tuning_objective, requested_settings)
    edits = target.plan_edits(proposal.settings)
    notes = target.list_notes()
    tuned_jobs = _list_tuned_jobs() if edits else []
    lines = [*text.format_history_span(history, get_retention_ms(site)), ""]
    if edits:
        lines += text.format_proposal(proposal, edits, notes)
        lines += text.format_tuned_jobs([job["name"] or job["id"] for job in tuned_jobs])
    elif requested_settings:
        lines.append("Nothing to change: these are the defaults already.")
    else:
        lines += text.format_empty_proposal(proposal, tuning_objective.allow)
    _print_lines(lines, as_json)

    result = proposal.to_json() | {
        "history": asdict(history.span),
        "stored_history": asdict(history.stored_span),
        "target": target.name,
        "notes": notes,
        "tuned_jobs": tuned_jobs,
        "applied": False,
    }
    if edits and not dry_run and (yes or _ask_confirmation("Apply these defaults?")):
        with change_log.lock_change_log():
            change, backup_paths = transaction.apply_settings(target, site, proposal.settings)
        site_changes.invalidate_tuned_jobs(
            f"`mrtune apply` changed the cluster's defaults (change {change.number})."
        )
        result |= {"applied": True, "change": change.number, "backups": backup_paths}
        lines = [
            *(f"Backup: {path}" for path in backup_paths),
            f"Record: {change.path}",
            f"Applied, and read back. To undo it: mrtune rollback {change.number}",
        ]
        _print_lines(lines, as_json)
    if as_json:
        typer.echo(json.dumps(result))


@app.command()
def rollback(
    number: Annotated[
        int | None, typer.Argument(metavar="CHANGE", help="Default: the latest to HADOOP_CONF_DIR.")
    ] = None,
    keep_theirs: Annotated[
        bool,
        typer.Option("--keep-theirs", help="Keep keys that someone has changed; undo the rest."),
    ] = False,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Undo an `apply`, even one that was interrupted.

    What anyone else has changed since then stays.

    \b
    Example:
      mrtune rollback --yes
    """
    from connectors.local.state_directory import get_state_directory
    from tuner.cluster_defaults.change_log import lock_change_log
    from tuner.cluster_defaults.rollback import select_rollback

    result: dict[str, object] = {"change": None, "rolled_back": False, "kept": [], "tuned_jobs": []}
    conf_directory = os.environ.get("HADOOP_CONF_DIR")
    with lock_change_log(required=False):
        plan = select_rollback(number, Path(conf_directory).resolve() if conf_directory else None)
        if plan is None:
            _print_lines([f"Nothing to roll back in {get_state_directory()}."], as_json)
        else:
            tuned_jobs = _present_rollback(plan, keep_theirs, as_json)
            result |= {
                "change": plan.change.number,
                "kept": plan.conflicting_keys,
                "tuned_jobs": tuned_jobs,
            }
            if not dry_run and (yes or _ask_confirmation("Roll it back?")):
                _run_rollback(plan, as_json)
                result["rolled_back"] = True
    if as_json:
        typer.echo(json.dumps(result))


def _present_rollback(plan: RollbackPlan, keep_theirs: bool, as_json: bool) -> list[dict[str, str]]:
    """Print `plan`, and return the tuned jobs that it affects."""
    from tuner.terminal.cluster_defaults import format_rollback_plan, format_tuned_jobs

    if plan.conflicting_keys and not keep_theirs:
        raise ConfigurationError(
            f"since change {plan.change.number}, someone has changed "
            f"{', '.join(plan.conflicting_keys)} in {plan.target.name}, so nothing was undone",
            "Pass --keep-theirs to undo the other keys",
        )
    tuned_jobs = _list_tuned_jobs() if plan.changes_defaults else []
    job_names = [job["name"] or job["id"] for job in tuned_jobs]
    _print_lines([*format_rollback_plan(plan), *format_tuned_jobs(job_names)], as_json)
    return tuned_jobs


def _run_rollback(plan: RollbackPlan, as_json: bool) -> None:
    from tuner.cluster_defaults.rollback import execute_rollback
    from tuner.store.site_changes import invalidate_tuned_jobs
    from tuner.terminal.formatting import report_progress

    record_error = execute_rollback(plan)
    if plan.changes_defaults:
        invalidate_tuned_jobs(
            f"`mrtune rollback` changed the cluster's defaults (change {plan.change.number})."
        )
    if plan.target.has_undeployed_changes():
        _print_lines(["Rolled back. The client configuration is still stale."], as_json)
    else:
        _print_lines(["Rolled back."], as_json)
    if record_error:
        report_progress(f"mrtune: the rollback is complete, but not recorded: {record_error}")


def _list_tuned_jobs() -> list[dict[str, str]]:
    """Return the JSON value of `tuned_jobs`."""
    from tuner.store.site_changes import list_tuned_jobs

    return [{"id": job.id, "name": job.name} for job in list_tuned_jobs()]


def _print_lines(lines: Sequence[str], as_json: bool) -> None:
    """Print to standard output, unless that is reserved for JSON."""
    typer.echo("\n".join(lines), err=as_json)


def _ask_confirmation(question: str) -> bool:
    typer.echo(f"{question} [y/N] ", err=True, nl=False)
    answer = sys.stdin.readline()
    if not answer:
        typer.echo(err=True)
        raise UsageError("no answer, so nothing was changed", "In a script, pass --yes")
    if answer.strip().lower() in ("y", "yes"):
        return True
    typer.echo("Nothing was changed.", err=True)
    return False
