"""Findings on what slows a job. Each needs its evidence: a missing counter is not a zero."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np

from simulator.hadoop.cluster import Cluster
from simulator.hadoop.conf_values import get_typed_value
from simulator.hadoop.mapreduce import keys
from simulator.hadoop.mapreduce.records import MAP, REDUCE, JobRun, TaskAttempt
from simulator.mapreduce.calibration.cluster_inference import get_hostname
from simulator.mapreduce.calibration.workload_extraction import get_counter_values
from simulator.mapreduce.dataflow.job_flow import compute_dataflow
from simulator.mapreduce.model import Profile
from simulator.mapreduce.scheduling import sum_over_tasks
from simulator.mapreduce.workload import Workload
from simulator.units import MB
from tuner.tuning.descriptions.findings import Finding, FindingKind

_MIN_SMALL_FILE_COUNT = 10
_SMALL_FILE_BLOCK_SHARE = 1 / 8
_LARGE_SPLIT_RATIO = 1.5
_SKEW_RATIO = 2.0  # to the median of the other tasks
_SLOW_NODE_RATIO = 1.5  # to the other nodes, for maps of similar size
_MIN_QUEUE_WAIT_S = 30
# Shares of the job's runtime.
_MIN_SKEWED_TASK_SHARE = 0.1
_MIN_USER_CODE_SHARE = 0.5
_MIN_QUEUE_SHARE = 0.2


def find_input_problems(run: JobRun, workload: Workload) -> Iterator[Finding]:
    """Yield findings on the input's files.

    Only FileInputFormat records a file count. Without it, the splits may be ranges of a table or
    files that a front end has combined, and their sizes say nothing about files.
    """
    file_count = get_typed_value(run.conf, keys.INPUT_FILES, 0)
    job_input = workload.input
    if file_count <= 0 or not job_input.total_bytes or job_input.split_strategy == "combined":
        return
    map_count = run.maps or 0
    mean_bytes = job_input.total_bytes / file_count
    is_small = mean_bytes < _SMALL_FILE_BLOCK_SHARE * job_input.block_bytes
    if is_small and map_count >= file_count >= _MIN_SMALL_FILE_COUNT:
        yield Finding(
            FindingKind.SMALL_FILES,
            f"The input is {file_count:,} files of {mean_bytes / MB:.2g} MB on average, and each "
            "starts a JVM. No split size joins files: write fewer, larger ones.",
        )
    largest_bytes = job_input.files[0].size
    split_bytes = max(job_input.block_bytes, workload.settings["split_min"])
    is_large = largest_bytes > _LARGE_SPLIT_RATIO * split_bytes
    if is_large and job_input.split_strategy == "fixed" and map_count >= file_count:
        yield Finding(
            FindingKind.UNSPLITTABLE_INPUT,
            f"One map read {largest_bytes / MB:,.0f} MB, in blocks of "
            f"{job_input.block_bytes / MB:.0f} MB. If the files are gzipped, write smaller ones or "
            "use a splittable format.",
        )


def find_slow_user_code(profile: Profile, cluster: Cluster) -> Iterator[Finding]:
    # User code is the measured CPU less the framework's, which follows from the settings.
    if {"configuration", "CPU time"} & set(profile.workload.missing_data):
        return
    flow = compute_dataflow(profile.workload, {})
    timeline = profile.simulate(cluster, flow).times
    for kind, task_counts, cost, phase_s in (
        (MAP, flow.map_count, timeline.map_cost, timeline.maps),
        (REDUCE, flow.reduce_count, timeline.reduce_cost, timeline.reduces),
    ):
        user_s = sum_over_tasks(task_counts, cost.processing - cost.framework + cost.idle_s).item()
        task_s = sum_over_tasks(task_counts, cost.jvm_start + cost.reported_cpu + cost.idle_s)
        share = user_s / max(task_s.item(), 1e-9) * phase_s.item() / timeline.runtime_s.item()
        if share > _MIN_USER_CODE_SHARE:
            idle_s = sum_over_tasks(task_counts, cost.idle_s).item()
            activity = "mostly waiting" if idle_s > user_s / 2 else "on the CPU"
            yield Finding(
                FindingKind.SLOW_USER_CODE,
                f"About {share:.0%} of the runtime is the {kind} function itself, {activity}, in "
                f"{task_counts.sum():,.0f} task(s) (simulated). Profile it.",
            )


def find_skew(run: JobRun) -> Iterator[Finding]:
    """Yield findings on uneven work. It shows in records or CPU, and a slow node in time alone."""
    for kind, counter, advice in (
        (MAP, "CPU_MILLISECONDS", "Some records cost far more than others."),
        (REDUCE, "REDUCE_INPUT_RECORDS", "Spread the heavy keys, or change the partitioner."),
    ):
        tasks = _select_with_counter(run.get_successful_attempts(kind), counter)
        if len(tasks) < 2:
            continue
        loads = get_counter_values(tasks, counter)
        index = int(loads.argmax())
        typical_load = np.median(np.delete(loads, index))
        task = tasks[index]
        start_ms = task.input_done_ms if kind == REDUCE else None
        working_s = (task.finish_ms - (start_ms or task.start_ms)) / 1000
        if kind == MAP and not _has_typical_input(task, tasks):
            continue
        is_significant = working_s > _MIN_SKEWED_TASK_SHARE * (run.runtime_s or 0)
        if is_significant and loads[index] > _SKEW_RATIO * typical_load:
            yield Finding(
                FindingKind.SKEW,
                f"One {kind} task had {counter} {loads[index]:,.0f}, against {typical_load:,.0f} "
                f"for the typical one, and worked for {working_s:,.0f} s. {advice}",
            )


def find_slow_node(run: JobRun) -> Iterator[Finding]:
    maps = _select_with_counter(run.get_successful_attempts(MAP), "MAP_INPUT_RECORDS")
    if not maps:
        return
    record_counts = get_counter_values(maps, "MAP_INPUT_RECORDS")
    typical_count = np.median(record_counts)
    durations_by_host = defaultdict(list)
    for task, record_count in zip(maps, record_counts, strict=True):
        if 0.8 * typical_count <= record_count <= 1.25 * typical_count:
            durations_by_host[get_hostname(task)].append(task.duration_s)
    medians_s = {
        host: median(durations) for host, durations in durations_by_host.items() if durations[1:]
    }
    if len(medians_s) < 2:
        return
    slowest_host = max(medians_s, key=medians_s.__getitem__)
    slowest_s = medians_s.pop(slowest_host)
    others_s = median(medians_s.values())
    if slowest_s > _SLOW_NODE_RATIO * others_s:
        yield Finding(
            FindingKind.SLOW_NODE,
            f"Maps took {slowest_s:,.0f} s on {slowest_host}, and {others_s:,.0f} s elsewhere. "
            "Check its disks and its other load.",
        )


def find_queue_wait(run: JobRun) -> Iterator[Finding]:
    if run.queued_s > max(_MIN_QUEUE_WAIT_S, _MIN_QUEUE_SHARE * (run.runtime_s or 0)):
        yield Finding(
            FindingKind.QUEUE, f"It waited {run.queued_s:,.0f} s in {run.queue} before it started."
        )


def _select_with_counter(tasks: Sequence[TaskAttempt], counter: str) -> list[TaskAttempt]:
    return [task for task in tasks if counter in task.counters]


def _has_typical_input(task: TaskAttempt, maps: Sequence[TaskAttempt]) -> bool:
    """Return whether `task` is known to have read about as many records as the other `maps`."""
    counter = "MAP_INPUT_RECORDS"
    if counter not in task.counters:
        return False
    typical_count = median(other.counters[counter] for other in _select_with_counter(maps, counter))
    return task.counters[counter] <= _LARGE_SPLIT_RATIO * typical_count
