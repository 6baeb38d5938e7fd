"""How long a command takes at any input size, so that a larger input is not blamed on settings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simulator.hadoop.application import MIN_ACTIVE_RUNTIME_S
from simulator.hadoop.cluster import Cluster
from simulator.modelling.batch import Batch
from tuner.tuning.application_summary import ApplicationSummary
from tuner.tuning.engine import PerformanceModel
from tuner.tuning.trial import Trial

# For each stage, rows of an input size followed by its `Expectation`, by ascending size.
RuntimeCurves = list[list[list[float]]]


class Expectation(NamedTuple):
    """Runtimes exclude the time in the queue."""

    untuned_s: float
    untuned_gb_s: float
    tuned_s: float


def list_nearby_sizes(input_sizes: Sequence[float]) -> list[list[float]]:
    """Return nine multiples of `input_sizes`, from a quarter to four times."""
    return [[size * 2 ** (step / 2) for size in input_sizes] for step in range(-4, 5)]


def build_runtime_curves(
    stages: Sequence[tuple[ApplicationSummary, PerformanceModel | None]],
    cluster: Cluster,
    input_sizes: Sequence[Sequence[float]],
    untuned_and_tuned: Batch,
) -> RuntimeCurves:
    """Return the curves through each of `input_sizes`, for a batch of one or two rows.

    A stage without a model takes what it took in the baseline.
    """
    curves = []
    for (baseline, model), sizes in zip(stages, zip(*input_sizes, strict=True), strict=True):
        if model is None:
            active_s = baseline.active_runtime_s
            curves.append([[0, active_s, baseline.memory_gb_s, active_s]])
            continue
        rows = []
        for size in sorted(set(sizes)):
            prediction = model.scale_input(size).predict(cluster, untuned_and_tuned)
            active = np.maximum(prediction.runtime_s - baseline.queued_s, MIN_ACTIVE_RUNTIME_S)
            rows.append(
                [size, float(active[0]), float(prediction.memory_gb_s[0]), float(active[-1])]
            )
        curves.append(rows)
    return curves


def interpolate_curves(curves: RuntimeCurves, input_sizes: Sequence[float]) -> Expectation:
    total = np.zeros(len(Expectation._fields))
    for rows, size in zip(curves, input_sizes, strict=True):
        known_sizes, *columns = np.array(rows).T
        total += [np.interp(size, known_sizes, column) for column in columns]
    return Expectation(*total.tolist())


def compute_savings(curves: RuntimeCurves, trial: Trial) -> tuple[float, float]:
    """Return the seconds and GB-seconds saved against an untuned run; zeros beyond the curves."""
    if not is_within_curves(curves, trial.input_sizes):
        return 0, 0
    expected = interpolate_curves(curves, trial.input_sizes)
    return expected.untuned_s - trial.active_runtime_s, expected.untuned_gb_s - trial.memory_gb_s


def is_within_curves(curves: RuntimeCurves, input_sizes: Sequence[float]) -> bool:
    if len(input_sizes) != len(curves):
        return False
    min_size = sum(rows[0][0] for rows in curves)
    max_size = sum(rows[-1][0] for rows in curves)
    return min_size <= sum(input_sizes) <= max_size
