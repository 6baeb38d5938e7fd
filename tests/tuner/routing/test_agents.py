from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from connectors.topology import read_topology
from simulator.errors import ConfigurationError
from simulator.routing.messages import LinkImpairments
from simulator.routing.network import NO_LINK, Network
from simulator.routing.reference_routes import ReferenceRoutes
from tuner.routing.agent_config import AgentConfig
from tuner.routing.link_events import Phase, build_network
from tuner.routing.options import Mode, RewardName
from tuner.routing.scenario import run_scenario

CONFIGS = {
    "centralized": AgentConfig(Mode.CENTRALIZED),
    "distributed": AgentConfig(Mode.DISTRIBUTED),
    "lossy": AgentConfig(Mode.DISTRIBUTED, impairments=LinkImpairments(0.3, max_delay_rounds=2)),
}


def run_states(config, *network_states):
    return run_scenario([Phase("", network) for network in network_states], config)


def learn_table(config, network):
    return config.create_agent([network]).learn_table(network)


def generate_network_states(seed):
    """Return a random network, then with failures, then with new costs, and then restored.

    It has directed, parallel and zero-cost links, and is often disconnected.
    """
    rng = np.random.default_rng(seed)
    router_count = int(rng.integers(2, 14))
    pair_count = rng.integers(1, 4 * router_count)
    pairs = [rng.choice(router_count, 2, replace=False) for _ in range(pair_count)]
    pairs += [pair[::-1] for pair in pairs if rng.random() < 0.6]
    link_count = len(pairs)

    def sample_costs():
        small_integers = rng.integers(3, size=link_count)
        log_uniform = 10 ** rng.uniform(-3, 6, link_count)
        is_positive = rng.random(link_count) < 0.8
        return np.where(is_positive, log_uniform if seed % 2 else small_integers, 0)

    links = [(*pair, cost) for pair, cost in zip(pairs, sample_costs(), strict=True)]
    initial = Network.from_links(router_count, links)
    failed = initial.replace_link_state(rng.random(link_count) < 0.3, is_up=False)
    reweighted = failed.replace_link_cost(rng.random(link_count) < 0.5, sample_costs())
    return [initial, failed, reweighted, initial]


@pytest.mark.parametrize(
    "config_name", ["centralized", "distributed", pytest.param("lossy", marks=pytest.mark.slow)]
)
def test_every_route_is_shortest_and_unreachable_pairs_have_none(config_name):
    for seed in (*range(6), 102, 154, 222):  # the last three loop on the smallest fitting error
        config = replace(CONFIGS[config_name], seed=seed)
        for result in run_states(config, *generate_network_states(seed)):
            assert result.pair_counts.agreement == 1, seed
            assert (result.table[result.is_unreachable] == NO_LINK).all(), seed


@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize("name", ["sndlib/germany50", "topozoo/Uninett2010", "gabriel/100/0"])
def test_real_networks_are_learned_without_dijkstra(name, mode, monkeypatch):
    network = build_network(read_topology(name))
    reference = ReferenceRoutes(network)
    monkeypatch.delattr("networkx.all_pairs_dijkstra_path_length")
    assert reference.evaluate_table(learn_table(AgentConfig(mode), network)).agreement == 1


@pytest.mark.parametrize("mode", Mode)
def test_next_hops_come_from_the_trained_weights(mode, monkeypatch):
    network = build_network(read_topology("sndlib/polska"))
    monkeypatch.setattr("policies.dqn.Learner.apply_gradient_step", lambda *_: None)
    *_, table = islice(AgentConfig(mode).create_agent([network]).run_rounds(network), 30)
    assert ReferenceRoutes(network).evaluate_table(table).agreement < 0.9


@pytest.mark.parametrize("mode", Mode)
def test_long_chain_is_learned_and_relearned_after_a_partition(mode):
    links = []
    for router in range(69):
        cost = router % 3 / 7
        links += [(router, router + 1, cost), (router + 1, router, cost)]
    chain = Network.from_links(70, links)
    partitioned = chain.replace_link_state(chain.sources + chain.targets == 30 + 31, is_up=False)
    before, after = run_states(AgentConfig(mode), chain, partitioned)
    assert before.pair_counts.shortest == 70 * 69
    assert (after.table != NO_LINK).sum() == after.pair_counts.shortest == 31 * 30 + 39 * 38
    assert len(before.curve) < before.round_count
    assert before.curve[before.round_count] == 1


def test_change_propagates_one_hop_per_round():
    links = [(router, (router + step) % 12, 1) for router in range(12) for step in (1, -1)]
    ring = Network.from_links(12, links)
    reweighted = ring.replace_link_cost((ring.sources == 4) & (ring.targets == 5), 50)
    agent = AgentConfig(Mode.DISTRIBUTED).create_agent([ring, reweighted])
    original_link = agent.learn_table(ring)[0, 5]
    is_unchanged = [table[0, 5] == original_link for table in agent.run_rounds(reweighted)]
    assert all(is_unchanged[:4])
    assert not is_unchanged[-1]


@pytest.mark.parametrize("mode", Mode)
def test_published_rewards_ignore_the_cost_of_the_first_link(mode):
    network = Network.from_links(4, [(0, 1, 9), (1, 3, 1), (0, 2, 1), (2, 3, 2)])
    assert learn_table(AgentConfig(mode, RewardName.PUBLISHED), network)[0, 3] == 0
    assert learn_table(AgentConfig(mode), network)[0, 3] == 2


@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize("router_count", [1, 3])
def test_routers_without_links_have_no_routes(mode, router_count):
    (result,) = run_states(AgentConfig(mode), Network.from_links(router_count, []))
    assert result.is_unreachable.sum() == router_count * (router_count - 1)
    assert (result.table == NO_LINK).all()


def test_costs_too_far_apart_to_compare_are_rejected():
    with pytest.raises(ConfigurationError, match=r"from 1 to 1e\+15 are too far apart"):
        run_states(AgentConfig(), Network.from_links(2, [(0, 1, 1), (1, 0, 1e15)]))
