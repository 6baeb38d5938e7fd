"""The MapReduce parameters that a search may not change, each with its reason."""

from collections.abc import Mapping, Sequence

from simulator.hadoop import jvm
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.failures import Role
from simulator.hadoop.jvm import JvmFlag
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import (
    get_input_format,
    get_jvm_options,
    get_user_jvm_options,
    has_opaque_jvm_options,
)
from simulator.hadoop.mapreduce.parameters import PARAMETERS, TEXT_INPUT
from simulator.hadoop.mapreduce.records import FINAL
from simulator.hadoop.parameter import Parameter, Settings
from simulator.hadoop.permissions import Permission
from simulator.hadoop.redaction import MASK
from simulator.mapreduce.risk import uses_default_output_collector
from simulator.mapreduce.workload import Workload
from tuner.tuning.safety.locks import Lock, LockReason, group_keys_by_lock

_CONCURRENCY_PARAMETERS = (
    "split_min",
    "split_max",
    "combine_files",
    "reduces",
    "map_limit",
    "slowstart",
)
_SORT_BUFFER_PARAMETERS = ("sort_mb", "spill_percent", "combine_spills")


def get_required_permission(changes: Settings, name: str) -> Permission:
    """Return the permission that the parameter `name` needs in any job, as a part of `changes`.

    Combining input files needs a split size, so its permission covers that too.
    """
    sizes_combined_splits = name == "split_max" and "combine_files" in changes
    return PARAMETERS["combine_files" if sizes_combined_splits else name].permission


def find_locked_parameters(workloads: Sequence[Workload], cluster: Cluster) -> dict[str, Lock]:
    """Return the lock of each parameter that any of the command's jobs locks."""
    locks = {}
    for name, parameter in PARAMETERS.items():
        job_locks = (_find_lock(parameter, workload, cluster) for workload in workloads)
        if lock := next(filter(None, job_locks), None):
            locks[name] = lock
        elif len({_get_written_value(parameter, workload) for workload in workloads}) > 1:
            detail = "the command's jobs each have their own value"
            locks[name] = Lock(LockReason.DIFFERS_BETWEEN_STAGES, detail)
    return locks


def group_locked_keys(locks: Mapping[str, Lock]) -> dict[str, list[str]]:
    """Return the keys of the locked parameters, by the detail of their lock."""
    # Submission always overwrites mapreduce.job.maps, and no search includes it.
    shown_locks = {name: lock for name, lock in locks.items() if name != "maps_hint"}
    return group_keys_by_lock(shown_locks, PARAMETERS)


def _get_written_value(parameter: Parameter, workload: Workload) -> tuple[object, str]:
    """Return what must be equal in all jobs. One text of JVM options is written for all."""
    options = get_user_jvm_options(workload.conf, parameter.role) if parameter.flag else ""
    return workload.settings[parameter.name], options


def _find_lock(parameter: Parameter, workload: Workload, cluster: Cluster) -> Lock | None:
    if "configuration" in workload.missing_data:
        detail = "the job's configuration is missing, so its value is unknown"
        return Lock(LockReason.UNKNOWN_VALUE, detail)
    if cluster.hadoop_version and cluster.hadoop_version < parameter.min_hadoop_version:
        return Lock(LockReason.UNSUPPORTED, "this Hadoop is too old for it")
    return (
        _find_override_lock(parameter, workload)
        or _find_class_lock(parameter, workload)
        or _find_jvm_lock(parameter, workload)
    )


def _find_override_lock(parameter: Parameter, workload: Workload) -> Lock | None:
    """Return the lock of a parameter whose value something overrides."""
    source = workload.pinned.get(parameter.key)
    is_task_flag = parameter.flag and parameter.role != Role.AM
    if not source and is_task_flag and parameter.key not in workload.conf:
        source = workload.pinned.get(keys.SHARED_JVM_OPTIONS)
    if source == FINAL:
        return Lock(LockReason.FINAL, "marked final in a site file")
    if source:
        return Lock(LockReason.SET_BY_JOB, f"set by {source}")
    resource_roles = [role for key, role in keys.RESOURCE_KEYS.items() if key in workload.conf]
    if parameter.is_memory_size and parameter.role in resource_roles:
        return Lock(LockReason.UNSUPPORTED, "the container is sized by a resource key")
    return None


def _find_class_lock(parameter: Parameter, workload: Workload) -> Lock | None:
    """Return the lock that follows from the classes that the job uses."""
    name = parameter.name
    conf = workload.conf
    if name in _CONCURRENCY_PARAMETERS and workload.loads_database:
        return Lock(LockReason.UNSAFE, "the job loads a database, so it must not gain concurrency")
    if name == "combine_files" and get_input_format(conf) != TEXT_INPUT:
        return Lock(LockReason.UNSUPPORTED, "only plain text input can be combined")
    if name == "io_buffer" and "textinputformat.record.delimiter" in conf:
        detail = "older readers lose records whose delimiter crosses a buffer's end"
        return Lock(LockReason.UNSAFE, detail)
    if name in _SORT_BUFFER_PARAMETERS and not uses_default_output_collector(conf):
        detail = "the job has its own map output collector, whose buffer may be outside the heap"
        return Lock(LockReason.UNSUPPORTED, detail)
    return None


def _find_jvm_lock(parameter: Parameter, workload: Workload) -> Lock | None:
    role = parameter.role
    conf = workload.conf
    if not (parameter.flag and role):
        return None
    if MASK in get_user_jvm_options(conf, role):
        detail = "its JVM options hold a secret, which mrtune does not copy"
        return Lock(LockReason.UNKNOWN_VALUE, detail)
    if parameter.flag == JvmFlag.HEAP:
        return None
    if jvm.read_flag(get_jvm_options(conf, role), parameter.flag) is not None:
        return Lock(LockReason.UNSAFE, "the job's JVM options already choose this")
    if parameter.flag == JvmFlag.COLLECTOR and has_opaque_jvm_options(conf, role):
        detail = "variables or heap tuning in the JVM options may depend on a collector"
        return Lock(LockReason.UNSAFE, detail)
    return None
