"""`mrtune train`: pre-trains the agent in the simulator."""

from pathlib import Path
from typing import Annotated

import typer

from tuner.cli import options

app = typer.Typer()


@app.command()
def train(
    rounds: Annotated[
        int,
        typer.Option(metavar="N", min=1, help="Training rounds, each 1-2 minutes on one core."),
    ] = 24,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Equal seeds give equal agents.")
    ] = 0,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            dir_okay=False,
            help="Default: in the state directory, where it overrides the shipped agent.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Pre-train the agent on simulated jobs. An interrupted training resumes.

    This is optional: mrtune ships with an agent trained with the default options.

    \b
    Example:
      mrtune train --rounds 60
    """
    import json

    from connectors.local.state_directory import ensure_state_directory
    from tuner.engines.mapreduce.search import AGENT_SPEC
    from tuner.engines.mapreduce.training_problems import draw_problem
    from tuner.search.checkpoint import get_user_checkpoint_path
    from tuner.search.pretraining import pretrain_network
    from tuner.terminal.formatting import report_progress

    if output is None:
        ensure_state_directory()
        output = get_user_checkpoint_path(AGENT_SPEC)
    pretrain_network(AGENT_SPEC, draw_problem, output, rounds, seed, report_progress)
    result = {"file": str(output), "rounds": rounds, "seed": seed}
    typer.echo(json.dumps(result) if as_json else f"Saved the agent in {output}")
