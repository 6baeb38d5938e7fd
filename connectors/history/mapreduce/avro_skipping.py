"""Skips binary Avro events without decoding them.

Avro does not record an event's length. But the events of a job's tasks differ only in their
integers and in the digits of their ids, so one event, encoded again with placeholders for those,
gives a regular expression that matches the others.
"""

import io
import re
from typing import Any

_MAX_PATTERN_COUNT = 16
_INTEGER_PLACEHOLDER = -(2**31)
_ENCODED_INTEGER_PLACEHOLDER = b"\xff\xff\xff\xff\x0f"  # neither a valid length nor UTF-8
_ENCODED_INTEGER_PATTERN = rb"[\x80-\xff]*[\x00-\x7f]"
_DIGIT_PLACEHOLDER = "\x7f"  # as a length or a count, this byte would be negative


class EventSkipper:
    def __init__(self, schema: Any) -> None:
        self._schema = schema
        self._patterns: list[re.Pattern[bytes]] = []

    def add_pattern(self, event: Any) -> None:
        """Skip later events that differ from the decoded `event` only in their numbers."""
        from fastavro import schemaless_writer

        if len(self._patterns) < _MAX_PATTERN_COUNT:
            encoded = io.BytesIO()
            schemaless_writer(encoded, self._schema, _insert_placeholders(event))
            pattern = re.escape(encoded.getvalue())
            pattern = pattern.replace(_DIGIT_PLACEHOLDER.encode(), rb"\d")
            pattern = pattern.replace(_ENCODED_INTEGER_PLACEHOLDER, _ENCODED_INTEGER_PATTERN)
            self._patterns.append(re.compile(pattern))

    def skip_event(self, data: bytes, offset: int) -> int:
        """Return the end of the event at `offset` if it matches a pattern, else `offset`."""
        for pattern in self._patterns:
            if match := pattern.match(data, offset):
                return match.end()
        return offset


def _insert_placeholders(value: Any) -> Any:
    if isinstance(value, dict):
        return {field: _insert_placeholders(item) for field, item in value.items()}
    if isinstance(value, list):
        return [_insert_placeholders(item) for item in value]
    if isinstance(value, str):
        return re.sub("[0-9]", _DIGIT_PLACEHOLDER, value)
    return _INTEGER_PLACEHOLDER if type(value) is int else value
