"""Finds the runs that other tenants slowed, which say nothing about the settings."""

import math
from collections.abc import Sequence

import numpy as np

from simulator.hadoop.cluster import Cluster
from simulator.modelling.batch import Array
from tuner.tuning.engine import get_engine
from tuner.tuning.trial import Trial

_MAX_EXTRA_WAIT = 0.1  # as a share of the run's time, beyond the usual
_MAX_CPU_LOSS = math.log(4 / 3)


def find_contended_runs(trials: Sequence[Trial], cluster: Cluster) -> set[str]:
    """Return the ids of the contended among `trials`, which need their full records.

    A run is compared with its repeats, or with the untuned runs if it has none. So settings that
    look contended a second time are taken to be the cause themselves.
    """
    successful = [trial for trial in trials if trial.succeeded]
    loads = {trial.id: _compute_load(trial, cluster) for trial in successful}
    untuned = [trial for trial in successful if not trial.changes]
    contended = set()
    for trial in successful:
        repeats = [other for other in successful if other.changes == trial.changes]
        peers = repeats if len(repeats) > 1 else [trial, *untuned]
        usual_load = np.quantile([loads[peer.id] for peer in peers], 0.25, axis=0, method="lower")
        extra_wait, task_cpu_loss, host_cpu_loss = loads[trial.id] - usual_load
        # More concurrent tasks lower each task's CPU, and fewer lower the host's. Only other
        # tenants lower both.
        if extra_wait > _MAX_EXTRA_WAIT or min(task_cpu_loss, host_cpu_loss) > _MAX_CPU_LOSS:
            contended.add(trial.id)
    return contended


def _compute_load(trial: Trial, cluster: Cluster) -> Array:
    """Return the share of its time that it waited, and the negative logs of the CPU it got."""
    engine = get_engine(trial.runs[0].engine)
    wait_s, task_cores, host_cores = engine.measure_load(trial.runs, cluster)
    return np.array([wait_s / trial.active_runtime_s, -math.log(task_cores), -math.log(host_cores)])
