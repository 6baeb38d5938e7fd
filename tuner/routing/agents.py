"""DQN routing. The state is a router and a destination; the action is one of the router's links.

In each round, every router tries each of its links. That gives a transition for every destination,
and all of them are trained on. The next state's value is the one that the link's target advertises.
An advertisement also has a hop count. At the router count the route must contain a loop and is
invalid, which ends loops of zero cost and identifies the unreachable destinations.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from policies.dqn import Hyperparameters, Learner
from simulator.routing.messages import (
    Advertisements,
    LinkImpairments,
    MessageExchange,
    MessageStats,
)
from simulator.routing.network import NO_LINK, Array, Network
from tuner.routing.q_networks import ORTHOGONAL_GAIN, PerRouterQNetworks, SharedQNetwork
from tuner.routing.rewards import RewardFunction

_MAX_UPDATES_PER_ROUND = 3
# Times the router count. A router that changes its routes more often is oscillating between ties.
_MAX_CHANGES_FACTOR = 50
# These are fractions of the maximum path cost.
_FIT_TOLERANCE = 1e-15  # a TD error that another update would barely reduce
_ROUNDING_TOLERANCE = 2e-14  # a TD error or a change of value that is only rounding
_TIE_TOLERANCE = 1e-13  # values this close are equal, and the route with fewer hops wins
MIN_RELATIVE_COST = 10 * _TIE_TOLERANCE  # the lowest that is always distinguished from 0


class RoutingAgent(ABC):
    """Learns the routes over one set of links, whose states and costs may change.

    `cost_scale` must be at least the cost of any loop-free path, in every such state.
    """

    def __init__(
        self,
        network: Network,
        q_network: nn.Module,
        cost_scale: float,
        reward_function: RewardFunction,
        seed: int,
    ) -> None:
        torch.set_num_threads(1)  # more threads gain little, and stall on a busy machine
        router_count = network.router_count
        self.table = np.full((router_count, router_count), NO_LINK)
        self._cost_scale = cost_scale or 1
        self._reward_function = reward_function
        self._advertisements = Advertisements.create_empty(router_count, router_count)
        np.fill_diagonal(self._advertisements.hop_counts, 0)
        self._has_changed = np.ones(router_count, bool)  # each router's advertisement
        transition_count = max(network.link_count, 1) * router_count
        # Small outputs keep the layers orthogonal enough that a round's updates leave less error
        # than the tie tolerance. More would look like a gain, and loop over links of zero cost.
        self._output_scale = 1e-3 / (router_count * math.sqrt(transition_count))
        hyperparameters = Hyperparameters(
            # The inverse of the mean loss's curvature.
            learning_rate=transition_count / (2 * ORTHOGONAL_GAIN**2),
            target_update_interval=1,
            max_grad_norm=math.inf,  # clipping would couple the routers
            use_sgd=True,
        )
        self._learner = Learner(q_network, hyperparameters, seed)
        self._q_values = np.zeros((network.link_count, router_count))  # the untrained output

    def run_rounds(self, network: Network) -> Iterator[Array]:
        """Continue learning on `network`, and yield each round's table until it converges."""
        scaled_network = replace(network, costs=network.costs / self._cost_scale)
        rewards = self._reward_function.compute_rewards(scaled_network)
        change_counts = np.zeros(network.router_count, int)
        while change_counts.max() < _MAX_CHANGES_FACTOR * network.router_count:
            is_fitted = self._run_round(network, rewards) <= _ROUNDING_TOLERANCE
            yield self.table
            if is_fitted and not self._has_changed.any() and self._is_idle(network):
                return
            change_counts += self._has_changed | (not is_fitted)

    def learn_table(self, network: Network) -> Array:
        """Continue learning on `network` until it converges, and return the table."""
        for _ in self.run_rounds(network):
            pass
        return self.table

    def pop_message_stats(self) -> MessageStats:
        """Return the counts of the messages since the previous call."""
        return MessageStats()

    @abstractmethod
    def _receive_advertisements(self, network: Network) -> Advertisements:
        """Return, for each link, the advertisement of its target."""

    def _is_idle(self, network: Network) -> bool:
        return True

    def _run_round(self, network: Network, rewards: Array) -> float:
        """Update the Q values and the routes, and return the largest remaining TD error."""
        received = self._receive_advertisements(network)
        hop_counts = received.hop_counts + 1
        is_allowed = network.is_up[:, None] & (hop_counts < network.router_count)
        is_allowed &= network.sources[:, None] != np.arange(network.router_count)
        returns = rewards + self._reward_function.discount * received.values
        td_error = self._fit_q_values(np.where(is_allowed, returns, 0))
        self._select_routes(network, np.where(is_allowed, self._q_values, -np.inf), hop_counts)
        return td_error

    def _fit_q_values(self, td_target: Array) -> float:
        """Take gradient steps towards `td_target`, and return the largest remaining TD error."""
        scaled_target = torch.from_numpy(td_target * self._output_scale)
        update_count = 0
        while True:
            td_error = float(np.abs(self._q_values - td_target).max(initial=0))
            if td_error <= _FIT_TOLERANCE or update_count == _MAX_UPDATES_PER_ROUND:
                return td_error
            self._learner.apply_gradient_step(self._learner.network(), scaled_target)
            with torch.no_grad():
                self._q_values = self._learner.target().numpy() / self._output_scale
            update_count += 1

    def _select_routes(self, network: Network, q_values: Array, hop_counts: Array) -> None:
        """Select each router's best link for each destination, and advertise those routes."""
        router_count = network.router_count
        max_q_values = _compute_max_by_router(network, q_values)
        is_best = np.isfinite(q_values) & (
            q_values >= max_q_values[network.sources] - _TIE_TOLERANCE
        )
        # A rank orders the tied links by hop count and then by index, and encodes both.
        radix = max(network.link_count, 1)
        link_indices = np.arange(network.link_count)[:, None]
        ranks = np.where(is_best, hop_counts * radix + link_indices, np.inf)
        min_ranks = -_compute_max_by_router(network, -ranks)
        has_route = np.isfinite(min_ranks)
        min_ranks = np.where(has_route, min_ranks, router_count * radix).astype(int)
        route_hop_counts, links = np.divmod(min_ranks, radix)
        self.table = np.where(has_route, links, NO_LINK)

        route_values = np.zeros((router_count, router_count))
        _, destinations = np.nonzero(has_route)
        route_values[has_route] = q_values[links[has_route], destinations]
        np.fill_diagonal(route_hop_counts, 0)
        self._update_advertisements(route_values, route_hop_counts)

    def _update_advertisements(self, values: Array, hop_counts: Array) -> None:
        previous = self._advertisements
        is_different = np.abs(values - previous.values) > _ROUNDING_TOLERANCE
        is_different |= hop_counts != previous.hop_counts
        values = np.where(is_different, values, previous.values)
        self._advertisements = Advertisements(values, hop_counts)
        self._has_changed = np.any(is_different, axis=1)


