"""The interface between the tuning loop and the searches in `tuner.search`."""

from collections.abc import Sequence
from typing import Protocol

from simulator.modelling.batch import Array
from tuner.tuning.evaluator import CandidateEvaluator

# Candidates that ran on the cluster, oldest first, each with its measured gain: the fall in cost
# from the baseline.
ObservedGains = Sequence[tuple[Array, float]]


class SearchStrategy(Protocol):
    """A search of the simulator. It is stateless: equal arguments give equal candidates."""

    def find_candidates(self, evaluator: CandidateEvaluator, observed: ObservedGains = ()) -> Array:
        """Return one or more candidates of `evaluator.space`, one a row, the lowest cost first.

        The guard and the objective accept each of them. If the search finds no such candidate, it
        returns the baseline alone.
        """
        ...
