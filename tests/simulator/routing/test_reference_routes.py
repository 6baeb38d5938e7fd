import numpy as np

from simulator.routing.network import NO_LINK, Network, trace_paths
from simulator.routing.reference_routes import PairCounts, ReferenceRoutes

# Two equal paths from 0 to 3, a more expensive parallel link, and a reverse link of zero cost.
DIAMOND = Network.from_links(
    4, [(0, 1, 0.1), (0, 2, 0.3), (1, 3, 0.2), (2, 3, 0), (1, 3, 5), (1, 0, 0), (3, 2, 1)]
)


def evaluate_routes(*links, network=DIAMOND):
    """Evaluate a table in which routers 0, 1 and 2 use `links` to reach router 3."""
    table = np.full((4, 4), NO_LINK)
    table[:3, 3] = links
    return ReferenceRoutes(network).evaluate_table(table)


def test_any_tied_next_hop_is_shortest_and_an_expensive_parallel_link_is_not():
    expected = PairCounts(reachable=8, delivered=3, shortest=3, loops=0, dead_ends=0)
    assert evaluate_routes(0, 2, 3) == expected
    assert evaluate_routes(1, 2, 3) == expected
    assert evaluate_routes(1, 4, 3) == expected._replace(shortest=2)


def test_pairs_without_a_path_are_unreachable():
    unreachable_pairs = np.argwhere(ReferenceRoutes(DIAMOND).is_unreachable).tolist()
    assert unreachable_pairs == [[2, 0], [2, 1], [3, 0], [3, 1]]


def test_loop_is_not_shortest_even_if_each_hop_ties():
    expected = PairCounts(reachable=8, delivered=1, shortest=1, loops=2, dead_ends=0)
    assert evaluate_routes(0, 5, 3) == expected


def test_missing_route_and_failed_link_are_dead_ends():
    assert evaluate_routes(0, NO_LINK, 3).dead_ends == 1
    failed = DIAMOND.replace_link_state(np.arange(7) == 2, is_up=False)
    assert evaluate_routes(0, 2, 3, network=failed).dead_ends == 2


def test_path_through_all_routers_is_traced_to_its_end():
    ring = Network.from_links(17, [(router, (router + 1) % 17, 1) for router in range(17)])
    paths = trace_paths(ring, np.repeat(np.arange(17)[:, None], 17, axis=1))
    assert paths.is_delivered.sum() == 17 * 16
    assert paths.hop_counts[0].tolist() == list(range(17))
