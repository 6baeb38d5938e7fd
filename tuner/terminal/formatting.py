"""Plain text for the terminal, 80 columns wide.

Any user of a cluster controls job names, diagnostics and setting values, so every function here
escapes the control characters in the text that it is given.
"""

import shlex
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

WIDTH = 80
_MAX_LISTED_KEYS = 6
_SHORTENABLE_COLUMNS = ("Name", "Job", "User", "Queue")
_MIN_SHORTENED_WIDTH = 8
_COLUMN_GAP = "  "
_SIZE_UNITS = ("bytes", "KB", "MB", "GB", "TB", "PB")


def sanitize_text(text: str) -> str:
    r"""Return `text` on one line, with each unprintable character as an escape such as `\x9b`."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1]
        for character in " ".join(text.split())
    )


def report_progress(message: str) -> None:
    """Print `message` to standard error."""
    print(sanitize_text(message), file=sys.stderr, flush=True)


def wrap_paragraph(text: str, indent: int = 0, first: str = "") -> list[str]:
    """Return the lines of `text`, indented by `indent` columns.

    `first` is a label or bullet, right-aligned in the first line's indentation.
    """
    return textwrap.wrap(
        sanitize_text(text),
        WIDTH,
        initial_indent=first.rjust(indent),
        subsequent_indent=" " * indent,
        break_on_hyphens=False,
        break_long_words=False,
    )


def format_list_item(text: str) -> list[str]:
    return wrap_paragraph(text, 4, "- ")


def shorten_text(text: str, width: int) -> str:
    """Return `text` cut in the middle to `width`. The end of a Hive job's name holds its stage."""
    if len(text) <= width:
        return text
    tail_length = (width - 2) * 2 // 5
    return f"{text[: width - 2 - tail_length]}..{text[-tail_length:]}"


def format_size(size: int) -> str:
    """Return `size`, a number of bytes, in the largest unit that it reaches."""
    exponent = min(max(size.bit_length() - 1, 0) // 10, len(_SIZE_UNITS) - 1)
    if exponent == 0:
        return f"{size} bytes"
    return f"{size / 1024**exponent:.1f} {_SIZE_UNITS[exponent]}"


def format_utc_time(epoch_ms: int) -> str:
    return f"{datetime.fromtimestamp(epoch_ms / 1000, UTC):%Y-%m-%d %H:%M} UTC"


def _format_cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.1f}"
    if isinstance(value, int):
        return f"{value:,}"
    return sanitize_text(str(value))


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table with text aligned left and numbers right.

    Where it exceeds WIDTH, name columns are shortened, and a note in an untitled last column moves
    below its row. Identifiers and numbers are never cut.
    """
    columns = []
    aligners = []
    for title, *values in zip(header, *rows, strict=True):
        columns.append([title, *map(_format_cell, values)])
        has_text = any(isinstance(value, str) for value in values)
        aligners.append(str.ljust if has_text else str.rjust)
    notes = [""] * len(columns[0]) if header[-1] else columns.pop()
    widths = [max(map(len, cells)) for cells in columns]
    for index, title in enumerate(header):
        excess = sum(widths) + len(_COLUMN_GAP) * (len(widths) - 1) - WIDTH
        if title in _SHORTENABLE_COLUMNS and excess > 0 and widths[index] > _MIN_SHORTENED_WIDTH:
            widths[index] = max(widths[index] - excess, _MIN_SHORTENED_WIDTH)
    lines = []
    for note, *cells in zip(notes, *columns, strict=True):
        line = _COLUMN_GAP.join(
            align(shorten_text(cell, width), width)
            for cell, width, align in zip(cells, widths, aligners, strict=False)
        )
        line_with_note = f"{line}{_COLUMN_GAP}{note}".rstrip()
        if len(line_with_note) <= WIDTH:
            lines.append(line_with_note)
        else:
            lines += [line.rstrip(), *wrap_paragraph(note, 5)]
    return "\n".join(lines)


def format_before_after(
    runtime_s: tuple[float, float], memory_gb_s: tuple[float, float]
) -> list[str]:
    """Return one line for each (before, after) pair, with its relative change."""
    lines = []
    for label, (before, after), unit in (
        ("runtime", runtime_s, "s"),
        ("memory", memory_gb_s, "GB-s"),
    ):
        change = f" ({after / before - 1:+.0%})" if before else ""
        lines.append(f"  {label:<9}{before:,.1f} {unit} -> {after:,.1f} {unit}{change}")
    return lines


def quote_shell_word(word: str) -> str:
    """Return printable text that a shell reads as exactly `word`."""
    if word.isprintable():
        return shlex.quote(word)
    parts = []
    for character in word:
        if character.isprintable() and character not in "\\'":
            parts.append(character)
        else:
            parts += [f"\\{byte:03o}" for byte in character.encode(errors="surrogatepass")]
    return f"$'{''.join(parts)}'"


def format_flags(settings: Mapping[str, str]) -> str:
    """Return `settings` as `-D` options that can be pasted into a shell."""
    return " \\\n".join(
        f"  -D {quote_shell_word(f'{key}={value}')}" for key, value in settings.items()
    )


def format_deadline_notice(deadline_s: float | None, runtime_s: float) -> list[str]:
    """Return a notice if `runtime_s` misses `deadline_s`, else no lines."""
    if deadline_s is None or runtime_s <= deadline_s:
        return []
    return ["", f"No safe settings were found that meet the deadline of {deadline_s:,.0f} s."]


def format_locked_keys(keys_by_reason: Mapping[str, Sequence[str]]) -> list[str]:
    if not keys_by_reason:
        return []
    lines = ["", "Locked:"]
    for reason, keys in keys_by_reason.items():
        listed_keys = ", ".join(keys) if len(keys) <= _MAX_LISTED_KEYS else f"{len(keys)} keys"
        lines += format_list_item(f"{listed_keys}: {reason}.")
    return lines
