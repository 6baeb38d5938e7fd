"""Converts a configuration to the settings that Hadoop really uses, and settings back to keys."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from simulator.hadoop import jvm
from simulator.hadoop.conf_values import (
    Conf,
    get_block_size,
    get_string,
    get_typed_value,
    parse_memory_mb,
    round_to_float32,
)
from simulator.hadoop.failures import Role
from simulator.hadoop.jvm import JvmFlag
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.parameters import (
    CODECS,
    COMBINED_TEXT_INPUT,
    PARAMETERS,
    ROLES,
    TEXT_INPUT,
)
from simulator.hadoop.parameter import Parameter, Settings
from simulator.hadoop.substitution import expand_variables

DEFAULT_HEAP_RATIO = 0.8
DEFAULT_TASK_TIMEOUT_MS = 600_000

_CODEC_NAMES = {codec_class: name for name, codec_class in CODECS.items()}
_OLD_API_TEXT_INPUT = "org.apache.hadoop.mapred.TextInputFormat"
# Keys that hold one value come first, then those that hold JVM options.
_WRITE_ORDER = sorted(PARAMETERS.values(), key=lambda parameter: bool(parameter.flag))


def infer_hadoop_version(conf: Conf) -> tuple[int, ...]:
    """Return the oldest release that could have recorded `conf`."""
    versions = (version for key, version in keys.RELEASE_MARKERS.items() if key in conf)
    return next(versions, (2, 6, 0))


def uses_new_api(conf: Conf) -> bool:
    """Return whether the mapper is of `org.apache.hadoop.mapreduce`, and not of `mapred`."""
    return bool(get_typed_value(conf, "mapred.mapper.new-api", "mapred.mapper.class" not in conf))


def get_input_format(conf: Conf) -> str:
    """Return the class name of the job's input format."""
    if uses_new_api(conf):
        return get_string(conf, PARAMETERS["combine_files"].key) or TEXT_INPUT
    return get_string(conf, "mapred.input.format.class") or _OLD_API_TEXT_INPUT


def get_task_timeout_ms(conf: Conf) -> int:
    return int(get_typed_value(conf, keys.TASK_TIMEOUT, DEFAULT_TASK_TIMEOUT_MS))


def runs_child_process(conf: Conf) -> bool:
    """Return whether the job's code runs beside the JVM, as under Streaming and Pipes."""
    return any("Pipe" in conf.get(key, "") for key in keys.CLASS_KEYS)


def get_user_jvm_options(conf: Conf, role: str | None) -> str:
    """Return the job's JVM options for `role` as written, with variables unexpanded.

    `mapred.child.java.opts` counts only where the role's own key is unset.
    """
    role_options = conf.get(PARAMETERS[f"{role}_heap_mb"].key)
    if role == Role.AM:
        return "-Xmx1024m" if role_options is None else role_options
    return role_options or conf.get(keys.SHARED_JVM_OPTIONS, "")


def get_jvm_options(conf: Conf, role: str) -> str:
    """Return the administrator's and then the job's JVM options for `role`, expanded."""
    admin_options = conf.get(keys.ADMIN_JVM_OPTIONS[role], "")
    return expand_variables(f"{admin_options} {get_user_jvm_options(conf, role)}", conf)


def get_jvm_rejection_reason(conf: Conf, role: Role) -> str | None:
    """Return why the JVM of `role` would not start, with the -Xmx that Hadoop 3 may append."""
    options = get_jvm_options(conf, role)
    if _derives_sizes(conf, role) and "-Xmx" not in options:
        options += f" -Xmx{_derive_heap_mb(conf, _get_container_mb(conf, role))}m"
    return jvm.get_rejection_reason(options)


def has_opaque_jvm_options(conf: Conf, role: str) -> bool:
    """Return whether flags of unknown effect may reach this JVM, by options or environment."""
    return jvm.is_opaque(get_jvm_options(conf, role)) or keys.JVM_FLAGS_IN_ENVIRONMENT in conf


def get_effective_settings(conf: Conf) -> dict[str, Any]:
    """Return the value of every parameter for a job with the configuration `conf`."""
    settings = {name: _read_value(parameter, conf) for name, parameter in PARAMETERS.items()}
    for role in ROLES:
        container_mb = _get_container_mb(conf, role)
        settings[f"{role}_memory_mb"] = container_mb
        # Where nothing sets the heap, the JVM takes a quarter of the node's memory. The part of
        # that which it can use without being killed is estimated by the same ratio.
        heap_mb = _get_explicit_heap_mb(conf, role) or _derive_heap_mb(conf, container_mb)
        settings[f"{role}_heap_mb"] = heap_mb
    uber_bytes_key = PARAMETERS["uber_bytes"].key
    settings["uber_bytes"] = get_typed_value(conf, uber_bytes_key, get_block_size(conf))
    if settings["split_max"] <= 0:
        settings["split_max"] = PARAMETERS["split_max"].default
    return settings


def get_effective_conf(conf: Conf) -> dict[str, str]:
    """Return the effective value of every tunable key, for display."""
    settings = get_effective_settings(conf)
    shown = write_settings({n: v for n, v in settings.items() if not PARAMETERS[n].flag}, conf)
    shown[PARAMETERS["combine_files"].key] = get_input_format(conf)
    shown[PARAMETERS["codec"].key] = get_string(conf, PARAMETERS["codec"].key) or CODECS["zlib"]
    heaps = {f"{role}_heap_mb": settings[f"{role}_heap_mb"] for role in ROLES}
    return shown | write_settings(heaps, conf)


