"""How one job's tasks get containers and share the cluster. Axes: rates, settings."""

from typing import NamedTuple

import numpy as np

from simulator.hadoop.cluster import Cluster
from simulator.mapreduce.containers import count_slots
from simulator.mapreduce.costs import TaskCost, compute_compression
from simulator.mapreduce.dataflow.job_flow import Dataflow
from simulator.mapreduce.hardware import compute_hardware
from simulator.mapreduce.priors import Rates
from simulator.mapreduce.workload import Workload
from simulator.modelling.batch import Array
from simulator.modelling.waves import Waves, simulate_waves

_CONTAINER_LAUNCH_S = 0.3
_SPECULATION_INTERVAL_S = 15  # mapreduce.job.speculative.retry-after-speculate
_REDUCE_RAMP_UP_LIMIT = 0.5  # of a job's containers, that reducers may take while maps wait


class MapSlots(NamedTuple):
    mean_count: Array  # after early reducers have taken theirs
    reducer_start_share: Array  # of the maps, that finish before a reducer gets a container
    early_reducer_count: Array  # that may run while maps still wait for containers


def sum_over_tasks(task_counts: Array, values: Array) -> Array:
    """Return the sum over all tasks of `values`, which has one row for each task class."""
    return np.asarray((task_counts[:, None] * values).sum(axis=0))


