"""Creates the routing agent that the command line selects."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from simulator.errors import ConfigurationError
from simulator.routing.messages import LinkImpairments
from simulator.routing.network import Network
from tuner.routing import rewards
from tuner.routing.agents import (
    MIN_RELATIVE_COST,
    CentralizedAgent,
    DistributedAgent,
    RoutingAgent,
)
from tuner.routing.options import Mode, RewardName


@dataclass(frozen=True)
class AgentConfig:
    mode: Mode = Mode.CENTRALIZED
    reward_name: RewardName = RewardName.CORRECTED
    seed: int = 0
    impairments: LinkImpairments = field(default_factory=LinkImpairments)

    def create_agent(self, network_states: Sequence[Network]) -> RoutingAgent:
        """Return an agent for `network_states`, which have the same routers and links."""
        network = network_states[0]
        cost_scale = _compute_cost_scale(network_states)
        is_published = self.reward_name == RewardName.PUBLISHED
        if self.mode == Mode.CENTRALIZED:
            reward_function = rewards.PUBLISHED_CENTRALIZED if is_published else rewards.CORRECTED
            return CentralizedAgent(network, cost_scale, reward_function, self.seed)
        reward_function = rewards.PUBLISHED_DISTRIBUTED if is_published else rewards.CORRECTED
        return DistributedAgent(network, cost_scale, reward_function, self.seed, self.impairments)


def check_cost_range(network_states: Sequence[Network]) -> None:
    """Raise if a positive cost is so low that an agent would treat it as 0."""
    cost_scale = _compute_cost_scale(network_states)
    costs = np.concatenate([network.costs for network in network_states])
    min_cost = costs[costs > 0].min(initial=cost_scale)
    if min_cost < MIN_RELATIVE_COST * cost_scale:
        raise ConfigurationError(
            f"costs from {min_cost:g} to {costs.max():g} are too far apart to compare paths",
            "Set the lowest to 0, or reduce the highest",
        )


def _compute_cost_scale(network_states: Sequence[Network]) -> float:
    return max(network.max_path_cost for network in network_states)
