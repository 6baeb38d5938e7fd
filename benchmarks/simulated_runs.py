"""Synthetic job histories from the simulator, for benchmarks and tests that need many runs."""

import heapq
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from simulator.hadoop.application import SUCCEEDED
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from simulator.hadoop.mapreduce.records import MAP, REDUCE, JobRun, TaskAttempt
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.calibration.observations import TOLERANCES
from simulator.mapreduce.containers import count_slots
from simulator.mapreduce.dataflow.job_flow import compute_dataflow
from simulator.mapreduce.dataflow.map_flow import compute_map_flow, get_stored_bytes
from simulator.mapreduce.model import Profile
from simulator.mapreduce.settings_batch import build_batch
from simulator.mapreduce.timeline import PHASE_NAMES
from simulator.mapreduce.workload import Workload
from simulator.units import MB

_INPUT_FORMATS = {"combined": "CombineHiveInputFormat", "fixed": "NLineInputFormat"}


class _Task(NamedTuple):
    duration_s: float
    after_input_s: float
    after_merge_s: float
    counters: dict[str, int]


def simulate_run(
    profile: Profile,
    cluster: Cluster,
    settings: Mapping[str, str],
    job_id: str = "job_1_0001",
    submit_ms: int = 0,
    slowdown: float = 1,
    queued_s: float = 0,
    starved_s: float = 0,
) -> JobRun:
    """Return a run under the Hadoop keys `settings`, with every measurement that fitting reads.

    `slowdown` multiplies all its times. `queued_s` passes before the ApplicationMaster starts, and
    `starved_s` before the first map gets a container.
    """
    workload = profile.workload
    conf = _build_conf(workload, cluster, settings)
    effective = get_effective_settings(conf)
    flow = compute_dataflow(workload, build_batch([effective]))
    timeline = profile.simulate(cluster, flow).times
    totals = {name: slowdown * float(np.ravel(getattr(timeline, name))[0]) for name in TOLERANCES}
    totals["shuffle_bytes"] /= slowdown
    totals["submission"] += queued_s
    totals["allocation"] += starved_s
    ends_ms = (submit_ms + 1000 * np.cumsum([totals[name] for name in PHASE_NAMES])).astype(int)
    am_start_ms, launch_ms, first_map_ms, last_map_ms, last_task_ms, finish_ms = ends_ms.tolist()

    maps = _build_maps(workload, effective, totals)
    reduces = _build_reduces(workload, effective["reduces"], flow.reduce_share[:, 0], totals)
    attempts = []
    for kind, tasks, interval_ms in (
        (MAP, maps, (first_map_ms, last_map_ms)),
        (REDUCE, reduces, (last_map_ms, last_task_ms)),
    ):
        slot_count = int(count_slots(cluster, flow.settings, kind)[0])
        attempts += _schedule_tasks(kind, tasks, slot_count, interval_ms, cluster.node_count)
    return JobRun(
        job_id=job_id,
        name="simulated",
        user="ann",
        queue="default",
        state=SUCCEEDED,
        submit_ms=submit_ms,
        am_start_ms=am_start_ms,
        launch_ms=launch_ms,
        finish_ms=finish_ms,
        maps=len(maps),
        reduces=len(reduces),
        uber=bool(flow.uber[0]),
        attempts=attempts,
        conf=conf,
    )


def _build_conf(
    workload: Workload, cluster: Cluster, settings: Mapping[str, str]
) -> dict[str, str]:
    conf = {**workload.conf, **settings}
    conf[keys.INPUT_FILES] = str(workload.input.file_count)
    conf["dfs.blocksize"] = str(workload.input.block_bytes)
    if input_format := _INPUT_FORMATS.get(workload.input.split_strategy):
        conf.setdefault("mapreduce.job.inputformat.class", input_format)
    if (cluster.hadoop_version or ()) >= (3,):
        conf = dict.fromkeys(keys.RELEASE_MARKERS, "") | conf
    return conf


