"""One job from submission to commit. Axes: rates, settings."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simulator.hadoop.cluster import Cluster
from simulator.mapreduce.containers import G1
from simulator.mapreduce.costs import TaskCost, compute_map_cost, compute_reduce_cost, scale_factor
from simulator.mapreduce.dataflow.job_flow import Dataflow
from simulator.mapreduce.priors import Rates
from simulator.mapreduce.scheduling import JobScheduler, MapSlots, sum_over_tasks
from simulator.mapreduce.transfers import build_map_steps, build_reduce_steps
from simulator.mapreduce.workload import Workload
from simulator.modelling.batch import Array
from simulator.modelling.io_waits import add_io_waits, compute_io_waits
from simulator.modelling.waves import Waves

# The fields of Timeline that follow each other. They are also the keys of `phases_s` in JSON.
PHASE_NAMES = ("submission", "setup", "allocation", "maps", "reduces", "commit")

_EVENT_POLL_S = 0.5  # a reducer asks for finished maps once a second
_UBER_COMMIT_S = 0.8  # a task that asks to commit too early sleeps for a second
_FINISH_SPREAD = 0.03  # of their duration, by which equal tasks still finish apart


@dataclass(frozen=True)
class Timeline:
    """The phases of PHASE_NAMES in seconds, then totals over the job's tasks."""

    submission: Array
    setup: Array
    allocation: Array
    maps: Array
    reduces: Array  # after the last map
    commit: Array
    map_busy_s: Array
    map_cpu_s: Array
    map_gc_s: Array
    map_sorting_s: Array  # after each map's last record
    reduce_cpu_s: Array
    reduce_merging_s: Array
    reduce_working_s: Array  # after each reducer's last fetch
    shuffle_bytes: Array
    memory_gb_s: Array
    map_cost: TaskCost
    reduce_cost: TaskCost

    @property
    def runtime_s(self) -> Array:
        first_map_s = self.submission + self.setup + self.allocation
        return np.asarray(first_map_s + self.maps + self.reduces + self.commit)


class _MapPhase(NamedTuple):
    cost: TaskCost
    waves: Waves
    cpu_factor: Array  # from contention
    slowdown: Array  # of a task by sharing cores, over its uncontended duration
    duration_s: Array
    sorting_s: Array  # of all maps
    disk_utilization: Array
    slots: MapSlots


class _ReducePhase(NamedTuple):
    """The reducers, as if they all started after the last map."""

    cost: TaskCost
    waves: Waves
    cpu_factor: Array
    slots: Array
    # Of the first wave, until it has its input: running, waiting for I/O, and using the disks.
    fetching_s: Array
    fetching_wait_s: Array
    fetching_disk_s: Array
    # Of all reducers.
    merging_s: Array
    working_s: Array


class _Overlap(NamedTuple):
    """The effect of reducers that start before the last map ends."""

    reducer_count: Array
    lead_s: Array  # from their request to the end of the maps
    hidden_s: Array  # the part of `lead_s` in which they start and fetch
    request_s: Array
    fetched_share: Array  # of an early reducer's start and fetching, that is done in `hidden_s`


