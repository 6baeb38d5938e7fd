"""Measures from MapReduce histories how much other tenants may have slowed a run."""

import heapq
from collections.abc import Sequence

from simulator.hadoop.cluster import Cluster
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from simulator.hadoop.mapreduce.records import MAP, REDUCE, JobRun
from simulator.mapreduce.calibration.cluster_inference import count_nodes
from simulator.mapreduce.calibration.workload_extraction import get_counter_values
from simulator.mapreduce.containers import count_slots
from simulator.mapreduce.settings_batch import build_batch

_ALLOCATION_MS = 3000  # for a container that is free
_JVM_START_CPU_S = 2  # before Hadoop starts to count
_MIN_DURATION_S = 0.1


def measure_load(runs: Sequence[JobRun], cluster: Cluster) -> tuple[float, float, float]:
    """Return the wait for containers, and the cores per task and per host of the longest job."""
    wait_s = sum(_estimate_container_wait_s(run, cluster) for run in runs)
    maps = max(runs, key=lambda run: run.runtime_s or 0).get_successful_attempts(MAP)
    if not maps:
        return wait_s, 1, 1
    cpu_s = float(get_counter_values(maps, "CPU_MILLISECONDS").sum()) / 1000
    cpu_s += _JVM_START_CPU_S * len(maps)
    task_s = sum(task.duration_s for task in maps)
    phase_s = (max(task.finish_ms for task in maps) - min(task.start_ms for task in maps)) / 1000
    task_cores = min(cpu_s / max(task_s, _MIN_DURATION_S), 1)
    host_cores = cpu_s / max(phase_s, _MIN_DURATION_S) / max(count_nodes(maps), 1)
    return wait_s, task_cores, host_cores


def _estimate_container_wait_s(run: JobRun, cluster: Cluster) -> float:
    """Return how much sooner the same tasks would have ended in an empty queue."""
    settings = build_batch([get_effective_settings(run.conf)])
    wait_ms = 0
    ready_ms = run.launch_ms or run.submit_ms
    for kind in (MAP, REDUCE):
        tasks = sorted(run.get_successful_attempts(kind), key=lambda task: task.start_ms)
        if run.uber or not tasks:
            break
        slot_count = int(count_slots(cluster, settings, kind)[0])
        slots_free_ms = [ready_ms] * min(slot_count, len(tasks))
        for task in tasks:
            duration_ms = _ALLOCATION_MS + task.finish_ms - max(task.start_ms, ready_ms)
            heapq.heapreplace(slots_free_ms, slots_free_ms[0] + duration_ms)
        ready_ms = max(task.finish_ms for task in tasks)
        wait_ms += max(ready_ms - max(slots_free_ms), 0)
    return wait_ms / 1000
