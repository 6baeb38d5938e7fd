"""Fits the cost rates to a job's runs."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np

from simulator.hadoop.cluster import Cluster
from simulator.hadoop.mapreduce.effective_settings import get_effective_settings
from simulator.hadoop.mapreduce.records import MAP, REDUCE, JobRun
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.calibration.cluster_inference import compute_memory_gb_s, count_nodes
from simulator.mapreduce.calibration.observations import (
    get_observed_measurements,
    get_simulated_measurements,
)
from simulator.mapreduce.calibration.workload_extraction import (
    extract_workload,
    get_counter_values,
    get_input_bytes,
)
from simulator.mapreduce.dataflow.job_flow import Dataflow, compute_dataflow
from simulator.mapreduce.model import ENSEMBLE_SIZE, Profile
from simulator.mapreduce.priors import PRIORS, RATE_NAMES, Prior, build_rates, get_log_priors
from simulator.mapreduce.settings_batch import build_batch
from simulator.mapreduce.timeline import Timeline, compute_timeline
from simulator.mapreduce.workload import Workload
from simulator.modelling.batch import Array
from simulator.modelling.map_estimation import (
    Grid,
    RunEffect,
    estimate_map_parameters,
    sample_mixture,
    search_grids,
)
from simulator.modelling.residual_gp import ResidualModel

MAX_FITTED_RUNS = 12
# The same nodes are faster in one run than in the next.
_CPU_SPEED_DRIFT = RunEffect(RATE_NAMES.index("cpu_time_factor"), std=0.04)
# The cost of user code spans orders of magnitude, too many for Gauss-Newton from the prior mean.
_CPU_STEPS = np.arange(-1, 7, 0.4)
_WAIT_ROWS = np.array(list(product(_CPU_STEPS, np.arange(0, 8, 0.4))))
_DEVICE_ROWS = np.array(list(product(_CPU_STEPS, np.arange(-3, 0.1, 0.5))))
# Time off the CPU has two explanations: the job's code waits, or disks and links are slow.
_WAITING_CODE_GRIDS = (
    Grid([RATE_NAMES.index("map_cpu"), RATE_NAMES.index("map_wait")], _WAIT_ROWS),
    Grid([RATE_NAMES.index("reduce_cpu"), RATE_NAMES.index("reduce_wait")], _WAIT_ROWS),
)
_SLOW_DEVICE_GRIDS = (
    Grid([RATE_NAMES.index("map_cpu"), RATE_NAMES.index("disk_mb_s")], _DEVICE_ROWS),
    Grid([RATE_NAMES.index("reduce_cpu"), RATE_NAMES.index("network_mb_s")], _DEVICE_ROWS),
)
_DEVICE_RATE_SPREAD = 1.0
_CPU_BOUND_SHARE = 0.85  # maps with less CPU time per second were waiting for a core
_CORES_PER_USED_CORE = 1.15


def fit_profile(runs: Sequence[JobRun], cluster: Cluster) -> Profile:
    """Return the model of a job that had `runs` on `cluster`, for the first run's input.

    Raises HistoryError if the first run is incomplete, or lacks the counters that the model needs.
    """
    other_runs = [run for run in runs[1:] if run.complete and run.maps]
    runs = [runs[0], *other_runs[1 - MAX_FITTED_RUNS :]]
    workload = extract_workload(runs)
    data = _CalibrationData(runs, workload, cluster)
    prior = get_log_priors(PRIORS | _infer_node_priors(runs[0], cluster))
    explanations = [_WAITING_CODE_GRIDS]
    if cluster.hosts != 1:
        explanations.append(_SLOW_DEVICE_GRIDS)
    estimates = []
    for grids in explanations:
        start = search_grids(data.compute_residuals, prior, grids)
        estimates.append(
            estimate_map_parameters(data.compute_residuals, prior, start, _CPU_SPEED_DRIFT)
        )
    log_parameters = min(estimates, key=lambda estimate: estimate.loss).parameters
    residual = ResidualModel(
        build_batch(data.settings),
        data.compute_log_errors(log_parameters),
        uncertainty_scale=1 + len(workload.missing_data),
    )
    return Profile(workload, log_parameters, sample_mixture(estimates, ENSEMBLE_SIZE), residual)


def _infer_node_priors(run: JobRun, cluster: Cluster) -> dict[str, Prior]:
    """Return the priors of a node's cores and, on a real cluster, of its disks and link.

    A node with more cores also has more disks and a faster link.
    """
    cores = _infer_cores_prior(run, cluster)
    priors = {"cores": cores}
    if cluster.hosts != 1:
        node_scale = (cluster.nodes[0].cores or cores.median) / PRIORS["cores"].median
        for name in ("disk_mb_s", "network_mb_s"):
            priors[name] = Prior(PRIORS[name].median * node_scale, _DEVICE_RATE_SPREAD)
    return priors


def _infer_cores_prior(run: JobRun, cluster: Cluster) -> Prior:
    """Return the prior of a node's cores. It is narrow if the maps saturated their nodes."""
    maps = run.get_successful_attempts(MAP)
    vcores = cluster.nodes[0].vcores
    cpu_s = get_counter_values(maps, "CPU_MILLISECONDS").sum() / 1000
    if not cpu_s:
        return Prior(vcores, 0.8)
    if not run.uber:
        # CPU_MILLISECONDS omits a JVM's start, which costs about as much as the job's setup.
        setup_s = ((run.launch_ms or 0) - (run.am_start_ms or 0)) / 1000
        cpu_s += len(maps) * min(max(setup_s, 1), 5)
    phase_s = (max(task.finish_ms for task in maps) - min(task.start_ms for task in maps)) / 1000
    used_cores = cpu_s / max(phase_s, 0.1) / (cluster.hosts or count_nodes(maps))
    if cpu_s < _CPU_BOUND_SHARE * sum(task.duration_s for task in maps):
        return Prior(max(_CORES_PER_USED_CORE * used_cores, 1), 0.25)
    return Prior(max(_CORES_PER_USED_CORE * used_cores, vcores), 0.6)


