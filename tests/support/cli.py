"""Calls `mrtune` in this process."""

import json
from typing import NamedTuple

from typer.testing import CliRunner

from simulator.errors import MrtuneError
from tuner.cli.main import app


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    def parse_json(self):
        assert self.exit_code == 0, self.stderr
        return json.loads(self.stdout)

    def parse_json_lines(self):
        assert self.exit_code == 0, self.stderr
        return [json.loads(line) for line in self.stdout.splitlines()]


def invoke_mrtune(*arguments):
    """Return what the installed command would print and exit with. A bug raises."""
    result = CliRunner().invoke(app, list(map(str, arguments)))
    error = result.exception
    if isinstance(error, MrtuneError):
        return CommandResult(error.exit_code, result.stdout, f"{result.stderr}mrtune: {error}\n")
    if error and not isinstance(error, SystemExit):
        raise error
    return CommandResult(result.exit_code, result.stdout, result.stderr)
