"""Recorded runs: one line of JSON each, in an append-only gzip file."""

import gzip
import json
from pathlib import Path


def read_records(path: Path) -> list[dict]:
    if not path.exists():
        return []
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def append_record(path: Path, record: dict) -> None:
    """Append `record`, which may hold numpy scalars, as a gzip member of its own."""
    line = json.dumps(record, default=lambda scalar: scalar.item())
    with path.open("ab") as file:
        file.write(gzip.compress(line.encode() + b"\n", mtime=0))