def format_value(parameter: Parameter, value: Any) -> str:
    """Return `value` as the text of `parameter.key`, for a parameter that is no JVM flag."""
    if parameter.name == "codec":
        return CODECS.get(value, value)
    if parameter.name == "combine_files":
        return COMBINED_TEXT_INPUT if value else TEXT_INPUT
    return str(value).lower()


def write_settings(settings: Settings, conf: Conf) -> dict[str, str]:
    """Return exactly `settings` as Hadoop keys. The other JVM options are taken from `conf`."""
    written: dict[str, str] = {}
    for parameter in _WRITE_ORDER:
        if parameter.name not in settings:
            continue
        value = settings[parameter.name]
        if parameter.flag:
            options = written.get(parameter.key, get_user_jvm_options(conf, parameter.role))
            written[parameter.key] = jvm.write_flag(options, parameter.flag, value)
        else:
            written[parameter.key] = format_value(parameter, value)
    return written


def render_settings(changes: Settings, conf: Conf) -> dict[str, str]:
    """Return the fewest Hadoop keys that make `changes` to a job's whole configuration `conf`.

    Nothing else changes, except a heap that would no longer fit its container.
    """
    return write_settings(_find_required_values(changes, conf), conf)


def pin_settings(changes: Settings, conf: Conf) -> dict[str, Any]:
    """Return `changes` and every value that must be written with them, as plain Python types.

    `write_settings` then gives the same job from the site files alone, which lack the defaults
    that `conf`, a job's whole configuration, has from Hadoop's jars.
    """
    names = list(changes)
    for name in changes:
        parameter = PARAMETERS[name]
        # The role's own key hides `mapred.child.java.opts`, which has Hadoop 2's -Xmx200m.
        if parameter.flag and "-Xmx" in get_user_jvm_options(conf, parameter.role):
            names.append(f"{parameter.role}_heap_mb")
    pinned = _find_required_values(changes, conf, names)
    return {name: type(PARAMETERS[name].default)(value) for name, value in pinned.items()}


def _find_required_values(
    changes: Settings, conf: Conf, explicit_names: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the values that make `changes` and nothing else, with those of `explicit_names`."""
    baseline = get_effective_settings(conf)
    target = {**baseline, **changes}
    required: dict[str, Any] = {}
    for role in ROLES:
        container, heap = f"{role}_memory_mb", f"{role}_heap_mb"
        if heap not in changes and target[container] < min(baseline[container], target[heap]):
            target[heap] = _derive_heap_mb(conf, target[container])
        is_resized = target[container] != baseline[container] or target[heap] != baseline[heap]
        if is_resized and not (_derives_sizes(conf, role) or _get_explicit_heap_mb(conf, role)):
            required[heap] = target[heap]
    required.update({name: target[name] for name in explicit_names})
    # Containers first, since a heap may follow one; then again, since one may follow a heap.
    for writes_flags in (False, True, False):
        current = get_effective_settings({**conf, **write_settings(required, conf)})
        for name, parameter in PARAMETERS.items():
            if bool(parameter.flag) == writes_flags and current[name] != target[name]:
                required[name] = target[name]
    return required


def _read_value(parameter: Parameter, conf: Conf) -> Any:
    if parameter.flag and parameter.role:
        value = jvm.read_flag(get_jvm_options(conf, parameter.role), parameter.flag)
        return parameter.default if value is None else value
    if parameter.name == "codec":
        return _CODEC_NAMES.get(get_string(conf, parameter.key) or CODECS["zlib"], "other")
    if parameter.name == "combine_files":
        return "Combine" in get_input_format(conf)
    return get_typed_value(conf, parameter.key, parameter.default)


def _derives_sizes(conf: Conf, role: Role) -> bool:
    """Return whether Hadoop derives a heap and a container from each other: in 3.x, for tasks."""
    return role != Role.AM and keys.HEAP_RATIO in conf


def _get_heap_ratio(conf: Conf) -> float:
    ratio = get_typed_value(conf, keys.HEAP_RATIO, DEFAULT_HEAP_RATIO)
    return round_to_float32(ratio if 0 < ratio <= 1 else DEFAULT_HEAP_RATIO)


def _derive_heap_mb(conf: Conf, container_mb: int) -> int:
    return math.ceil(round_to_float32(container_mb * _get_heap_ratio(conf)))


def _get_explicit_heap_mb(conf: Conf, role: Role) -> int | None:
    """Return the maximum heap that the JVM takes from the configured options, if any."""
    options = get_jvm_options(conf, role)
    if _derives_sizes(conf, role) and "-Xmx" not in options:
        return None  # JobConf appends its own -Xmx, which overrides any -XX:MaxHeapSize
    heap_mb: int | None = jvm.read_flag(options, JvmFlag.HEAP)
    return heap_mb


def _get_container_mb(conf: Conf, role: Role) -> int:
    parameter = PARAMETERS[f"{role}_memory_mb"]
    container_mb: int = get_typed_value(conf, parameter.key, -1)
    for key, sized_role in keys.RESOURCE_KEYS.items():
        if sized_role == role:
            container_mb = parse_memory_mb(get_string(conf, key)) or container_mb
    if container_mb > 0:
        return container_mb
    # JobConf looks for -Xmx only, and knows no other spelling of it.
    xmx_words = [word for word in get_jvm_options(conf, role).split() if word.startswith("-Xmx")]
    heap_mb = jvm.read_flag(" ".join(xmx_words), JvmFlag.HEAP)
    if heap_mb and _derives_sizes(conf, role):
        return math.ceil(round_to_float32(heap_mb / _get_heap_ratio(conf)))
    return int(parameter.default)
