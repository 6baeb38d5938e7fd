"""Identifies an unnamed recurring command by the parts of it that are stable and not secret.

The identity goes into the job's configuration, where anyone can test guesses against it. A salt
would differ between edge nodes, so any word that could be a password is left out instead.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from connectors.injection.command import redact_command_secrets
from simulator.hadoop.mapreduce import keys
from tuner.wrapper.fingerprint import CODE_SUFFIXES
from tuner.wrapper.launch_metadata import compute_digest

_FILE_SUFFIXES = (*CODE_SUFFIXES, ".xml", ".yaml", ".yml", ".json", ".properties", ".conf")
# A word that names the subcommand or main class follows these.
_DISPATCHER = re.compile(r"(.*/)?(hadoop|yarn|mapred|hdfs|sqoop)|.*\.jar")
_COMMAND_OPTION = re.compile(r"-(l?c|mapper|reducer|combiner)")
_QUERY_OPTION = re.compile(r"--?(e|execute|query)")
_DESCRIPTIVE_OPTION = re.compile(
    r"(.*[^a-z])?(in|out|input|output|path|dir|file|table|database|class|name|queue|queuename"
    r"|mode|type|format|source|target|src|dest|job|task|step|env|region|country)s?",
    re.IGNORECASE,
)
_OPTION = re.compile(r"--?[A-Za-z][\w.-]*")
_ASSIGNMENT = re.compile(r"([\w.-]+)=(.*)", re.DOTALL)
_ATTACHED_PASSWORD = re.compile(r"-[pP].+")
_URL_USER = re.compile(r"(?<=://)[^/]*@")
_STRING_LITERAL = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_PRIVATE_DIGEST_LENGTH = 3  # 12 bits tell commands apart, and cannot confirm a password


class CommandIdentity(NamedTuple):
    digest: str  # safe to publish
    private_digest: str  # of the words left out of `digest`; never leaves the state directory


class _Token(NamedTuple):
    text: str
    is_public: bool


def identify_command(command: Sequence[str]) -> CommandIdentity:
    """Return the identity of `command`, which numbers and dates do not affect."""
    redacted = [command[0], *(redact_command_secrets(word, command) for word in command[1:])]
    public_texts: list[str] = []
    private_texts = set()
    for token in _tokenize_command(redacted):
        text = keys.strip_numbers(token.text)
        if not token.is_public:
            private_texts.add(text)
        elif text not in public_texts[-1:]:  # a list of dated inputs may grow
            public_texts.append(text)
    private_digest = compute_digest(sorted(private_texts))[:_PRIVATE_DIGEST_LENGTH]
    return CommandIdentity(compute_digest(public_texts), private_digest)


def _tokenize_command(words: Sequence[str]) -> Iterator[_Token]:
    previous = ""
    for word in words:
        if assignment := _ASSIGNMENT.fullmatch(word):
            yield _Token(assignment[1], is_public=assignment[1].startswith("-"))
            yield from _tokenize_value(assignment[2], assignment[1].removeprefix("-D"))
        elif _OPTION.fullmatch(word):
            yield _Token(word, is_public=not _ATTACHED_PASSWORD.fullmatch(word))
        elif not previous or _DISPATCHER.fullmatch(previous):
            yield _Token(word, is_public=True)
        else:
            yield from _tokenize_value(word, previous if _OPTION.fullmatch(previous) else "")
        previous = word


def _tokenize_value(value: str, option: str) -> Iterator[_Token]:
    """Split the `value` of `option`, which is empty for a positional argument."""
    if _COMMAND_OPTION.fullmatch(option):
        try:
            words = shlex.split(value)
        except ValueError:  # an unbalanced quote
            words = value.split()
        yield from _tokenize_command(words)
    elif _QUERY_OPTION.fullmatch(option):
        yield _Token(_STRING_LITERAL.sub("?", value), is_public=True)
        for literal in _STRING_LITERAL.findall(value):
            yield from _tokenize_value("".join(literal), "")
    elif _DESCRIPTIVE_OPTION.fullmatch(option) and not re.search("[/@]", value):
        yield _Token(value, is_public=True)
    else:
        for word in sorted(re.split(r"[\s,]+", _URL_USER.sub("", value))):
            path, *parameters = re.split("[?;]", word)
            is_path = "/" in path or path.endswith(_FILE_SUFFIXES)
            yield _Token(path, is_public=is_path and "@" not in path)  # user/password@database
            yield from (_Token(parameter, is_public=False) for parameter in parameters)
