"""The `mrtune` command. Each command imports its modules when called, so that help is fast."""

import atexit
import gc
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from simulator.errors import MrtuneError
from tuner.cli.commands import (
    advise,
    apply,
    doctor,
    flows,
    inspect,
    jobs,
    report,
    route,
    sandbox,
    service,
    simulate,
    train,
    tune,
    validate,
)
from tuner.terminal.formatting import sanitize_text

_LONG_LIVED_COMMANDS = ("daemon", "flows", "route", "train")
# These start no program of the user's, which would inherit the environment.
_SINGLE_THREADED_COMMANDS = ("advise", "report", "simulate")


class _CommandGroup(TyperGroup):
    """Lists each command with its whole first sentence, which Typer would truncate."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        for command in self.commands.values():
            command.short_help = (command.help or "").partition("\n\n")[0]


app = typer.Typer(
    cls=_CommandGroup,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # tracebacks must not show variables, which hold secrets
)
for wrapping_command in (tune.tune, validate.validate):
    app.command(context_settings={"allow_interspersed_args": False})(wrapping_command)
for command in (advise.advise, simulate.simulate, inspect.inspect):
    app.command()(command)
for module in (report, service, jobs, apply, doctor, train):
    app.add_typer(module.app)
for name, group in (("sandbox", sandbox), ("flows", flows), ("route", route)):
    app.add_typer(group.app, name=name, cls=_CommandGroup)


def _show_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        typer.echo(f"mrtune {version('mrtune')}")
        raise typer.Exit


@app.callback()
def handle_global_options(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Make Hadoop MapReduce jobs faster, in a few real runs.

    \b
    Examples:
      mrtune doctor
      mrtune advise --since 7d
      mrtune tune -- hadoop jar app.jar Main /logs {output}
    """
    # Typer ignores a broken pipe, but the interpreter's own flush at exit would report it.
    context.call_on_close(sys.stdout.flush)


def _configure_process(command_name: str) -> None:
    if command_name not in _LONG_LIVED_COMMANDS:
        # Imports and parsing allocate many objects and few cycles, so collections are wasted.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if command_name in _SINGLE_THREADED_COMMANDS:
        # The matrices are small, and OpenBLAS's idle threads spin on every core.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def main() -> None:
    _configure_process(sys.argv[1] if len(sys.argv) > 1 else "")
    try:
        app()
    except MrtuneError as error:
        for line in f"mrtune: {error}".split("\n"):
            indent = line.removesuffix(line.lstrip(" "))
            print(indent + sanitize_text(line), file=sys.stderr)
        sys.exit(error.exit_code)
