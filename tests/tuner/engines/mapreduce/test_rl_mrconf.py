"""RL-MRCONF's grid, reward and agents."""

import numpy as np
import pytest

from policies.grid_walk import GridWalk
from simulator.mapreduce.workloads.builtin import CLUSTER, build_builtin_profile
from simulator.units import MB
from tuner.engines.mapreduce.rl_mrconf import (
    DEFAULT_POINT,
    GRID_SIZES,
    RuntimeGrid,
    create_learner,
    get_changes,
    run_search,
)

STAY = 0
RAISE_BLOCK_SIZE = 6
LOWER_BLOCK_SIZE = 12
MAX_BLOCK_SIZE_POINT = np.array([1, 1, 0, 2, 7, 4])


@pytest.fixture(scope="module")
def grid():
    return RuntimeGrid(build_builtin_profile("index"), CLUSTER)


def test_the_default_point_has_the_defaults_of_hadoop_1():
    assert get_changes(DEFAULT_POINT, node_count=30) == {
        "map_limit": 60,
        "reduces": 60,
        "sort_factor": 10,
        "sort_mb": 100,
        "spill_percent": 0.8,
        "split_min": 64 * MB,
        "split_max": 64 * MB,
    }


def test_the_reward_is_the_sign_of_the_gain_over_the_best_so_far(grid):
    def compute_cost(point):
        return grid.predict_runtimes_s(point[None])[0]

    walk = GridWalk(compute_cost, GRID_SIZES, MAX_BLOCK_SIZE_POINT, observes_last_step=True)
    assert not walk.observe().masks[0, RAISE_BLOCK_SIZE]
    actions = (LOWER_BLOCK_SIZE, STAY, RAISE_BLOCK_SIZE, STAY)
    steps = [walk.step(np.array([action])) for action in actions]
    assert [step.rewards[0] for step in steps] == [1, 0, -1, -1]
    assert steps[0].next_observations.shape == (1, len(GRID_SIZES) + 2)


@pytest.mark.parametrize("agent", ["q-learning", "paper-dqn"])
def test_equal_seeds_find_the_same_gain(grid, agent):
    first = run_search(create_learner(agent, 3), grid, MAX_BLOCK_SIZE_POINT, 150)
    repeat = run_search(create_learner(agent, 3), grid, MAX_BLOCK_SIZE_POINT, 150)
    assert first.best_costs == repeat.best_costs
    assert first.best_costs[-1] < 0.9 * first.best_costs[0]
