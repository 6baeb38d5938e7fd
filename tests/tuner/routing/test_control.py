"""`route control`, on real Open vSwitch."""

import itertools
import re
import signal
from functools import partial

import pytest

from tests.support.open_vswitch import open_network
from tests.support.waiting import wait_until

pytestmark = pytest.mark.server


@pytest.fixture
def network():
    with open_network() as network:
        yield network


def build_ring(network, size):
    """Add `size` bridges with a host each, and return each bridge's port to the next."""
    for index in range(size):
        network.add_bridge(f"s{index}", index + 1)
        network.add_host(f"s{index}")
    return [network.add_link(f"s{index}", f"s{(index + 1) % size}")[0] for index in range(size)]


def wait_for_routes(controller, text):
    """Wait until the last `Routed` line of the log contains `text`."""

    def is_in_last_line():
        log = controller.stderr_path.read_text()
        assert controller.poll() is None, log
        lines = re.findall(r"Routed .*", log)
        return lines and text in lines[-1]

    wait_until(is_in_last_line, description=text)


def wait_for_pings(network, host_pairs):
    for source, target in host_pairs:
        wait_until(partial(network.ping, source, target), description=f"{source.ip} to {target.ip}")


def get_output_port(network, bridge, host):
    rules = "\n".join(network.list_rules(bridge))
    match = re.search(rf"dl_dst={host.mac} actions=output:(\d+)", rules)
    return match and int(match[1])


def test_all_pairs_ping_through_failures_and_without_the_controller(network):
    next_ports = build_ring(network, 8)
    hosts = network.hosts
    pairs = list(itertools.combinations(hosts, 2))
    network.run_ofctl("add-flow", "s0", "cookie=7,priority=9,dl_type=0x9999,actions=drop")
    controller = network.start_mrtune("route", "control")
    wait_for_routes(controller, "56 of 56 pairs of 8 switches over 8 links")
    assert [pair for pair in pairs if not network.ping(*pair, timeout_s=30)] == []  # none is lost
    wait_until(lambda: get_output_port(network, "s0", hosts[1]) == next_ports[0])

    network.set_link_state("s0", next_ports[0], is_up=False)
    wait_for_routes(controller, "56 of 56 pairs of 8 switches over 7 links")
    wait_for_pings(network, pairs)

    network.set_link_state("s4", next_ports[4], is_up=False)
    wait_for_routes(controller, "24 of 56 pairs of 8 switches over 6 links")
    assert get_output_port(network, "s0", hosts[1]) is None
    assert not network.ping(hosts[0], hosts[1])

    for index in (0, 4):
        network.set_link_state(f"s{index}", next_ports[index], is_up=True)
    wait_for_routes(controller, "56 of 56 pairs of 8 switches over 8 links")
    assert get_output_port(network, "s0", hosts[1]) == next_ports[0]

    network.add_static_arp_entries()
    controller.send_signal(signal.SIGTERM)
    assert controller.wait(60) == 0
    wait_for_pings(network, pairs)
    assert any("cookie=0x7," in rule for rule in network.list_rules("s0"))


def test_routes_follow_costs_and_avoid_a_link_that_drops_probes(network, tmp_path):
    next_ports = build_ring(network, 3)
    hosts = network.hosts
    network.add_static_arp_entries()
    costs = tmp_path / "costs.csv"
    costs.write_text("source,target,cost\ns0,s1,10\ns1,3,1\n0x3,s0,1\n")
    controller = network.start_mrtune("route", "control", "--mode", "distributed", "--costs", costs)
    wait_for_routes(controller, "6 of 6 pairs of 3 switches over 3 links")
    wait_for_pings(network, [hosts[:2]])
    wait_until(lambda: get_output_port(network, "s0", hosts[1]) not in (None, next_ports[0]))
    assert "--costs has no link" not in controller.stderr_path.read_text()

    for bridge, port in (("s1", next_ports[1]), ("s2", 2)):
        network.run_ofctl("mod-port", bridge, port, "no-forward")
    wait_for_routes(controller, "6 of 6 pairs of 3 switches over 2 links")
    assert get_output_port(network, "s0", hosts[1]) == next_ports[0]
    wait_for_pings(network, [hosts[:2]])


def test_routes_avoid_a_bridge_that_rejects_rules(network):
    build_ring(network, 4)
    # Table 1 of s1 is full before the controller connects, so its table-miss rule is rejected.
    network.run_vsctl(
        *("set", "bridge", "s1", "flow_tables:1=@table", "--", "--id=@table", "create"),
        *("flow_table", "flow_limit=1", "overflow_policy=refuse"),
    )
    network.run_ofctl("add-flow", "s1", "table=1,tcp,actions=drop")
    controller = network.start_mrtune("route", "control")
    wait_for_routes(controller, "6 of 6 pairs of 3 switches over 2 links")
    wait_for_pings(network, [(network.hosts[0], network.hosts[2])])
    wait_until(lambda: "Switch s1 is excluded" in controller.stderr_path.read_text())
