"""The guard's rules for the sizes of containers, heaps and the sort buffer.

Each check returns a mask of the rows of one job's `flow` that pass.
"""

from collections.abc import Sequence

import numpy as np

from simulator.hadoop.cluster import Cluster, Scheduler
from simulator.hadoop.conf_values import get_string
from simulator.hadoop.failures import Role
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.parameters import PARAMETERS, ROLES, TASK_ROLES
from simulator.mapreduce.containers import get_reducer_heap_bytes
from simulator.mapreduce.dataflow.job_flow import Dataflow
from simulator.mapreduce.memory import MemoryModel, get_usable_heap_mb
from simulator.mapreduce.risk import MAX_LOAD
from simulator.mapreduce.workload import Workload
from simulator.modelling.batch import Array
from tuner.tuning.safety.guard import SHRINK_HEADROOM

MAX_SORT_HEAP_SHARE = 0.55  # the buffer must fit the old generation, beside other objects
_MAX_GROWTH_STEP = 1.5  # the largest ratio between neighbouring candidate containers
_TASK_NODE_LABEL_KEYS = (keys.JOB_NODE_LABEL, *(keys.NODE_LABEL_KEYS[role] for role in TASK_ROLES))


def get_max_container_mb(workloads: Sequence[Workload], cluster: Cluster) -> float:
    """Return the size up to which a task's container is known to be granted, if it grows."""
    baseline_sizes_mb = {
        role: max(
            cluster.scheduler.get_granted_mb(workload.settings[f"{role}_memory_mb"])
            for workload in workloads
        )
        for role in ROLES
    }
    bounds_mb = [float(cluster.largest_container_mb)]
    if not cluster.inferred:
        bounds_mb.append(cluster.queue_share * cluster.memory_mb - baseline_sizes_mb[Role.AM])
    if cluster.queue_maximum_unknown:
        bounds_mb.append(max(baseline_sizes_mb[role] for role in (Role.MAP, Role.AM)))
    # A history shows only that a node held what ran on it. That is also all that is known of a
    # partition that the job selects itself.
    selects_partition = any(
        get_string(workload.conf, key) for workload in workloads for key in _TASK_NODE_LABEL_KEYS
    )
    if cluster.inferred or selects_partition:
        bounds_mb.append(max(workload.observed_node_mb for workload in workloads))
    return min(bounds_mb)


def check_sort_buffer(flow: Dataflow, baseline: Dataflow) -> Array:
    """Check that the sort buffer fits its share of the heap, or is no tighter than it ran."""
    settings = flow.settings
    is_no_tighter = (
        (settings["sort_mb"] <= baseline.settings["sort_mb"])
        & (settings["map_heap_mb"] >= baseline.settings["map_heap_mb"])
        & (settings["map_collector"] == baseline.settings["map_collector"])
    )
    is_map_only = settings["reduces"] == 0
    fits = settings["sort_mb"] <= MAX_SORT_HEAP_SHARE * settings["map_heap_mb"]
    return np.asarray(is_no_tighter | is_map_only | fits)


def check_container_sizes(flow: Dataflow, memory: MemoryModel, max_container_mb: float) -> Array:
    """Check that a role shrinks only to above its true peak, and grows to `max_container_mb`."""
    workload = memory.workload
    passes = np.ones(len(flow.uber), dtype=bool)
    if Role.AM in workload.killed_roles:
        passes &= _check_not_shrunk(flow, memory.baseline, Role.AM)
    for role in TASK_ROLES:
        peaks = workload.peaks[role]
        container_mb = flow.settings[f"{role}_memory_mb"]
        baseline_mb = memory.baseline.settings[f"{role}_memory_mb"]
        if peaks.is_true_peak and role not in workload.killed_roles:
            has_headroom = container_mb >= np.minimum(baseline_mb, SHRINK_HEADROOM * peaks.physical)
        else:
            has_headroom = _check_not_shrunk(flow, memory.baseline, role)
        passes &= has_headroom | _check_unused(flow, role)
        passes &= flow.uber | (container_mb <= np.maximum(baseline_mb, max_container_mb))
    return passes


def group_unshrinkable_keys(workload: Workload, scheduler: Scheduler) -> dict[str, list[str]]:
    """Return the keys of the containers that only the lack of a true peak keeps from shrinking."""
    roles = TASK_ROLES if workload.settings["reduces"] else (Role.MAP,)
    container_keys = [
        PARAMETERS[f"{role}_memory_mb"].key
        for role in roles
        if not workload.peaks[role].is_true_peak
        and role not in workload.killed_roles
        and workload.settings[f"{role}_memory_mb"] > scheduler.minimum_mb
    ]
    reason = "never reduced, because the history has no true memory peak, as on Hadoop 2"
    return {reason: container_keys} if container_keys else {}


def check_container_growth(
    flow: Dataflow, memory: MemoryModel, scheduler: Scheduler, role: Role
) -> Array:
    """Check that the container of `role` grows only as far as its tasks use the memory.

    A container that is larger than that only runs fewer tasks at once. This can save time on one
    input and one cluster, and wastes memory and cores on any other.
    """
    name = f"{role}_memory_mb"
    settings = flow.settings
    granted_mb = scheduler.get_granted_mb(flow.requested_settings[name])
    baseline_mb = scheduler.get_granted_mb(memory.workload.settings[name])
    step_below_mb = granted_mb / _MAX_GROWTH_STEP // scheduler.step_mb * scheduler.step_mb
    smaller_mb = np.maximum(step_below_mb, baseline_mb)
    scale = smaller_mb / granted_mb  # of the heap, which follows its container

    live_mb = memory.compute_live_heap_mb(flow, role)
    is_needed = live_mb > MAX_LOAD * scale * get_usable_heap_mb(flow, role)
    peaks = memory.workload.peaks[role]
    if peaks.is_true_peak:
        is_needed |= SHRINK_HEADROOM * peaks.physical > smaller_mb
    if role == Role.MAP:
        max_sort_mb = MAX_SORT_HEAP_SHARE * scale * settings["map_heap_mb"]
        is_needed |= (settings["reduces"] > 0) & (settings["sort_mb"] > max_sort_mb)
    else:
        merge_share = settings["shuffle_buffer"] * settings["shuffle_merge"]
        merge_bytes = scale * get_reducer_heap_bytes(memory.workload, settings) * merge_share
        is_needed |= flow.reduces.total[0] > merge_bytes
    return np.asarray((granted_mb <= baseline_mb) | (is_needed & ~_check_unused(flow, role)))


def _check_unused(flow: Dataflow, role: Role) -> Array:
    return np.asarray((flow.settings["reduces"] == 0) & (role == Role.REDUCE))


def _check_not_shrunk(flow: Dataflow, baseline: Dataflow, role: Role) -> Array:
    names = (f"{role}_memory_mb", f"{role}_heap_mb")
    masks = [flow.settings[name] >= baseline.settings[name] for name in names]
    return np.asarray(np.all(masks, axis=0))
