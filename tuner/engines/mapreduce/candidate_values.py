"""The values worth trying for a command, in dimensions whose parameters change together."""

import math
from collections.abc import Sequence

from simulator.hadoop import jvm
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.failures import Role
from simulator.hadoop.mapreduce.effective_settings import (
    DEFAULT_HEAP_RATIO,
    get_jvm_options,
    has_opaque_jvm_options,
)
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.containers import count_slots
from simulator.mapreduce.risk import get_available_codecs
from simulator.mapreduce.settings_batch import build_batch
from simulator.mapreduce.workload import Workload
from simulator.units import MB
from tuner.engines.mapreduce.safety.am_sizing import build_am_sizes

CandidateValues = dict[str, list[Settings]]  # by dimension

_SPLIT_PARAMETERS = ("split_min", "split_max", "combine_files")
_SPLIT_FACTORS = (0.125, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 8, 16)
_COMBINED_SPLIT_FACTORS = (0.125, 0.25, 0.5, 2, 4)
_CONTAINER_FACTORS = (0.25, 0.5, 0.75, 1, 1.5, 2, 3)
_MIN_SPLIT_BYTES = 8 * MB
_MAX_COMBINED_SPLIT_BLOCKS = 8
_MAX_UBER_MAP_COUNT = 100


def build_candidate_values(workloads: Sequence[Workload], cluster: Cluster) -> CandidateValues:
    """Return the values of each dimension. Sizes are chosen for the largest of `workloads`."""
    largest = max(workloads, key=lambda workload: workload.input.total_bytes)
    unlimited = build_batch([{**largest.settings, "map_limit": 0}])
    slot_count = int(count_slots(cluster, unlimited, Role.MAP)[0])
    values = {
        "splits": _build_split_values(largest, slot_count),
        "map container": _build_container_values(largest, cluster, Role.MAP),
        # A limit that suits today's cores would idle those of a larger cluster, so none is set.
        "map limit": _list_values("map_limit", 0),
        "map speculation": _list_values("map_speculative", False),
        "io buffer": _list_values("io_buffer", 2**16, 2**18),
        "heartbeat": _list_values("heartbeat_ms", 100, 300),
        # An ApplicationMaster either runs the tasks itself, or may be small.
        "uber": [*_build_uber_values(workloads), *build_am_sizes(workloads, cluster)],
        **_build_jvm_values(Role.MAP),
        **_build_jvm_values(Role.AM),
    }
    if any(workload.settings["reduces"] for workload in workloads):
        values |= _build_shuffle_values(largest, cluster, slot_count)
    return values


def add_tried_values(values: CandidateValues, tried: Sequence[Settings]) -> CandidateValues:
    """Return `values` with each dimension's part of each of the `tried` changes added."""
    extended = {}
    for dimension, dimension_values in values.items():
        names = {name for settings in dimension_values for name in settings}
        # Which of these makes a given split size depends on the input.
        if not names.isdisjoint(_SPLIT_PARAMETERS):
            names.update(_SPLIT_PARAMETERS)
        tried_values = [
            {name: value for name, value in changes.items() if name in names} for changes in tried
        ]
        extended[dimension] = [*dimension_values, *tried_values]
    return extended


def _list_values(name: str, *values: object) -> list[Settings]:
    return [{name: value} for value in values]


