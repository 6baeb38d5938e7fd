"""Compares forwarding tables with Dijkstra's shortest paths."""

from typing import NamedTuple

import networkx as nx
import numpy as np

from simulator.routing.network import Array, Network, trace_paths

_RELATIVE_TOLERANCE = 1e-9  # sums of the same costs in another order differ by rounding


class PairCounts(NamedTuple):
    """Counts of the pairs of a router and a destination."""

    reachable: int
    delivered: int
    shortest: int  # delivered, through a next hop on any of the shortest paths
    loops: int
    dead_ends: int

    @property
    def agreement(self) -> float:
        return self.shortest / self.reachable if self.reachable else 1.0


def compute_distances(network: Network) -> Array:
    """Return the shortest path costs by router and destination, infinite if there is no path."""
    graph = nx.DiGraph()
    graph.add_nodes_from(range(network.router_count))
    links = np.flatnonzero(network.is_up)
    links = links[np.argsort(-network.costs[links])]  # of parallel links, networkx keeps the last
    columns = [
        column[links].tolist() for column in (network.sources, network.targets, network.costs)
    ]
    graph.add_weighted_edges_from(zip(*columns, strict=True))
    distances = np.full((network.router_count, network.router_count), np.inf)
    for router, lengths in nx.all_pairs_dijkstra_path_length(graph):
        distances[router, list(lengths)] = list(lengths.values())
    return distances


class ReferenceRoutes:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._distances = compute_distances(network)
        self.is_unreachable = np.isinf(self._distances)  # by router and destination

    def evaluate_table(self, table: Array) -> PairCounts:
        network = self._network
        paths = trace_paths(network, table)
        routers, destinations = np.nonzero(paths.is_delivered)
        links = table[routers, destinations]
        best_costs = self._distances[routers, destinations]
        costs = network.costs[links] + self._distances[network.targets[links], destinations]
        return PairCounts(
            reachable=int((~self.is_unreachable).sum()) - network.router_count,
            delivered=len(links),
            shortest=int((costs <= best_costs * (1 + _RELATIVE_TOLERANCE)).sum()),
            loops=int(paths.is_loop.sum()),
            dead_ends=int(paths.is_dead_end.sum()),
        )
