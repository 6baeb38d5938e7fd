"""The heap and container that tasks need, bounded from the peaks of a real run."""

from dataclasses import replace

import numpy as np

from simulator.hadoop.cluster import Cluster
from simulator.hadoop.conf_values import Conf, get_typed_value
from simulator.hadoop.failures import Role
from simulator.hadoop.mapreduce.effective_settings import runs_child_process
from simulator.hadoop.mapreduce.limits import FRAMEWORK_HEAP_MB, Limit
from simulator.hadoop.mapreduce.parameters import TASK_ROLES
from simulator.mapreduce.containers import G1, get_reducer_heap_bytes
from simulator.mapreduce.dataflow.job_flow import Dataflow, compute_dataflow
from simulator.mapreduce.workload import MemoryPeaks, Workload
from simulator.modelling.batch import Array
from simulator.units import MB

_UBER_AM_HEAP_MB = 100  # what the ApplicationMaster keeps while uber tasks share its JVM


def get_virtual_memory_ratio(conf: Conf) -> float | None:
    """Return the virtual memory that a container may map per MB granted, or None if unchecked."""
    if not get_typed_value(conf, "yarn.nodemanager.vmem-check-enabled", True):
        return None
    return float(get_typed_value(conf, "yarn.nodemanager.vmem-pmem-ratio", 2.1))


def get_usable_heap_mb(flow: Dataflow, role: Role) -> Array:
    """Return the heap that live objects can fill: generations hold a survivor space back."""
    is_generational = flow.settings[f"{role}_collector"] != G1
    return np.asarray(flow.settings[f"{role}_heap_mb"] * np.where(is_generational, 0.9, 1.0))