class JobScheduler:
    """Schedules the tasks of one job on `cluster`, for each row of `flow` and of `rates`."""

    def __init__(self, workload: Workload, cluster: Cluster, flow: Dataflow, rates: Rates) -> None:
        self.workload = workload
        self.cluster = cluster
        self.flow = flow
        self.rates = rates
        self.settings = flow.settings
        self.uses_containers = ~flow.uber
        self.map_count = flow.map_count.sum(axis=0)
        self.granted_mb = {
            role: cluster.scheduler.get_granted_mb(self.settings[f"{role}_memory_mb"])
            for role in ("map", "reduce", "master")
        }
        baseline_map_mb = cluster.scheduler.get_granted_mb(workload.settings["map_memory_mb"])
        self.hardware = compute_hardware(cluster, rates, baseline_map_mb)
        self.compression = compute_compression(self.settings, rates)
        self.shuffle_bytes = (flow.map_output * flow.map_count).sum(axis=0) * self.compression.ratio
        # A pending request is served as soon as a container ends. A new one waits longer.
        self._pending_request_s = self.compute_allocation_s(0, 0.8)
        self.new_request_s = self.compute_allocation_s(0.7, 1.5)

    def compute_allocation_s(self, node_heartbeats: float, am_heartbeats: float) -> Array:
        """Return the wait for a container, given as numbers of heartbeat intervals.

        YARN allocates on a NodeManager's heartbeat, and reports it on the ApplicationMaster's.
        """
        node_ms = node_heartbeats * self.cluster.scheduler.heartbeat_ms
        total_ms = node_ms + am_heartbeats * self.settings["heartbeat_ms"]
        wait_s = _CONTAINER_LAUNCH_S + self.uses_containers * total_ms / 1000
        return np.asarray(wait_s * self.rates["allocation_factor"])

    def count_task_slots(self, kind: str) -> Array:
        """Return how many tasks of `kind` can run at once: one, in an uber job."""
        return np.where(self.uses_containers, count_slots(self.cluster, self.settings, kind), 1)

    def count_map_slots(self) -> MapSlots:
        settings = self.settings
        map_count = self.map_count
        slots = self.count_task_slots("map")
        slots_per_reducer = self.granted_mb["reduce"] / self.granted_mb["map"]
        slowstart_count = np.ceil(np.float32(settings["slowstart"]) * map_count.astype(np.float32))
        # These shares are of the maps that have finished by some point.
        all_launched_share = np.maximum(map_count - slots, 0) / map_count
        is_capacity_bound = settings["map_limit"] != slots
        reducer_fits_share = np.where(
            slots_per_reducer <= _REDUCE_RAMP_UP_LIMIT * slots, slots_per_reducer / slots, 1
        )
        start_share = np.maximum(
            slowstart_count / map_count,
            is_capacity_bound * np.minimum(reducer_fits_share, all_launched_share),
        )
        start_share = np.where(self.uses_containers & (settings["reduces"] > 0), start_share, 1)

        ramp_up = np.minimum((start_share + all_launched_share) / 2, _REDUCE_RAMP_UP_LIMIT)
        early_count = np.minimum(settings["reduces"], np.floor(ramp_up * slots / slots_per_reducer))
        overlap_share = np.maximum(all_launched_share - start_share, 0)
        lost_slots = is_capacity_bound * (early_count * slots_per_reducer) * overlap_share
        return MapSlots(np.maximum(np.round(slots - lost_slots), 1), start_share, early_count)

    def simulate_phase(
        self, kind: str, task_counts: Array, cost: TaskCost, slots: Array
    ) -> tuple[Waves, Array]:
        """Return the waves of the tasks, and the factor by which contention raises their CPU."""
        hardware = self.hardware
        running_count = np.minimum(slots, np.maximum(task_counts.sum(axis=0), 1))
        oversubscription = np.maximum(1 - hardware.cores / running_count, 0)
        cpu_factor = 1 + self.rates["contention_overhead"] * oversubscription
        # Under a running limit, a task is requested only after another has ended.
        is_limited = self.settings[f"{kind}_limit"] == slots
        gap_s = np.where(is_limited, self.new_request_s, self._pending_request_s)
        waves = simulate_waves(
            task_counts=task_counts,
            uncontended_s=cost.uncontended_s / hardware.speed,
            cpu_s=(cost.jvm_start + cost.reported_cpu) * (cpu_factor / hardware.speed),
            slots=slots,
            cores=hardware.cores,
            gap_s=gap_s * self.uses_containers,
            stall_share=self.rates["stall_share"],
            duration_log_std=self.workload.map_spread if hardware.host_count > 1 else 0,
        )
        return waves, cpu_factor

    def compute_straggler_s(self, kind: str, waves: Waves, task_count: Array) -> Array:
        """Return the last wave's wait for its slowest task or node, which speculation bounds."""
        hardware = self.hardware
        mean_task_s = waves.busy_s / np.maximum(task_count, 1)
        duration_log_std = self.workload.map_spread if hardware.host_count > 1 else 0
        expected_maximum = duration_log_std * np.sqrt(2 * np.log(waves.concurrency))
        slow_node_probability = np.minimum(waves.concurrency / hardware.host_count, 1)
        slow_node_lag = (1 / hardware.min_relative_speed - 1) * slow_node_probability
        lag = self.rates["straggler_factor"] * expected_maximum + slow_node_lag
        speculates = (self.settings[f"{kind}_speculative"] > 0) & (task_count > 1)
        return np.asarray(mean_task_s * np.where(speculates, lag / np.sqrt(1 + lag**2), lag))

    def compute_speculation_waste_s(self, waves: Waves) -> Array:
        """Return the container-seconds of needless speculative maps.

        They start because the maps that finish first make the others look slow.
        """
        wave_s = waves.full_s / waves.wave_count
        mean_task_s = waves.busy_s / self.map_count
        lag_s = np.maximum(waves.tail_s - wave_s / 2, 0)
        lag_s = lag_s + 0.15 * mean_task_s * (waves.wave_count > 1)
        attempt_count = np.minimum(1 + lag_s / _SPECULATION_INTERVAL_S / 2, waves.tail_task_count)
        speculates = (
            self.uses_containers & (self.settings["map_speculative"] > 0) & (waves.concurrency > 1)
        )
        return np.asarray(speculates * self.rates["speculation_waste"] * attempt_count * lag_s)
