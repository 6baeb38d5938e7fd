"""The search of Mu (2019): each action moves one step along one dimension of a grid.

The reward is +1, 0 or -1, as the new point's cost is below, at or above the best so far.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from policies.environment import Array, Environment, ObservationBatch, Transitions
from policies.tabular import TabularLearner

PRETRAINED_EPSILON = 0.1
DQN_HIDDEN_WIDTHS = (24, 24, 24)


class GridLearner(Protocol):
    """A `TabularLearner` or a DQN `Learner`."""

    def learn(self, environment: Environment, epsilons: Sequence[float] | Array) -> None: ...


class GridWalk:
    """One episode that never ends, on a grid with `sizes` values along its dimensions."""

    def __init__(
        self,
        compute_cost: Callable[[Array], float],
        sizes: Array,
        start: Array,
        observes_last_step: bool,
    ) -> None:
        """With `observes_last_step`, observations also hold the last action and its reward."""
        self._compute_cost = compute_cost
        self._sizes = sizes
        self._observes_last_step = observes_last_step
        # An action stays, or raises or lowers one dimension. The paper's network has three
        # outputs, which cannot select a dimension.
        increments = np.eye(len(sizes), dtype=int)
        self._action_offsets = np.vstack([np.zeros(len(sizes), int), increments, -increments])
        self._point = start
        self._last_action_and_reward = np.zeros(2)
        self.best_point = start
        self.best_costs = [compute_cost(start)]  # the lowest cost at the start and after each step

    def observe(self) -> ObservationBatch:
        state = self._point / (self._sizes - 1)
        if self._observes_last_step:
            state = np.append(state, self._last_action_and_reward)
        neighbors = self._point + self._action_offsets
        mask = ((neighbors >= 0) & (neighbors < self._sizes)).all(axis=1)
        return ObservationBatch(state[None].astype(np.float32), mask[None])

    def step(self, actions: Array) -> Transitions:
        observations = self.observe().observations
        self._point = self._point + self._action_offsets[actions[0]]
        cost = self._compute_cost(self._point)
        reward = np.sign(float(self.best_costs[-1] - cost))
        if reward > 0:
            self.best_point = self._point
        self.best_costs.append(min(cost, self.best_costs[-1]))
        self._last_action_and_reward = np.array([actions[0] / len(self._action_offsets), reward])
        ended = np.zeros(1, bool)
        return Transitions(observations, actions, np.array([reward]), *self.observe(), ended)


def create_learner(agent: str, dimension_count: int, seed: int) -> GridLearner:
    """Return an untrained table if `agent` is "q-learning", or else the paper's DQN."""
    if agent == "q-learning":
        return TabularLearner(seed)
    from policies.dqn import Hyperparameters, Learner, build_mlp  # Only the DQN needs torch.

    hyperparameters = Hyperparameters(
        discount=0.95,
        learning_rate=0.01,
        batch_size=4,
        target_update_interval=1,
        learning_starts=50,
        use_sgd=True,
    )
    widths = (dimension_count + 2, *DQN_HIDDEN_WIDTHS, 2 * dimension_count + 1)
    return Learner(build_mlp(widths, seed), hyperparameters, seed)


def run_grid_walk(
    learner: GridLearner,
    compute_cost: Callable[[Array], float],
    sizes: Array,
    start: Array,
    step_count: int,
    pretrained: bool = False,
) -> GridWalk:
    """Train `learner` on `step_count` steps from `start`, and return the finished walk.

    If `pretrained`, epsilon is constant. Otherwise it starts at 1, and each step multiplies it by
    the share of the steps that remain.
    """
    is_tabular = isinstance(learner, TabularLearner)
    walk = GridWalk(compute_cost, sizes, start, observes_last_step=not is_tabular)
    if pretrained:
        epsilons = np.full(step_count, PRETRAINED_EPSILON)
    else:
        epsilons = np.cumprod(1 - np.arange(step_count) / step_count)
    learner.learn(walk, epsilons)
    return walk
