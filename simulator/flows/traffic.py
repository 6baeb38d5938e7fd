"""Synthetic traffic. The defaults are the mix of Mu (2019), which gives no rule popularity."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
PacketBatch = tuple[Array, Array]  # the packets' times in seconds, ascending, and their rule ids

_MEAN_BATCH_SIZE = 100_000  # packets


@dataclass(frozen=True)
class TrafficMix:
    flow_count: int = 8000
    flows_per_s: float = 13.9  # Poisson; 310 Mb/s
    rule_count: int | None = 4000  # None gives every flow its own rule
    zipf_exponent: float = 1.0
    shift_interval_s: float = np.inf  # between random permutations of the rules' popularity
    elephant_fraction: float = 0.1
    mouse_flow: tuple[int, float] = (175, 0.1)  # packet count and duration in seconds; 256 KB
    elephant_flow: tuple[int, float] = (17_534, 4.0)  # 25.6 MB
    log_std: float = 0.0  # of the flows' packet counts and durations

    def generate_packets(self, seed: int) -> Iterator[PacketBatch]:
        rng = np.random.default_rng(seed)
        start_times_s = np.cumsum(rng.exponential(1 / self.flows_per_s, self.flow_count))
        is_elephant = rng.random((self.flow_count, 1)) < self.elephant_fraction
        medians = np.where(is_elephant, self.elephant_flow, self.mouse_flow)
        packet_counts, durations_s = (medians * rng.lognormal(0, self.log_std, medians.shape)).T
        packet_counts = np.ceil(packet_counts)
        packet_gaps_s = durations_s / packet_counts
        rule_ids = self._sample_rule_ids(start_times_s, rng)

        batch_count = int(packet_counts.sum() // _MEAN_BATCH_SIZE) + 1
        boundaries_s = np.linspace(0, start_times_s[-1], batch_count + 1)[1:-1]
        sent_counts = np.zeros(self.flow_count, int)
        for end_s in (*boundaries_s, np.inf):
            due_counts = np.ceil((end_s - start_times_s) / packet_gaps_s)
            due_counts = np.clip(due_counts, 0, packet_counts).astype(int)
            new_counts = due_counts - sent_counts
            flow_indices = np.repeat(np.arange(self.flow_count), new_counts)
            offsets = np.repeat(np.cumsum(new_counts) - due_counts, new_counts)
            indices_in_flow = np.arange(len(flow_indices)) - offsets
            times_s = start_times_s[flow_indices] + indices_in_flow * packet_gaps_s[flow_indices]
            order = np.argsort(times_s, kind="stable")
            yield times_s[order], rule_ids[flow_indices[order]]
            sent_counts = due_counts

    def _sample_rule_ids(self, start_times_s: Array, rng: np.random.Generator) -> Array:
        if self.rule_count is None:
            return np.arange(self.flow_count)
        weights = np.arange(1, self.rule_count + 1) ** -self.zipf_exponent
        rule_ids = rng.choice(self.rule_count, self.flow_count, p=weights / weights.sum())
        epochs = start_times_s // self.shift_interval_s
        for epoch in np.unique(epochs):
            in_epoch = epochs == epoch
            rule_ids[in_epoch] = rng.permutation(self.rule_count)[rule_ids[in_epoch]]
        return rule_ids
