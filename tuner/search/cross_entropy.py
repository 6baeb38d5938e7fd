"""Cross-entropy search: it takes many evaluations, and finds settings that gain only together."""

from dataclasses import dataclass

import numpy as np

from simulator.modelling.batch import Array
from tuner.tuning.evaluator import CandidateEvaluator
from tuner.tuning.search_strategy import ObservedGains

ELITE_DIVISOR = 10  # The elite is the best tenth of a generation.
MIN_ELITE_COUNT = 4
# The search has converged when one generation samples the best candidate this many times.
CONVERGED_SAMPLE_COUNT = 3
# The next generation's distribution is a mixture of three.
PREVIOUS_WEIGHT = 0.5
ELITE_WEIGHT = 0.47
UNIFORM_WEIGHT = 0.03


@dataclass(frozen=True)
class CrossEntropySearch:
    """Samples each generation closer to the elite of the last. It ignores `observed`."""

    population_size: int = 1000  # The simulator evaluates such a batch in milliseconds.
    max_generation_count: int = 20
    seed: int = 0
    stops_at_convergence: bool = True

    def find_candidates(self, evaluator: CandidateEvaluator, observed: ObservedGains = ()) -> Array:
        space = evaluator.space
        best_candidate = space.origin
        if not space.dimensions:
            return best_candidate[None]
        best_cost = 0.0
        rng = np.random.default_rng(self.seed)
        elite_count = max(self.population_size // ELITE_DIVISOR, MIN_ELITE_COUNT)
        distributions = [_build_initial_distribution(size) for size in space.sizes]
        for _ in range(self.max_generation_count):
            candidates = np.transpose(
                [rng.choice(len(p), self.population_size, p=p) for p in distributions]
            )
            costs = evaluator.compute_usable_costs(candidates)
            elite = candidates[np.argsort(costs)[:elite_count]]
            if costs.min() < best_cost:
                best_candidate = elite[0]
                best_cost = costs.min()
            best_sample_count = (candidates == best_candidate).all(axis=1).sum()
            if self.stops_at_convergence and best_sample_count >= CONVERGED_SAMPLE_COUNT:
                break
            distributions = [
                _update_distribution(distribution, value_indices)
                for distribution, value_indices in zip(distributions, elite.T, strict=True)
            ]
        return best_candidate[None]


def _build_initial_distribution(value_count: int) -> Array:
    """Return a probability of 2/3 for the baseline's value, and equal ones for the others."""
    other_weights = np.full(value_count - 1, 1 / (value_count - 1))
    return np.asarray(np.append(2, other_weights) / 3)


def _update_distribution(distribution: Array, elite_value_indices: Array) -> Array:
    value_count = len(distribution)
    elite_counts = np.bincount(elite_value_indices, minlength=value_count)
    return np.asarray(
        PREVIOUS_WEIGHT * distribution
        + ELITE_WEIGHT * elite_counts / len(elite_value_indices)
        + UNIFORM_WEIGHT / value_count
    )
