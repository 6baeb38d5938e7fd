"""Detects that a job no longer behaves as it did when its settings were chosen."""

import math
from collections.abc import Sequence
from statistics import median

from simulator.hadoop.cluster import Cluster
from tuner.service.decision.contention import find_contended_runs
from tuner.service.decision.trial_selection import RECENT_RUN_COUNT
from tuner.store.job_state import JobState
from tuner.store.runs.run_repository import RunRepository
from tuner.tuning.input_scaling import interpolate_curves, is_within_curves
from tuner.tuning.policy import MAX_INPUT_GROWTH
from tuner.tuning.trial import Trial

_CONSECUTIVE_RUN_COUNT = 3
_MIN_SHIFT = math.log(1.2)
_NOISE_MULTIPLE = 3


def detect_drift(
    state: JobState, trials: Sequence[Trial], runs: RunRepository, cluster: Cluster
) -> str | None:
    """Return a clause that says what has changed, or None."""
    recent = [trial for trial in trials if trial.succeeded][-RECENT_RUN_COUNT:]
    if len(recent) == RECENT_RUN_COUNT:
        input_bytes = median(sum(trial.input_sizes) for trial in recent)
        if input_bytes > state.usual_input_bytes * MAX_INPUT_GROWTH:
            return "its input has grown"
        if input_bytes < state.usual_input_bytes / MAX_INPUT_GROWTH:
            return "its input has shrunk"
    recent = [
        trial for trial in recent if is_within_curves(state.runtime_curves, trial.input_sizes)
    ]
    if not _detect_runtime_shift(state, recent):
        return None
    contended_ids = find_contended_runs(runs.load_readable_trials(recent), cluster)
    return _detect_runtime_shift(
        state, [trial for trial in recent if trial.id not in contended_ids]
    )


def _detect_runtime_shift(state: JobState, trials: Sequence[Trial]) -> str | None:
    since_decision = [trial for trial in trials if trial.end_ms > state.decided_ms]
    log_errors = []
    lost_to_untuned = []
    for trial in since_decision[-_CONSECUTIVE_RUN_COUNT:]:
        expected = interpolate_curves(state.runtime_curves, trial.input_sizes)
        expected_s = expected.tuned_s if trial.changes else expected.untuned_s
        log_errors.append(math.log(trial.active_runtime_s / expected_s))
        is_slower = math.log(trial.active_runtime_s / expected.untuned_s) > _MIN_SHIFT
        lost_to_untuned.append(bool(trial.changes) and is_slower)
    limit = max(_MIN_SHIFT, _NOISE_MULTIPLE * state.noise)
    slow_count = sum(error > limit for error in log_errors)
    fast_count = sum(error < -limit for error in log_errors)
    if lost_to_untuned[-2:] == [True, True] or slow_count == _CONSECUTIVE_RUN_COUNT:
        return "it has become slower"
    return "it has become faster" if fast_count == _CONSECUTIVE_RUN_COUNT else None
