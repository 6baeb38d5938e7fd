"""Selects each real run from those before it. The caller runs and stores them."""

import math
from collections.abc import Sequence

import numpy as np

from simulator.modelling.batch import Array
from tuner.tuning.objective import Objective
from tuner.tuning.policy import TuningPolicy
from tuner.tuning.search_strategy import SearchStrategy
from tuner.tuning.state import ClusterLookup, TuningState
from tuner.tuning.trial import Trial
from tuner.tuning.trial_history import is_successful_baseline
from tuner.wrapper.proposal import Purpose, SettingsProposal

_MIN_PREDICTED_GAIN = 0.01  # for which a real run is worthwhile
_EXPLORATION_WEIGHT = 0.5  # of a prediction's standard deviation, counted in its favour
_MODEST_GAIN = math.log(1.3)  # that one slow baseline could explain
_PRUNED_CANDIDATE_COUNT = 8
_SPLIT_CANDIDATE_COUNT = 2


class TuningLoop:
    """Without a `search_strategy`, that of the trials' engine is used."""

    def __init__(
        self,
        get_cluster: ClusterLookup,
        objective: Objective,
        policy: TuningPolicy | None = None,
        search_strategy: SearchStrategy | None = None,
    ) -> None:
        self._get_cluster = get_cluster
        self._objective = objective
        self._policy = policy or TuningPolicy()
        self._search_strategy = search_strategy
        self._trials: dict[str, Trial] = {}
        self._state: TuningState | None = None

    def record_trial(self, trial: Trial) -> None:
        """Add a finished or failed trial. A repeated `trial.id` replaces the earlier one."""
        self._trials[trial.id] = trial
        self._state = None

    def get_state(self) -> TuningState | None:
        """Return the state that the trials give, or None before a successful baseline."""
        trials = list(self._trials.values())
        if self._state is None and any(map(is_successful_baseline, trials)):
            self._state = TuningState(trials, self._get_cluster, self._objective, self._policy)
        return self._state

    def propose_settings(self, remaining_run_count: int) -> SettingsProposal | None:
        """Return the next run, or None if none within `remaining_run_count` changes the result."""
        if remaining_run_count < 1:
            return None
        state = self.get_state()
        if state is None or state.history.needs_new_baseline:
            return SettingsProposal()
        leader = next(iter(state.ranked_candidates), None)
        needs_second_baseline = (
            leader is not None
            and len(state.all_baselines) == 1
            and _is_gain_doubtful(state, state.get_trials_at(leader.candidate))
        )
        reserved_run_count = 2 if needs_second_baseline else 1
        if remaining_run_count > reserved_run_count:
            candidate = self._select_next_candidate(state)
            if candidate is not None:
                return state.build_proposal(Purpose.TRIAL, candidate)
        is_baseline_first = needs_second_baseline and state.confirmed_best
        if leader and not leader.confirmations and not is_baseline_first:
            return state.build_proposal(Purpose.CONFIRMATION, leader.candidate)
        return SettingsProposal() if needs_second_baseline else None

    def _select_next_candidate(self, state: TuningState) -> Array | None:
        """Return the most promising untried candidate within the policy's risk, if there is one."""
        if not state.space.dimensions:
            return None
        candidates = self._collect_candidates(state)
        evaluation = state.evaluator.evaluate(candidates)
        log_stds = state.evaluator.estimate_uncertainty(candidates)
        is_eligible = state.check_slowdown_risk(candidates, log_stds) & (evaluation.usable_cost < 0)
        optimistic_costs = evaluation.cost - _EXPLORATION_WEIGHT * log_stds
        history = state.history
        comparable_ids = {trial.id for trial in history.comparable}
        tried = [
            trial.changes
            for trial in history.finished
            if trial.id in comparable_ids or history.find_caused_failures(trial)
        ]
        for index in np.argsort(optimistic_costs, kind="stable"):
            if optimistic_costs[index] > optimistic_costs[0] - _MIN_PREDICTED_GAIN:
                break
            if is_eligible[index] and state.space.get_changes(candidates[index]) not in tried:
                return np.asarray(candidates[index])
        return None

    def _collect_candidates(self, state: TuningState) -> Array:
        """Return the incumbent, followed by the search's results and simpler forms of them."""
        strategy = self._search_strategy or state.history.engine.create_search_strategy()
        observed_gains = [
            (candidate, -state.compute_cost([trial])) for candidate, trial in state.observations
        ]
        results = strategy.find_candidates(state.evaluator, observed_gains)
        ranked = state.ranked_candidates
        incumbent = ranked[0].candidate if ranked else state.space.origin
        pruned = [state.evaluator.prune_candidate(row) for row in results[:_PRUNED_CANDIDATE_COUNT]]
        parts = [incumbent, *pruned, results]
        if self._policy.tries_partial_steps:
            for candidate in pruned[:_SPLIT_CANDIDATE_COUNT]:
                differs = candidate != incumbent
                one_dimension_each = np.diag(differs)[differs]
                parts.append(np.where(one_dimension_each, incumbent, candidate))
                parts.append(np.where(one_dimension_each, candidate, incumbent))
        return np.vstack(parts)


def _is_gain_doubtful(state: TuningState, trials: Sequence[Trial]) -> bool:
    """Return whether a slow baseline may explain the gain of `trials`, which have equal settings.

    That holds for a modest gain, and for one beyond the range that was predicted for the first.
    """
    first = trials[0]
    predicted_s = first.proposal.predicted_s
    is_surprising = bool(predicted_s) and (first.runtime_s or 0) < predicted_s[1]
    return is_surprising or state.compute_gain(trials) < _MODEST_GAIN
