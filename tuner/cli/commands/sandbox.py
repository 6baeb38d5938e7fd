"""`mrtune sandbox`: a real Hadoop on this machine."""

import json
import os
import shutil
import signal
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from simulator.errors import MissingProgramError, UsageError
from tuner.cli.options import Json

if TYPE_CHECKING:
    from connectors.sandbox import Status

app = typer.Typer(help="Run a real Hadoop on this machine.", no_args_is_help=True)


class Scheduler(StrEnum):
    CAPACITY = "capacity"
    FAIR = "fair"


@app.command("up")
def start_sandbox(
    nodes: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=16, help="NodeManagers, of 8192 MB each. [default: 1]"
        ),
    ] = None,
    hosts: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=2, max=250, help="Workers with their own address, core and 4096 MB."
        ),
    ] = None,
    link: Annotated[
        str | None, typer.Option(metavar="RATE", help="Each host's link, such as 100Mbit.")
    ] = None,
    disk: Annotated[
        str | None,
        typer.Option(metavar="RATE", help="Each host's disk, such as 25MB/s. Needs root."),
    ] = None,
    hadoop: Annotated[
        str | None, typer.Option(metavar="VERSION", help="2.10, 3.4 or 3.5. [default: 3.4]")
    ] = None,
    scheduler: Annotated[
        Scheduler | None, typer.Option(help="YARN's scheduler. [default: capacity]")
    ] = None,
    as_json: Json = False,
) -> None:
    """Start the sandbox, unless it is running.

    \b
    Example:
      mrtune sandbox up --hosts 2 --link 100Mbit --disk 25MB/s
    """
    from connectors import sandbox
    from connectors.sandbox.hosts.plan import HostPlan, parse_rate

    if hosts and nodes:
        raise UsageError("give either --nodes or --hosts")
    if not hosts and (link or disk) is not None:
        raise UsageError("--link and --disk need --hosts")
    link_rate = None if link is None else parse_rate("--link", link)
    disk_rate = None if disk is None else parse_rate("--disk", disk)
    plan = HostPlan(hosts, link_rate, disk_rate) if hosts else None
    status = sandbox.start_sandbox(
        nodes, lambda step: typer.echo(step, err=True), hadoop, scheduler, plan
    )
    _print_status(status, as_json)


@app.command("down")
def stop_sandbox() -> None:
    """Stop the sandbox and its jobs. Files and job history are kept.

    \b
    Example:
      mrtune sandbox down
    """
    from connectors import sandbox

    sandbox.stop_sandbox()
    typer.echo("The sandbox is stopped.")


@app.command("status")
def show_status(as_json: Json = False) -> None:
    """Show whether the sandbox is running, and where.

    \b
    Example:
      mrtune sandbox status --json
    """
    from connectors import sandbox

    _print_status(sandbox.get_status(), as_json)


@app.command("exec", context_settings={"allow_interspersed_args": False})
def execute_command(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND", help="What to run.")],
) -> None:
    """Run a command whose hadoop, hdfs, mapred and yarn are the sandbox's.

    \b
    Example:
      mrtune sandbox exec -- hadoop fs -ls /
    """
    from connectors import sandbox

    environment = sandbox.get_environment()
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    prefix = sandbox.build_client_prefix()
    if prefix and shutil.which(command[0], path=environment["PATH"]):
        command = [*prefix, *command]
    try:
        os.execvpe(command[0], command, environment)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it has no name"
        raise MissingProgramError(f"cannot run {command[0]!r}: {reason}") from error


def _print_status(status: Status, as_json: bool) -> None:
    from tuner.terminal.sandbox import format_sandbox_status

    document = asdict(status) | {"hosts": status.hosts and status.hosts._asdict()}
    typer.echo(json.dumps(document) if as_json else format_sandbox_status(status))