def compute_timeline(
    workload: Workload, cluster: Cluster, flow: Dataflow, rates: Rates
) -> Timeline:
    job = JobScheduler(workload, cluster, flow, rates)
    reducer_count = flow.settings["reduces"]
    has_reducers = reducer_count > 0
    maps = _simulate_maps(job)
    reduces = _simulate_reduces(job)
    overlap = _compute_overlap(job, maps, reduces)

    saved_s = overlap.hidden_s * overlap.reducer_count / reduces.waves.concurrency
    reduce_s = overlap.request_s + reduces.waves.duration_s - saved_s
    reduce_s += (
        job.compute_straggler_s("reduce", reduces.waves, reducer_count) + flow.uber * _UBER_COMMIT_S
    )
    reduce_s = reduce_s * has_reducers

    speculation_s = job.compute_speculation_waste_s(maps.waves)
    delay_s = _compute_map_delay_s(job, maps, reduces, speculation_s, overlap)
    map_s = maps.duration_s + delay_s
    map_busy_s = maps.waves.busy_s + delay_s * maps.waves.tail_task_count

    setup_s = _compute_setup_s(job)
    allocation_s = job.compute_allocation_s(0.4, 1.5)
    am_s = setup_s + allocation_s + map_s + reduce_s + rates["commit_s"]
    reducer_idle_s = overlap.reducer_count * np.maximum(overlap.lead_s - overlap.hidden_s, 0)
    task_mb_s = (
        job.granted_mb["map"] * (map_busy_s + speculation_s)
        + job.granted_mb["reduce"] * (reduces.waves.busy_s + reducer_idle_s) * has_reducers
    )
    reduce_cpu_s = sum_over_tasks(flow.reduce_count, reduces.cost.reported_cpu)
    return Timeline(
        submission=rates["submission_s"],
        setup=setup_s,
        allocation=allocation_s,
        maps=map_s,
        reduces=reduce_s,
        commit=rates["commit_s"],
        map_busy_s=map_busy_s,
        map_cpu_s=sum_over_tasks(flow.map_count, maps.cost.reported_cpu) * maps.cpu_factor,
        map_gc_s=sum_over_tasks(flow.map_count, maps.cost.gc) * maps.slowdown,
        map_sorting_s=maps.sorting_s,
        reduce_cpu_s=reduce_cpu_s * reduces.cpu_factor,
        reduce_merging_s=reduces.merging_s,
        reduce_working_s=reduces.working_s,
        shuffle_bytes=job.shuffle_bytes,
        memory_gb_s=(job.uses_containers * task_mb_s + job.granted_mb["master"] * am_s) / 1024,
        map_cost=maps.cost,
        reduce_cost=reduces.cost,
    )


def _compute_setup_s(job: JobScheduler) -> Array:
    rates = job.rates
    setup_s = rates["am_setup_s"] * rates["cpu_time_factor"] / job.hardware.speed
    setup_s = setup_s * scale_factor(job.settings["master_quick_jit"], rates["c1_am_setup_factor"])
    uses_g1 = job.settings["master_collector"] == G1
    return np.asarray(setup_s / np.where(uses_g1, 1, np.sqrt(rates["g1_start_factor"])))


def _simulate_maps(job: JobScheduler) -> _MapPhase:
    task_counts = job.flow.map_count
    cost = compute_map_cost(job.workload, job.flow, job.rates, job.compression)
    slots = job.count_map_slots()
    waves, cpu_factor = job.simulate_phase("map", task_counts, cost, slots.mean_count)
    steps = build_map_steps(job, cost, slots.mean_count)
    waits_s = compute_io_waits(waves, steps)
    slowdown = waves.busy_s / sum_over_tasks(task_counts, cost.uncontended_s)
    waves = add_io_waits(waves, waits_s)
    _, merging_wait_s = waits_s
    return _MapPhase(
        cost=cost,
        waves=waves,
        cpu_factor=cpu_factor,
        slowdown=slowdown,
        duration_s=waves.duration_s + job.compute_straggler_s("map", waves, job.map_count),
        sorting_s=sum_over_tasks(task_counts, cost.merging) * slowdown
        + merging_wait_s * waves.mean_task_count,
        disk_utilization=sum(step.disk_s for step in steps) / waves.duration_s,
        slots=slots,
    )


def _simulate_reduces(job: JobScheduler) -> _ReducePhase:
    settings = job.settings
    task_counts = job.flow.reduce_count
    cost = compute_reduce_cost(job.workload, job.flow, job.rates, job.compression)
    slots = job.count_task_slots("reduce")
    source_count = np.minimum(job.map_count, job.cluster.node_count)
    fetcher_count = np.minimum(settings["parallel_copies"], source_count)
    latency_s = job.map_count / fetcher_count * job.rates["fetch_latency_s"]
    cost_with_latency = cost._replace(
        uncontended_s=cost.uncontended_s + latency_s, fetching_s=cost.fetching_s + latency_s
    )

    # Waves take three task classes, and reducers have no class of small tasks.
    rows = [0, 1, 1]
    padded_counts = np.concatenate([task_counts, np.zeros((1, len(job.map_count)))])
    padded_cost = cost._replace(
        jvm_start=cost.jvm_start[rows],
        warm_up=cost.warm_up[rows],
        processing=cost.processing[rows],
        uncontended_s=cost_with_latency.uncontended_s[rows],
    )
    waves, cpu_factor = job.simulate_phase("reduce", padded_counts, padded_cost, slots)
    steps = build_reduce_steps(job, cost_with_latency, slots)
    waits_s = compute_io_waits(waves, steps)
    uncontended_total_s = sum_over_tasks(task_counts, cost_with_latency.uncontended_s) + 1e-9
    slowdown = waves.busy_s / uncontended_total_s
    waves = add_io_waits(waves, waits_s)
    fetching_wait_s, merging_wait_s, reducing_wait_s = waits_s
    working_s = uncontended_total_s - sum_over_tasks(task_counts, cost_with_latency.fetching_s)
    return _ReducePhase(
        cost=cost,
        waves=waves,
        cpu_factor=cpu_factor,
        slots=slots,
        fetching_s=cost_with_latency.fetching_s[0] * slowdown,
        fetching_wait_s=fetching_wait_s / waves.wave_count,
        fetching_disk_s=steps[0].disk_s / waves.wave_count,
        merging_s=sum_over_tasks(task_counts, cost.merging) * slowdown
        + merging_wait_s * waves.mean_task_count,
        working_s=working_s * slowdown + (merging_wait_s + reducing_wait_s) * waves.mean_task_count,
    )


