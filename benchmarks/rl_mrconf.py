"""RL-MRCONF's experiments in mrtune's simulator, beside the published results. Simulated.

python -m benchmarks.rl_mrconf
"""

from typing import NamedTuple

import numpy as np
import torch

from simulator.mapreduce.workloads.builtin import CLUSTER, build_builtin_profile
from tuner.engines.mapreduce.rl_mrconf import (
    DEFAULT_POINT,
    GRID_SIZES,
    STEP_COUNT,
    RuntimeGrid,
    create_learner,
    run_search,
)
from tuner.terminal.formatting import format_table


class Variant(NamedTuple):
    """One of the paper's experiments."""

    agent: str
    pretraining_count: int  # of steps for the table, and of random starts for the DQN
    published_gain: str


SEEDS = range(5)
REPORTED_STEPS = [2, 10, 25, 50, 100]
STEPS_PER_PRETRAINING_START = 50
# The paper starts from a poor configuration, and does not say which.
POOR_START = np.array([0, 0, 0, 0, 0, 4])
# At the start, and at the best configuration.
PUBLISHED_RUNTIMES_S = {
    "search": (24.468, 7.063),
    "index": (16.916, 7.320),
    "terasort": (47.178, 18.574),
}
VARIANTS = (
    Variant("q-learning", 0, "50% in 25-41 steps"),
    Variant("q-learning", 100, "35% at 2, 57% at 27"),
    Variant("q-learning", 150, "57% at 16"),
    Variant("paper-dqn", 10, "40% in 35 or more"),
    Variant("paper-dqn", 20, "40% in 35 or more"),
    Variant("paper-dqn", 30, "40% in 18"),
)


def compute_gain_percent(before_s: float, after_s: float) -> float:
    return 100 * (1 - after_s / before_s)


def compute_learning_curve(variant: Variant, grid: RuntimeGrid, seed: int) -> list[float]:
    """Return the gain over POOR_START in percent, at the start and after each step."""
    learner = create_learner(variant.agent, seed)
    if variant.agent == "paper-dqn":
        rng = np.random.default_rng(seed)
        for _ in range(variant.pretraining_count):
            run_search(learner, grid, rng.integers(GRID_SIZES), STEPS_PER_PRETRAINING_START)
    elif variant.pretraining_count:
        run_search(learner, grid, POOR_START, variant.pretraining_count)
    is_pretrained = variant.pretraining_count > 0
    best_runtimes_s = run_search(learner, grid, POOR_START, STEP_COUNT, is_pretrained).best_costs
    return [compute_gain_percent(best_runtimes_s[0], runtime_s) for runtime_s in best_runtimes_s]


def build_optimum_row(workload: str, grid: RuntimeGrid) -> tuple:
    """Return the published runtimes and gain, then the simulated ones, from every grid point."""
    all_points = np.indices(GRID_SIZES).reshape(len(GRID_SIZES), -1).T
    best_s = float(grid.predict_runtimes_s(all_points).min())
    poor_s, default_s = grid.predict_runtimes_s(np.array([POOR_START, DEFAULT_POINT])).tolist()
    published_s = PUBLISHED_RUNTIMES_S[workload]
    return (
        workload,
        *published_s,
        compute_gain_percent(*published_s),
        poor_s,
        best_s,
        compute_gain_percent(poor_s, best_s),
        compute_gain_percent(default_s, best_s),
    )


def build_curve_row(workload: str, grid: RuntimeGrid, variant: Variant) -> tuple:
    curves = [compute_learning_curve(variant, grid, seed) for seed in SEEDS]
    gains = [round(gain) for gain in np.median(curves, axis=0)[REPORTED_STEPS]]
    return (workload, variant.agent, variant.pretraining_count, *gains, variant.published_gain)


def main() -> None:
    torch.set_num_threads(1)
    optimum_rows = []
    curve_rows = []
    for workload in PUBLISHED_RUNTIMES_S:
        grid = RuntimeGrid(build_builtin_profile(workload), CLUSTER)
        optimum_rows.append(build_optimum_row(workload, grid))
        curve_rows += [build_curve_row(workload, grid, variant) for variant in VARIANTS]
    print("Seconds and % gained: published, then simulated at every point of the grid")
    header = ("Workload", "Start", "Best", "Gain", "Poor", "Best", "Gain", "On defaults")
    print(format_table(header, optimum_rows))
    print(f"\n% gained over the poor start, by number of steps; median of {len(SEEDS)} seeds")
    header = ("Workload", "Agent", "Pre", *map(str, REPORTED_STEPS), "Published")
    print(format_table(header, curve_rows))


if __name__ == "__main__":
    main()
