"""A job's settings, in the forms that other tools take."""

import json
import re
from collections.abc import Callable, Mapping

from connectors.config.writer import render_site_xml
from simulator.errors import UsageError
from tuner.terminal.formatting import format_flags

_STATEMENT_END_OR_ESCAPE = re.compile(r""";|(?<!\S)--|\\(?:['"]|$)""")
_QUOTED_TEXT = re.compile(r"""'[^']*'|"[^"]*\"""")


def _format_xml(settings: Mapping[str, str]) -> str:
    return "".join(
        character if character.isprintable() or character == "\n" else f"&#{ord(character)};"
        for character in render_site_xml(settings).decode()
    )


def _format_hive(settings: Mapping[str, str]) -> str:
    lines = []
    for key, value in settings.items():
        statement = f"SET {key}={value}"
        if not _is_single_statement(statement):
            raise UsageError(
                f"the key or value of {key} holds `;`, `--`, an open quote, an escape or a control "
                "character, which a SET line cannot",
                "Use --format xml.",
            )
        lines.append(f"{statement};")
    return "\n".join(lines)


def _is_single_statement(text: str) -> bool:
    """Return whether Hive's clients end `text` exactly at a `;` that follows it."""
    has_open_quote = not {"'", '"'}.isdisjoint(_QUOTED_TEXT.sub("", text))
    return text.isprintable() and not has_open_quote and not _STATEMENT_END_OR_ESCAPE.search(text)


EXPORT_FORMATTERS: dict[str, Callable[[Mapping[str, str]], str]] = {
    "flags": format_flags,
    "xml": _format_xml,
    "oozie": _format_xml,  # a job-xml is a site file
    "hive": _format_hive,
    "json": json.dumps,
}