class _CalibrationData:
    """A job's runs, in groups that had the same input size and so share one data flow."""

    def __init__(self, runs: Sequence[JobRun], workload: Workload, cluster: Cluster) -> None:
        first_input_bytes = get_input_bytes(runs[0])
        runs_by_factor = defaultdict(list)
        for run in runs:
            factor = round(get_input_bytes(run) / first_input_bytes, 2) if first_input_bytes else 1
            runs_by_factor[factor].append(run)

        self.settings: list[Settings] = []
        self._cluster = cluster
        self._runs: list[JobRun] = []
        self._flows: list[tuple[Workload, Dataflow]] = []
        for factor, group in runs_by_factor.items():
            scaled = workload if factor == 1 else workload.scale_input(max(factor, 0.01))
            settings = [_get_run_settings(run, workload) for run in group]
            self._flows.append((scaled, compute_dataflow(scaled, build_batch(settings))))
            self._runs += group
            self.settings += settings
        self._observed = np.array([get_observed_measurements(run) for run in self._runs])

    def compute_residuals(self, log_parameters: Array) -> Array:
        """Return simulated less observed, or 0 if unobserved. Axes: rates, run, measurement."""
        simulated = list(map(get_simulated_measurements, self._simulate(log_parameters)))
        return np.asarray(np.nan_to_num(np.concatenate(simulated, axis=1) - self._observed))

    def compute_log_errors(self, log_parameters: Array) -> Array:
        """Return log(measured / simulated) of each run's runtime and memory-seconds.

        Each run's queue wait is replaced by the median, since no setting determines it.
        """
        simulated = np.vstack(
            [
                np.vstack([timeline.runtime_s, timeline.memory_gb_s]).T
                for timeline in self._simulate(log_parameters[None])
            ]
        )
        median_queued_s = np.median([run.queued_s for run in self._runs])
        measured = [
            ((run.runtime_s or 0) - run.queued_s + median_queued_s, compute_memory_gb_s(run))
            for run in self._runs
        ]
        return np.asarray(np.log(np.maximum(measured, 0.1) / simulated))

    def _simulate(self, log_parameters: Array) -> list[Timeline]:
        rates = build_rates(log_parameters)
        return [
            compute_timeline(workload, self._cluster, flow, rates) for workload, flow in self._flows
        ]


def _get_run_settings(run: JobRun, workload: Workload) -> Settings:
    recorded = get_effective_settings(run.conf) if run.conf else workload.settings
    return {
        **recorded,
        "maps_hint": workload.settings["maps_hint"],  # submission overwrote it with the map count
        "reduces": len(run.get_successful_attempts(REDUCE)),
    }
