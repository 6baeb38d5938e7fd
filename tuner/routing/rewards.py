"""The reward of a hop: the corrected one, and the two of RLR-T (Cong et al., ICC 2021)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simulator.routing.network import Array, Network
from simulator.routing.reference_routes import compute_distances


class RewardFunction(NamedTuple):
    """`compute_rewards` returns an array by link and destination.

    The costs of its network are scaled so that no path costs more than 1.
    """

    compute_rewards: Callable[[Network], Array]
    discount: float


def _compute_negative_costs(network: Network) -> Array:
    return -network.costs[:, None]


def _find_last_hops(network: Network) -> Array:
    """Return, by link and destination, whether the link ends at the destination."""
    return np.asarray(network.targets[:, None] == np.arange(network.router_count))


def _compute_nearest_neighbor_rewards(network: Network) -> Array:
    """Return the paper's equation 3. It uses the shortest distances, and omits the link's cost."""
    remaining_costs = np.minimum(compute_distances(network)[network.targets], 1)
    min_costs = np.ones((network.router_count, network.router_count))
    np.minimum.at(min_costs, network.sources[network.is_up], remaining_costs[network.is_up])
    advantages = min_costs[network.sources] - remaining_costs
    return np.asarray(np.where(_find_last_hops(network), 1, advantages))


def _compute_last_hop_rewards(network: Network) -> Array:
    """Return the paper's equation 6. All hops but the last cost the same, so the fewest win."""
    return np.where(_find_last_hops(network), 1 - network.costs[:, None], -1)


# Any discount would favor paths whose expensive links come late.
CORRECTED = RewardFunction(_compute_negative_costs, discount=1)
PUBLISHED_CENTRALIZED = RewardFunction(_compute_nearest_neighbor_rewards, discount=0)
PUBLISHED_DISTRIBUTED = RewardFunction(_compute_last_hop_rewards, discount=0.9)