def _build_shuffle_values(workload: Workload, cluster: Cluster, slot_count: int) -> CandidateValues:
    """Return the dimensions that only a job with reducers has."""
    reduces = workload.settings["reduces"]
    reducer_counts = [reduces // 4, reduces // 2, reduces * 2, reduces * 4]
    reducer_counts += [cluster.node_count * 2, slot_count // 2, slot_count]
    copy_counts = [count for count in (10, 20, 40) if count < 2 * cluster.node_count]
    codecs = get_available_codecs(workload, cluster)
    return {
        "reducers": _list_values("reduces", *(count for count in reducer_counts if count > 0)),
        "sort buffer": _list_values(
            "sort_mb", 8, 16, 32, 64, 128, 192, 256, 384, 512, 768, 1024, 1536
        ),
        "spill threshold": _list_values("spill_percent", 0.6, 0.8, 0.9, 0.99),
        "sort factor": _list_values("sort_factor", 32, 64, 128),
        "combine minspills": _list_values("combine_spills", 2) if workload.combiner else [],
        "compression": [
            {"compress": False},
            *({"compress": True, "codec": codec} for codec in codecs),
        ],
        "slow start": _list_values("slowstart", 0.5, 0.8, 0.95, 1.0),
        "parallel copies": _list_values("parallel_copies", *copy_counts),
        "shuffle buffers": [
            {"shuffle_buffer": buffer, "shuffle_segment": segment, "shuffle_merge": merge}
            for buffer, segment, merge in ((0.7, 0.1, 0.9), (0.6, 0.25, 0.9), (0.5, 0.5, 0.9))
        ],
        "reduce buffer": _list_values("reduce_buffer", 0.25, 0.5, 1.0),
        "reduce container": _build_container_values(workload, cluster, Role.REDUCE),
        "reduce speculation": _list_values("reduce_speculative", False),
        **_build_jvm_values(Role.REDUCE),
    }


def _build_jvm_values(role: Role) -> CandidateValues:
    return {
        f"{role} collector": _list_values(f"{role}_collector", "serial", "parallel"),
        f"{role} compiler": _list_values(f"{role}_quick_jit", True),
    }


def _build_split_values(workload: Workload, slot_count: int) -> list[Settings]:
    job_input = workload.input
    if job_input.split_strategy == "fixed":
        return []
    if job_input.split_strategy == "combined":
        split_bytes = min(workload.settings["split_max"], job_input.total_bytes)
        sizes = [max(int(split_bytes * factor), MB) for factor in _COMBINED_SPLIT_FACTORS]
        return _list_values("split_max", *sizes)
    return [*_build_split_sizes(workload), *_build_combined_splits(workload, slot_count)]


def _build_split_sizes(workload: Workload) -> list[Settings]:
    """Return split sizes that each give another map count, or more equal maps."""
    job_input = workload.input
    largest_file_bytes = job_input.files[0].size
    current_bytes = job_input.compute_split_size(workload.settings)
    map_counts = {int(job_input.compute_splits(workload.settings)[1].sum())}
    values: list[Settings] = []
    for factor in _SPLIT_FACTORS:
        size = current_bytes * factor
        # A few equal splits finish sooner than whole blocks and a small remainder.
        if largest_file_bytes < 16 * size:
            size = largest_file_bytes / max(round(largest_file_bytes / size), 1)
        size = math.ceil(size / MB) * MB
        changes = {"split_min": size} if size > current_bytes else {"split_max": size}
        split_sizes, counts, _ = job_input.compute_splits({**workload.settings, **changes})
        map_count = int(counts.sum())
        longest_split_bytes = min(current_bytes, largest_file_bytes)
        is_more_equal = factor < 1.5 and split_sizes[0] < 0.9 * longest_split_bytes
        if size >= _MIN_SPLIT_BYTES and (is_more_equal or map_count not in map_counts):
            map_counts.add(map_count)
            values.append(changes)
    return values


def _build_combined_splits(workload: Workload, slot_count: int) -> list[Settings]:
    """Return settings under which small files share a map."""
    job_input = workload.input
    total_bytes = job_input.total_bytes
    has_small_files = total_bytes / job_input.file_count < job_input.block_bytes / 2
    if job_input.split_strategy != "new" or not has_small_files:
        return []
    block_count = math.ceil(total_bytes / job_input.block_bytes)
    map_counts = {1, 2, 4, slot_count, 2 * slot_count, max(block_count, 1)}
    max_split_bytes = _MAX_COMBINED_SPLIT_BLOCKS * job_input.block_bytes
    return [
        {"combine_files": True, "split_max": math.ceil(0.99 * total_bytes / map_count)}
        for map_count in sorted(map_counts)
        if map_count < job_input.file_count and total_bytes / map_count <= max_split_bytes
    ]


def _build_container_values(workload: Workload, cluster: Cluster, role: Role) -> list[Settings]:
    """Return the sizes that the scheduler grants exactly, each with its heap."""
    get_granted_mb = cluster.scheduler.get_granted_mb
    current_mb = get_granted_mb(workload.settings[f"{role}_memory_mb"])
    # Smaller containers run more tasks at once, which a database must not get.
    min_container_mb = current_mb if workload.loads_database else 0
    min_heap_mb = jvm.get_min_heap_mb(get_jvm_options(workload.conf, role))
    if has_opaque_jvm_options(workload.conf, role):  # they may hold an -Xms
        min_heap_mb = max(min_heap_mb, workload.settings[f"{role}_heap_mb"])
    sizes_mb = {get_granted_mb(int(current_mb * factor)) for factor in _CONTAINER_FACTORS}
    values: list[Settings] = []
    for container_mb in sorted(sizes_mb):
        heap_mb = math.ceil(container_mb * DEFAULT_HEAP_RATIO + 1e-6)
        fits = min_container_mb <= container_mb <= cluster.largest_container_mb
        if fits and heap_mb >= min_heap_mb:
            values.append({f"{role}_memory_mb": container_mb, f"{role}_heap_mb": heap_mb})
    return values


def _build_uber_values(workloads: Sequence[Workload]) -> list[Settings]:
    """Return uber mode under the job's limits, and under limits raised to fit every job."""
    settings = workloads[0].settings
    map_count = max(int(job.input.compute_splits(job.settings)[1].sum()) for job in workloads)
    values: list[Settings] = [{"uber": True}]
    if map_count <= _MAX_UBER_MAP_COUNT:
        input_bytes = max(workload.input.total_bytes for workload in workloads)
        max_bytes = math.ceil(1.1 * input_bytes / MB) * MB
        values.append(
            {
                "uber": True,
                "uber_maps": max(map_count, settings["uber_maps"]),
                "uber_bytes": max(max_bytes, settings["uber_bytes"]),
            }
        )
    return values
