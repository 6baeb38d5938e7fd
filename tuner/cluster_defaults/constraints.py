"""The rules for a default that hold whatever the history shows: it also reaches unseen jobs.

A change needs a permission unless it is known to be harmless to any job.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache

from simulator.hadoop import jvm
from simulator.hadoop.conf_values import Conf
from simulator.hadoop.jvm import JvmFlag
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import (
    get_effective_settings,
    get_user_jvm_options,
)
from simulator.hadoop.mapreduce.parameters import PARAMETERS, ROLES, TASK_ROLES
from simulator.hadoop.parameter import Parameter, ParameterKind, Settings
from simulator.hadoop.permissions import Permission
from simulator.hadoop.redaction import MASK, redact_secrets
from simulator.mapreduce.workloads.builtin import build_builtin_profile
from simulator.units import MB
from tuner.cluster_defaults.inheritance import (
    DEFAULT_KEYS,
    HADOOP_2_JVM_OPTIONS,
    JVM_KEYS,
    diff_settings,
    find_jvm_startup_error,
)
from tuner.cluster_defaults.permissions import RISKS, DefaultsPermission
from tuner.engines.mapreduce.safety.combiner_safety import find_combiner_parameters

MEMORY_PARAMETERS = frozenset(
    {
        *(name for name, parameter in PARAMETERS.items() if parameter.is_memory_size),
        *("sort_mb", "shuffle_buffer", "shuffle_segment", "shuffle_merge", "reduce_buffer"),
    }
)
# Each file that is open in a merge holds buffers on the heap.
_MAX_SORT_FACTOR = 100
_MAX_ADDED_MERGE_BUFFER_BYTES = 16 * MB


def get_rejection_reason(
    defaults: Mapping[str, str],
    site_conf: Conf,
    final_keys: Collection[str],
    permissions: Collection[str],
) -> str | None:
    """Return why `defaults` may not be added to `site_conf` under `permissions`, or None."""
    for key, value in defaults.items():
        if key not in DEFAULT_KEYS:
            return f"{key} is not a default that mrtune sets"
        if key in final_keys:
            return f"{key} is marked final"
        if MASK in site_conf.get(key, "") or MASK in redact_secrets(value):
            return f"{key} holds a secret, which mrtune does not copy"
    new_conf = {**site_conf, **defaults}
    before = get_effective_settings(site_conf)
    changes = diff_settings(before, get_effective_settings(new_conf))
    for name, value in changes.items():
        if reason := _get_prohibition(PARAMETERS[name], before[name], value):
            return f"mrtune does not make this change to {PARAMETERS[name].key}: {reason}"
    if defaults.keys() & JVM_KEYS and (error := find_jvm_startup_error(new_conf)):
        return error

    keys_by_permission: dict[str, set[str]] = defaultdict(set)
    for key, permission in _list_requirements(defaults, site_conf, before, changes):
        if permission not in permissions:
            keys_by_permission[permission].add(key)
    reasons = [
        f"{', '.join(sorted(changed_keys))} needs --allow {permission}, which {RISKS[permission]}"
        for permission, changed_keys in keys_by_permission.items()
    ]
    return "; ".join(reasons) or None


def _get_prohibition(parameter: Parameter, before: object, after: object) -> str | None:
    """Return why no permission allows this change, or None."""
    if parameter.name == "reduces" and 0 in (before, after):
        return "jobs with and without reducers give different results"
    if parameter.name == "io_buffer":
        return "older readers lose records whose delimiter crosses a buffer's end"
    if parameter.kind == ParameterKind.SPECULATION and after:
        return "a speculative attempt repeats a task's side effects"
    if parameter.kind == ParameterKind.TASK_LIMIT:
        return "it would throttle every larger job"
    return None


def _list_requirements(
    defaults: Mapping[str, str], site_conf: Conf, before: Settings, changes: Settings
) -> Iterator[tuple[str, str]]:
    """Yield each key that `defaults` affect with each permission that this needs."""
    for key in defaults:
        if _overrides_derived_memory(key, site_conf):
            yield key, DefaultsPermission.MEMORY
    for name in changes:
        parameter = PARAMETERS[name]
        key = _get_written_key(parameter, defaults)
        for permission in _list_permissions(parameter, before, changes):
            yield key, permission
        if name in _get_combiner_parameters():
            yield key, Permission.SPILLS
    # The effective settings show neither which unknown codec is used, nor any other JVM flag.
    if PARAMETERS["codec"].key in defaults:
        yield PARAMETERS["codec"].key, DefaultsPermission.SLOWDOWN
    for role in ROLES:
        old_flags, new_flags = (
            _list_other_flags(get_user_jvm_options(conf, role))
            for conf in (site_conf, {**site_conf, **defaults})
        )
        if old_flags != new_flags:
            key = _get_written_key(PARAMETERS[f"{role}_heap_mb"], defaults)
            yield key, DefaultsPermission.SLOWDOWN


def _list_permissions(parameter: Parameter, before: Settings, changes: Settings) -> list[str]:
    """Return what the change of `parameter` needs, apart from its effect on combiners."""
    name = parameter.name
    if name in MEMORY_PARAMETERS:
        return [DefaultsPermission.MEMORY]
    if parameter.flag == JvmFlag.COLLECTOR:
        return [DefaultsPermission.COLLECTOR]
    if name == "sort_factor" and changes[name] > before[name]:
        # A larger factor never adds a merge pass.
        added_bytes = (changes[name] - before[name]) * before["io_buffer"]
        fits = changes[name] <= _MAX_SORT_FACTOR and added_bytes <= _MAX_ADDED_MERGE_BUFFER_BYTES
        return [] if fits else [DefaultsPermission.MEMORY]
    if name == "heartbeat_ms" and changes[name] > before[name]:
        return [parameter.permission, DefaultsPermission.SLOWDOWN]
    return [parameter.permission or DefaultsPermission.SLOWDOWN]


@cache
def _get_combiner_parameters() -> frozenset[str]:
    """Return the parameters that affect the combiner of the most sensitive possible job."""
    workload = build_builtin_profile("index").workload
    conf = {"mapred.combiner.class": "UnseenCombiner", PARAMETERS["uber"].key: "true"}
    return find_combiner_parameters([replace(workload, conf={**workload.conf, **conf})])


def _get_written_key(parameter: Parameter, defaults: Mapping[str, str]) -> str:
    """Return the key through which `defaults` change `parameter`."""
    candidate_keys = [parameter.key]
    if parameter.role in TASK_ROLES and (parameter.flag or parameter.is_memory_size):
        # A heap and its container derive from each other.
        candidate_keys += [
            keys.SHARED_JVM_OPTIONS,
            PARAMETERS[f"{parameter.role}_memory_mb"].key,
            PARAMETERS[f"{parameter.role}_heap_mb"].key,
        ]
    return next((key for key in candidate_keys if key in defaults), parameter.key)


def _list_other_flags(options: str) -> list[str]:
    """Return the words of `options`, with one constant heap and collector."""
    options = jvm.write_flag(options, JvmFlag.HEAP, 1)
    return jvm.write_flag(options, JvmFlag.COLLECTOR, "serial").split()


def _overrides_derived_memory(key: str, site_conf: Conf) -> bool:
    """Return whether setting `key`, even to its effective value, can change a job's memory.

    A job may set its heap in the shared key, and let its container derive from that heap.
    """
    for role in TASK_ROLES:
        if key == PARAMETERS[f"{role}_heap_mb"].key:
            return key not in site_conf
        if key == PARAMETERS[f"{role}_memory_mb"].key:
            return True
    # Once written, Hadoop 2's small heap would persist after an upgrade to Hadoop 3.
    return key == keys.SHARED_JVM_OPTIONS and site_conf.get(key) == HADOOP_2_JVM_OPTIONS
