"""The settings that cure a failure or a violated limit."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from simulator.hadoop import jvm
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.conf_values import Conf, parse_size_bytes
from simulator.hadoop.failures import Failure, FailureCause, Role
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import (
    DEFAULT_HEAP_RATIO,
    DEFAULT_TASK_TIMEOUT_MS,
    format_value,
    get_effective_settings,
    get_jvm_options,
    get_jvm_rejection_reason,
    get_task_timeout_ms,
    render_settings,
)
from simulator.hadoop.mapreduce.limits import Limit, LimitViolation, get_max_array_mb
from simulator.hadoop.mapreduce.parameters import PARAMETERS, ROLES
from simulator.hadoop.parameter import Settings

_MAX_ALLOCATION_KEY = "yarn.scheduler.maximum-allocation-mb"
_MEMORY_GROWTH = 1.5
_USAGE_HEADROOM = 1.25
_SORT_BUFFER_HEAP_SHARE = 0.4  # fits the old generation, with room for user code

# Parts of the stack trace or the message of an OutOfMemoryError.
_IN_SORT_BUFFER = re.compile(r"MapOutputBuffer\.(?:init|<init>)")
_IN_SHUFFLE = re.compile(r"ShuffleError|InMemoryMapOutput|MergeManager")
# The NodeManager's report of a container that it kills.
_MEMORY_USAGE = r"([\d.]+ [KMGT]?B) of ([\d.]+ [KMGT]?B) {kind} memory used"

# Limits that mrtune does not model, by a part of the error. {options_key} is that of the role.
_ADVICE_BY_ERROR = {
    "native thread": "The JVM could not start a thread, which more heap does not cure. Start "
    "fewer threads, or raise the nodes' process limit (nproc).",
    "Metaspace": "It ran out of Metaspace. Raise -XX:MaxMetaspaceSize in {options_key}.",
    "PermGen": "It ran out of PermGen. Raise -XX:MaxPermSize in {options_key}.",
    "Direct buffer": "It ran out of direct buffers. Raise -XX:MaxDirectMemorySize in "
    "{options_key}, and the container with it.",
    "Split metadata size exceeded": "The job has too many splits. Use fewer, or raise "
    "mapreduce.job.split.metainfo.maxsize.",
    "Too many counters": "The job has too many counters. Use fewer, or have the administrator "
    "raise mapreduce.job.counters.max.",
    "too much write to local file system": "A task wrote too much to its local disk. Raise "
    "mapreduce.task.local-fs.write-limit.bytes, or give each task less data.",
}
_UNSPECIFIC_CAUSES = (FailureCause.HEAP, FailureCause.UNKNOWN)


@dataclass(frozen=True)
class Fix:
    text: str  # complete sentences, which state `settings` too
    settings: Mapping[str, str] = field(default_factory=dict)  # Hadoop keys


class FixBuilder:
    """Builds fixes for a job with the configuration `conf` on `cluster`.

    If `conf` is empty, the job's settings are unknown, and a fix names keys without values.
    """

    def __init__(self, conf: Conf, cluster: Cluster) -> None:
        self._conf = conf
        self._cluster = cluster
        self._settings = get_effective_settings(conf)

    def fix_violation(self, violation: LimitViolation) -> Fix:
        role = violation.role
        settings = self._settings
        match violation.kind:
            case Limit.SORT_BUFFER_IN_HEAP | Limit.MAX_SORT_BUFFER:
                return self._shrink_sort_buffer()
            case Limit.SHUFFLE_MERGE_THRESHOLD:
                merge = settings["shuffle_merge"] or PARAMETERS["shuffle_merge"].default
                changes = {"shuffle_segment": min(0.25, merge / 2), "shuffle_merge": merge}
                return self._build_fix(changes)
            case Limit.MIN_SHUFFLE_BUFFER:
                return self._build_fix({"shuffle_buffer": PARAMETERS["shuffle_buffer"].default})
            case Limit.MAX_CONTAINER:
                return self._shrink_container(role, self._cluster.largest_container_mb)
            case Limit.NODE_CAPACITY:
                am_mb = self._get_granted_mb(Role.AM)
                return self._shrink_container(role, self._cluster.nodes[0].memory_mb - am_mb)
            case Limit.MAX_VCORES:
                return self._build_fix(
                    {f"{role}_vcores": self._cluster.scheduler.maximum_vcores},
                    "Or raise yarn.scheduler.maximum-allocation-vcores.",
                )
            case Limit.MIN_HEAP | Limit.HEAP:
                return self._grow_heap(role)
            case Limit.SHUFFLE_HEAP:
                return self._shrink_shuffle_buffer()
            case Limit.PHYSICAL_MEMORY:
                return self._grow_container(role)
            case Limit.VIRTUAL_MEMORY:
                return self._grow_virtual_memory(role)
            case Limit.CODEC:
                return self._disable_compression()

    def fix_value(self, name: str) -> Fix:
        """Return the fix for the parameter `name`, whose value is out of its range."""
        default = PARAMETERS[name].default
        is_percentage = isinstance(default, float) and 2 <= self._settings[name] <= 100
        return self._build_fix({name: self._settings[name] / 100 if is_percentage else default})

    def fix_failure(self, failure: Failure, diagnostics: str) -> Fix | None:
        """Return the fix for `failure`, or None if `diagnostics` point to no setting."""
        role = failure.role
        options_key = PARAMETERS[f"{role}_heap_mb"].key
        for error_text, advice in _ADVICE_BY_ERROR.items():
            if error_text.lower() in diagnostics.lower() and failure.cause in _UNSPECIFIC_CAUSES:
                return Fix(advice.format(options_key=options_key))
        match failure.cause:
            case FailureCause.HEAP:
                return self._fix_out_of_memory(role, diagnostics)
            case FailureCause.PHYSICAL_MEMORY | FailureCause.KILLED:
                return self._grow_container(role, _parse_memory_load(diagnostics, "physical"))
            case FailureCause.VIRTUAL_MEMORY:
                return self._grow_virtual_memory(role, _parse_memory_load(diagnostics, "virtual"))
            case FailureCause.TIMEOUT if role != Role.AM:
                return self._extend_timeout()
            case FailureCause.CONTAINER_TOO_LARGE:
                return Fix(
                    "Lower mapreduce.map.memory.mb or mapreduce.reduce.memory.mb, or the tasks' "
                    f"vcores, to the queue's maximum ({_MAX_ALLOCATION_KEY})."
                )
            case FailureCause.CODEC:
                return self._disable_compression()
            case FailureCause.JVM_FLAGS:
                reason = get_jvm_rejection_reason(self._conf, role)
                return Fix(f"Correct {options_key}: {reason or 'the JVM does not start with it'}.")
            case FailureCause.DISK:
                advice = "Free or add space in yarn.nodemanager.local-dirs."
                if self._settings["compress"] or not self._settings["reduces"]:
                    return Fix(advice)
                fix = self._build_fix({"compress": True}, "That shrinks the spills.")
                return Fix(f"{advice} {fix.text}", fix.settings)
            case FailureCause.NODE:
                return Fix("No setting of the job causes this: check the nodes and preemption.")
            case _:
                return None

    def fit_heap_to_container(self, role: Role, peak_heap_mb: float = 0) -> Fix:
        """Return the fix for a heap that fills its container, given its observed peak."""
        heap_mb = self._settings[f"{role}_heap_mb"]
        smaller_heap_mb = _derive_heap_mb(self._get_granted_mb(role))
        container_mb = self._cluster.scheduler.get_granted_mb(
            math.ceil(heap_mb / DEFAULT_HEAP_RATIO)
        )
        can_shrink = peak_heap_mb <= smaller_heap_mb and self._can_use_heap(role, smaller_heap_mb)
        if can_shrink or container_mb > self._cluster.largest_container_mb:
            alternative = f"Or raise {PARAMETERS[f'{role}_memory_mb'].key} to {container_mb}."
            return self._build_fix(self._plan_heap(role, smaller_heap_mb), alternative)
        alternative = f"Or lower -Xmx to {smaller_heap_mb}m, if the JVM needs no more."
        return self._build_fix({f"{role}_memory_mb": container_mb}, alternative)

    def _fix_out_of_memory(self, role: Role, diagnostics: str) -> Fix:
        if role == Role.REDUCE and _IN_SHUFFLE.search(diagnostics):
            return self._shrink_shuffle_buffer()
        settings = self._settings
        fills_heap = settings["reduces"] and settings["sort_mb"] > settings["map_heap_mb"] / 2
        if role == Role.MAP and (fills_heap or _IN_SORT_BUFFER.search(diagnostics)):
            return self._shrink_sort_buffer()
        return self._grow_heap(role)

    def _shrink_sort_buffer(self) -> Fix:
        sort_mb = min(
            self._settings["sort_mb"] // 2,
            int(_SORT_BUFFER_HEAP_SHARE * self._settings["map_heap_mb"]),
            int(PARAMETERS["sort_mb"].max_value),
        )
        return self._build_fix(
            {"sort_mb": max(sort_mb, 1)},
            "The whole buffer must fit the heap, which is -Xmx in mapreduce.map.java.opts.",
        )

    def _shrink_shuffle_buffer(self) -> Fix:
        settings = self._settings
        changes = {
            "shuffle_buffer": round(min(settings["shuffle_buffer"] * 0.75, 0.5), 2),
            "shuffle_segment": min(settings["shuffle_segment"], 0.15),
        }
        return self._build_fix(changes, "The shuffle then holds less map output on the heap.")

    def _grow_heap(self, role: Role) -> Fix:
        """Use the container's spare room, or else grow the heap and the container together."""
        needed_mb = math.ceil(_MEMORY_GROWTH * self._settings[f"{role}_heap_mb"])
        container_mb = self._get_granted_mb(role)
        if _derive_heap_mb(container_mb) >= needed_mb:
            return self._build_fix({f"{role}_heap_mb": _derive_heap_mb(container_mb)})
        container_mb = self._limit_container_mb(needed_mb / DEFAULT_HEAP_RATIO)
        heap_mb = _derive_heap_mb(container_mb)
        if heap_mb <= self._settings[f"{role}_heap_mb"]:
            return self._advise_smaller_tasks(role)
        return self._build_fix({f"{role}_memory_mb": container_mb, f"{role}_heap_mb": heap_mb})

    def _grow_container(self, role: Role, load: float = 1, note: str = "") -> Fix:
        """Grow the container and keep the heap, which leaves more room for native memory.

        `load` is the memory that the container used when it was killed, divided by its limit.
        """
        granted_mb = self._get_granted_mb(role)
        heap_mb = self._settings[f"{role}_heap_mb"]
        growth = max(_MEMORY_GROWTH, _USAGE_HEADROOM * load)
        needed_mb = max(growth * granted_mb, heap_mb / DEFAULT_HEAP_RATIO)
        container_mb = self._limit_container_mb(needed_mb)
        if heap_mb > _derive_heap_mb(container_mb):
            changes = self._plan_heap(role, _derive_heap_mb(container_mb))
            return self._build_fix({f"{role}_memory_mb": container_mb, **changes}, note)
        if container_mb <= granted_mb:
            return self._advise_smaller_tasks(role, note)
        return self._build_fix({f"{role}_memory_mb": container_mb}, note)

    def _grow_virtual_memory(self, role: Role, load: float = 1) -> Fix:
        return self._grow_container(
            role,
            load,
            "Or have the administrator raise yarn.nodemanager.vmem-pmem-ratio, or set "
            "yarn.nodemanager.vmem-check-enabled to false.",
        )

    def _shrink_container(self, role: Role, max_mb: int) -> Fix:
        scheduler = self._cluster.scheduler
        is_scheduler_limit = max_mb == scheduler.maximum_mb
        limit_key = _MAX_ALLOCATION_KEY if is_scheduler_limit else keys.NODE_MEMORY
        container_mb = max_mb if is_scheduler_limit else max_mb - max_mb % scheduler.step_mb
        if container_mb <= 0 or scheduler.get_granted_mb(container_mb) > max_mb:
            return Fix(f"Raise {limit_key}, or lower yarn.scheduler.minimum-allocation-mb.")
        changes = {f"{role}_memory_mb": container_mb}
        if self._settings[f"{role}_heap_mb"] > _derive_heap_mb(container_mb):
            changes |= self._plan_heap(role, _derive_heap_mb(container_mb))
        return self._build_fix(changes, f"Or raise {limit_key}.")

    def _disable_compression(self) -> Fix:
        if not (self._conf and self._settings["compress"]):
            return Fix("Install the codec that the job uses on every worker.")
        return self._build_fix(
            {"compress": False}, f"Or set {PARAMETERS['codec'].key} to a codec that workers have."
        )

    def _extend_timeout(self) -> Fix:
        advice = "Or make the task report progress."
        if not self._conf:
            return Fix(f"Raise {keys.TASK_TIMEOUT}. {advice}")
        timeout_ms = get_task_timeout_ms(self._conf)
        new_timeout_ms = max(3 * timeout_ms, DEFAULT_TASK_TIMEOUT_MS)
        text = f"Set {keys.TASK_TIMEOUT} to {new_timeout_ms}. {advice}"
        return Fix(text, {keys.TASK_TIMEOUT: str(new_timeout_ms)})

    def _advise_smaller_tasks(self, role: Role, note: str = "") -> Fix:
        key = PARAMETERS[f"{role}_memory_mb"].key
        text = (
            f"{key} is at YARN's maximum: raise {_MAX_ALLOCATION_KEY} and then it, "
            f"or give each container less data. {note}"
        )
        return Fix(text.strip())

    def _get_granted_mb(self, role: Role) -> int:
        return int(self._cluster.scheduler.get_granted_mb(self._settings[f"{role}_memory_mb"]))

    def _limit_container_mb(self, needed_mb: float) -> int:
        granted_mb = self._cluster.scheduler.get_granted_mb(math.ceil(needed_mb))
        return int(min(granted_mb, self._cluster.largest_container_mb))

    def _sort_buffer_fits(self, role: Role, heap_mb: int) -> bool:
        has_buffer = role == Role.MAP and self._settings["reduces"] > 0
        return not has_buffer or self._settings["sort_mb"] <= get_max_array_mb(heap_mb, True)

    def _can_use_heap(self, role: Role, heap_mb: int) -> bool:
        min_heap_mb = jvm.get_min_heap_mb(get_jvm_options(self._conf, role))
        return heap_mb >= min_heap_mb and self._sort_buffer_fits(role, heap_mb)

    def _plan_heap(self, role: Role, heap_mb: int) -> dict[str, int]:
        """Return the changes that lower the heap, with the sort buffer if it would not fit."""
        changes = {f"{role}_heap_mb": heap_mb}
        if not self._sort_buffer_fits(role, heap_mb):
            changes["sort_mb"] = int(_SORT_BUFFER_HEAP_SHARE * heap_mb)
        return changes

    def _build_fix(self, changes: Settings, note: str = "") -> Fix:
        changes = {name: value for name, value in changes.items() if value != self._settings[name]}
        if not self._conf:
            return Fix(" ".join([*map(self._describe_direction, changes.items()), note]).strip())
        settings = render_settings(changes, self._conf)
        for role in ROLES:
            # Hadoop 3 derives a heap from its container, so keeping the heap takes an -Xmx too.
            name = f"{role}_heap_mb"
            if PARAMETERS[name].key in settings:
                changes.setdefault(name, self._settings[name])
        clauses = []
        for name, value in changes.items():
            parameter = PARAMETERS[name]
            if not parameter.flag:
                clauses.append(f"{parameter.key} to {format_value(parameter, value)}")
                continue
            clauses.append(f"-Xmx{value}m in {parameter.key}")
            if jvm.get_min_heap_mb(get_jvm_options(self._conf, str(parameter.role))) > value:
                # No complete value can be given: the JVM would refuse to start.
                return Fix(f"Set {' and '.join(clauses)}, with a smaller -Xms. {note}".strip())
        text = f"Set {' and '.join(clauses)}. {note}"
        return Fix(text.strip(), settings)

    def _describe_direction(self, change: tuple[str, float]) -> str:
        """Return a sentence on `change`, a name and a value, without the value."""
        name, value = change
        parameter = PARAMETERS[name]
        if isinstance(value, bool):
            return f"Set {parameter.key} to {format_value(parameter, value)}."
        verb = "Raise" if value > self._settings[name] else "Lower"
        return f"{verb} {'-Xmx in ' if parameter.flag else ''}{parameter.key}."


def _parse_memory_load(diagnostics: str, kind: str) -> float:
    """Return the `kind` (physical or virtual) of memory that was used over its limit, or 1."""
    match = re.search(_MEMORY_USAGE.format(kind=kind), diagnostics)
    used_bytes, limit_bytes = map(parse_size_bytes, match.groups()) if match else (None, None)
    return used_bytes / limit_bytes if used_bytes and limit_bytes else 1


def _derive_heap_mb(container_mb: int) -> int:
    return math.ceil(container_mb * DEFAULT_HEAP_RATIO)
