"""Reads values from Hadoop's JSON, whose structure differs between releases."""

import math
from typing import Any

JsonObject = dict[str, Any]


def get_object(parent: Any, *path: str) -> JsonObject:
    """Return the object at `path`. Hadoop writes an empty one as null, as "", or not at all."""
    for key in path:
        parent = parent.get(key) if isinstance(parent, dict) else None
    return parent if isinstance(parent, dict) else {}


def get_objects(parent: Any, *path: str) -> list[JsonObject]:
    """Return the list of objects at `path`. Some releases unwrap a list of one object."""
    value = get_object(parent, *path[:-1]).get(path[-1])
    items = value if isinstance(value, list) else [value]
    return [item for item in items if item and isinstance(item, dict)]


def parse_string(value: Any) -> str:
    """Return `value` as text. Some releases send the string "false" as a boolean."""
    if value is None:
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)


def parse_float(value: Any) -> float | None:
    """Return `value` as a finite number, or None if it is not one."""
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        return None
    return number if math.isfinite(number) else None


def parse_int(value: Any) -> int:
    """Return `value` as an integer, or 0 if it is not a number."""
    if type(value) is int:  # a counter can exceed the precision of a float
        return value
    return int(parse_float(value) or 0)
