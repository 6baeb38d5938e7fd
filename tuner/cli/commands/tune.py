"""`mrtune tune`: one-shot tuning of a command on a real cluster."""

import json
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from simulator.errors import UsageError
from simulator.hadoop.permissions import PERMISSIONS
from tuner.cli import options

if TYPE_CHECKING:
    from tuner.tuning.objective import Objective


class AgentName(StrEnum):
    DQN = "dqn"
    Q_LEARNING = "q-learning"
    PAPER_DQN = "paper-dqn"


def tune(
    command: options.Command = None,
    runs: Annotated[
        int,
        typer.Option(metavar="N", min=3, help="Maximum number of real runs, baseline included."),
    ] = 6,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Hand the result to `mrtune run --name NAME`."),
    ] = None,
    allow: options.Allow = None,
    objective: options.ObjectiveOption = None,
    deadline: options.Deadline = None,
    scratch: options.Scratch = None,
    repeatable: options.Repeatable = False,
    workload: options.Workload = None,
    agent: Annotated[
        AgentName, typer.Option(help="mrtune's DQN, or with --workload one of RL-MRCONF's.")
    ] = AgentName.DQN,
    as_json: options.Json = False,
) -> None:
    """Find faster settings for a command, in a few real runs.

    \b
    Example:
      mrtune tune -- hadoop jar app.jar Main /logs {output}
    """
    from tuner.terminal.formatting import report_progress

    if name and deadline:
        raise UsageError("--name does not go with a deadline, which the daemon cannot keep")
    permissions = [*PERMISSIONS, "shrink"] if name else PERMISSIONS
    tuning_objective = options.build_objective(allow, objective, deadline, permissions)
    if agent is not AgentName.DQN and (not workload or allow or objective or deadline):
        raise UsageError(
            f"--agent {agent} takes random, unguarded steps towards the lowest runtime, so it "
            "goes only with --workload, and takes no --allow or objective"
        )
    if workload:
        if command or name:
            raise UsageError("--workload takes no command and no --name")
        _tune_workload(workload, agent, tuning_objective, as_json)
        return
    from tuner.oneshot.session import tune_command
    from tuner.oneshot.trial_runner import CommandRequest
    from tuner.terminal.tuning import format_tuning

    request = CommandRequest(
        command=command or [],
        objective=tuning_objective,
        scratch_path=scratch,
        is_repeatable=repeatable,
        name=name or "",
    )
    report = tune_command(request, runs, report_progress)
    typer.echo(json.dumps(report.to_json()) if as_json else format_tuning(report))
    if report.write_error:
        raise report.write_error


def _tune_workload(workload: str, agent: AgentName, objective: Objective, as_json: bool) -> None:
    from tuner.oneshot.simulated_session import run_simulated_tuning
    from tuner.terminal.simulated_tuning import format_simulated_tuning

    result = run_simulated_tuning(workload, agent, objective)
    typer.echo(json.dumps(asdict(result)) if as_json else format_simulated_tuning(result))
