"""The DQN and the tabular learner, on a problem whose Q values are known."""

import numpy as np
import pytest
import torch

from policies.dqn import Hyperparameters, Learner, build_mlp, get_weights, set_weights
from policies.environment import ObservationBatch, Transitions
from policies.optimizers import Adam, Sgd
from policies.replay import ReplayBuffer
from policies.tabular import TabularLearner

CELL_COUNT = 5
EPISODE_COUNT = 16
DISCOUNT = 0.9
QUIT, WALK, JUMP = range(3)
EXPECTED_WALK_VALUES = DISCOUNT ** np.arange(CELL_COUNT)[::-1]


class CorridorEnvironment:
    """QUIT ends with a reward of 0.2, and WALK to the last cell with 1. JUMP is masked."""

    def __init__(self):
        self.cells = np.arange(EPISODE_COUNT) % CELL_COUNT

    def observe(self):
        masks = np.tile([True, True, False], (EPISODE_COUNT, 1))
        return ObservationBatch(np.eye(CELL_COUNT + 1, dtype=np.float32)[self.cells], masks)

    def step(self, actions):
        assert (actions != JUMP).all()
        observations = self.observe().observations
        self.cells = self.cells + (actions == WALK)
        has_arrived = self.cells == CELL_COUNT
        has_quit = actions == QUIT
        ended = has_arrived | has_quit
        rewards = np.select([has_arrived, has_quit], [1, 0.2])
        transitions = Transitions(observations, actions, rewards, *self.observe(), ended)
        self.cells[ended] = np.flatnonzero(ended) % CELL_COUNT
        return transitions


def train_dqn(seed, step_count):
    torch.set_num_threads(1)
    hyperparameters = Hyperparameters(DISCOUNT, target_update_interval=10)
    learner = Learner(build_mlp((CELL_COUNT + 1, 32, 3), seed), hyperparameters, seed)
    learner.learn(CorridorEnvironment(), np.linspace(1, 0.3, step_count))
    return learner


def flatten_weights(network):
    return np.concatenate([array.ravel() for array in get_weights(network).values()])


def test_the_dqn_learns_the_discounted_value_of_the_delayed_reward():
    learner = train_dqn(seed=0, step_count=400)
    start = CorridorEnvironment().observe()
    assert (learner.act(start) == WALK).all()
    q_values = learner.network(torch.from_numpy(start.observations[:CELL_COUNT])).detach().numpy()
    np.testing.assert_allclose(q_values[:, WALK], EXPECTED_WALK_VALUES, atol=0.08)


def test_the_table_learns_the_discounted_value_of_the_delayed_reward():
    learner = TabularLearner(0, discount=DISCOUNT)
    learner.learn(CorridorEnvironment(), np.linspace(1, 0.3, 400))
    observations = CorridorEnvironment().observe().observations[:CELL_COUNT]
    walk_values = [learner.get_q_values(observation, 3)[WALK] for observation in observations]
    np.testing.assert_allclose(walk_values, EXPECTED_WALK_VALUES, atol=0.01)


def test_equal_seeds_give_equal_weights():
    first, repeat, other = (flatten_weights(train_dqn(seed, 20).network) for seed in (1, 1, 2))
    assert np.array_equal(first, repeat)
    assert not np.array_equal(first, other)


def test_the_learning_rate_can_change_between_updates():
    learner = train_dqn(seed=0, step_count=5)
    initial_weights = flatten_weights(learner.network)
    learner.learning_rate = 0
    learner.learn(CorridorEnvironment(), [1, 1])
    assert np.array_equal(flatten_weights(learner.network), initial_weights)
    learner.learning_rate = 0.01
    learner.learn(CorridorEnvironment(), [1])
    assert not np.array_equal(flatten_weights(learner.network), initial_weights)


def test_weights_can_be_copied_through_arrays():
    source = build_mlp((3, 4, 2), seed=1)
    destination = build_mlp((3, 4, 2), seed=2)
    set_weights(destination, get_weights(source))
    assert torch.equal(destination(torch.ones(3)), source(torch.ones(3)))


def test_the_replay_buffer_overwrites_the_oldest_transitions():
    replay = ReplayBuffer(4)
    for values in (np.arange(3), np.arange(3, 6)):
        replay.add(Transitions(*(values for _ in Transitions._fields)))
    assert len(replay) == 4
    assert set(replay.sample(200, np.random.default_rng(0)).actions) == {2, 3, 4, 5}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("optimizer_class", "reference_class"), [(Adam, torch.optim.Adam), (Sgd, torch.optim.SGD)]
)
def test_the_optimizers_match_torch(optimizer_class, reference_class):
    weight = torch.ones(3)
    reference_weight = torch.ones(3, requires_grad=True)
    optimizer = optimizer_class([weight])
    reference = reference_class([reference_weight], lr=0.1)
    for gradient in torch.tensor([[1.0, -2.0, 0.5], [0.1, 3.0, -1.0], [-4.0, 0.2, 0.0]]):
        optimizer.step([gradient], 0.1)
        reference_weight.grad = gradient
        reference.step()
    torch.testing.assert_close(weight, reference_weight.detach())