class MemoryModel:
    """Predicts one job's memory under other settings, with `input_growth` times its input."""

    def __init__(self, workload: Workload, input_growth: float) -> None:
        self.workload = workload
        self.baseline = compute_dataflow(workload, {})
        self._input_growth = input_growth
        self._peaks = {role: _assume_peaks(workload, role) for role in TASK_ROLES}
        # What the baseline's buffers held, of the input that it really had.
        self._baseline_buffers_mb = {
            role: self._compute_buffers_mb(self.baseline, role, input_growth=1)
            for role in TASK_ROLES
        }

    def compute_loads(self, flow: Dataflow, cluster: Cluster) -> dict[tuple[Limit, Role], Array]:
        """Return each memory need divided by its limit. Above 1, a task may fail."""
        loads = {(Limit.SHUFFLE_HEAP, Role.REDUCE): self._compute_shuffle_load(flow)}
        for role in TASK_ROLES:
            is_used = flow.settings["reduces"] > 0 if role == Role.REDUCE else True
            buffers_mb = self._compute_buffers_mb(flow, role, self._input_growth)
            live_mb = self._get_user_heap_mb(role) + buffers_mb
            loads[Limit.HEAP, role] = is_used * live_mb / get_usable_heap_mb(flow, role)

            granted_mb = cluster.scheduler.get_granted_mb(flow.settings[f"{role}_memory_mb"])
            resident_mb = self._compute_resident_mb(flow, role, buffers_mb)
            loads[Limit.PHYSICAL_MEMORY, role] = is_used * resident_mb / granted_mb
            if ratio := self._get_enforced_virtual_ratio(cluster, role):
                virtual_mb = self._peaks[role].virtual + self._get_added_heap_mb(flow, role)
                loads[Limit.VIRTUAL_MEMORY, role] = is_used * virtual_mb / (ratio * granted_mb)
        return loads

    def compute_live_heap_mb(self, flow: Dataflow, role: Role) -> Array:
        """Return an upper bound on the heap that the job's code and Hadoop's buffers hold."""
        buffers_mb = self._compute_buffers_mb(flow, role, self._input_growth)
        return np.asarray(self._get_user_heap_mb(role) + buffers_mb)

    def _get_user_heap_mb(self, role: Role) -> Array:
        live_mb = np.minimum(self._peaks[role].heap, get_usable_heap_mb(self.baseline, role))
        return np.asarray(np.maximum(live_mb - self._baseline_buffers_mb[role], FRAMEWORK_HEAP_MB))

    def _get_added_heap_mb(self, flow: Dataflow, role: Role) -> Array:
        name = f"{role}_heap_mb"
        return np.asarray(flow.settings[name] - self.baseline.settings[name])

    def _compute_buffers_mb(self, flow: Dataflow, role: Role, input_growth: float) -> Array:
        """Return what Hadoop holds on the heap while the job's code runs."""
        settings = flow.settings
        merge_buffers_mb = settings["sort_factor"] * settings["io_buffer"] / MB
        if role == Role.MAP:
            records_mb = settings["sort_mb"]
        else:
            heap_share = settings["shuffle_buffer"] * settings["reduce_buffer"]
            max_bytes = get_reducer_heap_bytes(self.workload, settings) * heap_share
            records_mb = np.minimum(max_bytes, flow.reduces.total[0] * input_growth) / MB
        buffers_mb = np.where(settings["reduces"] > 0, records_mb + merge_buffers_mb, 0)
        return np.asarray(buffers_mb + np.where(flow.uber, _UBER_AM_HEAP_MB, 0))

    def _compute_resident_mb(self, flow: Dataflow, role: Role, buffers_mb: Array) -> Array:
        peaks = self._peaks[role]
        heap_mb = flow.settings[f"{role}_heap_mb"]
        # A JVM commits any heap that it is given, and about twice the size of a new buffer.
        added_buffers_mb = buffers_mb - self._baseline_buffers_mb[role]
        growth_mb = np.maximum(self._get_added_heap_mb(flow, role), 2 * added_buffers_mb).clip(0)
        # Another collector fills an eden of its own size.
        collector = f"{role}_collector"
        has_new_collector = flow.settings[collector] != self.baseline.settings[collector]
        eden_mb = np.where(has_new_collector, heap_mb / 3, 0)
        committed_mb = np.minimum(heap_mb, peaks.heap + growth_mb + eden_mb)
        return np.where(committed_mb == peaks.heap, peaks.physical, committed_mb + peaks.native)

    def _compute_shuffle_load(self, flow: Dataflow) -> Array:
        settings = flow.settings
        heap_bytes = get_reducer_heap_bytes(self.workload, settings)
        # A fetch waits only once the buffer is full, so one more segment can arrive.
        max_share = settings["shuffle_buffer"] * (1 + settings["shuffle_segment"])
        share = np.minimum(max_share, flow.reduces.total[0] * self._input_growth / heap_bytes)
        # Fetched segments are large arrays, which fit G1's regions better than generations.
        return np.asarray(share / np.where(settings["reduce_collector"] == G1, 1.1, 1.0))

    def _get_enforced_virtual_ratio(self, cluster: Cluster, role: Role) -> float | None:
        """Return the configured ratio, unless the baseline exceeded it and was not killed."""
        granted_mb = cluster.scheduler.get_granted_mb(self.workload.settings[f"{role}_memory_mb"])
        ratio = get_virtual_memory_ratio(self.workload.conf)
        return ratio if ratio and 0 < self._peaks[role].virtual <= ratio * granted_mb else None


def _assume_peaks(workload: Workload, role: Role) -> MemoryPeaks:
    """Return the role's peaks, with a full container where memory may have gone unrecorded."""
    peaks = workload.peaks[role]
    has_unsampled_child = not peaks.is_true_peak and runs_child_process(workload.conf)
    if not has_unsampled_child and role not in workload.killed_roles:
        return peaks
    physical_mb = max(peaks.physical, workload.settings[f"{role}_memory_mb"])
    return replace(peaks, physical=physical_mb, native=max(peaks.native, physical_mb - peaks.heap))
