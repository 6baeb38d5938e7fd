"""Selects the rule to evict from what a controller can observe: misses and polled counters.

A shadow table for each setting sees the same traffic, and the real table mirrors one of them, the
leader. The only clock is the miss count, so the result does not depend on a trace's speed.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from simulator.flows.bursts import BurstTable
from simulator.flows.shadow_schedule import ShadowSchedule

POLLS_PER_PERIOD = 16
_POLLS_PER_TURNOVER = 64  # a turnover is as many misses as the table's capacity
_MAX_DEFICIT = 6  # misses above LRU's, at which LRU becomes the leader


class EvictionSetting(NamedTuple):
    """The parameters of a `BurstTable` whose clock is the poll count."""

    burst_gap_polls: float
    half_life_polls: float


class PeriodStats(NamedTuple):
    miss_counts: list[int]  # of each setting's shadow table
    use_count: int  # real misses, plus for each poll the rules that had matched a packet


LRU_SETTING = EvictionSetting(math.inf, math.inf)

SettingSelector = Callable[[PeriodStats], int]  # returns the index of the next period's setting


class EvictionPolicy:
    """Starts with the first of `settings`. The last one must be `LRU_SETTING`."""

    def __init__(
        self,
        capacity: int,
        settings: Sequence[EvictionSetting],
        select_setting: SettingSelector = lambda period: 0,
    ) -> None:
        self.installed: dict[Hashable, int] = {}  # by rule: the sequence number of its last use
        self.poll_count = 0
        self._capacity = capacity
        self._select_setting = select_setting
        self._shadows = [BurstTable(capacity, *setting) for setting in settings]
        self._lru_shadow = self._shadows[-1]
        self._selected_shadow = self._shadows[0]
        self._leader = self._selected_shadow
        self._other_running_shadows = self._shadows[1:]
        self._schedule = ShadowSchedule()
        self._excess_misses = 0  # the selected shadow's misses minus LRU's, in this period
        self._deficit = 0  # the running sum of that excess, clamped to [0, _MAX_DEFICIT]
        # The installed rules that the leader has evicted.
        self._victim_queue: OrderedDict[Hashable, None] = OrderedDict()
        self._misses_since_poll = 0
        self._use_count = 0
        self._use_count_before_period = 0

    @property
    def is_poll_due(self) -> bool:
        """Whether `record_poll` should precede the next `admit_rule`."""
        return self._misses_since_poll * _POLLS_PER_TURNOVER >= self._capacity

    def record_poll(self, packet_counts: Mapping[Hashable, int]) -> None:
        """Record the installed rules that matched packets since the last poll, with the counts."""
        if packet_counts:
            # Counters give no order of use. A rule with more packets was probably used later.
            rules = sorted(packet_counts, key=self.installed.__getitem__)
            rules.sort(key=packet_counts.__getitem__)
            for rule in rules:
                self._record_use(rule)
        self._misses_since_poll = 0
        self.poll_count += 1
        self._update_deficit()
        if self.poll_count % POLLS_PER_PERIOD == 0:
            self._end_period()

    def admit_rule(self, rule: Hashable) -> Hashable | None:
        """Install a `rule` that missed. Return the rule to delete first, if the table is full."""
        self._misses_since_poll += 1
        self._record_use(rule)
        return self._evict_rule() if len(self.installed) > self._capacity else None

    def discard_rule(self, rule: Hashable) -> None:
        """Record that `rule` left the table without being evicted."""
        del self.installed[rule]
        self._victim_queue.pop(rule, None)

    def set_capacity(self, capacity: int) -> list[Hashable]:
        """Change the capacity, and return the rules to delete."""
        self._capacity = capacity
        for shadow in self._shadows:
            shadow.set_capacity(capacity)
        self._rebuild_victim_queue()
        return [self._evict_rule() for _ in range(len(self.installed) - capacity)]

    def _update_deficit(self) -> None:
        """Fall back to LRU, or return from it, without waiting for the end of the period."""
        excess_misses = self._selected_shadow.miss_count - self._lru_shadow.miss_count
        if excess_misses == self._excess_misses:
            return
        deficit = self._deficit + excess_misses - self._excess_misses
        self._deficit = min(max(0, deficit), _MAX_DEFICIT)
        self._excess_misses = excess_misses
        if self._deficit == _MAX_DEFICIT:
            self._set_leader(self._lru_shadow)
        elif self._deficit == 0:
            self._set_leader(self._selected_shadow)

    def _end_period(self) -> None:
        was_stable = self._leader is self._selected_shadow
        if self._schedule.is_comparable:
            period = PeriodStats(
                miss_counts=[shadow.miss_count for shadow in self._shadows],
                use_count=self._use_count - self._use_count_before_period,
            )
            self._selected_shadow = self._shadows[self._select_setting(period)]
        self._schedule.end_period(was_stable)
        for shadow in self._shadows:
            shadow.miss_count = 0
        self._use_count_before_period = self._use_count
        self._excess_misses = 0
        if was_stable and self._deficit < _MAX_DEFICIT:
            self._set_leader(self._selected_shadow)
        else:
            self._set_leader(self._lru_shadow)

    def _record_use(self, rule: Hashable) -> None:
        self._use_count += 1
        self.installed[rule] = self._use_count
        if rule in self._victim_queue:
            del self._victim_queue[rule]
        victim = self._leader.record_use(rule, self.poll_count)
        if victim in self.installed:
            self._victim_queue[victim] = None
        for shadow in self._other_running_shadows:
            shadow.record_use(rule, self.poll_count)

    def _set_leader(self, leader: BurstTable) -> None:
        running_shadows = set(self._shadows)
        if self._schedule.is_suspended:
            running_shadows = {self._lru_shadow, self._selected_shadow}
        self._other_running_shadows = list(running_shadows - {leader})
        if leader is not self._leader:
            self._leader = leader
            self._rebuild_victim_queue()

    def _rebuild_victim_queue(self) -> None:
        victims = (rule for rule in self.installed if rule not in self._leader)
        self._victim_queue = OrderedDict.fromkeys(sorted(victims, key=self.installed.__getitem__))

    def _evict_rule(self) -> Hashable:
        victim, _ = self._victim_queue.popitem(last=False)
        del self.installed[victim]
        return victim