def _build_maps(workload: Workload, settings: Settings, totals: Mapping[str, float]) -> list[_Task]:
    split_table = workload.input.compute_splits(settings)
    sizes, _, densities = np.repeat(split_table, split_table[1].astype(int), axis=1)
    shares = sizes * densities / (sizes @ densities)
    records = workload.map_records * shares
    flow = compute_map_flow(
        records, workload.record_bytes, settings, workload.count_combined_records
    )
    counters = {
        "BYTES_READ": sizes,
        "MAP_INPUT_RECORDS": workload.input_records * shares,
        "MAP_OUTPUT_RECORDS": records,
        "MAP_OUTPUT_BYTES": workload.map_bytes * shares,
        "CPU_MILLISECONDS": 1000 * totals["map_cpu_s"] * shares,
        "GC_TIME_MILLIS": 1000 * totals["map_gc_s"] * shares,
    }
    if not settings["reduces"]:
        counters["BYTES_WRITTEN"] = workload.output_bytes * shares
    else:
        output = flow.final * get_stored_bytes(workload.record_bytes)
        counters["MAP_OUTPUT_MATERIALIZED_BYTES"] = totals["shuffle_bytes"] * output / output.sum()
    if settings["reduces"] and workload.combiner:
        counters["COMBINE_INPUT_RECORDS"] = records + flow.combined_again * flow.first_written
        counters["COMBINE_OUTPUT_RECORDS"] = flow.first_written + flow.combined_again * flow.final
    startup_s = min(3 * len(sizes), totals["map_busy_s"] / 2)
    durations_s = startup_s / len(sizes) + (totals["map_busy_s"] - startup_s) * shares
    times = (durations_s, totals["map_sorting_s"] * shares, np.zeros(len(sizes)))
    return _build_tasks(workload, MAP, times, counters)


def _build_reduces(
    workload: Workload, count: int, class_shares: np.ndarray, totals: Mapping[str, float]
) -> list[_Task]:
    """Return `count` reducers. `class_shares` are of the most loaded one, and of each other."""
    shares = np.full(count, class_shares[1])
    shares[:1] = class_shares[0]
    counters = {
        "REDUCE_INPUT_RECORDS": workload.map_records * shares,
        "REDUCE_INPUT_GROUPS": workload.groups * shares,
        "BYTES_WRITTEN": workload.output_bytes * shares,
        "CPU_MILLISECONDS": 1000 * totals["reduce_cpu_s"] * shares,
    }
    working_s = totals["reduce_working_s"] * shares
    merging_s = totals["reduce_merging_s"] * shares
    times = (working_s + 1, working_s, working_s - merging_s)
    return _build_tasks(workload, REDUCE, times, counters)


def _build_tasks(
    workload: Workload, kind: str, times: tuple[np.ndarray, ...], counters: dict[str, np.ndarray]
) -> list[_Task]:
    """Return tasks from arrays: the three `times` of _Task, and one array for each counter."""
    peaks = workload.peaks[kind]
    heap_bytes = int(peaks.heap) * MB
    if workload.default_collector != "g1":
        heap_bytes += MB // 2  # only G1 commits whole megabytes, which is how it is recognized
    memory_counters = {
        "COMMITTED_HEAP_BYTES": heap_bytes,
        "PHYSICAL_MEMORY_BYTES": int(peaks.physical * MB),
    }
    if peaks.is_true_peak:
        memory_counters[f"{kind.upper()}_PHYSICAL_MEMORY_BYTES_MAX"] = int(peaks.physical * MB)
    counter_rows = np.array(list(counters.values())).T.astype(int).tolist()
    return [
        _Task(*task_times, dict(zip(counters, values, strict=True)) | memory_counters)
        for task_times, values in zip(np.array(times).T.tolist(), counter_rows, strict=True)
    ]


def _schedule_tasks(
    kind: str, tasks: list[_Task], slot_count: int, interval_ms: tuple[int, int], node_count: int
) -> list[TaskAttempt]:
    """Return `tasks` in waves of `slot_count`, scaled to fill `interval_ms`."""
    phase_start_ms, phase_end_ms = interval_ms
    slots_free_s = [0.0] * slot_count
    starts_s = [
        heapq.heapreplace(slots_free_s, slots_free_s[0] + task.duration_s) for task in tasks
    ]
    ms_per_second = (phase_end_ms - phase_start_ms) / max(*slots_free_s, 1e-3)
    attempts = []
    for index, (start_s, task) in enumerate(zip(starts_s, tasks, strict=True)):
        finish_ms = phase_start_ms + round((start_s + task.duration_s) * ms_per_second)
        opens_phase = start_s == 0 if kind == REDUCE else index == 0
        if opens_phase:
            start_ms = phase_start_ms
        else:
            start_ms = max(finish_ms - round(1000 * task.duration_s), phase_start_ms)
        attempts.append(
            TaskAttempt(
                kind=kind,
                task=index,
                state=SUCCEEDED,
                host=f"node{index % node_count}:8041",
                rack="/rack",
                locality="NODE_LOCAL",
                start_ms=start_ms,
                finish_ms=finish_ms,
                input_done_ms=finish_ms - round(1000 * task.after_input_s),
                merge_done_ms=finish_ms - round(1000 * task.after_merge_s),
                counters=task.counters,
                diagnostics="",
            )
        )
    return attempts
