"""Flow entry management as published (Mu, 2019): learn two thresholds for preinstalling rules.

An episode replays the traffic after the observation, so unlike the DQN policy it knows the future.
A point is a pair of indices into MIN_FREQUENCIES and MAX_AGES_S, and a packet-in grid has the
packet-in count of each point.
"""

from collections.abc import Iterable

import numpy as np

from policies import grid_walk
from policies.environment import Array
from policies.grid_walk import GridLearner, GridWalk
from simulator.errors import UsageError
from simulator.flows.baselines import SimulatedTable
from simulator.flows.bloom import BloomFilterTable
from simulator.flows.preinstall import RulePool
from simulator.flows.traffic import PacketBatch
from tuner.flows.results import PublishedResult, PublishedVariant

# The paper gives no ranges or steps. These contain its two example starts, and a value that no
# rule passes.
MIN_FREQUENCIES = (*np.round(40 * 1.5 ** np.arange(-5, 24)).tolist(), np.inf)
MAX_AGES_S = (-np.inf, 1, 2, 5, 10, 20, 30, 50, 100, 200, 300)
GRID_SHAPE = np.array([len(MIN_FREQUENCIES), len(MAX_AGES_S)])
START_POINT = np.array([MIN_FREQUENCIES.index(90), MAX_AGES_S.index(30)])
AGENT_NAMES = {PublishedVariant.Q_LEARNING: "q-learning", PublishedVariant.PAPER_DQN: "paper-dqn"}

_EPISODE_COUNT = 150
_PRETRAINING_START_COUNT = 20
_PRETRAINING_EPISODES_PER_START = 50


def search_thresholds(
    learner: GridLearner, packet_in_grid: Array, start_point: Array, is_pretrained: bool
) -> GridWalk:
    return _walk_grid(learner, packet_in_grid, start_point, _EPISODE_COUNT, is_pretrained)


def pretrain_learner(
    agent_name: str, packet_in_grid: Array, start_count: int, seed: int, test_point: Array
) -> GridLearner:
    """Return a learner trained from `start_count` random points other than `test_point`."""
    learner = grid_walk.create_learner(agent_name, len(GRID_SHAPE), seed)
    points = np.random.default_rng(seed).permutation(np.argwhere(np.ones(GRID_SHAPE)))
    for point in points[(points != test_point).any(axis=1)][:start_count]:
        _walk_grid(
            learner, packet_in_grid, point, _PRETRAINING_EPISODES_PER_START, is_pretrained=False
        )
    return learner


def observe_trace(
    trace: Iterable[PacketBatch], observation_s: float, baseline_table: SimulatedTable
) -> tuple[RulePool, int]:
    """Return the rule pool, and the packet-in count of `baseline_table` after the observation."""
    pool = RulePool(observation_s)
    packet_ins_while_observing = 0
    for batch_times_s, batch_rule_ids in trace:
        times_s = batch_times_s.tolist()
        rule_ids = batch_rule_ids.tolist()
        observed_count = pool.record_packets(times_s, rule_ids)
        if observed_count:
            baseline_table.process_packets(times_s[:observed_count], rule_ids[:observed_count])
            packet_ins_while_observing = baseline_table.packet_in_count
        baseline_table.process_packets(times_s[observed_count:], rule_ids[observed_count:])
    if not pool.later_packet_count:
        raise UsageError(
            f"the trace ends within the {observation_s:g} s of observation",
            "Give --published a shorter span",
        )
    return pool, baseline_table.packet_in_count - packet_ins_while_observing


def evaluate_published_method(
    trace: Iterable[PacketBatch], capacity: int, observation_s: float
) -> PublishedResult:
    """Return the packet-in counts at the paper's start, and at the best point of each search."""
    pool, bloom_filter_count = observe_trace(trace, observation_s, BloomFilterTable(capacity))
    grid = pool.count_packet_ins(capacity, MIN_FREQUENCIES, MAX_AGES_S)
    packet_ins = {PublishedVariant.START: int(grid[*START_POINT])}
    for variant, agent_name in AGENT_NAMES.items():
        learner = pretrain_learner(
            agent_name, grid, _PRETRAINING_START_COUNT, seed=0, test_point=START_POINT
        )
        walk = search_thresholds(learner, grid, START_POINT, is_pretrained=True)
        packet_ins[variant] = int(walk.best_costs[-1])
    packet_ins[PublishedVariant.BEST_THRESHOLDS] = int(grid.min())
    packet_ins[PublishedVariant.BLOOM_FILTERS] = bloom_filter_count
    return PublishedResult(observation_s, pool.later_packet_count, packet_ins)


def _walk_grid(
    learner: GridLearner,
    packet_in_grid: Array,
    start_point: Array,
    episode_count: int,
    is_pretrained: bool,
) -> GridWalk:
    def get_cost(point: Array) -> float:
        return float(packet_in_grid[*point])

    return grid_walk.run_grid_walk(
        learner, get_cost, GRID_SHAPE, start_point, episode_count, is_pretrained
    )
