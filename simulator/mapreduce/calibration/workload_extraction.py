"""Reads a job's workload from its counters. Nothing here is fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simulator.errors import HistoryError
from simulator.hadoop.application import SUCCEEDED
from simulator.hadoop.conf_values import Conf, get_block_size, get_typed_value
from simulator.hadoop.failures import Role
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import (
    get_effective_settings,
    get_input_format,
    infer_hadoop_version,
    uses_new_api,
)
from simulator.hadoop.mapreduce.parameters import TASK_ROLES
from simulator.hadoop.mapreduce.peak_memory import (
    find_killed_roles,
    get_attempt_memory,
    get_peak_memory,
)
from simulator.hadoop.mapreduce.records import JobRun, TaskAttempt
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.calibration.cluster_inference import get_observed_node_mb
from simulator.mapreduce.dataflow.map_flow import count_records_per_spill
from simulator.mapreduce.dataflow.splits import SplitRead, SplitStrategy, infer_input
from simulator.mapreduce.workload import MemoryPeaks, Workload
from simulator.modelling.batch import Array
from simulator.units import MB

# Parts of the names of input formats that ignore the split size.
_FIXED_SPLIT_FORMATS = (
    "NLineInput",
    "RangeInput",
    "DBInput",
    "TableInput",
    "UniformSize",
    "Dynamic",
    "PigInput",
)
_MIN_NATIVE_MB = 120  # classes, compiled code and thread stacks
_MIN_SIMILAR_MAP_COUNT = 4  # fewer show nothing of how maps vary


class _CombinerPoint(NamedTuple):
    input_records: float
    output_records: float


def extract_workload(runs: Sequence[JobRun]) -> Workload:
    """Return the workload of `runs[0]`. Other runs add their memory peaks and combiner ratios.

    Raises:
        HistoryError: `runs[0]` did not do all its work, or lacks the counters that a model needs.
    """
    job = runs[0]
    _require_counters(job)
    maps = job.get_successful_attempts(Role.MAP)
    reducers = job.get_successful_attempts(Role.REDUCE)
    conf = {**job.conf, "mapreduce.job.reduces": str(len(reducers))}
    if not job.conf:
        conf["mapreduce.job.ubertask.enable"] = str(job.uber)
    conf.pop("mapreduce.job.maps", None)  # submission overwrote the hint with the count
    settings = get_effective_settings(conf)
    reads = [_get_split_read(attempt) for attempt in maps]
    file_count = get_typed_value(conf, keys.INPUT_FILES, 0) or None
    map_records = get_counter_values(maps, "MAP_OUTPUT_RECORDS").sum()
    map_bytes = get_counter_values(maps, "MAP_OUTPUT_BYTES").sum()
    group_count = get_counter_values(reducers, "REDUCE_INPUT_GROUPS").sum()
    record_bytes = map_bytes / max(map_records, 1)
    combiner = _build_combiner_curve(runs, map_records, record_bytes, group_count)
    map_spread, slowest_map = _measure_map_variation(maps, reads)
    is_remote = [attempt.locality in ("RACK_LOCAL", "OFF_SWITCH") for attempt in maps]
    return Workload(
        conf=conf,
        input=infer_input(
            reads, file_count, get_block_size(conf), _get_split_strategy(conf), settings
        ),
        input_records=get_counter_values(maps, "MAP_INPUT_RECORDS").sum(),
        map_records=map_records,
        map_bytes=map_bytes,
        groups=group_count,
        output_bytes=sum(_get_file_bytes(attempt, "WRITTEN") for attempt in reducers or maps),
        peaks={role: _extract_peaks(runs, settings, role) for role in TASK_ROLES},
        combiner=combiner if reducers else (),
        heaviest_key_share=_estimate_heaviest_key_share(reducers),
        map_spread=map_spread,
        slowest_map=slowest_map,
        remote_share=float(np.mean(is_remote)),
        default_collector=_infer_default_collector(job),
        pinned=job.pinned,
        observed_node_mb=get_observed_node_mb(job),
        missing_data=_list_missing_data(job),
        killed_roles=frozenset().union(*map(find_killed_roles, runs)),
        file_systems=_find_file_systems(job),
    )


def get_counter_values(attempts: Sequence[TaskAttempt], name: str) -> Array:
    """Return the counter `name` of each attempt. Hadoop leaves out a counter that stays at 0."""
    return np.array([attempt.counters.get(name, 0) for attempt in attempts], dtype=float)


def get_input_bytes(job: JobRun) -> int:
    """Return the bytes that the successful maps of `job` read."""
    maps = job.get_successful_attempts(Role.MAP)
    return sum(_get_file_bytes(attempt, "READ") for attempt in maps)


def _require_counters(job: JobRun) -> None:
    maps = job.get_successful_attempts(Role.MAP)
    reducers = job.get_successful_attempts(Role.REDUCE)
    if not job.complete:
        outcome = "dropped tasks" if job.state == SUCCEEDED else f"ended {job.state}"
        raise HistoryError(f"{job.job_id} {outcome}; a model needs a run that did all its work")
    if not maps:
        raise HistoryError(f"{job.job_id} had no input and ran no map; there is nothing to model")
    if blank_count := sum(not attempt.counters for attempt in (*maps, *reducers)):
        raise HistoryError(f"{job.job_id} has no counters for {blank_count} of its tasks")
    required_counters = ["MAP_INPUT_RECORDS"]
    if reducers:
        required_counters += ["MAP_OUTPUT_RECORDS", "MAP_OUTPUT_BYTES"]
    for name in required_counters:
        if not any(name in attempt.counters for attempt in maps):
            raise HistoryError(f"{job.job_id} has no {name} counter, which the model needs")


def _list_missing_data(job: JobRun) -> tuple[str, ...]:
    maps = job.get_successful_attempts(Role.MAP)
    reducers = job.get_successful_attempts(Role.REDUCE)

    def has_counter(attempts: Sequence[TaskAttempt], suffix: str) -> bool:
        return any(name.endswith(suffix) for attempt in attempts for name in attempt.counters)

    is_present = {
        "configuration": bool(job.conf),
        "CPU time": get_counter_values(maps, "CPU_MILLISECONDS").any(),
        "input size": has_counter(maps, "BYTES_READ"),
        "output size": has_counter(reducers or maps, "BYTES_WRITTEN"),
        "reducers' input": not reducers or has_counter(reducers, "REDUCE_INPUT_RECORDS"),
    }
    return tuple(name for name, present in is_present.items() if not present)


def _get_file_bytes(attempt: TaskAttempt, direction: str) -> int:
    """Return the bytes of job input (`direction` "READ") or of job output ("WRITTEN")."""
    counters = attempt.counters
    if format_bytes := counters.get(f"BYTES_{direction}"):
        return format_bytes
    # A format that does not count its bytes still shows in the shared file systems' counters.
    shared_bytes = sum(
        value
        for name, value in counters.items()
        if name.endswith(f"_BYTES_{direction}") and not name.startswith("FILE_")
    )
    split_metadata_bytes = counters.get("SPLIT_RAW_BYTES", 0) if direction == "READ" else 0
    return max(shared_bytes - split_metadata_bytes, 0)


def _find_file_systems(job: JobRun) -> frozenset[str]:
    """Return the schemes of the file systems that tasks used. Each has its own counters."""
    names = set(job.counters).union(*(attempt.counters for attempt in job.attempts))
    return frozenset(
        name.removesuffix(suffix).lower()
        for name in names
        for suffix in ("_BYTES_READ", "_BYTES_WRITTEN", "_WRITE_OPS")
        if name.endswith(suffix)
    )


def _get_split_read(attempt: TaskAttempt) -> SplitRead:
    return SplitRead(
        _get_file_bytes(attempt, "READ"),
        attempt.counters.get("SPLIT_RAW_BYTES", 0),
        attempt.counters.get("MAP_OUTPUT_RECORDS", 0),
    )


def _get_split_strategy(conf: Conf) -> SplitStrategy:
    input_format = get_input_format(conf)
    if "Combine" in input_format:
        return "combined"
    if any(name in input_format for name in _FIXED_SPLIT_FORMATS):
        return "fixed"
    return "new" if uses_new_api(conf) else "old"


def _build_combiner_curve(
    runs: Sequence[JobRun], map_records: float, record_bytes: float, group_count: float
) -> tuple[tuple[float, float], ...]:
    """Return the combiner's (input records, output records) in ascending order, if it ran."""
    points = [point for job in runs for point in _extract_combiner_points(job, record_bytes)]
    if not points:
        return ()
    if group_count:  # combining all the map output at once would leave one record for each key
        points.append(_CombinerPoint(map_records, group_count))
    curve: list[tuple[float, float]] = []
    for input_records, output_records in sorted(points):
        previous_input, previous_output = curve[-1] if curve else (0, 1)
        # Points that are close together would give a slope of noise.
        if not curve or input_records > 1.5 * previous_input:
            curve.append((input_records, min(max(output_records, previous_output), input_records)))
    return tuple(curve)


