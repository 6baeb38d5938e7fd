"""Reads typed values from a configuration as Hadoop's `Configuration` class does."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from simulator.errors import ConfigurationError
from simulator.hadoop.substitution import expand_variables
from simulator.units import MB

Conf = Mapping[str, str]

_SIZE = re.compile(r"(\d{1,20}(?:\.\d+)?)\s*(?:([kmgtp])i?)?b?", re.IGNORECASE)


def round_to_float32(number: float) -> float:
    """Return `number` as a Java float. Hadoop computes sizes in those, and the rounding shows."""
    return float(struct.unpack("f", struct.pack("f", number))[0])


def parse_size_bytes(text: str) -> int | None:
    """Parse `2g`, `2GB` or `2 GiB` in powers of 1024. Return None if `text` is no size."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        return None
    exponent = " kmgtp".index((match[2] or " ").lower())
    return int(float(match[1]) * 1024**exponent)


def parse_memory_mb(text: str) -> int | None:
    """Parse an amount of YARN's memory, which is in MB unless it has a unit."""
    size_bytes = parse_size_bytes(f"{text}m" if text.isdigit() else text)
    return None if size_bytes is None else size_bytes // MB


def get_string(conf: Conf, key: str) -> str:
    """Return the trimmed value of `key` with its variables expanded, or "" if it is unset."""
    return expand_variables(conf.get(key, ""), conf).strip(" \t\r\n")


def get_typed_value(conf: Conf, key: str, default: Any) -> Any:
    """Return the value of `key` as the type of `default`: bool, float or int.

    Raises:
        ConfigurationError: The value is not a number, where `default` is one.
    """
    text = get_string(conf, key)
    if isinstance(default, bool):
        return {"true": True, "false": False}.get(text.lower(), default)
    if not text:
        return default
    # Unlike Java, Python reads 2_048, and skips a no-break space.
    if "_" not in text and text.isprintable():
        with suppress(ValueError):
            if isinstance(default, float):
                number = float(text.rstrip("fFdD"))
            else:
                number = int(text, 16 if "0x" in text.lower() else 10)
            if abs(number) <= 2**63:  # the range of a Java long, which also excludes NaN
                return number
    expected = "a number" if isinstance(default, float) else "a whole number"
    raise ConfigurationError(
        f"{key} is {text[:80]!r}, which Hadoop cannot read", f"Set it to {expected}, with no unit."
    )


def get_block_size(conf: Conf) -> int:
    """Return `dfs.blocksize` in bytes."""
    return parse_size_bytes(get_string(conf, "dfs.blocksize")) or 128 * MB
