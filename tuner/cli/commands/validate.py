"""`mrtune validate`: compares settings against the baseline, on a real cluster."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simulator.errors import NotValidError, UsageError
from tuner.cli import options

if TYPE_CHECKING:
    from tuner.tuning.objective import Objective


def validate(
    command: options.Command = None,
    pairs: Annotated[int, typer.Option(metavar="N", min=2, max=100, help="Runs of each side.")] = 3,
    settings: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Settings as Hadoop XML, to try as they are."),
    ] = None,
    history: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="Try the advice for this finished job.")
    ] = None,
    allow: options.Allow = None,
    objective: options.ObjectiveOption = None,
    deadline: options.Deadline = None,
    scratch: options.Scratch = None,
    repeatable: options.Repeatable = False,
    as_json: options.Json = False,
) -> None:
    """Compare the baseline with advice, in alternating real runs.

    The advice is the last tuning's, or else it is made from the first baseline run.

    \b
    Example:
      mrtune validate -- hadoop jar app.jar Main /logs {output}
    """
    from connectors.config.reader import read_properties
    from tuner.oneshot.trial_runner import CommandRequest
    from tuner.oneshot.validation import validate_command
    from tuner.terminal.formatting import report_progress
    from tuner.terminal.validation import format_comparison

    if settings and history:
        raise UsageError("give either --settings or --history")
    tuning_objective = options.build_objective(allow, objective, deadline)
    given_settings: Mapping[str, str] | None = None
    if settings:
        given_settings = read_properties(settings).values
    elif history:
        given_settings = _recommend_settings(history, tuning_objective)
    request = CommandRequest(
        command=command or [],
        objective=tuning_objective,
        scratch_path=scratch,
        is_repeatable=repeatable,
    )
    comparison, write_error = validate_command(
        request, pairs, report_progress, given_settings, is_made_elsewhere=bool(history)
    )
    typer.echo(json.dumps(comparison.to_json()) if as_json else format_comparison(comparison))
    if comparison.problems:
        raise typer.Exit(NotValidError.exit_code)
    if write_error:
        raise write_error


def _recommend_settings(history: str, objective: Objective) -> Mapping[str, str]:
    from tuner.advice.history_loader import read_one_job
    from tuner.advice.recommendation import recommend_settings
    from tuner.search.coordinate_descent import CoordinateDescent

    job, cluster = read_one_job([history])
    return recommend_settings(job, cluster, cluster, objective, CoordinateDescent()).settings
