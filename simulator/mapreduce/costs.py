"""What each task needs of a core, a disk and the network. Axes: task class, rates, settings."""

from typing import NamedTuple

import numpy as np

from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.mapreduce.containers import G1, PARALLEL
from simulator.mapreduce.dataflow.job_flow import Dataflow
from simulator.mapreduce.dataflow.map_flow import METADATA_BYTES, MapFlow, get_stored_bytes
from simulator.mapreduce.dataflow.reduce_flow import ReduceFlow
from simulator.mapreduce.priors import NANO, Rates
from simulator.mapreduce.workload import Workload
from simulator.modelling.batch import Array, Batch
from simulator.units import MB

# For each codec: its ratio on typical data, then its CPU as multiples of Snappy's and of zlib's.
_CODECS = {
    "zlib": (0.3, 0, 1),
    "gzip": (0.3, 0, 1),
    "bzip2": (0.25, 0, 4),
    "snappy": (0.45, 1, 0),
    "lz4": (0.45, 1, 0),
    "zstd": (0.3, 3, 0),
    "lzo": (0.45, 1.2, 0),
    "other": (0.4, 2, 0),
}
_CODEC_TABLE = np.array([_CODECS[name] for name in PARAMETERS["codec"].choices]).T
_DECOMPRESSION_SHARE = 0.25  # of the CPU that compression takes
_CPU_CACHE_MB = 8
_MIN_USER_CPU_PER_FILE = 0.02  # so that code which computes on little data can be fitted
_STREAMING_THREADS = 1.3  # a streaming script works while its JVM feeds and drains it
_JVM_START_GC_SHARE = 0.03
_UBER_PAGE_FAULT_SHARE = 0.2  # one JVM reuses its pages for each map's sort buffer
_UBER_TASK_SETUP_SHARE = 0.5


class TaskCost(NamedTuple):
    """The cost of one task, in seconds of CPU unless a name or comment says otherwise."""

    jvm_start: Array  # and the daemons' CPU to serve its data; outside CPU_MILLISECONDS
    warm_up: Array
    processing: Array  # user code and `framework`
    gc: Array  # within `jvm_start` and `processing`
    idle_s: Array  # that user code spends off the CPU
    uncontended_s: Array  # the task's duration on an idle node
    startup_s: Array  # the part of that before its first record or fetch
    fetching_s: Array  # until a reducer has its input, on an idle node
    merging: Array  # after a map's last record, or before a reducer's first
    disk_bytes: Array
    framework: Array  # sorting, spilling, merging and codecs

    @property
    def reported_cpu(self) -> Array:
        """What CPU_MILLISECONDS counts."""
        return np.asarray(self.warm_up + self.processing)


class Compression(NamedTuple):
    ratio: Array  # compressed over uncompressed bytes of map output
    cpu_per_byte: Array


class _JvmCost(NamedTuple):
    start: Array
    warm_up: Array
    time_factor: Array  # of processing, in this JVM on these nodes
    gc: Array


def compute_compression(settings: Batch, rates: Rates) -> Compression:
    typical_ratio, fast_multiple, zlib_multiple = _CODEC_TABLE[:, settings["codec"].astype(int)]
    enabled = settings["compress"]
    cpu = fast_multiple * rates["fast_codec_cpu"] + zlib_multiple * rates["zlib_cpu"]
    ratio = np.exp(enabled * np.log(typical_ratio) * rates["compression_exponent"])
    return Compression(ratio, enabled * cpu)


def scale_factor(weight: Array, factor: Array) -> Array:
    """Return 1 where `weight` is 0, `factor` where it is 1, and a linear mix between."""
    return np.asarray(1 + weight * (factor - 1))


def _compute_file_cpu_per_byte(settings: Batch, rates: Rates) -> Array:
    return np.asarray(rates["byte_cpu"] + rates["syscall_cpu"] * 4096 / settings["io_buffer"])


def _compute_free_heap_mb(settings: Batch, kind: str) -> Array:
    sort_buffer_mb = settings["sort_mb"] * (settings["reduces"] > 0) if kind == "map" else 0
    return np.asarray(np.maximum(settings[f"{kind}_heap_mb"] - sort_buffer_mb, 16))


