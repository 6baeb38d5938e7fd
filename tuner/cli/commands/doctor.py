"""`mrtune doctor`: checks the configuration and the cluster, and gives the fix for each error."""

from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.options import Json

app = typer.Typer()


@app.command()
def doctor(
    offline: Annotated[
        bool, typer.Option("--offline", help="Read the configuration alone, and ask no server.")
    ] = False,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Check the daemon's setup: this file, its login and its directories.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check the configuration and every connection, and say what to fix.

    \b
    Examples:
      HADOOP_CONF_DIR=/etc/hadoop/conf mrtune doctor
      sudo -u mrtune mrtune doctor --config /etc/mrtune/mrtune.yaml
    """
    import json

    from tuner.doctor.runner import run_checks
    from tuner.terminal.doctor import format_checks
    from tuner.terminal.formatting import report_progress

    report = run_checks(offline, config)
    typer.echo(json.dumps(report.to_json()) if as_json else format_checks(report.checks))
    if failure := report.first_failure:
        report_progress(f"mrtune: {failure.name}: {failure.detail}. {failure.fix}")
        raise typer.Exit(failure.exit_code)
