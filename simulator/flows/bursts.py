"""A table that keeps the rules with the most bursts, as a burst of any length costs one miss."""

import math
from collections import OrderedDict
from collections.abc import Hashable
from heapq import heappop, heappush
from math import exp, log1p

_HISTORY_SIZE_PER_SLOT = 128  # burst counts are also kept for evicted rules
_MAX_HEAP_SIZE_PER_SLOT = 4  # the heap accumulates stale entries

_HeapEntry = tuple[float, int, Hashable]  # log weight, sequence number, rule


class BurstTable:
    """A rule is active until it is unused for `burst_gap`, and active rules are evicted last.

    The weight of a burst halves every `half_life`. With an infinite `burst_gap`, this is LRU.
    """

    def __init__(self, capacity: int, burst_gap: float, half_life: float = math.inf) -> None:
        self.capacity = capacity
        self.miss_count = 0
        self._burst_gap = burst_gap
        self._decay_rate = math.log(2) / half_life
        self._active: OrderedDict[Hashable, float] = OrderedDict()  # last use, the oldest first
        self._oldest_use = -math.inf  # a lower bound of the values of `_active`
        self._idle: dict[Hashable, _HeapEntry] = {}
        self._idle_heap: list[_HeapEntry] = []
        # Later bursts weigh more instead of earlier ones less. Logarithms prevent an overflow.
        self._log_weights: dict[Hashable, float] = {}
        self._ended_burst_count = 0

    def __contains__(self, rule: Hashable) -> bool:
        return rule in self._active or rule in self._idle

    def record_use(self, rule: Hashable, now: float) -> Hashable | None:
        """Record a use of `rule`, and return the rule that was evicted for it, if any."""
        active = self._active
        victim = None
        if now - self._oldest_use > self._burst_gap:
            self._end_bursts(now)
        if rule in active:
            active.move_to_end(rule)
        elif rule in self._idle:
            del self._idle[rule]
        else:
            self.miss_count += 1
            if len(active) + len(self._idle) >= self.capacity:
                victim = self._evict_rule()
        active[rule] = now
        return victim

    def set_capacity(self, capacity: int) -> None:
        self.capacity = capacity
        while len(self._active) + len(self._idle) > capacity:
            self._evict_rule()

    def _evict_rule(self) -> Hashable:
        while self._idle:
            entry = heappop(self._idle_heap)
            rule = entry[-1]
            if self._idle.get(rule) is entry:
                del self._idle[rule]
                return rule
        rule, last_use = self._active.popitem(last=False)
        if self._burst_gap < math.inf:
            self._count_burst(rule, last_use)
        return rule

    def _end_bursts(self, now: float) -> None:
        """Make the rules idle that have been unused for longer than the burst gap."""
        active = self._active
        self._oldest_use = now
        while active:
            rule = next(iter(active))
            if now - active[rule] <= self._burst_gap:
                self._oldest_use = active[rule]
                break
            self._ended_burst_count += 1
            entry = (self._count_burst(rule, active.pop(rule)), self._ended_burst_count, rule)
            self._idle[rule] = entry
            heappush(self._idle_heap, entry)
        if len(self._idle_heap) > _MAX_HEAP_SIZE_PER_SLOT * self.capacity:
            self._idle_heap = sorted(self._idle.values())

    def _count_burst(self, rule: Hashable, last_use: float) -> float:
        """Add a burst that ended at `last_use`, and return the new log weight of `rule`."""
        log_weights = self._log_weights
        log_weight = last_use * self._decay_rate
        previous = log_weights.get(rule)
        if previous is not None:
            log_weight += log1p(exp(previous - log_weight))
        elif len(log_weights) >= _HISTORY_SIZE_PER_SLOT * self.capacity:
            rules_by_weight = sorted(log_weights, key=log_weights.__getitem__)
            for stale_rule in rules_by_weight[: len(rules_by_weight) // 2]:
                del log_weights[stale_rule]
        log_weights[rule] = log_weight
        return log_weight
