"""Predicts a profiled job's runtime and memory under a batch of settings."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simulator.hadoop.cluster import Cluster
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.dataflow.job_flow import Dataflow, complete_settings, compute_dataflow
from simulator.mapreduce.priors import Rates, build_rates
from simulator.mapreduce.timeline import Timeline, compute_timeline
from simulator.mapreduce.workload import Workload
from simulator.modelling.batch import Array, Batch, get_batch_size
from simulator.modelling.map_estimation import sample_ensemble
from simulator.modelling.residual_gp import ResidualModel

ENSEMBLE_SIZE = 32
_CHUNK_ROWS = 4096  # so that a chunk's arrays stay in the CPU's cache
_Z_80 = 1.2816  # 80% of a normal distribution lies within this many standard deviations
_MIN_INPUT_FACTOR = 0.001
_MIN_INPUT_CHANGE = 0.005


class Prediction(NamedTuple):
    runtime_s: Array
    memory_gb_s: Array
    map_s: Array
    reduce_s: Array  # after the last map


@dataclass(frozen=True)
class Profile:
    """The performance model of one job. `changes` need name only what differs from its settings."""

    workload: Workload
    log_parameters: Array  # the logarithms of the MAP rates, by RATE_NAMES
    ensemble: Array  # rows of log parameters, sampled from their posterior
    residual: ResidualModel

    @property
    def baseline_settings(self) -> Settings:
        return self.workload.settings

    @property
    def noise(self) -> float:
        """The standard deviation of the log runtime between runs with equal settings."""
        return self.residual.noise

    @cached_property
    def rates(self) -> Rates:
        return build_rates(self.log_parameters[None])

    def scale_input(self, input_bytes: float) -> Profile:
        """Return the profile for `input_bytes` of input. A job that reads none is unchanged."""
        if not self.workload.input.total_bytes:
            return self
        factor = max(input_bytes / self.workload.input.total_bytes, _MIN_INPUT_FACTOR)
        if abs(factor - 1) < _MIN_INPUT_CHANGE:
            return self
        return replace(self, workload=self.workload.scale_input(factor))

    def simulate(self, cluster: Cluster, flow: Dataflow) -> SimulatedStage:
        return SimulatedStage(
            self, flow, compute_timeline(self.workload, cluster, flow, self.rates)
        )

    def predict(self, cluster: Cluster, changes: Batch) -> Prediction:
        predictions = []
        for start in range(0, get_batch_size(changes), _CHUNK_ROWS):
            chunk = {name: values[start : start + _CHUNK_ROWS] for name, values in changes.items()}
            flow = compute_dataflow(self.workload, chunk)
            predictions.append(self.simulate(cluster, flow).prediction)
        return Prediction(*np.concatenate(predictions, axis=1))

    def estimate_uncertainty(self, cluster: Cluster, changes: Batch) -> Array:
        """Return the standard deviation of log(one real run's time / its prediction)."""
        flow = compute_dataflow(self.workload, changes)
        timeline = compute_timeline(self.workload, cluster, flow, build_rates(self.ensemble))
        # Half the width of the middle 68% is a deviation that one outlier does not move.
        low, high = np.quantile(np.log(timeline.runtime_s), [0.16, 0.84], axis=0)
        variance = ((high - low) / 2) ** 2 + self.residual.predict_variance(flow.requested_settings)
        return np.asarray(np.sqrt(variance + self.noise**2))


class SimulatedStage(NamedTuple):
    """One job under a batch of settings."""

    profile: Profile
    flow: Dataflow
    times: Timeline

    @property
    def prediction(self) -> Prediction:
        """The totals of `times`, corrected by the residual model."""
        errors = self.profile.residual.predict_errors(self.flow.requested_settings)
        time_factor, memory_factor = np.exp(errors)
        return Prediction(
            runtime_s=self.times.runtime_s[0] * time_factor,
            memory_gb_s=self.times.memory_gb_s[0] * memory_factor,
            map_s=self.times.maps[0] * time_factor,
            reduce_s=self.times.reduces[0] * time_factor,
        )


def build_unfitted_profile(workload: Workload, log_parameters: Array, log_stds: Array) -> Profile:
    """Return the profile of a job whose rates are given, each with an independent deviation."""
    residual = ResidualModel(complete_settings(workload, {}), np.zeros((1, 2)))
    ensemble = sample_ensemble(log_parameters, np.diag(log_stds**2), ENSEMBLE_SIZE)
    return Profile(workload, log_parameters, ensemble, residual)


def compute_range_80(runtime_s: Array, log_std: Array) -> tuple[Array, Array]:
    """Return the ends of the range that holds 80% of a log-normal runtime."""
    return runtime_s * np.exp(-_Z_80 * log_std), runtime_s * np.exp(_Z_80 * log_std)
