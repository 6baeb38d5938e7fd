"""Baseline tables. They see every packet, which no controller does, and install instantly."""

from bisect import bisect_right
from collections import OrderedDict, deque
from collections.abc import Sequence
from typing import Protocol

from simulator.flows.bursts import BurstTable

IDLE_TIMEOUT_S = 10.0
BURST_GAP_S = 1.0


class SimulatedTable(Protocol):
    packet_in_count: int

    def process_packets(self, times_s: Sequence[float], rule_ids: Sequence[int]) -> None:
        """Process the next packets of a trace."""


class LruTable:
    def __init__(self, capacity: int) -> None:
        self.packet_in_count = 0
        self._capacity = capacity
        self._installed: OrderedDict[int, None] = OrderedDict()  # least recently used first

    def process_packets(self, times_s: Sequence[float], rule_ids: Sequence[int]) -> None:
        installed = self._installed
        for rule_id in rule_ids:
            if rule_id in installed:
                installed.move_to_end(rule_id)
                continue
            self.packet_in_count += 1
            installed[rule_id] = None
            if len(installed) > self._capacity:
                installed.popitem(last=False)


class IdleTimeoutTable:
    """The policy of most controllers: rules only expire, and a full table rejects new ones."""

    def __init__(self, capacity: int) -> None:
        self.packet_in_count = 0
        self._capacity = capacity
        self._last_use_s: OrderedDict[int, float] = OrderedDict()  # by rule id, the oldest first

    def process_packets(self, times_s: Sequence[float], rule_ids: Sequence[int]) -> None:
        last_use_s = self._last_use_s
        for now_s, rule_id in zip(times_s, rule_ids, strict=True):
            if rule_id in last_use_s and now_s - last_use_s[rule_id] < IDLE_TIMEOUT_S:
                last_use_s[rule_id] = now_s
                last_use_s.move_to_end(rule_id)
                continue
            self.packet_in_count += 1
            while last_use_s and now_s - next(iter(last_use_s.values())) >= IDLE_TIMEOUT_S:
                last_use_s.popitem(last=False)
            if len(last_use_s) < self._capacity:
                last_use_s[rule_id] = now_s


class BurstLfuTable:
    """LFU by burst count, without decay. Rules used within `burst_gap_s` are evicted last."""

    def __init__(self, capacity: int, burst_gap_s: float = BURST_GAP_S) -> None:
        self.packet_in_count = 0
        self._table = BurstTable(capacity, burst_gap_s)

    def process_packets(self, times_s: Sequence[float], rule_ids: Sequence[int]) -> None:
        # An empty deque consumes the iterator faster than a loop does.
        deque(map(self._table.record_use, rule_ids, times_s, strict=True), maxlen=0)
        self.packet_in_count = self._table.miss_count


class BeladyTable:
    """The minimum packet-in count of any policy that installs on a miss, and may decline to.

    Counting needs no look-ahead. A packet hits if some slot could have held its rule since the
    rule's previous packet, and the best such slot is the one that became free last.
    """

    def __init__(self, capacity: int) -> None:
        self.packet_in_count = 0
        self._capacity = capacity
        self._slots_free_since: list[int] = []  # packet indices of the used slots, ascending
        self._last_indices: dict[int, int] = {}  # of each rule's previous packet
        self._packet_count = 0

    def process_packets(self, times_s: Sequence[float], rule_ids: Sequence[int]) -> None:
        free_since = self._slots_free_since
        last_indices = self._last_indices
        for index, rule_id in enumerate(rule_ids, self._packet_count):
            if rule_id not in last_indices:
                self.packet_in_count += 1
            elif usable_slot_count := bisect_right(free_since, last_indices[rule_id]):
                del free_since[usable_slot_count - 1]
                free_since.append(index)
            elif len(free_since) < self._capacity:
                free_since.append(index)
            else:
                self.packet_in_count += 1
            last_indices[rule_id] = index
        self._packet_count += len(rule_ids)
