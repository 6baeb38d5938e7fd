"""Measures `flows control` on real Open vSwitch. It needs root.

python -m benchmarks.flows_switch [tcp|rate]
"""

import random
import sys
import time

from tests.support.open_vswitch import open_network
from tests.support.packets import build_rule_frame
from tests.support.switch_traffic import (
    FlowControllerProcess,
    open_raw_channel,
    run_transfers,
    sample_host_pairs,
)
from tuner.terminal.formatting import format_table

TRANSFER_COUNT = 1500
TCP_CAPACITY = 32  # the 20 hosts form 380 pairs
MISS_COUNT = 20_000
IN_FLIGHT_COUNT = 100


def measure_tcp(policy):
    """Run the paper's mouse flows, with one transfer in fifty of a tenth of an elephant flow."""
    with open_network() as network:
        network.add_bridge("s", 1, table_size=TCP_CAPACITY + 1)
        hosts = [network.add_host("s") for _ in range(20)]
        network.add_static_arp_entries()
        controller = FlowControllerProcess(network, "--capacity", TCP_CAPACITY, "--policy", policy)
        host_pairs = sample_host_pairs(hosts, TRANSFER_COUNT, seed=100)
        byte_counts = random.Random(0).choices([256_000, 2_560_000], [49, 1], k=TRANSFER_COUNT)
        intact_count = sum(run_transfers(network, host_pairs, byte_counts, interval_s=0.015))
        counters = controller.stop()
    return policy, intact_count, counters["packet_ins"], counters["installs"], counters["refusals"]


def measure_packet_in_rate(capacity):
    """Send only packets of new rules, so that each also causes an eviction from a full table."""
    frames = [build_rule_frame(rule_id) for rule_id in range(MISS_COUNT)]
    with open_network() as network:
        network.add_bridge("s", 1, table_size=capacity + 1)
        with open_raw_channel(network, network.add_host("s"), network.add_host("s")) as channel:
            controller = FlowControllerProcess(network, "--capacity", capacity)
            channel.announce_receiver()
            start_time = time.perf_counter()
            for index in range(MISS_COUNT + IN_FLIGHT_COUNT):
                if index >= IN_FLIGHT_COUNT:
                    channel.receiver.recv(2048)
                if index < MISS_COUNT:
                    channel.sender.send(frames[index])
            elapsed_s = time.perf_counter() - start_time
        counters = controller.stop()
    return capacity, counters["installs"], counters["refusals"], round(MISS_COUNT / elapsed_s)


def main():
    parts = sys.argv[1:] or ("tcp", "rate")
    if "tcp" in parts:
        header = ("Policy", f"Intact of {TRANSFER_COUNT}", "Packet-ins", "Installs", "Refusals")
        print(format_table(header, [measure_tcp(policy) for policy in ("dqn", "polled_lru")]))
    if "rate" in parts:
        header = ("Rules", "Installs", "Refusals", "Packet-ins a second")
        print(format_table(header, [measure_packet_in_rate(capacity) for capacity in (92, 4096)]))


if __name__ == "__main__":
    main()
