"""Coordinate descent in the simulator: the fastest search, and it needs no network."""

from typing import Protocol

import numpy as np

from simulator.modelling.batch import Array
from tuner.tuning.evaluator import CandidateEvaluator
from tuner.tuning.search_space import SearchSpace
from tuner.tuning.search_strategy import ObservedGains

MIN_IMPROVEMENT = 1e-9  # in cost; less is a rounding error


class CostEvaluator(Protocol):
    """The part of a `CandidateEvaluator` that coordinate descent needs."""

    @property
    def space(self) -> SearchSpace: ...

    def compute_usable_costs(self, candidates: Array, /) -> Array:
        """Return each candidate's cost: 0 for the baseline, and infinite if it is rejected."""
        ...


class CoordinateDescent:
    """Descends from the baseline to one local minimum. It ignores `observed`."""

    def find_candidates(self, evaluator: CandidateEvaluator, observed: ObservedGains = ()) -> Array:
        return run_coordinate_descent(evaluator)[None]


def run_coordinate_descent(evaluator: CostEvaluator) -> Array:
    """Return a candidate that no single action improves.

    To need few iterations, each evaluates every action alone, then combines the best action of the
    best 1, 2, 3 ... dimensions.
    """
    space = evaluator.space
    candidate = space.origin
    if not space.dimensions:
        return candidate
    cost = 0.0
    while True:
        action_costs = evaluator.compute_usable_costs(space.get_neighbours(candidate))
        improving_count = (action_costs < cost - MIN_IMPROVEMENT).sum()
        if improving_count == 0:
            return candidate
        actions = np.argsort(action_costs, kind="stable")[:improving_count]
        _, first_indices = np.unique(space.action_dimension[actions], return_index=True)
        combinations = np.tile(candidate, (len(first_indices), 1))
        for rank, action in enumerate(actions[np.sort(first_indices)]):
            combinations[rank:, space.action_dimension[action]] = space.action_value_index[action]
        combination_costs = evaluator.compute_usable_costs(combinations)
        candidate = combinations[combination_costs.argmin()]
        cost = combination_costs.min()