def _compute_max_by_router(network: Network, values_by_link: Array) -> Array:
    """Return, by router and destination, the maximum over the router's outgoing links."""
    shape = (network.router_count, network.router_count)
    maxima = torch.full(shape, -math.inf, dtype=torch.float64)
    routers = torch.from_numpy(network.sources)[:, None].expand(values_by_link.shape)
    return maxima.scatter_reduce_(0, routers, torch.from_numpy(values_by_link), "amax").numpy()


class CentralizedAgent(RoutingAgent):
    """One agent in the controller, which reads the next state's value from its target network."""

    def __init__(
        self, network: Network, cost_scale: float, reward_function: RewardFunction, seed: int
    ) -> None:
        super().__init__(network, SharedQNetwork(network, seed), cost_scale, reward_function, seed)

    def _receive_advertisements(self, network: Network) -> Advertisements:
        return self._advertisements.select_senders(network.targets)


class DistributedAgent(RoutingAgent):
    """An agent in each router, which knows only its own links and its neighbors' messages."""

    def __init__(
        self,
        network: Network,
        cost_scale: float,
        reward_function: RewardFunction,
        seed: int,
        impairments: LinkImpairments,
    ) -> None:
        q_networks = PerRouterQNetworks(network, seed)
        super().__init__(network, q_networks, cost_scale, reward_function, seed)
        self._exchange = MessageExchange(network, impairments, seed)

    def pop_message_stats(self) -> MessageStats:
        stats = self._exchange.stats
        self._exchange.stats = MessageStats()
        return stats

    def _receive_advertisements(self, network: Network) -> Advertisements:
        self._exchange.run_round(network, self._advertisements, self._has_changed)
        return self._exchange.received

    def _is_idle(self, network: Network) -> bool:
        return self._exchange.is_idle(network)