def _compute_jvm_cost(
    workload: Workload, flow: Dataflow, rates: Rates, kind: str, user: Array, framework: Array
) -> _JvmCost:
    """Return the JVM's own costs for tasks with `user` and `framework` CPU on a reference core."""
    settings = flow.settings
    has_own_jvm = ~flow.uber
    c1_only = settings[f"{kind}_quick_jit"]
    collector = settings[f"{kind}_collector"]
    uses_g1 = collector == G1
    processing = user + framework
    # The JVM's flags have no effect on a streaming script.
    java_share = 1 - workload.streams * rates["script_share"] * user / (processing + NANO)
    tasks_per_jvm = np.where(has_own_jvm, 1, flow.map_count.sum(axis=0) + settings["reduces"])
    jvm_cpu = processing * (tasks_per_jvm * java_share)
    compiled_share = jvm_cpu / (jvm_cpu + rates["jit_midpoint_cpu"])
    flags_factor = (
        scale_factor(c1_only * compiled_share, rates["c1_processing_factor"])
        * scale_factor(uses_g1, rates["g1_processing_factor"])
        * scale_factor(collector == PARALLEL, rates["parallel_processing_factor"])
    )
    time_factor = rates["cpu_time_factor"] * scale_factor(java_share, flags_factor)
    gc_share = rates["gc_share"] * (
        _compute_free_heap_mb(workload.settings, kind) / _compute_free_heap_mb(settings, kind)
    )
    start = (
        rates["jvm_start_cpu"]
        * rates["cpu_time_factor"]
        * has_own_jvm
        * scale_factor(c1_only, rates["c1_start_factor"])
        * scale_factor(uses_g1, rates["g1_start_factor"])
    )
    setup = rates["task_setup_cpu"] * np.where(has_own_jvm, 1, _UBER_TASK_SETUP_SHARE)
    warm_up = (setup + rates["jit_cpu"] * compiled_share) / tasks_per_jvm
    warm_up_factor = rates["cpu_time_factor"] * scale_factor(c1_only, rates["c1_warm_up_factor"])
    return _JvmCost(
        start=start,
        warm_up=warm_up * warm_up_factor,
        time_factor=time_factor * (1 + gc_share),
        gc=processing * time_factor * gc_share + start * _JVM_START_GC_SHARE,
    )


class _SortCost(NamedTuple):
    """One map's CPU for sorting and writing its output, on a reference core."""

    full_spill: Array
    last_spill: Array
    merge: Array


def _compute_sort_cost(
    workload: Workload, flow: Dataflow, maps: MapFlow, rates: Rates, compression: Compression
) -> _SortCost:
    settings = flow.settings
    sorts = settings["reduces"] > 0

    def count_comparisons(record_count: Array) -> Array:
        # Quicksort stops at runs of equal keys, of which a combiner's input has many.
        depth = np.log2(workload.count_combined_records(record_count) + 1)
        cache_multiple = record_count * (
            (workload.record_bytes + METADATA_BYTES) / MB / _CPU_CACHE_MB
        )
        miss_overhead = rates["cache_miss_overhead"] * np.log2(1 + cache_multiple)
        return np.asarray(sorts * record_count * depth * (1 + miss_overhead))

    # These are for one record.
    stored_bytes = get_stored_bytes(workload.record_bytes)
    file_cpu = compression.ratio * _compute_file_cpu_per_byte(settings, rates)
    move_cpu = rates["record_cpu"] + stored_bytes * file_cpu
    write_cpu = sorts * (move_cpu + stored_bytes * compression.cpu_per_byte)
    read_cpu = move_cpu + stored_bytes * _DECOMPRESSION_SHARE * compression.cpu_per_byte
    compare_cpu = rates["compare_cpu"]
    emit_cpu = sorts * maps.first_written / np.maximum(flow.map_records[:, None], 1) * write_cpu

    def compute_spill_cpu(record_count: Array) -> Array:
        return np.asarray(count_comparisons(record_count) * compare_cpu + record_count * emit_cpu)

    merge_depth = np.log2(np.minimum(maps.spills, settings["sort_factor"]))
    segment_count = maps.spills * (settings["reduces"] * (1 + settings["compress"]))
    merge = sorts * (
        maps.merged * (read_cpu + merge_depth * compare_cpu)
        + (maps.spilled - maps.first_written) * write_cpu
        + segment_count * rates["segment_cpu"]
    )
    return _SortCost(
        full_spill=compute_spill_cpu(maps.per_spill) + rates["spill_cpu"],
        last_spill=compute_spill_cpu(maps.last_spill),
        merge=merge,
    )


