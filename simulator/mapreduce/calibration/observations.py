"""The measurements of a real run that the model is fitted to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simulator.hadoop.mapreduce.records import MAP, REDUCE, JobRun, TaskAttempt
from simulator.mapreduce.calibration.workload_extraction import get_counter_values
from simulator.mapreduce.timeline import PHASE_NAMES, Timeline
from simulator.modelling.batch import Array


class Tolerance(NamedTuple):
    """The expected error of a good model."""

    relative: float
    absolute: float  # in the measurement's unit


# By field of Timeline.
TOLERANCES = {
    "submission": Tolerance(0.1, 0.5),
    "setup": Tolerance(0.08, 0.1),
    "allocation": Tolerance(0.1, 0.25),
    "maps": Tolerance(0.03, 0.3),
    "reduces": Tolerance(0.05, 0.5),
    "commit": Tolerance(0.1, 0.05),
    "map_busy_s": Tolerance(0.07, 0.3),
    "map_cpu_s": Tolerance(0.05, 0.2),
    "map_gc_s": Tolerance(0.4, 0.3),
    "map_sorting_s": Tolerance(0.25, 0.3),
    "reduce_cpu_s": Tolerance(0.1, 0.3),
    "reduce_merging_s": Tolerance(0.15, 0.2),
    "reduce_working_s": Tolerance(0.12, 0.4),
    "shuffle_bytes": Tolerance(0.1, 1000),
}
_CORRELATION_FACTOR = 1.5  # the errors are not independent, so each counts for less
_TYPICAL_STARTUP_S = 4  # the setup and allocation phases together
_RELATIVE, _ABSOLUTE = np.array(list(TOLERANCES.values())).T


def _standardize(values: Array) -> Array:
    """Return `values` on a scale where each tolerance is 1: linear near 0, logarithmic beyond."""
    logs = np.log(np.maximum(values, 0) + _ABSOLUTE / _RELATIVE)
    return np.asarray(logs / (_RELATIVE * _CORRELATION_FACTOR))


def get_simulated_measurements(timeline: Timeline) -> Array:
    """Return standardized measurements. Axes: rates, settings, measurement."""
    values = np.broadcast_arrays(*(getattr(timeline, name) for name in TOLERANCES))
    return _standardize(np.stack(values, axis=-1))


def get_observed_measurements(run: JobRun) -> Array:
    """Return standardized measurements, with NaN for those that the history lacks."""
    maps = run.get_successful_attempts(MAP)
    reducers = run.get_successful_attempts(REDUCE)
    sorting_maps = maps if reducers else []
    measurements = _measure_phases(run, maps, reducers) | {
        "map_busy_s": sum(task.duration_s for task in maps),
        "map_cpu_s": _sum_counter(maps, "CPU_MILLISECONDS") / 1000,
        "map_gc_s": _sum_counter(maps, "GC_TIME_MILLIS") / 1000,
        "map_sorting_s": _sum_intervals_s([(t.input_done_ms, t.finish_ms) for t in sorting_maps]),
        "reduce_cpu_s": _sum_counter(reducers, "CPU_MILLISECONDS") / 1000,
        "reduce_merging_s": _sum_intervals_s(
            [(task.input_done_ms, task.merge_done_ms) for task in reducers]
        ),
        "reduce_working_s": _sum_intervals_s(
            [(task.input_done_ms, task.finish_ms) for task in reducers]
        ),
        "shuffle_bytes": _sum_counter(maps, "MAP_OUTPUT_MATERIALIZED_BYTES"),
    }
    return _standardize(np.array([measurements[name] for name in TOLERANCES]))


def _measure_phases(
    run: JobRun, maps: Sequence[TaskAttempt], reducers: Sequence[TaskAttempt]
) -> dict[str, float]:
    boundaries_ms = [
        run.submit_ms,
        run.am_start_ms,
        run.launch_ms,
        min(attempt.start_ms for attempt in run.attempts if attempt.kind == MAP),
        max(task.finish_ms for task in maps),
        max(task.finish_ms for task in (*maps, *reducers)),
        run.finish_ms,
    ]
    boundaries_s = np.array(boundaries_ms, dtype=float) / 1000
    phases = dict(zip(PHASE_NAMES, np.diff(boundaries_s), strict=True))
    if run.am_start_ms is None or run.launch_ms is None:
        phases["submission"] = boundaries_s[3] - boundaries_s[0] - _TYPICAL_STARTUP_S
    return phases


def _sum_counter(tasks: Sequence[TaskAttempt], name: str) -> float:
    return float(get_counter_values(tasks, name).sum()) or np.nan


def _sum_intervals_s(intervals_ms: Sequence[tuple[int | None, int | None]]) -> float:
    """Return the total length of (start, end) pairs, or NaN if there is none or an end is None."""
    if not intervals_ms:
        return np.nan
    starts, ends = np.array(intervals_ms, dtype=float).T
    return float(np.maximum(ends - starts, 0).sum() / 1000)
