"""How many containers run at once, and in what kind of JVM."""

import numpy as np

from simulator.hadoop.cluster import Cluster
from simulator.hadoop.conf_values import get_typed_value
from simulator.hadoop.mapreduce.parameters import COLLECTORS
from simulator.mapreduce.workload import Workload
from simulator.modelling.batch import Array, Batch
from simulator.units import MB

PARALLEL = COLLECTORS.index("parallel")
G1 = COLLECTORS.index("g1")
# Runtime.maxMemory() over -Xmx, by COLLECTORS: generational collectors omit a survivor space.
_USABLE_HEAP_SHARES = np.array([1, 0.967, 0.889, 1, 0.967])


def count_slots(cluster: Cluster, settings: Batch, kind: str) -> Array:
    """Return how many tasks of `kind` can run at once beside the ApplicationMaster."""
    scheduler = cluster.scheduler
    task_mb = scheduler.get_granted_mb(settings[f"{kind}_memory_mb"])
    am_mb = scheduler.get_granted_mb(settings["master_memory_mb"])

    def count_node_slots(memory_mb: Array | int, vcores: Array | int) -> Array:
        by_vcores = vcores / settings[f"{kind}_vcores"] if scheduler.counts_vcores else np.inf
        return np.asarray(np.floor(np.minimum(memory_mb / task_mb, by_vcores)))

    am_node = max(cluster.nodes, key=lambda node: node.memory_mb)
    slots = (
        sum(node.count * count_node_slots(node.memory_mb, node.vcores) for node in cluster.nodes)
        - count_node_slots(am_node.memory_mb, am_node.vcores)
        + count_node_slots(am_node.memory_mb - am_mb, am_node.vcores - settings["master_vcores"])
    )
    queue_mb = cluster.queue_share * sum(node.count * node.memory_mb for node in cluster.nodes)
    slots = np.minimum(slots, np.floor((queue_mb - am_mb) / task_mb + 1e-6))
    limit = settings[f"{kind}_limit"]
    return np.asarray(np.maximum(np.where(limit > 0, np.minimum(slots, limit), slots), 1))


def is_uber(workload: Workload, settings: Batch, map_count: Array) -> Array:
    """Return a mask of the rows whose tasks run inside the ApplicationMaster, as in JobImpl."""
    is_enabled = settings["uber"] > 0
    if not is_enabled.any():
        return np.asarray(is_enabled)

    def fits_am(kind: str) -> Array:
        # Hadoop 3 compares the raw value, so a size that it derives from the heap always passes.
        is_derived = get_typed_value(workload.conf, f"mapreduce.{kind}.memory.mb", -1) <= 0
        memory_mb = settings[f"{kind}_memory_mb"]
        is_unset = is_derived & (memory_mb == workload.settings[f"{kind}_memory_mb"])
        memory_fits = is_unset | (memory_mb <= settings["master_memory_mb"])
        return np.asarray(memory_fits & (settings[f"{kind}_vcores"] <= settings["master_vcores"]))

    max_reduces = min(get_typed_value(workload.conf, "mapreduce.job.ubertask.maxreduces", 1), 1)
    return np.asarray(
        is_enabled
        & (map_count <= settings["uber_maps"])
        & (settings["reduces"] <= max_reduces)
        & (workload.input.total_bytes <= settings["uber_bytes"])
        & fits_am("map")
        & (fits_am("reduce") | (settings["reduces"] == 0))
    )


def resolve_jvm_settings(workload: Workload, settings: Batch, uber: Array) -> dict[str, Array]:
    """Return `settings` with default collectors named, and the ApplicationMaster's JVM if uber."""
    resolved = dict(settings)
    default_collector = COLLECTORS.index(workload.default_collector)
    for role in ("master", "map", "reduce"):
        name = f"{role}_collector"
        resolved[name] = np.where(settings[name] == 0, default_collector, settings[name]).astype(
            int
        )
    if uber.any():
        for kind in ("map", "reduce"):
            for suffix in ("memory_mb", "heap_mb", "collector", "quick_jit"):
                name = f"{kind}_{suffix}"
                resolved[name] = np.where(uber, resolved[f"master_{suffix}"], resolved[name])
    return resolved


def get_reducer_heap_bytes(workload: Workload, settings: Batch) -> Array:
    """Return the heap that the shuffle's buffers are shares of. `settings` must be resolved."""
    usable = settings["reduce_heap_mb"] * MB * _USABLE_HEAP_SHARES[settings["reduce_collector"]]
    configured = get_typed_value(workload.conf, "mapreduce.reduce.memory.totalbytes", 0)
    return np.full_like(usable, configured) if configured else np.asarray(usable)