def _extract_combiner_points(job: JobRun, record_bytes: float) -> list[_CombinerPoint]:
    """Return what the combiner did to one spill of the largest map, and in its final merge."""
    maps = job.get_successful_attempts(Role.MAP)
    counters = max(maps, key=lambda attempt: attempt.counters.get("MAP_OUTPUT_RECORDS", 0)).counters
    map_records = counters.get("MAP_OUTPUT_RECORDS", 0)
    combine_input = counters.get("COMBINE_INPUT_RECORDS", 0)
    combine_output = counters.get("COMBINE_OUTPUT_RECORDS", 0)
    if not (combine_input and combine_output):
        return []
    settings = get_effective_settings(job.conf)
    records_per_spill = float(
        count_records_per_spill(settings["sort_mb"], settings["spill_percent"], record_bytes)
    )
    spill_count = max(map_records / records_per_spill, 1)
    combined_in_merge = combine_input > map_records
    spilled_records = combine_input - map_records if combined_in_merge else combine_output
    # A partly filled last spill leaves more than its share of a full one.
    exponent = np.log(spilled_records / spill_count + 1) / np.log(map_records / spill_count + 1)
    full_spill_count = spill_count // 1 + (spill_count % 1) ** (exponent**2)
    points = [_CombinerPoint(map_records / spill_count, spilled_records / full_spill_count)]
    if combined_in_merge:
        points.append(_CombinerPoint(map_records, combine_output - spilled_records))
    return points


