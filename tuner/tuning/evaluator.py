"""Scores a command's candidates against the objective, with the simulator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from simulator.modelling.batch import Array
from tuner.tuning.engine import PerformanceModel
from tuner.tuning.objective import Objective
from tuner.tuning.safety.guard import Guard

_CHANGE_PENALTY = 0.004  # a setting that gains less is not worth an operator's attention


class CommandPrediction(NamedTuple):
    """The sums over a command's stages, for each candidate."""

    runtime_s: Array
    memory_gb_s: Array


class Evaluation(NamedTuple):
    """One value for each candidate."""

    cost: Array  # 0 for the baseline, and lower is better
    safe: Array
    affordable: Array  # within the objective's limit
    prediction: CommandPrediction
    stages: list[Any]  # the engine's SimulatedStage of each model

    @property
    def usable_cost(self) -> Array:
        """The cost, or infinity where the guard or the objective refuses the candidate."""
        return np.where(self.safe & self.affordable, self.cost, np.inf)


class CandidateEvaluator[Model: PerformanceModel = Any]:
    """`models` are the command's stages. Candidates are rows of value indices in `guard.space`."""

    def __init__(self, models: Sequence[Model], guard: Guard, objective: Objective) -> None:
        self.models = models
        self.guard = guard
        self.space = guard.space
        self.objective = objective
        self.baseline = _sum_stages(self._simulate_stages(self.space.origin[None])[1])

    def evaluate(self, candidates: Array) -> Evaluation:
        flows, stages = self._simulate_stages(candidates)
        prediction = _sum_stages(stages)
        baseline_s = self.baseline.runtime_s.item()
        time_ratios = prediction.runtime_s / baseline_s
        memory_ratios = prediction.memory_gb_s / self.baseline.memory_gb_s
        change_counts = (candidates > 0).sum(axis=1)
        costs = self.objective.compute_cost(time_ratios, memory_ratios, baseline_s)
        return Evaluation(
            cost=costs + _CHANGE_PENALTY * change_counts,
            safe=self.guard.check_proposals(flows),
            affordable=self.objective.is_within_limit(time_ratios, memory_ratios, baseline_s),
            prediction=prediction,
            stages=stages,
        )

    def compute_usable_costs(self, candidates: Array) -> Array:
        return self.evaluate(candidates).usable_cost

    def estimate_uncertainty(self, candidates: Array) -> Array:
        """Return the standard deviation of each log runtime. The stages' errors are correlated."""
        changes = self.space.build_batch(candidates)
        _, stages = self._simulate_stages(candidates)
        runtimes_s = [stage.prediction.runtime_s for stage in stages]
        log_stds = [
            model.estimate_uncertainty(self.guard.cluster, changes) for model in self.models
        ]
        return np.asarray(np.average(log_stds, axis=0, weights=runtimes_s))

    def revert_each_dimension(self, candidate: Array) -> tuple[Array, Array]:
        """Return the changed dimensions, and for each of them `candidate` without that change."""
        changed_dimensions = np.flatnonzero(candidate)
        reverted = np.tile(candidate, (len(changed_dimensions), 1))
        reverted[np.arange(len(changed_dimensions)), changed_dimensions] = 0
        return changed_dimensions, reverted

    def prune_candidate(self, candidate: Array) -> Array:
        """Return `candidate` without the changes that do not lower its cost."""
        while candidate.any():
            alternatives = np.vstack([self.revert_each_dimension(candidate)[1], candidate])
            best_index = self.compute_usable_costs(alternatives).argmin()
            if best_index == len(alternatives) - 1:
                break
            candidate = alternatives[best_index]
        return candidate

    def _simulate_stages(self, candidates: Array) -> tuple[Sequence[Any], list[Any]]:
        """Return each stage's dataflow, and its simulation."""
        flows = self.guard.compute_dataflows(self.space.build_batch(candidates))
        pairs = zip(self.models, flows, strict=True)
        return flows, [model.simulate(self.guard.cluster, flow) for model, flow in pairs]


def _sum_stages(stages: Sequence[Any]) -> CommandPrediction:
    predictions = [stage.prediction for stage in stages]
    return CommandPrediction(
        np.sum([prediction.runtime_s for prediction in predictions], axis=0),
        np.sum([prediction.memory_gb_s for prediction in predictions], axis=0),
    )
