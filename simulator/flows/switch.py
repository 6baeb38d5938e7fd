"""A switch whose controller polls its counters and installs rules instantly."""

from collections.abc import Hashable, Sequence

from simulator.flows.eviction import EvictionPolicy


class PolledSwitch:
    def __init__(self, policy: EvictionPolicy) -> None:
        self.packet_in_count = 0
        self._policy = policy
        self._counts_since_poll: dict[Hashable, int] = {}  # only of rules that matched a packet

    def process_packets(self, times_s: Sequence[float], rule_ids: Sequence[int]) -> None:
        policy = self._policy
        installed = policy.installed
        counts_since_poll = self._counts_since_poll
        for rule_id in rule_ids:
            if rule_id in counts_since_poll:
                counts_since_poll[rule_id] += 1
            elif rule_id in installed:
                counts_since_poll[rule_id] = 1
            else:
                self.packet_in_count += 1
                if policy.is_poll_due:
                    policy.record_poll(counts_since_poll)
                    counts_since_poll.clear()
                victim = policy.admit_rule(rule_id)
                counts_since_poll.pop(victim, None)
