"""Multiple Bloom Filters, the baseline of Mu (2019): a switch evicts its least important rule.

There is a filter for each recent interval. A rule's importance is a binary number with a bit for
each filter that contains it, the newest highest. The paper does not give the sizes below.
"""

from collections.abc import Sequence

import numpy as np

_INTERVAL_S = 1.0
_FILTER_COUNT = 16
_NEWEST_FILTER_BIT = 1 << (_FILTER_COUNT - 1)
_CELL_COUNT = 2**16
_HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


class BloomFilterTable:
    def __init__(self, capacity: int) -> None:
        self.packet_in_count = 0
        self._capacity = capacity
        self._cells = np.zeros(_CELL_COUNT, np.uint16)  # a bit for each filter
        self._slots_by_rule: dict[int, int] = {}
        self._rules_by_slot: list[int] = []
        self._cell_indices_by_slot = np.zeros((capacity, len(_HASH_FACTORS)), int)
        self._rules_in_newest_filter: set[int] = set()  # only installed ones
        self._interval_end_s = -np.inf

    def process_packets(self, times_s: Sequence[float], rule_ids: Sequence[int]) -> None:
        for now_s, rule_id in zip(times_s, rule_ids, strict=True):
            if now_s >= self._interval_end_s:
                self._rotate_filters(now_s)
            if rule_id not in self._rules_in_newest_filter:
                if rule_id not in self._slots_by_rule:
                    self._install_rule(rule_id)
                cell_indices = self._cell_indices_by_slot[self._slots_by_rule[rule_id]]
                self._cells[cell_indices] |= _NEWEST_FILTER_BIT
                self._rules_in_newest_filter.add(rule_id)

    def _rotate_filters(self, now_s: float) -> None:
        overdue_s = min(now_s - self._interval_end_s, _FILTER_COUNT * _INTERVAL_S)
        self._cells >>= int(overdue_s // _INTERVAL_S) + 1
        self._interval_end_s = (now_s // _INTERVAL_S + 1) * _INTERVAL_S
        self._rules_in_newest_filter.clear()

    def _install_rule(self, rule_id: int) -> None:
        self.packet_in_count += 1
        slot = len(self._rules_by_slot)
        if slot < self._capacity:
            self._rules_by_slot.append(rule_id)
        else:
            importances = np.bitwise_and.reduce(self._cells[self._cell_indices_by_slot], axis=1)
            slot = int(importances.argmin())
            victim = self._rules_by_slot[slot]
            del self._slots_by_rule[victim]
            self._rules_in_newest_filter.discard(victim)
            self._rules_by_slot[slot] = rule_id
        self._slots_by_rule[rule_id] = slot
        hashes = _HASH_FACTORS * np.uint64(rule_id + 1) >> 48
        self._cell_indices_by_slot[slot] = hashes % _CELL_COUNT
