"""The confirmed result of a tuning, as `tune` prints it and as the database stores it."""

from dataclasses import dataclass

from simulator.modelling.batch import Array
from tuner.tuning.descriptions.explanations import Reason
from tuner.tuning.state import TuningState
from tuner.tuning.trial import (
    compute_mean_active_runtime_s,
    compute_mean_memory_gb_s,
    compute_mean_runtime_s,
)
from tuner.wrapper.proposal import Purpose


@dataclass(frozen=True, kw_only=True)
class TuningResult:
    """All values are measured. Without a confirmed gain, `settings` is empty."""

    candidate: Array
    settings: dict[str, str]
    baseline_runtime_s: float
    best_runtime_s: float  # for the baseline's input
    baseline_memory_gb_s: float
    best_memory_gb_s: float
    noise: float
    reasons: list[Reason]
    locked_keys: dict[str, list[str]]


def summarize_best(state: TuningState) -> TuningResult:
    best = state.confirmed_best
    candidate = best.candidate if best else state.space.origin
    ratios = state.compute_ratios(best.confirmations if best else state.baseline_trials)
    baseline_runtime_s = compute_mean_runtime_s(state.baseline_trials)
    baseline_memory_gb_s = compute_mean_memory_gb_s(state.baseline_trials)
    saved_s = (1 - ratios.time) * compute_mean_active_runtime_s(state.baseline_trials)
    return TuningResult(
        candidate=candidate,
        settings=state.render_settings(state.build_proposal(Purpose.BEST, candidate)),
        baseline_runtime_s=baseline_runtime_s,
        best_runtime_s=round(baseline_runtime_s - saved_s, 3),
        baseline_memory_gb_s=baseline_memory_gb_s,
        best_memory_gb_s=round(ratios.memory * baseline_memory_gb_s, 3),
        noise=state.noise,
        reasons=state.explain_candidate(candidate),
        locked_keys=state.history.engine.group_locked_keys(state.evaluator.guard.locks),
    )
