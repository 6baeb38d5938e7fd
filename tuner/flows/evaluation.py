"""Replays a trace once, through a simulated table of each policy."""

from collections.abc import Callable, Iterable
from time import monotonic

from simulator.flows.traffic import PacketBatch
from tuner.flows.policies import PolicyName, create_simulated_table
from tuner.flows.results import Evaluation

_CHUNK_SIZE = 50_000  # packets
_PROGRESS_INTERVAL_S = 3


def evaluate_policies(
    trace: Iterable[PacketBatch],
    policy_names: Iterable[PolicyName],
    capacity: int,
    report_progress: Callable[[str], None],
) -> Evaluation:
    tables = {name: create_simulated_table(name, capacity) for name in policy_names}
    packet_count = 0
    seen_rule_ids: set[int] = set()
    last_report_time = monotonic()
    for batch_times_s, batch_rule_ids in trace:
        for start in range(0, len(batch_times_s), _CHUNK_SIZE):
            times_s = batch_times_s[start : start + _CHUNK_SIZE].tolist()
            rule_ids = batch_rule_ids[start : start + _CHUNK_SIZE].tolist()
            for table in tables.values():
                table.process_packets(times_s, rule_ids)
            packet_count += len(rule_ids)
            seen_rule_ids.update(rule_ids)
            if monotonic() - last_report_time > _PROGRESS_INTERVAL_S:
                report_progress(f"Replayed {packet_count:,} packets")
                last_report_time = monotonic()
    packet_ins = {name: table.packet_in_count for name, table in tables.items()}
    return Evaluation(capacity, packet_count, len(seen_rule_ids), packet_ins)