def compute_map_cost(
    workload: Workload, flow: Dataflow, rates: Rates, compression: Compression
) -> TaskCost:
    settings = flow.settings
    sorts = settings["reduces"] > 0
    maps = MapFlow(*(field[..., None, :] for field in flow.maps))
    record_count = np.maximum(flow.map_records[:, None], 1)
    job_reference_ns = (
        5 * workload.input.total_bytes + 200 * workload.input_records + 100 * workload.map_records
    )
    job_reference_s = job_reference_ns * NANO + _MIN_USER_CPU_PER_FILE * workload.input.file_count
    reference_s = job_reference_s * flow.map_share[:, None]
    reference_s[0] *= workload.slowest_map
    user = reference_s * rates["map_cpu"]
    idle_s = reference_s * rates["map_wait"]

    sort = _compute_sort_cost(workload, flow, maps, rates, compression)
    full_spill_count = sorts * (maps.spills - 1)
    page_faults = sorts * settings["sort_mb"] * rates["page_fault_cpu"]
    page_faults = page_faults * np.where(flow.uber, _UBER_PAGE_FAULT_SHARE, 1)
    framework = full_spill_count * sort.full_spill + sort.last_spill + sort.merge + page_faults
    processing = user + framework

    # While a spill is written, the mapper fills what is left of the buffer.
    spare_records = np.minimum(1 / settings["spill_percent"] - 1, 1) * maps.per_spill
    overlap = full_spill_count * np.minimum(sort.full_spill, user * (spare_records / record_count))
    # The last spill waits for the one before it, if that is still being written.
    unfinished = np.maximum(sort.full_spill - user * (maps.last_spill / record_count), 0)
    spill_wait = (full_spill_count > 0) * (maps.last_spill < spare_records) * unfinished

    jvm = _compute_jvm_cost(workload, flow, rates, "map", user, framework)
    user_threads = rates["map_threads"] * (_STREAMING_THREADS if workload.streams else 1)
    critical_path = user / user_threads + framework - overlap
    startup_s = (jvm.start + jvm.warm_up) / rates["jvm_start_threads"]
    serving = flow.map_input[:, None] * (rates["serve_cpu"] * rates["cpu_time_factor"])
    disk_bytes_per_record = get_stored_bytes(workload.record_bytes) * compression.ratio
    return TaskCost(
        jvm_start=jvm.start + serving,
        warm_up=jvm.warm_up,
        processing=processing * jvm.time_factor,
        gc=jvm.gc,
        idle_s=idle_s,
        uncontended_s=startup_s + critical_path * jvm.time_factor + idle_s,
        startup_s=startup_s,
        fetching_s=np.zeros(1),
        merging=(sort.last_spill + sort.merge + spill_wait) * _get_merge_factor(jvm, processing),
        disk_bytes=sorts * (maps.merged + maps.spilled) * disk_bytes_per_record,
        framework=framework * jvm.time_factor,
    )


def compute_reduce_cost(
    workload: Workload, flow: Dataflow, rates: Rates, compression: Compression
) -> TaskCost:
    shuffle = ReduceFlow(*(field[:, None] for field in flow.reduces))
    stored_bytes = get_stored_bytes(workload.record_bytes)
    share = flow.reduce_share[:, None]
    output_bytes = workload.output_bytes * share
    reference_ns = 200 * shuffle.reduced / stored_bytes + 2 * output_bytes
    reference_s = reference_ns * NANO + _MIN_USER_CPU_PER_FILE * share
    user = reference_s * rates["reduce_cpu"]
    idle_s = reference_s * rates["reduce_wait"]

    # These are for one uncompressed byte.
    file_cpu = compression.ratio * _compute_file_cpu_per_byte(flow.settings, rates)
    merge_depth = np.log2(flow.map_count.sum(axis=0) + 1)
    merge_cpu = (rates["record_cpu"] + merge_depth * rates["compare_cpu"]) / stored_bytes
    merge_cpu = merge_cpu * rates["reduce_merge_factor"]
    write_cpu = file_cpu + compression.cpu_per_byte + merge_cpu
    decompress_cpu = _DECOMPRESSION_SHARE * compression.cpu_per_byte
    deserialize_cpu = rates["read_back_cpu"] * rates["reduce_merge_factor"] / stored_bytes
    read_cpu = file_cpu + decompress_cpu + deserialize_cpu

    fetching = (
        shuffle.total * (compression.ratio * rates["fetch_cpu"])
        + shuffle.direct * file_cpu
        + (shuffle.total - shuffle.direct) * decompress_cpu
        + shuffle.merged_early * write_cpu
    )
    merging = (shuffle.evicted + shuffle.rewritten) * write_cpu
    framework = fetching + merging + shuffle.read_back * read_cpu + shuffle.reduced * merge_cpu
    processing = user + framework

    jvm = _compute_jvm_cost(workload, flow, rates, "reduce", user, framework)
    threads = rates["jvm_start_threads"]
    startup_s = (jvm.start + jvm.warm_up / 2) / threads
    served_bytes = shuffle.total * compression.ratio + 2 * output_bytes
    return TaskCost(
        jvm_start=jvm.start + served_bytes * (rates["serve_cpu"] * rates["cpu_time_factor"]),
        warm_up=jvm.warm_up,
        processing=processing * jvm.time_factor,
        gc=jvm.gc,
        idle_s=idle_s,
        uncontended_s=(jvm.start + jvm.warm_up) / threads + processing * jvm.time_factor + idle_s,
        startup_s=startup_s,
        fetching_s=startup_s + fetching * jvm.time_factor,
        merging=merging * _get_merge_factor(jvm, processing),
        disk_bytes=2 * shuffle.read_back * compression.ratio,
        framework=framework * jvm.time_factor,
    )


def _get_merge_factor(jvm: _JvmCost, processing: Array) -> Array:
    """Return the time factor of merging, which carries its share of half the warm-up."""
    return np.asarray(jvm.time_factor + jvm.warm_up / (processing + NANO) / 2)
