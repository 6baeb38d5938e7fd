"""What a command's runs so far have shown: its model, its guard, and its best candidates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, median

import numpy as np

from simulator.hadoop.cluster import Cluster
from simulator.modelling.batch import Array
from tuner.tuning.descriptions.explanations import Reason
from tuner.tuning.engine import PerformanceModel
from tuner.tuning.evaluator import CandidateEvaluator
from tuner.tuning.input_scaling import (
    RuntimeCurves,
    build_runtime_curves,
    interpolate_curves,
    list_nearby_sizes,
)
from tuner.tuning.objective import Objective
from tuner.tuning.policy import MAX_INPUT_GROWTH, TuningPolicy
from tuner.tuning.safety.guard import Guard, Ranges
from tuner.tuning.trial import Ratios, Trial, compute_mean_runtime_s
from tuner.tuning.trial_history import TrialHistory, is_successful_baseline
from tuner.wrapper.proposal import Purpose, SettingsProposal

MAX_SLOWDOWN = 1.2

_Z_10_PERCENT = 1.28

type ClusterLookup = Callable[[str], Cluster]  # by queue


@dataclass(frozen=True)
class RankedCandidate:
    """A candidate that has beaten the baseline, and the fresh runs that repeated it."""

    candidate: Array
    confirmations: list[Trial]


class TuningState:
    """Fitted to `trials`, which need their full records and must include a successful baseline."""

    def __init__(
        self,
        trials: Sequence[Trial],
        get_cluster: ClusterLookup,
        objective: Objective,
        policy: TuningPolicy,
    ) -> None:
        self.policy = policy
        # Outputs can be compared only between runs on the same input.
        input_varies = policy.input_varies and bool(policy.recent_input_sizes)
        self.history = TrialHistory(trials, objective.allow, input_varies)
        self._engine = self.history.engine
        self._cluster = get_cluster(self.history.baseline.runs[0].queue)
        self._stage_models = self._fit_stage_models()

        self._input_sizes = sorted(
            policy.recent_input_sizes or [self.history.baseline.input_sizes], key=sum
        )
        self.usual_input_bytes = median(map(sum, self._input_sizes))
        # Splits that suit the largest usual input leave no tiny last task in any other.
        self._planned_sizes = [
            sizes
            for sizes in self._input_sizes
            if sum(sizes) <= MAX_INPUT_GROWTH * self.usual_input_bytes
        ][-1]

        models = self._scale_models(self._planned_sizes)
        self.evaluator = CandidateEvaluator(models, self._build_guard(models), objective)
        self.space = self.evaluator.space
        self.noise = max(model.noise for model in models)

        # The clean runs that lie in the search space, each with its candidate.
        self.observations: list[tuple[Array, Trial]] = []
        for trial in self.history.clean:
            candidate = self.space.find_candidate(self.history.get_applied_changes(trial))
            if candidate is not None:
                self.observations.append((candidate, trial))
        self.all_baselines = list(filter(is_successful_baseline, self.history.clean))
        # A cold cache or a busy hour slows the earlier ones, and must not pass for a gain.
        self.baseline_trials = min(
            self.all_baselines, self.all_baselines[-1:], key=self._compute_mean_time
        )

    @cached_property
    def ranked_candidates(self) -> list[RankedCandidate]:
        """The candidates that beat the baseline, best first by simulated plus measured cost."""
        candidates = np.unique([candidate for candidate, _ in self.observations], axis=0)
        evaluation = self.evaluator.evaluate(candidates)
        measured_costs = [self.compute_cost(self.get_trials_at(row)) for row in candidates]
        return [
            RankedCandidate(candidates[index], self._get_confirmations(candidates[index]))
            for index in np.argsort(evaluation.cost + measured_costs)
            if candidates[index].any()
            and evaluation.safe[index]
            and self._beats_baseline(candidates[index])
        ]

    @property
    def confirmed_best(self) -> RankedCandidate | None:
        """Only a fresh run promotes, because the best of several trials is also the luckiest."""
        return next((ranked for ranked in self.ranked_candidates if ranked.confirmations), None)

    def get_trials_at(self, candidate: Array) -> list[Trial]:
        return [trial for other, trial in self.observations if (other == candidate).all()]

    def compute_ratios(self, trials: Sequence[Trial]) -> Ratios:
        """Return the runtime and memory-seconds of `trials` relative to the baseline's."""
        return Ratios(
            self._compute_mean_time(trials) / self._compute_mean_time(self.baseline_trials),
            self._compute_mean_memory(trials) / self._compute_mean_memory(self.baseline_trials),
            compute_mean_runtime_s(self.baseline_trials),
        )

    def compute_gain(self, trials: Sequence[Trial]) -> float:
        return self.evaluator.objective.compute_gain(*self.compute_ratios(trials))

    def compute_cost(self, trials: Sequence[Trial]) -> float:
        objective = self.evaluator.objective
        return float(objective.compute_cost(*self.compute_ratios(trials), self.noise))

    def check_slowdown_risk(self, candidates: Array, log_stds: Array) -> Array:
        """Return a mask of the candidates that the policy lets run next.

        At each likely input size, the runtime's upper bound must be below MAX_SLOWDOWN times the
        baseline's, or times the deadline if that is later.
        """
        changes = self.space.build_batch(np.vstack([self.space.origin, candidates]))
        likely_sizes = [self._planned_sizes]
        if self.policy.input_varies:
            median_sizes = self._input_sizes[len(self._input_sizes) // 2]
            grown_sizes = [round(MAX_INPUT_GROWTH * size) for size in median_sizes]
            likely_sizes += [self._input_sizes[0], self._input_sizes[-1], grown_sizes]
        is_allowed = np.ones(len(candidates), bool)
        for sizes in likely_sizes:
            predictions = [
                model.predict(self._cluster, changes) for model in self._scale_models(sizes)
            ]
            baseline_s, *runtimes_s = np.sum([part.runtime_s for part in predictions], axis=0)
            limit_ratio = max(self.evaluator.objective.get_max_runtime_ratio(baseline_s), 1)
            upper_bounds_s = runtimes_s * np.exp(self.policy.slowdown_z * log_stds)
            is_allowed &= upper_bounds_s < MAX_SLOWDOWN * limit_ratio * baseline_s
        if self.policy.input_surge > 1:
            peak_ratio = self.policy.peak_input_bytes / max(*self._planned_sizes, 1)
            surge = max(self.policy.input_surge, peak_ratio)
            models = self._scale_models([surge * size for size in self._planned_sizes])
            guard = self._engine.build_guard(models, self._cluster, self.history.allow)
            is_allowed &= guard.check_safety(guard.compute_dataflows(changes))[1:]
        return is_allowed

    def build_proposal(self, purpose: Purpose, candidate: Array) -> SettingsProposal:
        """Return `candidate` in the form that `run` takes, with its predicted runtime."""
        conf = self.history.baseline.stage_runs[0].conf
        changes = self._engine.pin_changes(self.space.get_changes(candidate), conf)
        runtime_s = self.evaluator.evaluate(candidate[None]).prediction.runtime_s.item()
        log_std = self.evaluator.estimate_uncertainty(candidate[None]).item()
        factor = math.exp(_Z_10_PERCENT * log_std)
        predicted_s = (runtime_s, runtime_s / factor, runtime_s * factor)
        return SettingsProposal(purpose, changes, tuple(round(value, 1) for value in predicted_s))

    def render_settings(self, proposal: SettingsProposal) -> dict[str, str]:
        conf = self.history.baseline.stage_runs[0].conf
        return self._engine.render_settings(proposal.changes, conf)

    def explain_candidate(self, candidate: Array) -> list[Reason]:
        return self._engine.explain_candidate(self.evaluator, candidate, self.history.baseline.runs)

    def build_calibrated_curves(self, candidate: Array) -> RuntimeCurves:
        """Return the model's curves, scaled to the runs of the baseline and of `candidate`."""
        sizes = [*self._input_sizes, *list_nearby_sizes(self._planned_sizes)]
        curves = self._build_curves(sizes, candidate)
        tuned_scale = fmean(
            trial.active_runtime_s / interpolate_curves(curves, trial.input_sizes).tuned_s
            for trial in self.get_trials_at(candidate)
        )
        scales = [
            1,
            self._compute_mean_time(self.all_baselines),
            self._compute_mean_memory(self.all_baselines),
            tuned_scale,
        ]
        return [(np.array(rows) * scales).round(2).tolist() for rows in curves]

    def _fit_stage_models(self) -> list[PerformanceModel | None]:
        """Return a model for each stage of the baseline; None for one with nothing to tune."""
        history = self.history
        others = [
            trial
            for trial in history.comparable
            if trial.id != history.baseline.id and not history.find_caused_failures(trial)
        ]
        stages = list(
            zip(*(trial.stage_runs for trial in (history.baseline, *others)), strict=True)
        )
        is_tunable = [self._engine.has_tunable_work(runs[0]) for runs in stages]
        if not any(is_tunable):
            is_tunable[0] = True  # so that fitting reports why it cannot be modelled
        return [
            self._engine.fit_model(runs, self._cluster) if tunable else None
            for runs, tunable in zip(stages, is_tunable, strict=True)
        ]

    def _scale_models(self, input_sizes: Sequence[float]) -> list[PerformanceModel]:
        pairs = zip(self._stage_models, input_sizes, strict=True)
        return [model.scale_input(size) for model, size in pairs if model]

    def _build_guard(self, models: Sequence[PerformanceModel]) -> Guard[object]:
        history = self.history
        locks = history.find_locked_parameters()
        ranges = self.policy.ranges
        if self.policy.is_unattended:
            locks |= self._engine.find_server_locks(history.baseline.runs)
            ranges = self._add_memory_floors(ranges, models[0])
        tried = [trial.changes for trial in history.finished]
        guard = self._engine.build_guard(models, self._cluster, history.allow, locks, ranges, tried)
        proven = [history.get_applied_changes(trial) for trial in history.clean]
        for failure in set(history.baseline.failures):
            guard.exclusions.add({}, failure)
        for changes, failure in self.policy.exclusions:
            guard.exclusions.add(changes, failure, proven)
        for trial in history.finished:
            for failure in history.find_caused_failures(trial):
                guard.exclusions.add(trial.changes, failure, proven)
        return guard

    def _add_memory_floors(self, ranges: Ranges, model: PerformanceModel) -> Ranges:
        """Return `ranges`, with a lower bound for every container and heap."""
        peaks = dict(self.policy.peak_memory_mb)
        for trial in self.history.finished:
            for application in trial.applications:
                for name, peak_mb in application.peak_memory_mb.items():
                    peaks[name] = max(peaks.get(name, 0), peak_mb)
        parameters = self._engine.parameters
        floors = replace(self.policy, peak_memory_mb=peaks).compute_memory_floors(parameters)
        bounded = dict(ranges)
        for name, parameter in parameters.items():
            if parameter.is_memory_size:
                floor = min(floors.get(name, math.inf), model.baseline_settings[name])
                low, high = bounded.get(name, (0, math.inf))
                bounded[name] = (max(low, floor), high)
        return bounded

    def _build_curves(self, sizes: Sequence[Sequence[float]], candidate: Array) -> RuntimeCurves:
        stages = list(zip(self.history.baseline.stages, self._stage_models, strict=True))
        changes = self.space.build_batch(np.vstack([self.space.origin, candidate]))
        return build_runtime_curves(stages, self._cluster, sizes, changes)

    @cached_property
    def _normalized_usage(self) -> dict[str, tuple[float, float]]:
        """Each run's time and memory by its id, over a simulated untuned run's if inputs vary."""
        trials = self.history.comparable
        if not self.policy.input_varies:
            return {trial.id: (trial.active_runtime_s, trial.memory_gb_s) for trial in trials}
        curves = self._build_curves([trial.input_sizes for trial in trials], self.space.origin)
        usage = {}
        for trial in trials:
            expected = interpolate_curves(curves, trial.input_sizes)
            usage[trial.id] = (
                trial.active_runtime_s / expected.untuned_s,
                trial.memory_gb_s / expected.untuned_gb_s,
            )
        return usage

    def _compute_mean_time(self, trials: Sequence[Trial]) -> float:
        return fmean(self._normalized_usage[trial.id][0] for trial in trials)

    def _compute_mean_memory(self, trials: Sequence[Trial]) -> float:
        return fmean(self._normalized_usage[trial.id][1] for trial in trials)

    def _get_confirmations(self, candidate: Array) -> list[Trial]:
        return [
            trial
            for trial in self.get_trials_at(candidate)
            if trial.proposal.purpose in (Purpose.CONFIRMATION, Purpose.BEST)
        ]

    def _beats_baseline(self, candidate: Array) -> bool:
        trials = self.get_trials_at(candidate)
        confirmations = self._get_confirmations(candidate)
        standard_error = self.noise * math.sqrt(1 / len(trials) + 1 / len(self.all_baselines))
        return bool(
            self.compute_gain(trials) > _Z_10_PERCENT * standard_error
            and self.evaluator.objective.is_within_limit(*self.compute_ratios(trials), self.noise)
            and (not confirmations or self.compute_gain(confirmations) > self.noise)
        )
