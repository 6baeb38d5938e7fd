"""The application of `route control`, against fake switches."""

from itertools import pairwise

import pytest
from os_ken.ofproto import ofproto_v1_3 as protocol

from connectors.topology import Link, Topology
from simulator.errors import ConfigurationError
from tests.support.fake_switch import build_error, build_experimenter_error, open_controller_thread
from tests.support.packets import ARP_PAYLOAD, BROADCAST_ADDRESS, MAC_1, build_frame
from tests.support.waiting import wait_until
from tuner.routing.agent_config import AgentConfig
from tuner.routing.controller import RouteController

HOST_PORT = 4
ROUTE_COOKIE = 0x6D73 << 48 | int(MAC_1.replace(":", ""), 16)
TABLE_FULL = protocol.OFPET_FLOW_MOD_FAILED, protocol.OFPFMFC_TABLE_FULL


@pytest.fixture
def controller():
    with open_controller_thread() as controller:
        controller.start(RouteController(AgentConfig(), None, controller.log.append))
        yield controller


@pytest.fixture
def ring(controller):
    """Return 4 switches. Port 1 of each connects to port 2 of the next."""
    switches = [controller.connect_switch(datapath_id) for datapath_id in range(1, 5)]
    for switch, next_switch in pairwise([*switches, switches[0]]):
        switch.add_link(1, next_switch, 2)
    controller.wait_for_log("12 of 12 pairs of 4 switches over 4 links")
    controller.log.clear()
    return switches


def announce_host(switch):
    switch.send_packet_in(HOST_PORT, build_frame(ARP_PAYLOAD, MAC_1, BROADCAST_ADDRESS))


def get_route_port(switch):
    """Return the output port of the rule for the announced host, or None."""
    entry = switch.rules.get(ROUTE_COOKIE)
    return entry and int.from_bytes(entry[-12:-8])


def reject_with(*error):
    """Return an override that replies with the error of this type and code."""
    return lambda switch, message, xid: switch.send_message(build_error(*error, message, xid))


def reject_as_experimenter(switch, message, _):
    switch.send_message(build_experimenter_error(message))


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"add": reject_as_experimenter}, "rejected a rule: error 7 of experimenter"),
        ({"add": reject_with(protocol.OFPET_BAD_MATCH, 6)}, "OFPBMC_BAD_FIELD"),
        ({"barrier": reject_with(protocol.OFPET_BAD_REQUEST, 1)}, "did not confirm its rules"),
        ({"barrier": lambda *_: None}, "no barrier reply"),
    ],
    ids=["experimenter error", "bad match", "rejected barrier", "no barrier reply"],
)
def test_routes_avoid_a_failing_switch(controller, ring, monkeypatch, overrides, reason):
    monkeypatch.setattr("tuner.routing.controller.BARRIER_TIMEOUT_S", 2)
    ring[1].overrides.update(overrides)
    announce_host(ring[0])
    assert "0000000000000002" in controller.wait_for_log(reason)
    controller.wait_for_log("6 of 6 pairs of 3 switches over 2 links")
    assert [get_route_port(ring[index]) for index in (0, 2, 3)] == [HOST_PORT, 1, 1]


def test_full_table_and_other_errors_keep_the_switch_in_use(controller, ring):
    ring[1].send_message(build_experimenter_error())
    controller.wait_for_log("0002 rejected a message: error 7")
    ring[1].overrides["add"] = reject_with(*TABLE_FULL)
    announce_host(ring[0])
    controller.wait_for_log("0002 has a full table")
    wait_until(lambda: get_route_port(ring[2]), 30)
    assert not any("excluded" in line for line in controller.log)


def test_switch_without_table_miss_rules_is_excluded_until_it_reconnects(controller):
    controller.connect_switch(1)
    full_switch = controller.connect_switch(2, add=reject_with(*TABLE_FULL))
    controller.wait_for_log("0002 is excluded")
    controller.wait_for_log("of 1 switches")
    assert not any("of 2 switches" in line for line in controller.log)
    full_switch.close()
    controller.connect_switch(2)
    controller.wait_for_log("of 2 switches")


def test_switch_beyond_the_size_limit_is_excluded(controller, ring, monkeypatch):
    monkeypatch.setattr("connectors.topology.graph.MAX_ROUTERS", 4)
    controller.connect_switch(5)
    assert "5 routers" in controller.wait_for_log("0005 is excluded")
    announce_host(ring[0])
    wait_until(lambda: all(map(get_route_port, ring)), 30)


def test_barrier_separates_the_deletion_and_the_addition_of_a_moved_host(ring):
    announce_host(ring[0])
    wait_until(lambda: all(map(get_route_port, ring)), 30)
    ring[0].send_packet_in(3, build_frame(ARP_PAYLOAD + b"moved", MAC_1, BROADCAST_ADDRESS))
    wait_until(lambda: get_route_port(ring[0]) == 3, 30)
    assert ring[0].operations.count("delete") == 2
    assert ("delete", "add") not in pairwise(ring[0].operations)


def test_unusable_costs_are_rejected_before_any_switch_connects():
    costs = Topology("abc", "abc", [Link(0, 1, 1), Link(1, 2, 1e15)], "cost")
    with pytest.raises(ConfigurationError, match="too far apart"):
        RouteController(AgentConfig(), costs, print)
