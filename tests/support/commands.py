"""The commands that `mrtune` has, and the command lines that a text shows."""

import re
import shlex

from typer.main import get_command

from tuner.cli.main import app
from tuner.wrapper.main import parse_arguments as assign_application

ROOT = get_command(app)


def list_commands(group=ROOT, words=()):
    """Return every command and group, keyed by the words that select it."""
    commands = {words: group}
    for name, command in getattr(group, "commands", {}).items():
        commands |= list_commands(command, (*words, name))
    return commands


def extract_command_lines(text):
    """Return the arguments of each mrtune line, up to a comment, pipe or redirection."""
    lines = re.findall(r"^ *(?:\w+=\S+ |sudo -\w+ \w+ )?(?:\S*/)?mrtune (.*)", text, re.MULTILINE)
    return [shlex.split(re.split(r" [>|&]", line)[0], comments=True) for line in lines]


def parse_command_line(arguments):
    """Raise if mrtune would reject `arguments`, without running anything."""
    command = ROOT
    while arguments and arguments[0] in getattr(command, "commands", ()):
        command = command.commands[arguments[0]]
        arguments = arguments[1:]
    if command.name == "run":
        assign_application(arguments)
    elif hasattr(command, "commands"):
        assert arguments[0] in ("--help", *(name for item in command.params for name in item.opts))
    else:
        command.make_context(command.name, list(arguments))
