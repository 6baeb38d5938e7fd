"""The eviction agent, its pre-training, and the agents of the published method."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from policies.dqn import Learner
from simulator.errors import ConfigurationError
from simulator.flows.eviction import PeriodStats
from simulator.flows.traffic import TrafficMix
from tuner.flows import paper_method
from tuner.flows.agent import EvictionAgent, build_q_network, load_pretrained_network
from tuner.flows.evaluation import evaluate_policies
from tuner.flows.features import SETTINGS, build_weights_signature
from tuner.flows.paper_method import GRID_SHAPE, START_POINT
from tuner.flows.policies import PolicyName, create_simulated_table
from tuner.flows.pretraining import pretrain_network, record_periods, sample_scenario

# The paper's flows, in fewer packets.
LIGHT_TRAFFIC = TrafficMix(mouse_flow=(10, 0.1), elephant_flow=(300, 4.0))


def compute_ratios_to_lru(traffic, capacity, *policy_names):
    trace = traffic.generate_packets(seed=11)
    counts = evaluate_policies(trace, [*policy_names, PolicyName.LRU], capacity, print).packet_ins
    return [counts[name] / counts[PolicyName.LRU] for name in policy_names]


def build_period(best_setting):
    miss_counts = [20 if index == best_setting else 30 for index in range(len(SETTINGS))]
    return PeriodStats(miss_counts, use_count=100)


def test_weights_signature_is_that_of_release_0_4_0():
    assert build_weights_signature() == (
        "flow eviction 1: (Setting(quiet=1, half_life=4096), Setting(quiet=1, half_life=512), "
        "Setting(quiet=1, half_life=64), Setting(quiet=4, half_life=1024), "
        "Setting(quiet=24, half_life=256), Setting(quiet=inf, half_life=inf))"
    )


def test_weights_of_other_settings_are_rejected(monkeypatch):
    monkeypatch.setattr("tuner.flows.features.SETTINGS", SETTINGS[::-1])
    with pytest.raises(ConfigurationError, match="Reinstall"):
        load_pretrained_network()


@pytest.mark.parametrize(
    ("traffic", "capacity", "max_ratio"),
    [
        (replace(LIGHT_TRAFFIC, flow_count=24_000), 92, 0.80),
        (replace(LIGHT_TRAFFIC, flow_count=24_000), 512, 0.85),
        (TrafficMix(flow_count=30_000, mouse_flow=(1, 1), elephant_fraction=0), 92, 0.80),
    ],
    ids=["small table", "large table", "no bursts"],
)
@pytest.mark.slow
def test_dqn_beats_lru_under_constant_popularity(traffic, capacity, max_ratio):
    (ratio,) = compute_ratios_to_lru(traffic, capacity, PolicyName.DQN)
    assert ratio <= max_ratio


@pytest.mark.parametrize(
    ("traffic", "capacity"),
    [
        (replace(LIGHT_TRAFFIC, shift_interval_s=60), 92),
        (replace(LIGHT_TRAFFIC, shift_interval_s=60), 512),
        (TrafficMix(rule_count=None, mouse_flow=(5, 3), elephant_flow=(40, 30), log_std=0.7), 200),
    ],
)
@pytest.mark.slow
def test_dqn_matches_lru_where_lfu_loses(traffic, capacity):
    dqn_ratio, lfu_ratio = compute_ratios_to_lru(
        traffic, capacity, PolicyName.DQN, PolicyName.BURST_LFU
    )
    assert dqn_ratio <= 1.02
    assert lfu_ratio > 1.05


def test_no_decision_depends_on_later_packets():
    _, rule_ids = next(replace(LIGHT_TRAFFIC, flow_count=1000).generate_packets(seed=11))
    batched = create_simulated_table(PolicyName.DQN, 30)
    batched.process_packets((), rule_ids.tolist())
    sequential = create_simulated_table(PolicyName.DQN, 30)
    for rule_id in rule_ids.tolist():
        sequential.process_packets((), [rule_id])
    assert batched.packet_in_count == sequential.packet_in_count


@pytest.mark.parametrize("learns_online", [True, False])
def test_untrained_agent_finds_the_best_setting_only_by_online_learning(learns_online):
    agent = EvictionAgent(build_q_network(), learns_online)
    selections = [agent.select_setting(build_period(best_setting=2)) for _ in range(2000)]
    assert (selections[-1] == 2) == learns_online


def test_pretrained_network_selects_the_setting_with_the_fewest_misses():
    traffic, capacity = sample_scenario(seed=0)
    periods = record_periods(replace(traffic, flow_count=2000), capacity, seed=0)
    assert periods
    recordings = [periods, [build_period(1)] * 50, [build_period(4)] * 50]
    network = pretrain_network(recordings, update_count=150)
    for setting in (1, 4):
        assert EvictionAgent(network).select_setting(build_period(setting)) == setting


@pytest.mark.parametrize("agent_name", paper_method.AGENT_NAMES.values())
def test_published_agents_reduce_the_packet_in_count(agent_name):
    torch.set_num_threads(1)
    rows, columns = np.indices(GRID_SHAPE)
    grid = 100 + 10 * (np.abs(rows - 9) + np.abs(columns - 3))
    learner = paper_method.pretrain_learner(agent_name, grid, 5, seed=0, test_point=START_POINT)
    walk = paper_method.search_thresholds(learner, grid, START_POINT, is_pretrained=False)
    assert isinstance(learner, Learner) == (agent_name == "paper-dqn")
    assert walk.best_costs[-1] == grid[*walk.best_point] < walk.best_costs[0]
