"""The searches that the DQN is compared with. Each gets the same space, guard and objective.

They have no stopping rule of their own: the benchmark's evaluator raises when the budget is spent.
"""

import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from simulator.modelling.batch import Array
from tuner.engines.mapreduce.features import MapReduceFeatureEncoder
from tuner.search.cross_entropy import CrossEntropySearch
from tuner.tuning.evaluator import CandidateEvaluator

MAX_ITERATIONS = 1000  # in case the space has fewer candidates than the budget
REJECTED_COST = 1.0  # what the model-based searches are told for a candidate that the guard rejects
MAX_CATEGORY_COUNT = 3  # They get a dimension with more values as an integer.
RESTART_PROBABILITY = 0.15  # that a restart of coordinate descent redraws a dimension


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def run_random_search(evaluator: CandidateEvaluator, rng: np.random.Generator) -> None:
    for _ in range(MAX_ITERATIONS):
        evaluator.evaluate(evaluator.space.sample_candidates(rng, 10, rng.uniform(0.1, 0.6)))


def run_descent_with_restarts(evaluator: CandidateEvaluator, rng: np.random.Generator) -> None:
    """Set each dimension in turn to its best value, and restart near the best local minimum."""
    space = evaluator.space
    candidate = best_candidate = space.origin
    cost = best_cost = 0.0
    for _ in range(MAX_ITERATIONS):
        previous_cost = cost
        for dimension in rng.permutation(len(space.sizes)):
            neighbors = space.get_neighbours(candidate)[space.action_dimension == dimension]
            costs = evaluator.compute_usable_costs(neighbors)
            if costs.min() < cost:
                candidate = neighbors[costs.argmin()]
                cost = costs.min()
        if cost < best_cost:
            best_candidate = candidate
            best_cost = cost
        if cost == previous_cost:
            is_redrawn = rng.random(len(best_candidate)) < RESTART_PROBABILITY
            candidate = np.where(is_redrawn, rng.integers(space.sizes), best_candidate)
            cost = evaluator.compute_usable_costs(candidate[None])[0]


def run_small_cross_entropy(evaluator: CandidateEvaluator, rng: np.random.Generator) -> None:
    """Use generations of 16, so that a budget of 200 evaluations covers several."""
    search = CrossEntropySearch(16, MAX_ITERATIONS, draw_seed(rng), stops_at_convergence=False)
    search.find_candidates(evaluator)


class ValueRanking:
    """Numbers each dimension's values from small to large, so that a surrogate can fit a trend."""

    def __init__(self, evaluator: CandidateEvaluator) -> None:
        space = evaluator.space
        magnitudes = MapReduceFeatureEncoder(evaluator).action_magnitudes
        self.sorted_indices = {
            name: np.argsort(magnitudes[space.action_dimension == dimension]).tolist()
            for dimension, name in enumerate(space.dimensions)
        }

    def convert_to_ranks(self, candidate: Array) -> dict[str, int]:
        dimensions = zip(self.sorted_indices.items(), candidate, strict=True)
        return {name: indices.index(value_index) for (name, indices), value_index in dimensions}

    def convert_to_candidate(self, ranks: Mapping[str, int]) -> Array:
        return np.array([indices[ranks[name]] for name, indices in self.sorted_indices.items()])


class Tpe:
    """Optuna's TPE, configured as it did best in the simulator."""

    def __init__(self, evaluator: CandidateEvaluator, seed: int, *first_candidates: Array) -> None:
        import optuna
        from optuna.distributions import CategoricalDistribution, IntDistribution

        optuna.logging.set_verbosity(logging.ERROR)
        self._ranking = ValueRanking(evaluator)
        self._distributions = {}
        for name, indices in self._ranking.sorted_indices.items():
            if len(indices) > MAX_CATEGORY_COUNT:
                self._distributions[name] = IntDistribution(0, len(indices) - 1)
            else:
                self._distributions[name] = CategoricalDistribution(range(len(indices)))
        sampler = optuna.samplers.TPESampler(seed=seed, multivariate=False)
        self._study = optuna.create_study(sampler=sampler)
        for candidate in first_candidates:
            self._study.enqueue_trial(self._ranking.convert_to_ranks(candidate))

    def ask(self) -> Array:
        """Return the next candidate to evaluate."""
        self._pending_trial = self._study.ask(self._distributions)
        return self._ranking.convert_to_candidate(self._pending_trial.params)

    def tell(self, cost: float) -> None:
        """Record the cost of the candidate that `ask` returned last."""
        self._study.tell(self._pending_trial, cost)


def _compute_finite_cost(evaluator: CandidateEvaluator, candidate: Array) -> float:
    return min(evaluator.compute_usable_costs(candidate[None])[0], REJECTED_COST)


def run_tpe(evaluator: CandidateEvaluator, rng: np.random.Generator) -> None:
    search = Tpe(evaluator, draw_seed(rng), evaluator.space.origin)
    for _ in range(MAX_ITERATIONS):
        search.tell(_compute_finite_cost(evaluator, search.ask()))


def run_smac3(evaluator: CandidateEvaluator, rng: np.random.Generator) -> None:
    from ConfigSpace import Categorical, ConfigurationSpace, Integer
    from smac import HyperparameterOptimizationFacade as Facade
    from smac import Scenario
    from smac.runhistory import TrialValue

    ranking = ValueRanking(evaluator)
    space = ConfigurationSpace()
    for name, indices in ranking.sorted_indices.items():
        baseline_rank = indices.index(0)
        if len(indices) > MAX_CATEGORY_COUNT:
            space.add(Integer(name, (0, len(indices) - 1), default=baseline_rank))
        else:
            space.add(Categorical(name, range(len(indices)), default=baseline_rank))
    with tempfile.TemporaryDirectory() as output_directory:
        scenario = Scenario(
            space,
            output_directory=Path(output_directory),
            deterministic=True,
            n_trials=MAX_ITERATIONS,
            seed=draw_seed(rng),
        )
        # The default initial design would take more evaluations than the whole budget.
        initial_design = Facade.get_initial_design(
            scenario, n_configs=10, additional_configs=[space.get_default_configuration()]
        )
        smac = Facade(
            scenario, lambda config, seed: 0, initial_design=initial_design, logging_level=False
        )
        for _ in range(MAX_ITERATIONS):
            trial = smac.ask()
            cost = _compute_finite_cost(evaluator, ranking.convert_to_candidate(trial.config))
            smac.tell(trial, TrialValue(cost), save=False)
