"""Parses a CSV of `source,target,cost`, with or without a header."""

import csv
import io
import math
import re
import unicodedata
from typing import NamedTuple

from connectors.topology.graph import COST_NAMES, MAX_LINKS, Edge, Topology, build_topology
from simulator.errors import ConfigurationError

_ENDPOINT_COLUMNS = ("source", "target")
_ENDPOINT_TITLES = (_ENDPOINT_COLUMNS, ("src", "dst"), ("from", "to"), ("source", "destination"))
_DELIMITERS = ",;\t|"
_MAX_HEADER_ROWS = 20
_COMMENT = re.compile(r"#(\s|$)")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS_COMMA = re.compile(r"[1-9]\d{0,2},\d{3}")


class _Row(NamedTuple):
    line_number: int
    cells: list[str]


def parse_link_table(content: bytes, directed: bool | None, cost_name: str | None) -> Topology:
    text = unicodedata.normalize("NFC", content.decode("utf-8-sig"))
    rows_by_delimiter = {delimiter: _split_rows(text, delimiter) for delimiter in _DELIMITERS}

    def count_cells(delimiter: str) -> int:
        return sum(len(row.cells) for row in rows_by_delimiter[delimiter][:_MAX_HEADER_ROWS])

    # A decimal comma also splits every row, but into fewer cells than the real delimiter does.
    delimiter = max(_DELIMITERS, key=count_cells)
    columns, rows = _split_header(rows_by_delimiter[delimiter], cost_name)
    if len(rows) > MAX_LINKS:
        raise ConfigurationError(f"too large: the limit is {MAX_LINKS:,} links")
    edges = [_parse_edge(row, columns, directed, delimiter) for row in rows]
    topology = build_topology([], edges, cost_name)
    other_columns = [name for name in columns if name and name not in _ENDPOINT_COLUMNS]
    if topology.cost_name is None and other_columns:
        raise ConfigurationError(
            "no column is named cost", f"Select one, such as with --cost {other_columns[0]!r}"
        )
    if directed is None:
        _check_symmetric_costs(topology)
    return topology


def _split_rows(text: str, delimiter: str) -> list[_Row]:
    """Return the rows that are neither empty nor comments, until the link limit is exceeded."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not _COMMENT.match(cells[0]):
                rows.append(_Row(reader.line_num, cells))
            if len(rows) > MAX_LINKS + _MAX_HEADER_ROWS:
                break
    except csv.Error as error:
        raise ConfigurationError(f"line {reader.line_num}: {error}") from None
    return rows


def _split_header(rows: list[_Row], cost_name: str | None) -> tuple[list[str], list[_Row]]:
    """Return the column names and the data rows."""
    for index, header in enumerate(rows[:_MAX_HEADER_ROWS]):
        titles = [cell.lower() for cell in header.cells]
        for endpoint_titles in _ENDPOINT_TITLES:
            if set(endpoint_titles) <= set(titles):
                for title in (*endpoint_titles, *COST_NAMES):
                    if titles.count(title) > 1:
                        raise ConfigurationError(f"two columns are named {title}")
                standard_names = dict(zip(endpoint_titles, _ENDPOINT_COLUMNS, strict=True))
                data_rows = [row for row in rows[index + 1 :] if row.cells != header.cells]
                return [standard_names.get(title, title) for title in titles], data_rows
    if rows and len(rows[0].cells) == 3:
        last_title = rows[0].cells[2].lower()
        if last_title in COST_NAMES or last_title == (cost_name or "").lower():
            return [*_ENDPOINT_COLUMNS, last_title], rows[1:]  # a header such as a,b,weight
    return [*_ENDPOINT_COLUMNS, "cost"], rows


def _parse_edge(row: _Row, columns: list[str], directed: bool | None, delimiter: str) -> Edge:
    attributes = dict.fromkeys(columns, "") | dict(zip(columns, row.cells, strict=False))
    source = attributes.pop("source")
    target = attributes.pop("target")
    if len(row.cells) > len(columns) or not (source and target):
        raise ConfigurationError(
            f"line {row.line_number}: expected {','.join(columns)}; got {row.cells!r:.80}"
        )
    for name, cell in attributes.items():
        # 1,250 is ambiguous, except in a file of semicolons, whose locale has a decimal comma.
        is_ambiguous = delimiter != ";" and _THOUSANDS_COMMA.fullmatch(cell)
        if _DECIMAL_COMMA.fullmatch(cell) and not is_ambiguous:
            attributes[name] = cell.replace(",", ".")
    if directed is None:
        directed = attributes.get("type", "").lower() == "directed"  # Gephi's column
    return Edge(source, target, attributes, directed, row.line_number)


def _check_symmetric_costs(topology: Topology) -> None:
    """Raise if an undirected pair is listed both ways at different costs, which is ambiguous."""
    min_costs: dict[tuple[int, int], float] = {}
    for source, target, cost, is_directed in topology.links:
        if not is_directed:
            min_costs[source, target] = min(cost, min_costs.get((source, target), math.inf))
    for (source, target), cost in min_costs.items():
        reverse_cost = min_costs.get((target, source), cost)
        if reverse_cost != cost:
            raise ConfigurationError(
                f"{topology.names[source]} to {topology.names[target]} costs {cost:g}, "
                f"and the reverse direction {reverse_cost:g}",
                "Give --directed if each row is one direction, "
                "or --undirected if the rows are parallel links",
            )
