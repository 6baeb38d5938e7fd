"""RL-MRCONF as published (Mu, 2019): six parameters, single steps, and a reward of +1, 0 or -1.

Its steps are random and unguarded, so it runs in the simulator only.
"""

import numpy as np

from policies import grid_walk
from policies.environment import Array
from policies.grid_walk import GridLearner, GridWalk
from simulator.hadoop.cluster import Cluster
from simulator.hadoop.parameter import Settings
from simulator.mapreduce.model import Profile
from simulator.units import MB

# The ranges are the paper's. It gives no step sizes. A point holds an index into each range.
GRID_VALUES = {
    "map slots": np.arange(1, 16),
    "reduce slots": np.arange(1, 16),
    "sort factor": np.arange(10, 151, 10),
    "sort MB": np.arange(60, 201, 20),
    "spill percent": np.arange(66, 81, 2) / 100,
    "block MB": 2 ** np.arange(5, 10),
}
GRID_SIZES = np.array([len(values) for values in GRID_VALUES.values()])
DEFAULT_POINT = np.array([1, 1, 0, 2, 7, 1])  # Hadoop 1's defaults
STEP_COUNT = 100


def _build_settings_batch(points: Array, node_count: int) -> dict[str, Array]:
    """Translate Hadoop 1's parameters into YARN's.

    Map slots become a limit on running maps, reduce slots the number of reducers, and the block
    size the split size.
    """
    map_slots, reduce_slots, sort_factor, sort_mb, spill_percent, block_mb = (
        values[indices] for values, indices in zip(GRID_VALUES.values(), points.T, strict=True)
    )
    return {
        "map_limit": map_slots * node_count,
        "reduces": reduce_slots * node_count,
        "sort_factor": sort_factor,
        "sort_mb": sort_mb,
        "spill_percent": spill_percent,
        "split_min": block_mb * MB,
        "split_max": block_mb * MB,
    }


def get_changes(point: Array, node_count: int) -> Settings:
    batch = _build_settings_batch(point[None], node_count)
    return {name: column.item() for name, column in batch.items()}


class RuntimeGrid:
    """The simulated runtime of one job at each point of the grid, computed on demand and cached."""

    def __init__(self, profile: Profile, cluster: Cluster) -> None:
        self._profile = profile
        self._cluster = cluster
        self._runtimes_s = np.zeros(tuple(GRID_SIZES))  # 0 until computed

    def predict_runtimes_s(self, points: Array) -> Array:
        new_points = points[self._runtimes_s[tuple(points.T)] == 0]
        if len(new_points):
            batch = _build_settings_batch(new_points, self._cluster.node_count)
            changes = {name: column.astype(float) for name, column in batch.items()}
            prediction = self._profile.predict(self._cluster, changes)
            self._runtimes_s[tuple(new_points.T)] = prediction.runtime_s
        return np.asarray(self._runtimes_s[tuple(points.T)])


def create_learner(agent: str, seed: int) -> GridLearner:
    """Return the untrained learner that `agent` names: "q-learning" or "paper-dqn"."""
    return grid_walk.create_learner(agent, len(GRID_SIZES), seed)


def run_search(
    learner: GridLearner, grid: RuntimeGrid, start: Array, step_count: int, pretrained: bool = False
) -> GridWalk:
    """Train `learner` on `step_count` steps from `start`, and return the finished walk."""

    def compute_cost(point: Array) -> float:
        # Runtimes within a millisecond are equal, for a reward of 0.
        return round(float(grid.predict_runtimes_s(point[None])[0]), 3)

    return grid_walk.run_grid_walk(learner, compute_cost, GRID_SIZES, start, step_count, pretrained)
