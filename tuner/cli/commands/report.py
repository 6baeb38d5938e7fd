"""`mrtune report`: a job, or all of them, as one HTML file."""

from pathlib import Path
from typing import Annotated

import typer

from tuner.cli import options

app = typer.Typer()


@app.command()
def report(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE",
            help="A tuned job, or history as for `inspect`. Default: all stored jobs.",
        ),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The page; - for stdout.")
    ] = Path("mrtune-report.html"),
    allow: options.Allow = None,
    objective: options.ObjectiveOption = None,
    deadline: options.Deadline = None,
    since: options.Since = None,
    as_json: options.Json = False,
) -> None:
    """Draw a job, or all jobs, in one HTML file that needs no network.

    \b
    Examples:
      mrtune report --output all.html
      mrtune report job_1700000000000_0042 --output job.html
      mrtune report cluster --since 7d --output week.html
    """
    import json

    from tuner.cli.report_pages import render_report
    from tuner.report.output import check_replaceable, save_page

    tuning_objective = options.build_objective(allow, objective, deadline)
    since_ms = options.parse_since_ms(since)
    check_replaceable(output)
    html = render_report(sources or [], tuning_objective, since_ms)
    if str(output) in ("-", "/dev/stdout"):
        typer.echo(html.encode())
        return
    save_page(output, html)
    if as_json:
        typer.echo(json.dumps({"output": str(output.absolute()), "bytes": len(html.encode())}))
    else:
        typer.echo(f"Wrote {output.absolute()}")
