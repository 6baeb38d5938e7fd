"""MapReduce's rules for the guard."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from simulator.hadoop.cluster import Cluster
from simulator.hadoop.failures import Failure
from simulator.hadoop.mapreduce.parameters import PARAMETERS, TASK_ROLES
from simulator.hadoop.parameter import ParameterTable, Settings
from simulator.hadoop.permissions import Permission
from simulator.mapreduce.dataflow.job_flow import Dataflow, compute_dataflow
from simulator.mapreduce.risk import FailureRisk
from simulator.mapreduce.workload import Workload
from simulator.modelling.batch import Array, Batch
from tuner.engines.mapreduce.candidate_values import add_tried_values, build_candidate_values
from tuner.engines.mapreduce.safety.combiner_safety import find_combiner_parameters
from tuner.engines.mapreduce.safety.container_sizing import (
    check_container_growth,
    check_container_sizes,
    check_sort_buffer,
    get_max_container_mb,
)
from tuner.engines.mapreduce.safety.failure_causes import get_suspect_parameters
from tuner.engines.mapreduce.safety.locked_parameters import (
    find_locked_parameters,
    get_required_permission,
)
from tuner.tuning.safety.guard import Guard, Ranges
from tuner.tuning.safety.locks import Lock

MAX_MAP_COUNT = 100_000  # for one ApplicationMaster
INPUT_GROWTH = 3  # settings stay in a job's script, so its buffers must fit this much input


def build_guard(
    workloads: Sequence[Workload],
    cluster: Cluster,
    allow: Collection[str] = (),
    also_locked: Mapping[str, Lock] | None = None,
    ranges: Ranges | None = None,
    tried: Sequence[Settings] = (),
) -> Guard[Dataflow]:
    """Return the guard of a command whose jobs are `workloads`, as its baseline ran them."""
    return Guard(MapReduceConstraints(workloads, cluster), allow, also_locked, ranges, tried)


class MapReduceConstraints:
    """Implements the guard's `Constraints` for a command whose jobs are `workloads`."""

    parameters: ParameterTable = PARAMETERS

    def __init__(self, workloads: Sequence[Workload], cluster: Cluster) -> None:
        self.workloads = workloads
        self.cluster = cluster
        self.baseline_settings: Settings = workloads[0].settings
        self._risks = [FailureRisk(workload, cluster, INPUT_GROWTH) for workload in workloads]
        self._combiner_parameters = find_combiner_parameters(workloads)
        self._max_container_mb = get_max_container_mb(workloads, cluster)

    def get_candidate_values(self, tried: Sequence[Settings]) -> dict[str, list[Settings]]:
        return add_tried_values(build_candidate_values(self.workloads, self.cluster), tried)

    def find_locked_parameters(self) -> dict[str, Lock]:
        return find_locked_parameters(self.workloads, self.cluster)

    def get_required_permissions(self, name: str, changes: Settings) -> list[Permission]:
        permissions = []
        if own_permission := get_required_permission(changes, name):
            permissions.append(own_permission)
        if name in self._combiner_parameters:
            permissions.append(Permission.SPILLS)
        return permissions

    def get_suspect_parameters(self, failure: Failure) -> set[str]:
        return get_suspect_parameters(failure)

    def compute_dataflows(self, changes: Batch) -> list[Dataflow]:
        return [compute_dataflow(workload, changes) for workload in self.workloads]

    def get_requested_settings(self, flows: Sequence[Dataflow]) -> Batch:
        return flows[0].requested_settings

    def check_safety(self, flows: Sequence[Dataflow], permissions: Collection[str]) -> Array:
        masks = []
        for flow, risk in zip(flows, self._risks, strict=True):
            baseline = risk.memory.baseline
            masks += [
                ~np.any(list(risk.estimate_violations(flow).values()), axis=0),
                flow.map_count.sum(axis=0) <= max(MAX_MAP_COUNT, baseline.map_count.sum()),
                check_sort_buffer(flow, baseline),
                check_container_sizes(flow, risk.memory, self._max_container_mb),
            ]
            # Where uber mode is enabled, the size of a container decides whether it is used.
            if Permission.UBER not in permissions:
                masks.append(flow.uber <= baseline.uber)
            if Permission.SPILLS not in permissions and "uber" in self._combiner_parameters:
                masks.append(flow.uber == baseline.uber)
        return np.asarray(np.all(masks, axis=0))

    def check_scalability(self, flows: Sequence[Dataflow]) -> Array:
        masks = [_check_map_limit(flows[0], self.baseline_settings)]
        for role in TASK_ROLES:
            stage_masks = [
                check_container_growth(flow, risk.memory, self.cluster.scheduler, role)
                for flow, risk in zip(flows, self._risks, strict=True)
            ]
            # One size serves all the jobs, so any one of them can justify it.
            masks.append(np.any(stage_masks, axis=0))
        return np.asarray(np.all(masks, axis=0))

    def estimate_failure_risk(self, flows: Sequence[Dataflow]) -> float:
        return max(
            float(np.max(list(risk.estimate_violations(flow).values())))
            for flow, risk in zip(flows, self._risks, strict=True)
        )


def _check_map_limit(flow: Dataflow, baseline_settings: Settings) -> Array:
    """Return a mask of the rows that keep or remove the job's limit on running maps.

    A limit counts the tasks of the whole job, so one that suits today's cores idles new ones.
    """
    limit = flow.requested_settings["map_limit"]
    return np.asarray((limit <= 0) | (limit == baseline_settings["map_limit"]))
