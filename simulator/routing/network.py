"""Routers, which are numbered from 0, and the directed links between them.

A forwarding table is an array by router and destination, of link indices or NO_LINK.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

NO_LINK = -1


@dataclass(frozen=True)
class Network:
    """The arrays are indexed by link. A bidirectional connection is two links."""

    router_count: int
    sources: Array
    targets: Array
    costs: Array
    is_up: Array

    @classmethod
    def from_links(cls, router_count: int, links: Iterable[tuple[int, int, float]]) -> Network:
        """Return a network of `links`, each a source, a target and a cost. All are up."""
        sources, targets, costs = np.array(list(links), float).reshape(-1, 3).T
        is_up = np.ones(len(costs), bool)
        return cls(router_count, sources.astype(int), targets.astype(int), costs, is_up)

    @property
    def link_count(self) -> int:
        return len(self.sources)

    @property
    def max_path_cost(self) -> float:
        """An upper bound of the cost of a loop-free path, whichever links are up."""
        return float(np.sort(self.costs)[-self.router_count :].sum())

    def replace_link_state(self, link_mask: Array, is_up: bool) -> Network:
        return replace(self, is_up=np.where(link_mask, is_up, self.is_up))

    def replace_link_cost(self, link_mask: Array, cost: float) -> Network:
        return replace(self, costs=np.where(link_mask, cost, self.costs))


class PathOutcomes(NamedTuple):
    """What happens to a packet, by router and destination. A router does not send to itself."""

    is_delivered: Array
    is_loop: Array
    is_dead_end: Array  # the route exists, but meets a router without one or a link that is down
    hop_counts: Array  # of delivered packets


def trace_paths(network: Network, table: Array) -> PathOutcomes:
    """Follow the forwarding `table` from every router to every destination."""
    router_count = network.router_count
    destinations = np.arange(router_count)
    is_remote = ~np.eye(router_count, dtype=bool)
    sink = router_count  # an extra router that holds the dropped packets
    # The extra entry is the one that NO_LINK indexes.
    link_targets = np.append(np.where(network.is_up, network.targets, sink), sink)
    next_hops = np.where(is_remote, link_targets[table], destinations)
    positions = np.vstack([next_hops, np.full(router_count, sink)])
    hop_counts = np.vstack([is_remote, np.zeros(router_count)]).astype(int)
    for _ in range(router_count.bit_length()):  # each pass doubles the hops traveled
        hop_counts = hop_counts + hop_counts[positions, destinations]
        positions = positions[positions, destinations]
    has_arrived = positions[:router_count] == destinations
    is_dropped = positions[:router_count] == sink
    return PathOutcomes(
        is_delivered=has_arrived & is_remote,
        is_loop=~has_arrived & ~is_dropped,
        is_dead_end=is_dropped & (table != NO_LINK),
        hop_counts=hop_counts[:router_count],
    )
