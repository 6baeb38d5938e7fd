"""Streams the events of a .jhist file, in either of its two Avro encodings."""

import io
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, Any

import orjson

from connectors.history.mapreduce.avro_skipping import EventSkipper
from simulator.units import MB

MAX_EVENT_BYTES = 16 * MB
_CHUNK_BYTES = MB
_MAX_PATTERN_BYTES = 2**15
_UNUSED_EVENT = "TASK_FINISHED"  # repeats an attempt's counters, and is half of a file
_UNUSED_LINE_PREFIX = f'{{"type":"{_UNUSED_EVENT}"'.encode()
_AVRO_PRIMITIVES = frozenset({"boolean", "int", "long", "float", "double", "bytes", "string"})

Record = dict[str, Any]
# The type, the fields and the encoded size. A blank line or an undecoded event has the type "".
Event = tuple[str, Record, int]


class CorruptHistoryError(Exception):
    """A history is unusable. The caller adds the name of the file to the message."""


def read_events(stream: IO[bytes]) -> Iterator[Event]:
    """Yield the events in `stream`, except a truncated last one."""
    encoding = stream.readline(64).strip()
    if encoding not in (b"Avro-Json", b"Avro-Binary"):
        raise CorruptHistoryError(
            "not a job history: its first line must be Avro-Json or Avro-Binary"
        )
    schema_line = stream.readline(MB)
    if not schema_line.endswith(b"\n"):
        return iter(())
    if encoding == b"Avro-Binary":
        return _read_binary_events(stream, _parse_schema(schema_line))
    return _read_json_events(stream)


def _read_json_events(stream: IO[bytes]) -> Iterator[Event]:
    lines = iter(lambda: stream.readline(MAX_EVENT_BYTES), b"")
    for line_number, line in enumerate(lines, start=3):
        if len(line) == MAX_EVENT_BYTES:
            raise CorruptHistoryError(f"line {line_number} is over {MAX_EVENT_BYTES // MB} MB long")
        if line.isspace() or line.startswith(_UNUSED_LINE_PREFIX):
            yield "", {}, len(line)
            continue
        try:
            event = orjson.loads(line)
            (record,) = event["event"].values()
            yield event["type"], record, len(line)
        except ValueError, KeyError, TypeError, AttributeError:
            if line.endswith(b"\n"):
                raise CorruptHistoryError(f"line {line_number} is not a valid event") from None


@lru_cache(maxsize=8)
def _parse_schema(schema_line: bytes) -> Any:
    from fastavro import parse_schema

    try:
        schema = orjson.loads(schema_line)
        _check_type(schema, set())
        return parse_schema(schema)
    except Exception:  # fastavro raises many types
        raise CorruptHistoryError("line 2 is not the Avro schema of a job history") from None


def _check_type(avro_type: Any, defined_names: set[str]) -> None:
    """Raise ValueError unless decoding `avro_type` takes input in proportion to its output.

    An array of nulls would fill memory from a few bytes, and a recursive record would overflow
    the decoder's stack. `defined_names` collects the named types whose definitions are complete.
    """
    if isinstance(avro_type, list):
        for branch in avro_type:
            if branch != "null":
                _check_type(branch, defined_names)
    elif isinstance(avro_type, str):
        if avro_type not in _AVRO_PRIMITIVES and avro_type.rpartition(".")[2] not in defined_names:
            raise ValueError(f"unexpected type {avro_type}")
    elif avro_type["type"] in ("record", "enum"):
        fields = avro_type.get("fields", [])
        for field in fields:
            _check_type(field["type"], defined_names)
        name = avro_type["name"].rpartition(".")[2]
        if name in defined_names or (avro_type["type"] == "record" and len(fields) < 2):
            raise ValueError(f"unexpected definition of {name}")
        defined_names.add(name)
    else:
        inner_key = {"array": "items", "map": "values"}.get(avro_type["type"], "type")
        _check_type(avro_type[inner_key], defined_names)


def _read_binary_events(stream: IO[bytes], schema: Any) -> Iterator[Event]:
    """Decode from a buffer in memory, so that a corrupt length cannot allocate gigabytes."""
    from fastavro import schemaless_reader

    skipper = EventSkipper(schema)
    pending = b""
    while chunk := stream.read(_CHUNK_BYTES):
        pending += chunk
        buffer = io.BytesIO(pending)
        offset = 0
        try:
            while offset < len(pending):
                event_type = ""
                record = {}
                buffer.seek(skipper.skip_event(pending, offset))
                if buffer.tell() == offset:
                    event: Any = schemaless_reader(buffer, schema, handle_unicode_errors="replace")
                    event_type = event["type"]
                    record = event["event"]
                    # Compiling a pattern pays off only for a small event in a large file.
                    is_small = buffer.tell() - offset < _MAX_PATTERN_BYTES
                    if event_type == _UNUSED_EVENT and is_small and len(chunk) == _CHUNK_BYTES:
                        skipper.add_pattern(event)
                yield event_type, record, buffer.tell() - offset
                offset = buffer.tell()
        except Exception:
            # An event that runs past the end of the buffer may continue in the next chunk.
            if buffer.tell() < len(pending) or len(pending) - offset > MAX_EVENT_BYTES:
                raise CorruptHistoryError("one of its binary events is corrupt") from None
        pending = pending[offset:]
