"""Maximum a posteriori (MAP) estimation with Gaussian priors and Student's t residuals.

The solver works in standardized coordinates: (parameter - prior mean) / prior deviation.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from simulator.modelling.batch import Array

# From rows of parameters to residuals in units of their expected error. Axes of the result:
# parameter row, run, measurement.
ResidualFunction = Callable[[Array], Array]

_DEGREES_OF_FREEDOM = 6  # heavy tails, so that one outlying measurement does not move the fit
_FINITE_DIFFERENCE_STEP = 0.02
_LINE_SEARCH_STEPS = np.array([0, 0.1, 0.3, 0.6, 1.0])
_MAX_PARAMETER_STEP = 2
_MAX_ITERATIONS = 12
_MIN_LOSS_DECREASE = 0.2
_MIXTURE_TEMPERATURE = 3  # an inexact model overstates the odds between two explanations


class GaussianPrior(NamedTuple):
    means: Array
    stds: Array


class RunEffect(NamedTuple):
    """A parameter that also varies from run to run, and moves a run's measurements together."""

    parameter_index: int
    std: float


class Grid(NamedTuple):
    """Rows of standardized values to try for the parameters at `indices`."""

    indices: Sequence[int]
    rows: Array


class Estimate(NamedTuple):
    """One local maximum of the posterior."""

    parameters: Array
    covariance: Array
    loss: float  # twice the negative log posterior, up to a constant


def search_grids(
    compute_residuals: ResidualFunction, prior: GaussianPrior, grids: Sequence[Grid]
) -> Array:
    """Return a standardized start point for `estimate_map_parameters`.

    Of each of `grids` in turn, it keeps the row with the lowest loss.
    """
    point = np.zeros(len(prior.means))
    for indices, grid in grids:
        points = np.tile(point, (len(grid), 1))
        points[:, indices] = grid
        residuals = compute_residuals(prior.means + points * prior.stds)
        point = points[_compute_loss(residuals, points).argmin()]
    return point


def estimate_map_parameters(
    compute_residuals: ResidualFunction, prior: GaussianPrior, start: Array, run_effect: RunEffect
) -> Estimate:
    """Return the maximum that Gauss-Newton reaches from the standardized `start`."""
    means, stds = prior
    point = start
    identity = np.eye(len(means))
    offsets = np.vstack([np.zeros(len(means)), _FINITE_DIFFERENCE_STEP * identity])
    for _ in range(_MAX_ITERATIONS):
        probed = compute_residuals(means + point * stds + offsets)
        derivatives = (probed[1:] - probed[0]) / _FINITE_DIFFERENCE_STEP
        drift = derivatives[run_effect.parameter_index] * run_effect.std
        residuals = _whiten(probed[:1], drift)[0]
        jacobian = _whiten(derivatives, drift) * stds[:, None]

        weights = (_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + residuals**2)
        hessian = identity + (jacobian * weights) @ jacobian.T
        step = -np.linalg.solve(hessian, point + jacobian @ (weights * residuals))
        step /= max(np.abs(step * stds).max() / _MAX_PARAMETER_STEP, 1)

        points = point + _LINE_SEARCH_STEPS[:, None] * step
        losses = _compute_loss(_whiten(compute_residuals(means + points * stds), drift), points)
        point = points[losses.argmin()]
        if losses[0] - losses.min() < _MIN_LOSS_DECREASE:
            break
    covariance = np.linalg.inv(hessian) * np.outer(stds, stds)
    return Estimate(means + point * stds, covariance, float(losses.min()))


def sample_mixture(estimates: Sequence[Estimate], size: int) -> Array:
    """Return about `size` rows, of which each of `estimates` has its share of the posterior."""
    losses = np.array([estimate.loss for estimate in estimates])
    weights = np.exp((losses.min() - losses) / (2 * _MIXTURE_TEMPERATURE))
    sizes = 2 * np.round(size / 2 * weights / weights.sum()).astype(int)
    return np.vstack(
        [
            sample_ensemble(estimate.parameters, estimate.covariance, row_count)
            for estimate, row_count in zip(estimates, sizes, strict=True)
        ]
    )


def sample_ensemble(mean: Array, covariance: Array, size: int) -> Array:
    """Return `size` rows from a normal distribution, in antithetic pairs, with a fixed seed."""
    draws = np.random.default_rng(0).standard_normal((size // 2, len(mean)))
    offsets = draws @ np.linalg.cholesky(covariance + 1e-12 * np.eye(len(mean))).T
    return np.asarray(mean + np.vstack([offsets, -offsets]))


def _whiten(residuals: Array, drift: Array) -> Array:
    """Return `residuals` decorrelated under each run's covariance I + drift drift', flattened."""
    squared_norm = np.square(drift).sum(axis=-1, keepdims=True) + 1e-12
    shrinkage = (1 - 1 / np.sqrt(1 + squared_norm)) / squared_norm
    projection = (residuals * drift).sum(axis=-1, keepdims=True)
    return np.asarray((residuals - shrinkage * projection * drift).reshape(len(residuals), -1))


def _compute_loss(residuals: Array, points: Array) -> Array:
    """Return twice the negative log posterior of each standardized point, up to a constant."""
    squares = np.square(residuals).reshape(len(points), -1)
    likelihood_loss = (_DEGREES_OF_FREEDOM + 1) * np.log1p(squares / _DEGREES_OF_FREEDOM).sum(1)
    return np.asarray(likelihood_loss + (points**2).sum(1))
