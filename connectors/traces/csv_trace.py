"""Reads a CSV file with a row for each packet: its time, and any name for its rule."""

import atexit
import csv
import re
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from simulator.errors import ConfigurationError

_TIME_TITLE = re.compile(r"time(stamp)?([ _]?[(\[]?(s|sec|seconds)[)\]]?)?")
_RULE_TITLE = re.compile(r"rule([ _]?(id|name))?")
_DELIMITERS = ";\t|,"  # the comma is last, because it may be a decimal separator
_MAX_HEADER_LINES = 20
_RELEASE_TIMEOUT_S = 2


class _Layout(NamedTuple):
    header_line_count: int
    delimiter: str
    column_names: list[str]


def read_csv_batches(path: Path, prefix: bytes) -> Iterator[tuple[NDArray[Any], pa.Array]]:
    """Yield batches of times in seconds and rule names. `prefix` is the start of the file."""
    lines = re.split(r"\r\n?|\n", prefix.decode("utf-8-sig", "replace"))
    if not any(map(str.strip, lines)):
        return
    layout = _detect_layout(lines[:_MAX_HEADER_LINES])
    if not any(map(str.strip, lines[layout.header_line_count :])):
        return
    first_line_number = layout.header_line_count + 1
    try:
        for batch in _open_reader(path, layout):
            line_numbers = first_line_number + np.arange(batch.num_rows)
            yield _parse_batch(batch, layout.delimiter, line_numbers)
            first_line_number += batch.num_rows
    except pa.ArrowInvalid as error:
        raise ConfigurationError(f"invalid CSV: {str(error)[:200]!r}") from error


def _detect_layout(lines: list[str]) -> _Layout:
    candidate_rows = [
        (line_index, delimiter, [cell.strip().lower() for cell in cells])
        for line_index, line in enumerate(lines)
        for delimiter in _DELIMITERS
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        if len(cells) > 1
    ]
    for line_index, delimiter, cells in candidate_rows:
        column_names = [_get_column_name(cell) for cell in cells]
        if column_names.count("time") == column_names.count("rule") == 1:
            return _Layout(line_index + 1, delimiter, column_names)
    # Without a header, the first row must be a time and a rule.
    for line_index, delimiter, (time_text, _, *extra_cells) in candidate_rows:
        is_first_row = line_index == candidate_rows[0][0]
        has_time = _try_parse_times(pa.array([time_text.upper()]), delimiter) is not None
        if is_first_row and has_time and not any(extra_cells):
            return _Layout(line_index, delimiter, ["time", "rule", *extra_cells])
    raise ConfigurationError(
        "neither a pcap nor a CSV trace",
        "A CSV needs one `time` column, in seconds, and one `rule` column",
    )


def _get_column_name(title: str) -> str:
    if _TIME_TITLE.fullmatch(title):
        return "time"
    return "rule" if _RULE_TITLE.fullmatch(title) else ""


def _open_reader(path: Path, layout: _Layout) -> pa.csv.CSVStreamingReader:
    def handle_invalid_row(row: pa.csv.InvalidRow) -> str:
        return "error" if row.text.strip(" \t,;\x1a") else "skip"

    atexit.register(_wait_for_release, weakref.ref(handle_invalid_row))
    column_types = {"time": pa.string(), "rule": pa.string()}
    return pa.csv.open_csv(
        path,
        pa.csv.ReadOptions(
            use_threads=False, skip_rows=layout.header_line_count, column_names=layout.column_names
        ),
        pa.csv.ParseOptions(
            delimiter=layout.delimiter,
            ignore_empty_lines=False,  # so that rows correspond to line numbers
            invalid_row_handler=handle_invalid_row,
        ),
        # Rule names are only compared, so their encoding does not matter.
        pa.csv.ConvertOptions(
            check_utf8=False, column_types=column_types, include_columns=list(column_types)
        ),
    )


def _wait_for_release(callback: weakref.ref[Any]) -> None:
    """Wait until Arrow has released `callback`, which one of its threads may do late.

    That thread needs the GIL. If the interpreter is finalizing by then, the process never exits.
    """
    deadline = time.monotonic() + _RELEASE_TIMEOUT_S
    while callback() is not None and time.monotonic() < deadline:
        time.sleep(0.001)


def _parse_batch(
    batch: pa.RecordBatch, delimiter: str, line_numbers: NDArray[Any]
) -> tuple[NDArray[Any], pa.Array]:
    """Return the times in seconds and the rule names of the rows that are not empty."""
    time_texts, rule_names = map(pc.ascii_trim_whitespace, batch.columns)
    has_time = np.from_dlpack(pc.binary_length(time_texts)) > 0
    has_rule = np.from_dlpack(pc.binary_length(rule_names)) > 0
    incomplete_rows = np.flatnonzero(has_time != has_rule)
    if incomplete_rows.size:
        row = incomplete_rows[0]
        missing_column = "rule" if has_time[row] else "time"
        raise ConfigurationError(f"no {missing_column} on line {line_numbers[row]}")
    if not has_time.all():
        time_texts = time_texts.filter(has_time)
        rule_names = rule_names.filter(has_time)
        line_numbers = line_numbers[has_time]
    return _parse_times(time_texts, delimiter, line_numbers), rule_names.cast(pa.binary())


def _parse_times(texts: pa.Array, delimiter: str, line_numbers: NDArray[Any]) -> NDArray[Any]:
    times_s = _try_parse_times(texts, delimiter)
    if times_s is not None:
        return times_s
    # Bisect for the longest prefix that parses.
    valid_count = 0
    invalid_count = len(texts)
    while invalid_count - valid_count > 1:
        count = (valid_count + invalid_count) // 2
        if _try_parse_times(texts[:count], delimiter) is None:
            invalid_count = count
        else:
            valid_count = count
    text = texts[valid_count].as_buffer().to_pybytes().decode(errors="replace")
    raise ConfigurationError(
        f"invalid time {text[:40]!r} on line {line_numbers[valid_count]}",
        "Write every time as plain seconds (1234.5), or as 2026-01-31 12:00:00.5",
    )


def _try_parse_times(texts: pa.Array, delimiter: str) -> NDArray[Any] | None:
    """Return `texts` in seconds, or None unless all are numbers or all are ISO 8601 times."""
    if delimiter == ";":  # spreadsheets use it in locales with a decimal comma
        texts = pc.replace_substring(texts, ",", ".")
    with suppress(pa.ArrowInvalid, UnicodeError):
        times_s = np.from_dlpack(texts.cast(pa.float64()))
        return times_s if np.isfinite(times_s).all() else None
    for time_zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid, UnicodeError):
            times_ns = texts.cast(pa.timestamp("ns", time_zone)).cast(pa.int64())
            return np.asarray(np.from_dlpack(times_ns).astype(float) / 1e9)
    return None
