import numpy as np

from simulator.routing.network import NO_LINK, Network
from tuner.routing import rollout
from tuner.routing.agent_config import AgentConfig
from tuner.routing.discovery import Port

SWITCH_COUNT = 7
SWITCH_IDS = range(SWITCH_COUNT)
HOST_PORT = 99
MAC_ADDRESS = bytes.fromhex("020000000001")
# Port n of each switch connects to switch n.
LINKS = [(source, target) for source in SWITCH_IDS for target in SWITCH_IDS if source != target]
SOURCE_PORTS = [Port(source, target) for source, target in LINKS]


def build_random_rules(rng):
    network = Network.from_links(
        SWITCH_COUNT, [(*link, rng.random() ** 4 + 1e-6) for link in LINKS]
    )
    network = network.replace_link_state(rng.random(len(LINKS)) < 0.5, is_up=False)
    table = AgentConfig().create_agent([network]).learn_table(network)
    routes = rollout.extract_routes(SWITCH_IDS, SOURCE_PORTS, network, table)
    host_port = Port(int(rng.integers(2)), HOST_PORT)
    return rollout.build_rules(SWITCH_IDS, routes, [], {MAC_ADDRESS: host_port})


def can_loop(*rule_sets):
    """Return whether a frame can loop if each switch may use any of `rule_sets`."""
    adjacency = np.zeros((SWITCH_COUNT, SWITCH_COUNT))
    for rule_set in rule_sets:
        for datapath_id, rule, _ in rule_set.values():
            if rule.table_id == 1 and rule.output_ports != [HOST_PORT]:
                adjacency[datapath_id, rule.output_ports[0]] = 1
    return np.linalg.matrix_power(adjacency, SWITCH_COUNT).any()


def test_no_step_forms_a_loop_where_an_unordered_update_could():
    rng = np.random.default_rng(0)
    installed = {}
    unsafe_update_count = 0
    for _ in range(60):
        desired = build_random_rules(rng)
        unsafe_update_count += can_loop(installed, desired)
        plan = rollout.plan_update(installed, desired)
        installed = {key: rule for key, rule in installed.items() if rule not in plan.deletions}
        for step in plan.addition_steps:
            updated = installed | {rule.key: rule for rule in step}
            assert not can_loop(installed, updated)
            installed = updated
        assert rollout.plan_update(installed, desired) == ([], [])
    assert unsafe_update_count > 10


def test_routes_with_a_loop_or_a_dead_end_are_omitted():
    network = Network.from_links(SWITCH_COUNT, [(*link, 1) for link in LINKS])
    table = np.full((SWITCH_COUNT, SWITCH_COUNT), NO_LINK)
    for source, target in [(1, 0), (2, 1), (3, 4), (4, 3), (5, 6)]:
        table[source, 0] = LINKS.index((source, target))
    assert rollout.extract_routes(SWITCH_IDS, SOURCE_PORTS, network, table) == {
        (1, 0): rollout.Route(output_port=0, hop_count=1),
        (2, 0): rollout.Route(output_port=1, hop_count=2),
    }