def _compute_overlap(job: JobScheduler, maps: _MapPhase, reduces: _ReducePhase) -> _Overlap:
    waves = maps.waves
    map_count = job.map_count
    start_share = maps.slots.reducer_start_share
    finished_map_count = start_share * map_count
    finished_wave_share = np.ceil(finished_map_count / waves.concurrency - 1e-6) / waves.wave_count
    starts_in_tail = finished_map_count > map_count - waves.tail_task_count + 1e-6
    lead_s = np.where(starts_in_tail, 0, maps.duration_s - finished_wave_share * waves.full_s)
    lead_s = (lead_s + _FINISH_SPREAD * waves.busy_s / map_count) * (start_share < 1)

    request_s = job.new_request_s * job.uses_containers
    until_fetched_s = reduces.fetching_s + reduces.fetching_wait_s
    # The output of the last maps can be fetched only after they end.
    tail_share = np.minimum(waves.tail_task_count / map_count, 1)
    unfetched_s = np.maximum(until_fetched_s - reduces.cost.startup_s[0], 0) * tail_share / 2
    free_slots = np.maximum(reduces.slots - waves.tail_task_count / 2, 1)
    reducer_count = np.minimum(reduces.waves.concurrency, free_slots)
    # The reducers beyond Hadoop's ramp-up limit start only during the last wave of maps.
    late_share = np.maximum(1 - maps.slots.early_reducer_count / reducer_count, 0)
    late_lead_s = np.minimum(lead_s, waves.busy_s / map_count)
    hideable_s = np.maximum(request_s + until_fetched_s - unfetched_s - _EVENT_POLL_S, 0)
    hidden_s = np.minimum(hideable_s, lead_s)
    hidden_s = hidden_s + late_share * (np.minimum(hideable_s, late_lead_s) - hidden_s)
    lead_s = lead_s + late_share * (late_lead_s - lead_s)
    return _Overlap(
        reducer_count=reducer_count,
        lead_s=lead_s,
        hidden_s=hidden_s,
        request_s=request_s,
        fetched_share=np.maximum(hidden_s - request_s, 0) / (until_fetched_s + 1e-9),
    )


def _compute_map_delay_s(
    job: JobScheduler,
    maps: _MapPhase,
    reduces: _ReducePhase,
    speculation_s: Array,
    overlap: _Overlap,
) -> Array:
    """Return the time that the last maps lose to speculative attempts and early reducers."""
    cores = job.hardware.cores
    tail_task_count = maps.waves.tail_task_count
    cores_per_attempt = np.minimum(cores / (tail_task_count + 1), 1)
    reducer_s = overlap.reducer_count * overlap.fetched_share * reduces.fetching_s
    taken_cpu_s = speculation_s * cores_per_attempt + reducer_s * job.rates["jvm_start_threads"]
    saturation = np.clip(tail_task_count + 1 + overlap.reducer_count - cores, 0, 1)
    early_share = overlap.fetched_share * overlap.reducer_count / reduces.waves.concurrency
    taken_disk_s = early_share * reduces.fetching_disk_s
    return np.asarray(saturation * taken_cpu_s / cores + maps.disk_utilization * taken_disk_s)
