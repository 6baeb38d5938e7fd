"""The Q network. One set of weights serves every job, whatever its search space.

An observation is the state features, followed by a (features, actions) matrix whose first row is
each action's dimension id. A multilayer perceptron maps the state to one small tanh network for
each dimension, which maps the features of an action of that dimension to its Q value.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from policies.environment import Array

HIDDEN_WIDTHS = (256, 192)
HEAD_WIDTH = 8  # tanh units of each dimension's head
HEAD_PARAMETER_COUNT = 1 + 2 * HEAD_WIDTH  # an output bias; each unit's bias and output weight
LOGIT_OFFSET = -2  # so that an untrained network's Q values are small

# The names of the arrays in a checkpoint: a stored format.
LAYER_NAMES = ("lines.0", "lines.2", "lines.4")
ACTION_WEIGHTS_NAME = "slopes"


class ObservationLayout(NamedTuple):
    """The sizes of an observation that do not depend on the number of actions."""

    state_feature_count: int
    action_feature_count: int
    dimension_count: int


def compute_weight_shapes(layout: ObservationLayout) -> dict[str, tuple[int, ...]]:
    """Return the shape of each array of a network for observations of `layout`."""
    output_width = layout.dimension_count * HEAD_PARAMETER_COUNT
    widths = (layout.state_feature_count, *HIDDEN_WIDTHS, output_width)
    shapes: dict[str, tuple[int, ...]] = {}
    for name, (fan_in, fan_out) in zip(LAYER_NAMES, pairwise(widths), strict=True):
        shapes[f"{name}.weight"] = (fan_out, fan_in)
        shapes[f"{name}.bias"] = (fan_out,)
    shapes[ACTION_WEIGHTS_NAME] = (HEAD_WIDTH, layout.action_feature_count - 1)
    return shapes


def run_forward_pass(
    weights: Mapping[str, Any],
    observations: Any,
    xp: ModuleType = np,
    stop_gradient: Callable[[Any], Any] = np.asarray,
) -> Any:
    """Return the Q value of each action, and a last column of zeros for the action that stops.

    `weights` and `observations` are arrays of the module `xp`, which is numpy or torch.
    """
    row_count = len(observations)
    state_feature_count = weights[f"{LAYER_NAMES[0]}.weight"].shape[1]
    action_weights = weights[ACTION_WEIGHTS_NAME]
    action_matrix = observations[:, state_feature_count:].reshape(
        row_count, 1 + action_weights.shape[1], -1
    )
    dimension_ids = xp.asarray(action_matrix[:, 0], dtype=xp.int64)

    activations = observations[:, :state_feature_count]
    for name in LAYER_NAMES:
        activations = activations @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]
        if name != LAYER_NAMES[-1]:
            activations = activations.clip(min=0)

    # From (rows, head parameters, dimensions) to (rows, actions, head parameters).
    dimension_heads = activations.reshape(row_count, HEAD_PARAMETER_COUNT, -1)
    heads = dimension_heads[xp.arange(row_count)[:, None], :, dimension_ids]
    output_bias = heads[..., 0]
    unit_biases = heads[..., 1 : 1 + HEAD_WIDTH]
    output_weights = heads[..., 1 + HEAD_WIDTH :]
    units = xp.tanh(unit_biases + action_matrix[:, 1:].mT @ action_weights.T)
    logits = output_bias + (output_weights * units).sum(-1) + LOGIT_OFFSET

    # Most Q values are near zero, and their order still matters. Softplus separates them. The
    # gradient bypasses it (a straight-through estimator), because it would vanish there.
    constant_logits = stop_gradient(logits)
    zeros = xp.zeros_like(constant_logits)
    q_values = xp.logaddexp(constant_logits, zeros) + (logits - constant_logits)
    return xp.concat([q_values, zeros[:, :1]], axis=1)


@dataclass(frozen=True)
class QNetwork:
    """A network's float32 weights, evaluated with numpy. `tuner.search.training` updates them."""

    weights: Mapping[str, Array]

    def compute_q_values(self, observations: Array) -> Array:
        return np.asarray(run_forward_pass(self.weights, observations))

    def accepts_layout(self, layout: ObservationLayout) -> bool:
        shapes = {name: array.shape for name, array in self.weights.items()}
        return shapes == compute_weight_shapes(layout)


def initialize_network(layout: ObservationLayout, seed: int) -> QNetwork:
    """Return an untrained network, whose layers are initialized like `torch.nn.Linear`."""
    rng = np.random.default_rng(seed)
    shapes = compute_weight_shapes(layout)
    weights = {ACTION_WEIGHTS_NAME: rng.normal(0, 0.5, shapes[ACTION_WEIGHTS_NAME])}
    for layer in LAYER_NAMES:
        bound = shapes[f"{layer}.weight"][1] ** -0.5
        for name in (f"{layer}.weight", f"{layer}.bias"):
            weights[name] = rng.uniform(-bound, bound, shapes[name])
    return QNetwork({name: array.astype(np.float32) for name, array in weights.items()})
