"""`mrtune inspect`: finished jobs, as their history records them."""

from typing import Annotated

import typer

from simulator.errors import HistoryError
from tuner.cli.options import Json


def inspect(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE",
            help="A history file or directory (local or hdfs://), a job id, or the word `cluster`.",
        ),
    ],
    as_json: Json = False,
) -> None:
    """Show finished jobs: their times, counters and settings.

    \b
    Examples:
      mrtune inspect job_1700000000000_0042
      mrtune inspect ./histories --json
    """
    import json

    from connectors.history.mapreduce.sources import read_source
    from tuner.engines.mapreduce.run_summary import summarize_run
    from tuner.terminal.formatting import report_progress
    from tuner.terminal.inspection import format_run_summary

    error_count = 0
    run_count = 0

    def report_error(error: HistoryError) -> None:
        nonlocal error_count
        error_count += 1
        report_progress(f"mrtune: {error}")

    for source in sources:
        try:
            for run in read_source(source, on_error=report_error):
                summary = summarize_run(run)
                if as_json:
                    typer.echo(json.dumps(summary.to_json()))
                else:
                    separator = "\n" if run_count else ""
                    typer.echo(separator + format_run_summary(summary))
                run_count += 1
        except HistoryError as error:
            report_error(error)
    if error_count:
        raise typer.Exit(HistoryError.exit_code)
    if not run_count:
        report_progress("The cluster has no finished job.")
