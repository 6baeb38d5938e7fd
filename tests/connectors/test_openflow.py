"""The OpenFlow connector, against real Open vSwitch."""

import asyncio

import pytest

from connectors.openflow import CONTROLLER_PORT, FLOOD_PORT, Application, Rule, serve_switches
from tests.support.open_vswitch import CONTROLLER_TCP_PORT, open_network
from tests.support.waiting import wait_until

pytestmark = pytest.mark.server


@pytest.fixture
def network():
    with open_network() as network:
        yield network


class RecordingHub(Application):
    """Floods every packet, and records every event."""

    def __init__(self):
        self.switches = {}
        self.events = []
        self.log = []

    async def manage_switch(self, switch):
        switch.add_rule(Rule({}, [CONTROLLER_PORT], 0, cookie=1))
        await switch.request_barrier()
        self.switches[switch.datapath_id] = switch

    def handle_disconnect(self, switch):
        self.events.append(("disconnect", switch.datapath_id))
        self.switches.pop(switch.datapath_id, None)

    def handle_packet_in(self, switch, packet):
        self.events.append(("packet_in", switch.datapath_id, packet.in_port, packet.cookie))
        switch.send_packet(packet.frame, [FLOOD_PORT], packet.in_port)

    def handle_port_change(self, switch, port, is_up):
        self.events.append(("port", switch.datapath_id, port, is_up))

    def handle_flow_removed(self, switch, cookie):
        self.events.append(("flow_removed", cookie))

    def handle_error(self, switch, error):
        self.events.append(error)


async def wait_until_async(condition):
    await asyncio.to_thread(wait_until, condition)


def run_scenario(network, scenario):
    """Await `scenario(hub)` while the hub is served in the switches' namespace."""

    async def run_with_server():
        hub = RecordingHub()
        server = asyncio.create_task(serve_switches(hub, str(CONTROLLER_TCP_PORT), hub.log.append))
        await wait_until_async(lambda: hub.log)
        await scenario(hub)
        assert not server.done()

    with network.enter_namespace():
        asyncio.run(run_with_server())


def test_two_switches_forward_packets_and_report_link_state(network):
    async def check_events(hub):
        network.add_bridge("a", 1)
        network.add_bridge("b", 2)
        network.add_link("a", "b")
        source = network.add_host("a")
        target = network.add_host("b")
        await wait_until_async(lambda: len(hub.switches) == 2)
        await wait_until_async(
            lambda: hub.switches[1].port_states == hub.switches[2].port_states == {1: True, 2: True}
        )
        assert await asyncio.to_thread(network.ping, source, target, 30)
        assert ("packet_in", 2, target.port, 1) in hub.events

        hub.events.clear()
        network.set_link_state("a", 1, is_up=False)
        expected_events = {("port", 1, 1, False), ("port", 2, 1, False)}
        await wait_until_async(lambda: expected_events <= set(hub.events))
        network.run_vsctl("del-br", "b")
        await wait_until_async(lambda: ("disconnect", 2) in hub.events)

    run_scenario(network, check_events)


def test_rules_are_listed_rejected_and_deleted_by_cookie(network):
    rules = [
        Rule({"eth_type": 0x800, "ipv4_dst": f"10.0.{n // 256}.{n % 256}"}, (7,), 5, 0x10000 + n)
        for n in range(1000)  # so many that the reply has several parts
    ]

    async def check_rules(hub):
        network.add_bridge("a", 1, table_size=len(rules))
        await wait_until_async(lambda: hub.switches)
        switch = hub.switches[1]
        for rule in rules:
            switch.add_rule(rule)
        installed = [stats.rule for stats in await switch.fetch_rules(0x10000, 0x10000)]
        assert sorted(installed, key=lambda rule: rule.cookie) == rules[:-1]
        (error,) = hub.events
        assert (error.cookie, error.is_table_full) == (rules[-1].cookie, True)

        switch.delete_rules(0x10000, 0x10000)
        assert [stats.rule.cookie for stats in await switch.fetch_rules()] == [1]
        await wait_until_async(lambda: ("flow_removed", rules[0].cookie) in hub.events)

    run_scenario(network, check_rules)


def test_experimenter_error_is_reported_with_the_cookie_of_its_rule(network):
    # The OXM field tun_metadata0, which os-ken has no name for. The bridge has no mapping for it.
    unmapped_field = {"field_168": "AAAAAQ=="}

    async def check_error(hub):
        network.add_bridge("a", 1)
        await wait_until_async(lambda: hub.switches)
        hub.switches[1].add_rule(Rule(unmapped_field, (), 5, cookie=9))
        await hub.switches[1].request_barrier()
        (error,) = hub.events
        assert "of experimenter 0x00002320" in error.description
        assert (error.cookie, error.is_table_full) == (9, False)

    run_scenario(network, check_error)


def test_switch_of_another_version_is_disconnected_with_the_reason(network):
    async def check_log(hub):
        network.add_bridge("a", 1)
        network.run_vsctl("set", "bridge", "a", "protocols=OpenFlow10")
        await wait_until_async(lambda: any("does not use OpenFlow 1.3" in line for line in hub.log))

    run_scenario(network, check_log)