def _estimate_heaviest_key_share(reducers: Sequence[TaskAttempt]) -> float:
    records = get_counter_values(reducers, "REDUCE_INPUT_RECORDS")
    if len(records) < 2 or not records.sum():
        return 0.0
    excess = records.max() / records.sum() * len(records) - 1  # over the mean, as a share of it
    return float(max(excess, 0) / (len(records) - 1))


def _measure_map_variation(
    maps: Sequence[TaskAttempt], reads: Sequence[SplitRead]
) -> tuple[float, float]:
    """Return how maps of similar size differ, for each byte.

    The first value is the deviation of the log of their durations, which nodes and chance decide.
    The second is the highest CPU time over the median, which their data decide.
    """
    sizes = np.array([read.size for read in reads], dtype=float)
    is_similar = sizes >= 0.8 * np.median(sizes[sizes >= sizes.max() / 2])
    if is_similar.sum() < _MIN_SIMILAR_MAP_COUNT:
        return 0.0, 1.0
    relative_sizes = (sizes[is_similar] + 1) / (np.median(sizes[is_similar]) + 1)
    durations_s = np.array([attempt.duration_s + 0.01 for attempt in maps])[is_similar]
    cpu_ms = (get_counter_values(maps, "CPU_MILLISECONDS")[is_similar] + 1) / relative_sizes
    spread = np.log(durations_s / relative_sizes).std()
    return float(spread), float(max(cpu_ms.max() / np.median(cpu_ms), 1))


def _infer_default_collector(job: JobRun) -> str:
    """Return Parallel for Java 8, and for later ones G1, whose heap is always whole megabytes."""
    is_default = get_effective_settings(job.conf)["map_collector"] == "default"
    has_partial_mb = (get_counter_values(job.attempts, "COMMITTED_HEAP_BYTES") % MB).any()
    is_java_8 = infer_hadoop_version(job.conf) < (3,) or (is_default and has_partial_mb)
    return "parallel" if is_java_8 else "g1"


def _have_same_settings(first: JobRun, second: JobRun) -> bool:
    task_counts = {"maps_hint": 0, "reduces": 0}  # these follow the input
    first_settings = get_effective_settings(first.conf) | task_counts
    return first_settings == get_effective_settings(second.conf) | task_counts


def _extract_peaks(runs: Sequence[JobRun], settings: Settings, role: Role) -> MemoryPeaks:
    """Return the peaks of `role` over the runs that had the settings of `runs[0]`."""
    similar_runs = [runs[0], *(job for job in runs[1:] if _have_same_settings(job, runs[0]))]
    attempts = [attempt for job in similar_runs for attempt in job.attempts if attempt.kind == role]
    usages = np.array([get_attempt_memory(attempt) for attempt in attempts]).reshape(-1, 3)
    heap_mb, physical_mb, virtual_mb = usages.T
    if not (heap_mb.any() and physical_mb.any()):
        max_heap_mb = settings[f"{role}_heap_mb"]
        container_mb = settings[f"{role}_memory_mb"]
        native_mb = max(container_mb - max_heap_mb, _MIN_NATIVE_MB)
        return MemoryPeaks(max_heap_mb, container_mb, native_mb, 0, is_true_peak=False)
    return MemoryPeaks(
        heap=float(heap_mb.max()),
        physical=float(physical_mb.max()),
        native=max(float((physical_mb - heap_mb).max()), _MIN_NATIVE_MB),
        virtual=float(virtual_mb.max()),
        is_true_peak=any(get_peak_memory(job, role) for job in similar_runs),
    )
