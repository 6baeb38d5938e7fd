"""Simulates each policy's packet-ins against LRU, on traffic that the agent was not trained on.

python -m benchmarks.flows
"""

from dataclasses import replace

import numpy as np

from simulator.flows.baselines import BurstLfuTable
from simulator.flows.eviction import EvictionPolicy
from simulator.flows.switch import PolledSwitch
from simulator.flows.traffic import TrafficMix
from tuner.flows.agent import EvictionAgent, load_pretrained_network
from tuner.flows.features import SETTINGS
from tuner.flows.policies import PolicyName, create_simulated_table
from tuner.terminal.formatting import format_table

SEEDS = (100, 101, 102)
CAPACITIES = (92, 512)
WARM_UP_S = 300  # the paper's observation time
IDEAL_BURST_GAP_S = 0.02  # just above the gap between packets, in the paper's and the light flows
# The paper's flows, in fewer packets.
LIGHT = TrafficMix(mouse_flow=(10, 0.1), elephant_flow=(300, 4.0))
TRAFFIC_MIXES = {
    "Paper's mix": TrafficMix(),
    "Light": LIGHT,
    "Light, 4x as long": replace(LIGHT, flow_count=32_000),
    "Light, Zipf 0.6": replace(LIGHT, zipf_exponent=0.6),
    "No bursts": TrafficMix(flow_count=32_000, mouse_flow=(1, 1), elephant_fraction=0),
    "Light, shift at 300 s": replace(LIGHT, shift_interval_s=300),
    "Light, shifts each 60 s": replace(LIGHT, shift_interval_s=60),
    "Light, never recur": replace(LIGHT, rule_count=None),
    "Slow, never recur": TrafficMix(
        rule_count=None, mouse_flow=(5, 3), elephant_flow=(40, 30), log_std=0.7
    ),
}


def create_follow_the_leader():
    """Return the simplest setting selector: the shadow table with the fewest recent misses."""
    recent_misses = np.zeros(len(SETTINGS))

    def select_setting(period):
        recent_misses[:] = 0.8 * recent_misses + period.miss_counts
        return int(recent_misses.argmin())

    return select_setting


def create_tables(capacity):
    """Return the tables by name, with LRU first."""
    names = ("lru", "dqn", "burst_lfu", "idle_timeout", "belady")
    tables = {name: create_simulated_table(PolicyName(name), capacity) for name in names}
    tables["ideal_lfu"] = BurstLfuTable(capacity, IDEAL_BURST_GAP_S)
    selectors = {
        "frozen": EvictionAgent(load_pretrained_network(), learns_online=False).select_setting,
        "leader": create_follow_the_leader(),
    }
    for name, select_setting in selectors.items():
        tables[name] = PolledSwitch(EvictionPolicy(capacity, SETTINGS, select_setting))
    return tables


def count_packet_ins(traffic, seed):
    """Return the counts by span (the whole trace, then after the warm-up), capacity and policy."""
    tables = [table for capacity in CAPACITIES for table in create_tables(capacity).values()]

    def process_packets(times_s, rule_ids):
        packets = times_s.tolist(), rule_ids.tolist()
        for table in tables:
            table.process_packets(*packets)
        return np.reshape([table.packet_in_count for table in tables], (len(CAPACITIES), -1))

    for times_s, rule_ids in traffic.generate_packets(seed):
        split = np.searchsorted(times_s, WARM_UP_S)
        if split:
            warm_up_counts = process_packets(times_s[:split], rule_ids[:split])
        total_counts = process_packets(times_s[split:], rule_ids[split:])
    return np.array([total_counts, total_counts - warm_up_counts])


def main():
    mean_counts = {}
    for name, traffic in TRAFFIC_MIXES.items():
        seeds = SEEDS[:1] if traffic == TrafficMix() else SEEDS  # it has 16 million packets
        mean_counts[name] = np.mean([count_packet_ins(traffic, seed) for seed in seeds], axis=0)
    for span_index, title in enumerate(("The whole trace", f"After {WARM_UP_S} s")):
        rows = []
        for name, counts_by_span in mean_counts.items():
            for capacity, counts in zip(CAPACITIES, counts_by_span[span_index], strict=True):
                changes_percent = 100 * (counts[1:] / counts[0] - 1)
                rows.append((name, capacity, round(counts[0]), *changes_percent.tolist()))
        print(f"\n{title}: LRU's packet-ins, and the change of the others in %")
        print(format_table(("Traffic", "Rules", *create_tables(1)), rows))


if __name__ == "__main__":
    main()
