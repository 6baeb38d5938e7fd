"""Parses `-D key=value` as people type it, into a configuration that Hadoop would accept."""

from __future__ import annotations

import difflib
import math
from collections.abc import Iterable

from simulator.errors import UsageError
from simulator.hadoop import jvm
from simulator.hadoop.conf_values import parse_size_bytes
from simulator.hadoop.mapreduce import keys, server_keys
from simulator.hadoop.mapreduce.effective_settings import DEFAULT_HEAP_RATIO
from simulator.hadoop.mapreduce.parameters import CODECS, PARAMETERS, TASK_ROLES
from simulator.hadoop.parameter import Parameter, ParameterKind
from simulator.hadoop.redaction import redact_secrets
from simulator.units import MB

_HEAP_RATIO = Parameter("heap_ratio", keys.HEAP_RATIO, DEFAULT_HEAP_RATIO, "", min_value=0.01)
_PARAMETERS_BY_KEY = {
    parameter.key: parameter
    for parameter in (*PARAMETERS.values(), _HEAP_RATIO)
    if not parameter.flag
}
_JVM_OPTIONS_KEYS = {
    keys.SHARED_JVM_OPTIONS,
    *(parameter.key for parameter in PARAMETERS.values() if parameter.flag),
}
_LIMITS_BY_SLOTS_KEY = {
    f"mapreduce.tasktracker.{role}.tasks.maximum": PARAMETERS[f"{role}_limit"]
    for role in TASK_ROLES
}
_BLOCK_SIZE_KEY = "dfs.blocksize"
_MAX_MISTYPED_SPLIT_BYTES = 4096  # a split size up to this was meant as megabytes


def parse_overrides(texts: Iterable[str], nodes: int) -> tuple[dict[str, str], list[str]]:
    """Return the configuration in `texts`, and a note for each key that was translated for YARN.

    `nodes` is the node count, which turns Hadoop 1's slots into a limit on running tasks.

    Raises:
        UsageError: A key is not modelled, or its value is one that Hadoop would refuse.
    """
    conf = {}
    notes = []
    for text in texts:
        typed_key, separator, value = (part.strip() for part in text.partition("="))
        if not separator:
            raise UsageError(f"-D takes key=value, not {redact_secrets(text)!r}")
        key = keys.get_canonical_key(typed_key)
        if key in _LIMITS_BY_SLOTS_KEY:
            limit = _LIMITS_BY_SLOTS_KEY[key]
            conf[limit.key] = str(int(_parse_value(limit, typed_key, value)) * nodes)
            notes.append(f"YARN has no slots: {typed_key} became {limit.key}={conf[limit.key]}.")
        elif key == _BLOCK_SIZE_KEY:
            for name in ("split_max", "split_min"):
                conf[PARAMETERS[name].key] = _parse_value(PARAMETERS[name], typed_key, value)
            notes.append(f"A file keeps its block size: {typed_key} became the split size.")
        elif key in _PARAMETERS_BY_KEY:
            conf[key] = _parse_value(_PARAMETERS_BY_KEY[key], typed_key, value)
        elif key in _JVM_OPTIONS_KEYS:
            if reason := jvm.get_rejection_reason(value):
                raise UsageError(f"{typed_key}: {reason}")
            conf[key] = value
        elif reason := server_keys.get_rejection_reason(key):
            raise UsageError(reason)
        else:
            raise UsageError(
                f"{typed_key} is not a setting that mrtune models", _suggest_key(typed_key)
            )
    return conf, notes


def _suggest_key(unknown_key: str) -> str:
    known_keys = [*_PARAMETERS_BY_KEY, *_JVM_OPTIONS_KEYS, *_LIMITS_BY_SLOTS_KEY, _BLOCK_SIZE_KEY]
    known_keys += [old for old, new in keys.DEPRECATED_KEYS.items() if new in known_keys]
    matches = difflib.get_close_matches(unknown_key.lower(), known_keys, n=1, cutoff=0.7)
    matches += [key for key in known_keys if key.endswith(unknown_key.lower())]
    if not matches:
        return "See docs/settings.md."
    return f"The nearest is {keys.get_canonical_key(matches[0])}."


def _parse_value(parameter: Parameter, key: str, text: str) -> str:
    """Return `text` as Hadoop reads it. `key` is the name that error messages use."""
    if parameter.name == "combine_files":
        return text
    if parameter.name == "codec":
        return _parse_codec(key, text)
    if isinstance(parameter.default, bool):
        if text.lower() not in ("true", "false"):
            raise UsageError(f"{key} takes true or false, not {text!r}")
        return text.lower()
    number = _parse_number(parameter, text)
    if parameter.kind == ParameterKind.CONTAINER_MEMORY and number in (-1, 0):
        return str(number)  # Hadoop 3 derives the container from the heap
    if parameter.name == "split_max" and 0 < number <= _MAX_MISTYPED_SPLIT_BYTES:
        raise UsageError(f"{key} is in bytes, and {text} is tiny", f"Did you mean {number}m?")
    if not parameter.min_value <= number <= parameter.max_value:
        expected = "a number" if isinstance(parameter.default, float) else "a whole number"
        bounds = f"from {parameter.min_value:,} to {parameter.max_value:,} {parameter.unit}"
        raise UsageError(f"{key} takes {expected} {bounds.strip()}, not {text!r}")
    return str(number)


def _parse_codec(key: str, text: str) -> str:
    for name, codec_class in CODECS.items():
        simple_name = codec_class.rpartition(".")[2]
        if text == codec_class or text.lower() in (name, simple_name.lower()):
            return codec_class
    raise UsageError(f"{key} takes one of {', '.join(CODECS)}, or its class; not {text!r}")


def _parse_number(parameter: Parameter, text: str) -> float:
    """Return the number in `text` in the parameter's unit, or NaN, which is in no range."""
    try:
        return float(text) if isinstance(parameter.default, float) else int(text)
    except ValueError:
        has_size_unit = parameter.unit in ("MB", "bytes") and text[-1:].isalpha()
    size_bytes = parse_size_bytes(text) if has_size_unit else None
    if size_bytes is None:
        return math.nan
    return size_bytes // MB if parameter.unit == "MB" else size_bytes
