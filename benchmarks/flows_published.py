"""Simulates the published experiments on flow tables, and prints the published results too.

python -m benchmarks.flows_published
"""

import numpy as np
import torch

from simulator.flows.bloom import BloomFilterTable
from simulator.flows.traffic import TrafficMix
from tuner.flows import paper_method
from tuner.flows.paper_method import GRID_SHAPE, MAX_AGES_S, MIN_FREQUENCIES, START_POINT
from tuner.terminal.formatting import format_table

SEEDS = range(5)
REPORTED_EPISODES = [1, 5, 18, 50, 150]
TARGET_GAIN_PERCENT = 40
# The paper gives its table as 4 KB (92 rules), as "4K", and as 1 Mbit (2,900 rules).
CAPACITIES = (92, 512, 4096)
START_POINTS = {"Paper's": START_POINT, "Strict": np.array([GRID_SHAPE[0] - 5, 1])}
EXPERIMENTS = (  # the agent, its count of pre-training starts, and the published result
    ("q-learning", 0, "under 40% at 150"),
    ("q-learning", 20, "44% at 18"),
    ("paper-dqn", 10, "40% at 28 or later"),
    ("paper-dqn", 20, "40% at 5"),
)


def compute_learning_curve(agent_name, start_count, grid, start_point):
    """Return the lowest packet-in count after each episode, as the median of the seeds."""
    curves = []
    for seed in SEEDS:
        learner = paper_method.pretrain_learner(agent_name, grid, start_count, seed, start_point)
        walk = paper_method.search_thresholds(learner, grid, start_point, start_count > 0)
        curves.append(walk.best_costs)
    return np.median(curves, axis=0)


def compute_gain_percent(count, baseline_count):
    return float(100 * (1 - count / baseline_count))


def summarize_curve(curve):
    """Return the gain at each of REPORTED_EPISODES, and the first episode at the target gain."""
    gains = [round(compute_gain_percent(count, curve[0])) for count in curve]
    episodes_at_target = (index for index, gain in enumerate(gains) if gain >= TARGET_GAIN_PERCENT)
    return *(gains[episode] for episode in REPORTED_EPISODES), next(episodes_at_target, None)


def main():
    torch.set_num_threads(1)
    curve_rows = []
    ablation_rows = []
    hit_rate_rows = []
    for capacity in CAPACITIES:
        trace = TrafficMix().generate_packets(seed=100)
        pool, bloom_count = paper_method.observe_trace(trace, 300, BloomFilterTable(capacity))
        grid = pool.count_packet_ins(capacity, MIN_FREQUENCIES, MAX_AGES_S)
        final_counts = {}
        for start_name, start_point in START_POINTS.items():
            subgrids = (grid[:, 0], grid[-1], grid)  # frequency alone, age alone, and both
            gains = [compute_gain_percent(part.min(), grid[*start_point]) for part in subgrids]
            ablation_rows.append((capacity, start_name, *gains))
            for agent_name, start_count, published in EXPERIMENTS:
                curve = compute_learning_curve(agent_name, start_count, grid, start_point)
                final_counts[start_name, agent_name] = curve[-1]
                labels = (capacity, start_name, agent_name, start_count)
                curve_rows.append((*labels, *summarize_curve(curve), published))
        counts = [final_counts["Paper's", name] for name in paper_method.AGENT_NAMES.values()]
        counts.append(bloom_count)
        hit_rates = [compute_gain_percent(count, pool.later_packet_count) for count in counts]
        hit_rate_rows.append((capacity, *(f"{rate:.2f}" for rate in hit_rates)))

    print(f"Gain over the start in %, by episode, as the median of {len(SEEDS)} seeds")
    episode_titles = (*map(str, REPORTED_EPISODES), f"{TARGET_GAIN_PERCENT}% at")
    header = ("Rules", "Start", "Agent", "Pre", *episode_titles, "Published")
    print(format_table(header, curve_rows))
    print("\nGain of the best thresholds in %. Published: 12.3, 23.2 and 58.5")
    header = ("Rules", "Start", "Frequency alone", "Recentness alone", "Both")
    print(format_table(header, ablation_rows))
    print("\nHit rate in %, from the paper's start. Published: 41.3, 73.5 and 59.5")
    print(format_table(("Rules", "Q-learning", "DQN", "Bloom filters"), hit_rate_rows))


if __name__ == "__main__":
    main()
