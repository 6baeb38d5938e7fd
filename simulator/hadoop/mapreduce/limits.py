"""The limits that a job's settings can violate, and the checks of those that are certain.

The checks use operators only, so they take one set of settings or a batch of arrays alike.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from simulator.hadoop.cluster import Cluster
from simulator.hadoop.enums import StrEnum
from simulator.hadoop.failures import Role
from simulator.hadoop.mapreduce.parameters import PARAMETERS, ROLES, TASK_ROLES
from simulator.hadoop.parameter import Settings

# What a task's JVM holds on its heap before any buffer or user data.
FRAMEWORK_HEAP_MB = 30


class Limit(StrEnum):
    """A limit whose violation fails a job."""

    # These follow from the settings and the cluster.
    SORT_BUFFER_IN_HEAP = "sort buffer in heap"
    MAX_SORT_BUFFER = "maximum sort buffer"
    SHUFFLE_MERGE_THRESHOLD = "shuffle merge threshold"
    MIN_SHUFFLE_BUFFER = "minimum shuffle buffer"
    MAX_CONTAINER = "maximum container"
    MIN_HEAP = "minimum heap"
    MAX_VCORES = "maximum vcores"
    NODE_CAPACITY = "node capacity"
    # These need a run of the job: see simulator.mapreduce.risk.
    HEAP = "heap"
    SHUFFLE_HEAP = "shuffle heap"
    PHYSICAL_MEMORY = "physical memory"
    VIRTUAL_MEMORY = "virtual memory"
    CODEC = "codec"


class LimitViolation(NamedTuple):
    """One way in which the containers of `role` fail. `description` is for display only."""

    kind: Limit
    role: Role
    description: str


def get_max_array_mb(heap_mb: Any, generational: Any) -> Any:
    """Return the largest array that fits one generation: two thirds of the heap, except in G1."""
    return heap_mb * (1 - generational / 3) - FRAMEWORK_HEAP_MB * (1 - generational / 2)


def check_limits(
    settings: Settings, cluster: Cluster, generational: Any
) -> dict[LimitViolation, Any]:
    """Return each possible violation, and whether `settings` cause it on `cluster`.

    `generational` is whether the maps' collector has generations of a fixed maximum size.
    """
    violations = _check_buffers(settings, generational)
    for role in ROLES:
        violations |= _check_container(settings, cluster, role)
    return violations


def _check_buffers(settings: Settings, generational: Any) -> dict[LimitViolation, Any]:
    sort_mb = settings["sort_mb"]
    max_sort_mb = PARAMETERS["sort_mb"].max_value
    violations = {
        LimitViolation(
            Limit.SORT_BUFFER_IN_HEAP,
            Role.MAP,
            "the sort buffer is one array, and does not fit the map's heap",
        ): sort_mb > get_max_array_mb(settings["map_heap_mb"], generational),
        LimitViolation(
            Limit.MAX_SORT_BUFFER, Role.MAP, f"Hadoop refuses a sort buffer above {max_sort_mb} MB"
        ): sort_mb > max_sort_mb,
        LimitViolation(
            Limit.SHUFFLE_MERGE_THRESHOLD,
            Role.REDUCE,
            "the reducer refuses a shuffle.memory.limit.percent that is not below "
            "shuffle.merge.percent",
        ): settings["shuffle_segment"] >= settings["shuffle_merge"],
        LimitViolation(
            Limit.MIN_SHUFFLE_BUFFER, Role.REDUCE, "the reducer refuses an empty shuffle buffer"
        ): settings["shuffle_buffer"] <= 0,
    }
    # A map-only job allocates none of these buffers.
    has_reducers = settings["reduces"] > 0
    return {violation: has_reducers & occurs for violation, occurs in violations.items()}


def _check_container(settings: Settings, cluster: Cluster, role: Role) -> dict[LimitViolation, Any]:
    scheduler = cluster.scheduler
    subject = "the ApplicationMaster" if role == Role.AM else f"the {role}"
    granted_mb = scheduler.get_granted_mb(settings[f"{role}_memory_mb"])
    max_mb = cluster.largest_container_mb
    max_vcores = scheduler.maximum_vcores
    violations = {
        LimitViolation(
            Limit.MAX_CONTAINER,
            role,
            f"{subject}'s container is larger than the {max_mb} MB that YARN can give",
        ): granted_mb > max_mb,
        LimitViolation(
            Limit.MIN_HEAP, role, f"{subject}'s heap is too small for Hadoop itself"
        ): settings[f"{role}_heap_mb"] < FRAMEWORK_HEAP_MB,
        LimitViolation(
            Limit.MAX_VCORES,
            role,
            f"{subject} asks for more than the {max_vcores} vcores that YARN can give",
        ): settings[f"{role}_vcores"] > max_vcores,
    }
    if role in TASK_ROLES and cluster.node_count == 1 and not cluster.inferred:
        am_mb = scheduler.get_granted_mb(settings["master_memory_mb"])
        description = f"the node has no room for a {role} beside the ApplicationMaster"
        violation = LimitViolation(Limit.NODE_CAPACITY, role, description)
        violations[violation] = granted_mb + am_mb > cluster.nodes[0].memory_mb
    is_used = settings["reduces"] > 0 if role == Role.REDUCE else True
    return {violation: is_used & occurs for violation, occurs in violations.items()}
