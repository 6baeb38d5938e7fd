"""Generate docs/commands.md from the help of each command. Run it with `make docs`."""

import io
import os
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from typer.main import get_command
from typer.testing import CliRunner

from tuner.cli.main import app
from tuner.wrapper.main import parse_arguments

PAGE_PATH = Path(__file__).parents[1] / "docs/commands.md"
_WIDTH = 80
_INTRODUCTION = """\
# Command reference

This page holds the `--help` of every command. `make docs` generates it, so do not edit it.
"""


def list_commands(command: Any, words: tuple[str, ...] = ()) -> Iterator[tuple[tuple, Any]]:
    """Yield `command` and its visible subcommands, each with the `words` that select it."""
    yield words, command
    for name, subcommand in getattr(command, "commands", {}).items():
        if not subcommand.hidden:
            yield from list_commands(subcommand, (*words, name))


def render_help(words: tuple[str, ...]) -> str:
    if words == ("run",):  # It uses argparse, so that it starts quickly and runs on Python 3.9.
        environment = patch.dict(os.environ, COLUMNS=str(_WIDTH), PYTHON_COLORS="0")
        with environment, redirect_stdout(io.StringIO()) as output, suppress(SystemExit):
            parse_arguments(["--help"])
        return output.getvalue()
    arguments = [*words, "--help"]
    return CliRunner().invoke(app, arguments, prog_name="mrtune", terminal_width=_WIDTH).stdout


def render_page() -> str:
    rows = ["| Command | Purpose |", "|---|---|"]
    sections = []
    for words, command in list_commands(get_command(app)):
        title = " ".join(["mrtune", *words])
        help_text = "\n".join(line.rstrip() for line in render_help(words).splitlines())
        sections.append(f"## {title}\n\n```text\n{help_text}\n```\n")
        if words:
            summary = " ".join(command.short_help.split())
            rows.append(f"| [`{' '.join(words)}`](#{title.replace(' ', '-')}) | {summary} |")
    return "\n".join([_INTRODUCTION, *rows, "", *sections])


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page())
