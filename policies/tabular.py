"""Tabular Q-learning, for systems with few states."""

from collections.abc import Sequence

import numpy as np

from policies.environment import Array, Environment, ObservationBatch, Transitions
from policies.exploration import select_epsilon_greedy

MAX_INITIAL_Q_VALUE = 0.01  # Random initial values break ties between untried actions.


class TabularLearner:
    """A Q table with one state for each distinct observation."""

    def __init__(self, seed: int, learning_rate: float = 0.1, discount: float = 0.95) -> None:
        self._learning_rate = learning_rate
        self._discount = discount
        self._rng = np.random.default_rng(seed)
        self._table: dict[bytes, Array] = {}

    def get_q_values(self, observation: Array, action_count: int) -> Array:
        """Return the table's mutable row for `observation`, and create it if it is new."""
        key = observation.tobytes()
        if key not in self._table:
            self._table[key] = self._rng.random(action_count) * MAX_INITIAL_Q_VALUE
        return self._table[key]

    def act(self, batch: ObservationBatch, epsilon: float = 0.0) -> Array:
        """Return an epsilon-greedy action for each row of `batch`."""
        action_count = batch.masks.shape[1]
        q_values = np.array([self.get_q_values(row, action_count) for row in batch.observations])
        return select_epsilon_greedy(q_values, batch.masks, epsilon, self._rng)

    def update(self, transitions: Transitions) -> None:
        action_count = transitions.next_masks.shape[1]
        for observation, action, reward, next_observation, next_mask, ended in zip(
            *transitions, strict=True
        ):
            td_target = reward
            if not ended:
                next_q_values = self.get_q_values(next_observation, action_count)
                td_target = reward + self._discount * next_q_values[next_mask].max()
            q_values = self.get_q_values(observation, action_count)
            q_values[action] += self._learning_rate * (td_target - q_values[action])

    def learn(self, environment: Environment, epsilons: Sequence[float] | Array) -> None:
        """Take one step of `environment` and one update for each of `epsilons`."""
        for epsilon in epsilons:
            self.update(environment.step(self.act(environment.observe(), epsilon)))
