"""The search by the pre-trained DQN, which is fine-tuned if different settings have run."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from policies.environment import Array, Transitions
from tuner.search.agent_spec import AgentSpec
from tuner.search.checkpoint import load_pretrained_network
from tuner.search.dqn_episode import SearchEpisode
from tuner.search.q_network import QNetwork
from tuner.tuning.evaluator import CandidateEvaluator
from tuner.tuning.search_strategy import ObservedGains

if TYPE_CHECKING:
    from tuner.search.training import QNetworkTrainer

DQN_EVALUATION_COUNT = 200
MAX_CANDIDATE_COUNT = 128  # that a search returns
MAX_OBSERVED_PATH_COUNT = 4  # the latest
# A step takes one more action for this many earlier evaluations. The simulator's time is nearly
# constant for each batch, and late actions seldom gain, so they need not wait for each other.
EVALUATIONS_PER_EXTRA_ACTION = 3


class DqnRollout:
    """An episode from the baseline and the `observed` candidates, whose actions a network selects.

    `network` defaults to the pre-trained one. Fine-tuning changes only a copy of it.
    """

    def __init__(
        self,
        spec: AgentSpec,
        evaluator: CandidateEvaluator,
        observed: ObservedGains = (),
        network: QNetwork | None = None,
    ) -> None:
        starts = [evaluator.space.origin, *(candidate for candidate, _ in observed)]
        self.episode = SearchEpisode(spec, evaluator, np.unique(starts, axis=0))
        self.network = network or load_pretrained_network(spec, self.episode.compute_layout())
        self._trainer: QNetworkTrainer | None = None
        if paths := _build_observed_paths(spec, evaluator, observed):
            from tuner.search import training

            # The replay memory starts empty, because each new fit of the simulator changes rewards.
            self._trainer = training.QNetworkTrainer(self.network)
            self.network = self._trainer.network
            for path in paths:
                self._trainer.add_transitions(path)

    def run_steps(self, evaluation_count: int) -> None:
        """Step until the episode has `evaluation_count` candidates, or finds no new one."""
        while (done_count := len(self.episode.candidates)) < evaluation_count:
            action_count = min(
                1 + done_count // EVALUATIONS_PER_EXTRA_ACTION, evaluation_count - done_count
            )
            transitions = self.episode.step(self.network.compute_q_values, action_count)
            if transitions is None:
                break
            if self._trainer:
                self._trainer.add_transitions(transitions)
                self._trainer.update_network()


def _build_observed_paths(
    spec: AgentSpec, evaluator: CandidateEvaluator, observed: ObservedGains
) -> list[Transitions]:
    """Return the transitions between the latest consecutive runs that had different settings."""
    changes = [
        (start, end, end_gain - start_gain)
        for (start, start_gain), (end, end_gain) in pairwise(observed)
        if (start != end).any()
    ]
    return [
        SearchEpisode(spec, evaluator, start[None]).follow_observed_path(end, gain)
        for start, end, gain in changes[-MAX_OBSERVED_PATH_COUNT:]
    ]


class DqnSearch:
    """The DQN alone, with `network` or else the pre-trained one."""

    def __init__(self, spec: AgentSpec, network: QNetwork | None = None) -> None:
        self._spec = spec
        self._network = network

    def find_candidates(self, evaluator: CandidateEvaluator, observed: ObservedGains = ()) -> Array:
        if not evaluator.space.dimensions:
            return evaluator.space.origin[None]
        rollout = DqnRollout(self._spec, evaluator, observed, self._network)
        rollout.run_steps(DQN_EVALUATION_COUNT)
        return rollout.episode.get_best_candidates(MAX_CANDIDATE_COUNT)
