"""`flows control`, on real Open vSwitch."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from simulator.flows.traffic import TrafficMix
from tests.support.open_vswitch import open_network
from tests.support.packets import (
    ARP_PAYLOAD,
    BROADCAST_ADDRESS,
    MAC_1,
    MAC_2,
    add_ether_type,
    build_frame,
    build_ip_packet,
    build_rule_frame,
)
from tests.support.switch_traffic import (
    FlowControllerProcess,
    RawChannel,
    open_raw_channel,
    run_transfers,
    sample_host_pairs,
)
from tests.support.waiting import wait_until
from tuner.flows.policies import PolicyName, create_simulated_table

pytestmark = pytest.mark.server


@pytest.fixture
def network():
    with open_network() as network:
        yield network


def start_lru_controller(network, capacity, *options, ready_text="is ready"):
    """Start the controller with the policy that does not load torch."""
    options = ("--capacity", capacity, "--policy", "polled_lru", *options)
    return FlowControllerProcess(network, *options, ready_text=ready_text)


def connect_two_hosts(network, table_size=None):
    # Without the datapath's cache, neither rules nor counters lag.
    network.run_vsctl("set", "Open_vSwitch", ".", "other_config:flow-limit=0")
    network.add_bridge("s", 1, table_size)
    return open_raw_channel(network, network.add_host("s"), network.add_host("s"))


def list_managed_rules(network):
    return sorted(rule for rule in network.list_rules("s") if "cookie=0x6d66" in rule)


def list_foreign_rules(network):
    return sorted(rule for rule in network.list_rules("s") if "cookie=0x6d66" not in rule)


def test_sequential_replay_matches_the_simulated_packet_in_count(network):
    capacity = 92
    traffic = TrafficMix(
        flow_count=2500,
        rule_count=600,
        shift_interval_s=40,
        mouse_flow=(2, 0.1),
        elephant_flow=(8, 2),
    )
    rule_ids = np.concatenate([rule_ids for _, rule_ids in traffic.generate_packets(seed=7)])
    frames = [build_rule_frame(rule_id) for rule_id in rule_ids.tolist()]
    simulated = create_simulated_table(PolicyName.DQN, capacity)
    simulated.process_packets((), rule_ids.tolist())

    with connect_two_hosts(network, table_size=capacity + 1) as channel:
        controller = FlowControllerProcess(network, "--capacity", capacity)
        channel.announce_receiver()
        channel.deliver_frames(frames)
    counters = controller.stop()
    assert counters["packet_ins"] - 1 == simulated.packet_in_count
    assert counters["evictions"] > 300
    assert counters["refusals"] == 0


def test_tcp_between_twenty_hosts_survives_a_reconnect_and_a_restart(network):
    network.add_bridge("s", 1, table_size=25)
    hosts = [network.add_host("s") for _ in range(20)]
    controller = FlowControllerProcess(network, "--capacity", 24)
    assert network.ping(hosts[0], hosts[1], 30)
    network.add_static_arp_entries()  # ARP times out after 3 s without a controller; TCP does not
    pairs = sample_host_pairs(hosts, 120, seed=1)
    with ThreadPoolExecutor(1) as executor:
        transfers = executor.submit(run_transfers, network, pairs, [256_000] * len(pairs), 0.02)
        wait_until(lambda: len(list_managed_rules(network)) == 25, description="a full table")
        network.run_command("ovs-appctl", "bridge/reconnect", "s")
        controller.wait_for_log("0001 connected", count=2)
        first_counters = controller.stop()
        controller = start_lru_controller(network, 24)
        assert all(transfers.result())
    assert all(run_transfers(network, pairs[:40], [256_000] * 40))
    second_counters = controller.stop()
    assert first_counters["refusals"] == second_counters["refusals"] == 0
    assert second_counters["evictions"] > 0


def test_restart_adopts_the_rules_and_applies_a_smaller_capacity(network):
    frames = [build_rule_frame(rule_id) for rule_id in range(8)]
    with connect_two_hosts(network) as channel:
        controller = start_lru_controller(network, 8)
        channel.announce_receiver()
        channel.deliver_frames(frames)
        original_rules = list_managed_rules(network)
        controller.process.kill()
        channel.deliver_frames(frames)

        controller = start_lru_controller(network, 8)
        assert list_managed_rules(network) == original_rules
        channel.deliver_frames([*frames, build_rule_frame(8)])
        counters = controller.stop()
        assert (counters["packet_ins"], counters["installs"], counters["evictions"]) == (1, 1, 1)

        start_lru_controller(network, 3)
        assert len(list_managed_rules(network)) == 3 + 1


def test_unusable_rules_with_the_cookie_prefix_are_deleted(network):
    ethernet = f"in_port=1,vlan_tci=0/0x1fff,dl_src={MAC_1},dl_dst={MAC_2},ip"
    with connect_two_hosts(network) as channel:
        for serial_number, rule in [
            (1, "tcp,actions=output:2"),
            (2, f"{ethernet},nw_dst=10.0.0.7,actions=drop"),
            (3, f"{ethernet},nw_dst=10.0.0.8,actions=output:2"),
            (3, f"{ethernet},nw_dst=10.0.0.9,actions=output:2"),
        ]:
            network.run_ofctl(
                "add-flow", "s", f"cookie=0x6d66{serial_number:012},priority=1,{rule}"
            )
        start_lru_controller(network, 8)
        assert len(list_managed_rules(network)) == 1  # the table-miss rule
        channel.announce_receiver()
        channel.deliver_frames([build_rule_frame(1)])


def test_foreign_rules_are_kept_while_they_fill_and_free_the_table(network):
    frames = [build_rule_frame(rule_id) for rule_id in range(20)]
    with connect_two_hosts(network, table_size=10) as channel:
        network.run_ofctl("add-flow", "s", "cookie=7,priority=0,actions=drop")
        controller = start_lru_controller(network, 9, ready_text="space for 8 of 9")
        channel.announce_receiver()
        for port in range(1, 6):
            network.run_ofctl("add-flow", "s", f"priority=99,tcp,tcp_dst={port},actions=drop")
        foreign_rules = list_foreign_rules(network)
        assert len(foreign_rules) == 6
        channel.deliver_frames(frames)
        controller.wait_for_log("space for 3 of 9")
        channel.deliver_frames(frames)
        assert len(list_managed_rules(network)) == 3 + 1
        assert list_foreign_rules(network) == foreign_rules

        network.run_ofctl("del-flows", "s")  # including the controller's
        controller.wait_for_log("space for 9 of 9")
        channel.deliver_frames(frames)
        assert len(list_managed_rules(network)) == 9 + 1


def test_causes_of_missing_packet_ins_are_logged(network):
    network.add_bridge("s", 1, table_size=1)
    network.run_ofctl("add-flow", "s", "tcp,actions=drop")
    network.add_bridge("t", 2)
    network.run_ofctl("add-flow", "t", "actions=normal")
    controller = start_lru_controller(network, 9, ready_text="0001 has no space")
    controller.wait_for_log("0002 sends no packet-ins")
    assert len(list_foreign_rules(network)) == 1


def test_connection_rules_match_their_packets_and_follow_a_moved_host(network):
    packets = [
        build_ip_packet("192.0.2.1", "192.0.2.2", (1, 2)),
        build_ip_packet("192.0.2.1", "192.0.2.2", (1, 3), options=bytes(8)),
        build_ip_packet("192.0.2.1", "192.0.2.2", (1, 2), protocol=6),
        build_ip_packet("192.0.2.1", "192.0.2.2", (5, 6), fragment=0x20),
        build_ip_packet("192.0.2.1", "192.0.2.2", protocol=47),
        build_ip_packet("2001:db8::1", "2001:db8::2"),
    ]
    frames = [build_frame(add_ether_type(packet)) for packet in packets]
    vlan_broadcast = build_frame(add_ether_type(packets[0], [5]), destination=BROADCAST_ADDRESS)
    with connect_two_hosts(network) as channel:
        controller = start_lru_controller(network, 50, "--match", "connection")
        channel.announce_receiver()
        channel.deliver_frames(frames * 3)
        for _ in range(3):  # not compared, because the receiver's kernel strips the tag
            channel.sender.send(vlan_broadcast)
            channel.receiver.recv(2048)
        original_rules = list_managed_rules(network)
        assert controller.stop()["packet_ins"] == len(original_rules) == len(frames) + 2

        start_lru_controller(network, 50, "--match", "connection")
        assert list_managed_rules(network) == original_rules
        with open_raw_channel(network, network.hosts[0], network.add_host("s")) as new_channel:
            announcement = build_frame(ARP_PAYLOAD, MAC_2, MAC_1)
            RawChannel(new_channel.receiver, channel.sender).deliver_frames([announcement])
            # The table-miss rule and that of the VLAN broadcast remain.
            assert len(list_managed_rules(network)) == 2
            RawChannel(channel.sender, new_channel.receiver).deliver_frames(frames)
        network.set_link_state("s", 3, is_up=False)
        wait_until(lambda: len(list_managed_rules(network)) == 2, description="port 3's deletions")
