"""The interface of the system that an agent learns: a batch of episodes that step together."""

from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

Array = NDArray[Any]


class ObservationBatch(NamedTuple):
    """One row for each episode."""

    observations: Array  # float32
    masks: Array  # True for each allowed action; every row has at least one


class Transitions(NamedTuple):
    """One row for each transition."""

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    next_masks: Array
    ended: Array  # True if the episode terminated, and False if a time limit truncated it


class Environment(Protocol):
    """A vectorized environment with discrete actions."""

    def observe(self) -> ObservationBatch:
        """Return the current observation and action mask of each episode."""
        ...

    def step(self, actions: Array) -> Transitions:
        """Take one action in each episode, then reset the episodes that are over."""
        ...
