"""Exploration: the choice between the best-known action and a random one."""

import numpy as np

from policies.environment import Array


def select_epsilon_greedy(
    q_values: Array, masks: Array, epsilon: float, rng: np.random.Generator
) -> Array:
    """Return for each row the best allowed action, or with probability `epsilon` a random one."""
    is_exploring = rng.random((len(q_values), 1)) < epsilon
    scores = np.where(is_exploring, rng.random(q_values.shape), q_values)
    return np.asarray(np.where(masks, scores, -np.inf).argmax(axis=1))
