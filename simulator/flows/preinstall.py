"""The table of Mu (2019): observe the traffic, then preinstall the rules that pass a threshold."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

import numpy as np

from simulator.flows.traffic import Array


class RulePool:
    """The rules seen during the observation, and each rule's packet count after it."""

    def __init__(self, observation_s: float) -> None:
        self._observation_s = observation_s
        self._observation_end_s = np.inf
        self._observed_counts: Counter[int] = Counter()  # in order of each rule's first packet
        self._last_seen_s: dict[int, float] = {}
        self._later_counts: Counter[int] = Counter()

    @property
    def later_packet_count(self) -> int:
        return self._later_counts.total()

    def record_packets(self, times_s: Sequence[float], rule_ids: Sequence[int]) -> int:
        """Record the next packets of a trace, and return how many are within the observation."""
        if not times_s:
            return 0
        if self._observation_end_s == np.inf:
            self._observation_end_s = times_s[0] + self._observation_s
        count = bisect_left(times_s, self._observation_end_s)
        self._observed_counts.update(rule_ids[:count])
        self._last_seen_s.update(zip(rule_ids[:count], times_s[:count], strict=True))
        self._later_counts.update(rule_ids[count:])
        return count

    def count_packet_ins(
        self, capacity: int, min_frequencies: Sequence[float], max_ages_s: Sequence[float]
    ) -> Array:
        """Return the packet-ins after the observation, by frequency threshold and age threshold.

        A rule is preinstalled if it passes either one. A full table rejects the rules seen last.
        """
        rule_ids = list(self._observed_counts)
        frequencies = np.array([self._observed_counts[rule_id] for rule_id in rule_ids])
        later_counts = np.array([self._later_counts[rule_id] for rule_id in rule_ids])
        last_seen_s = np.array([self._last_seen_s[rule_id] for rule_id in rule_ids])
        ages_s = self._observation_end_s - last_seen_s
        hit_counts = np.zeros((len(min_frequencies), len(max_ages_s)), int)
        for row, min_frequency in enumerate(min_frequencies):
            for column, max_age_s in enumerate(max_ages_s):
                is_selected = (frequencies >= min_frequency) | (ages_s <= max_age_s)
                hit_counts[row, column] = later_counts[is_selected][:capacity].sum()
        return self.later_packet_count - hit_counts
