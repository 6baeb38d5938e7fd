"""The default search: the DQN, with further start candidates from two plain searches."""

import numpy as np

from simulator.modelling.batch import Array
from tuner.search.agent_spec import AgentSpec
from tuner.search.coordinate_descent import CoordinateDescent
from tuner.search.cross_entropy import CrossEntropySearch
from tuner.search.dqn import DQN_EVALUATION_COUNT, MAX_CANDIDATE_COUNT, DqnRollout
from tuner.tuning.evaluator import CandidateEvaluator
from tuner.tuning.search_strategy import ObservedGains

TOTAL_EVALUATION_COUNT = 300  # of the DQN's episode; the plain searches' own are not counted


class HybridSearch:
    """Runs the DQN, adds the plain searches' best candidates to its episode, and resumes it.

    The DQN alone sometimes converges to a local minimum that the plain searches avoid.
    """

    def __init__(self, spec: AgentSpec) -> None:
        self._spec = spec

    def find_candidates(self, evaluator: CandidateEvaluator, observed: ObservedGains = ()) -> Array:
        if not evaluator.space.dimensions:
            return evaluator.space.origin[None]
        rollout = DqnRollout(self._spec, evaluator, observed)
        rollout.run_steps(DQN_EVALUATION_COUNT)
        plain_searches = (CoordinateDescent(), CrossEntropySearch())
        starts = [search.find_candidates(evaluator)[0] for search in plain_searches]
        rollout.episode.add_candidates(np.array(starts))
        rollout.run_steps(TOTAL_EVALUATION_COUNT)
        return rollout.episode.get_best_candidates(MAX_CANDIDATE_COUNT)
