"""Q-networks that take a one-hot destination, and return a Q value for each link of a router.

Each has one tanh layer and runs on all destinations at once, so its output is indexed by link and
destination. An error of 1e-6 can change a route, and a randomly initialized network needs thousands
of steps to get below that. One layer therefore starts orthogonal and the other near zero. The
squared error then has the same curvature in every direction, and a few SGD steps remove it.
"""

import math

import numpy as np
import torch
from torch import nn

from simulator.routing.network import Network

ORTHOGONAL_GAIN = 0.5
_MAX_SHARED_WIDTH = 32


def _sample_orthogonal_matrices(count: int, width: int, rng: np.random.Generator) -> torch.Tensor:
    matrices = np.linalg.qr(rng.normal(size=(count, width, width))).Q
    return torch.from_numpy(ORTHOGONAL_GAIN * matrices)


class SharedQNetwork(nn.Module):
    """The centralized network: all routers share the hidden layer, and each link has a head.

    The destinations of a large network are split into groups with separate heads. A layer as wide
    as the router count would make a round's work cubic in that count.
    """

    def __init__(self, network: Network, seed: int) -> None:
        super().__init__()
        self._router_count = network.router_count
        group_count = math.ceil(network.router_count / _MAX_SHARED_WIDTH)
        width = math.ceil(network.router_count / group_count)
        (activations,) = _sample_orthogonal_matrices(1, width, np.random.default_rng(seed))
        self.hidden_weights = nn.Parameter(activations.atanh())
        self.heads = nn.Parameter(activations.new_zeros(network.link_count, group_count, width))

    def forward(self) -> torch.Tensor:
        return (self.heads @ self.hidden_weights.tanh()).flatten(1)[:, : self._router_count]


class PerRouterQNetworks(nn.Module):
    """A network for each router, with no shared weight. Those of equal width run as one batch."""

    def __init__(self, network: Network, seed: int) -> None:
        super().__init__()
        rng = np.random.default_rng(seed)
        links_by_router = [
            np.flatnonzero(network.sources == router) for router in range(network.router_count)
        ]
        # The router's link count, rounded up to a power of 2.
        widths = [1 << max(len(links) - 1, 1).bit_length() for links in links_by_router]
        self.hidden_weights = nn.ParameterList()
        self.output_weights = nn.ParameterList()
        for width in sorted(set(widths)):
            matrices = _sample_orthogonal_matrices(widths.count(width), width, rng)
            self.output_weights.append(matrices)
            self.hidden_weights.append(
                matrices.new_zeros(len(matrices), width, network.router_count)
            )
        rows_by_link = np.zeros(network.link_count, int)
        first_row = 0
        for router in np.argsort(widths, kind="stable"):
            links = links_by_router[router]
            rows_by_link[links] = first_row + np.arange(len(links))
            first_row += widths[router]
        self._rows_by_link = torch.from_numpy(rows_by_link)

    def forward(self) -> torch.Tensor:
        batches = zip(self.hidden_weights, self.output_weights, strict=True)
        q_values = [(output @ hidden.tanh()).flatten(0, 1) for hidden, output in batches]
        return torch.cat(q_values).index_select(0, self._rows_by_link)
