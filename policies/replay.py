"""The replay memory of a DQN."""

import numpy as np

from policies.environment import Array, Transitions


class ReplayBuffer:
    """A ring buffer of the latest `capacity` transitions."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._columns: list[Array] = []  # allocated by the first `add`, which gives their shapes
        self._added_count = 0

    def __len__(self) -> int:
        return min(self._added_count, self._capacity)

    def add(self, transitions: Transitions) -> None:
        if not self._columns:
            self._columns = [
                np.zeros((self._capacity, *values.shape[1:]), values.dtype)
                for values in transitions
            ]
        rows = (self._added_count + np.arange(len(transitions.actions))) % self._capacity
        for column, values in zip(self._columns, transitions, strict=True):
            column[rows] = values
        self._added_count += len(rows)

    def sample(self, count: int, rng: np.random.Generator) -> Transitions:
        """Return `count` transitions, drawn uniformly with replacement."""
        rows = rng.integers(len(self), size=count)
        return Transitions(*(column[rows] for column in self._columns))
