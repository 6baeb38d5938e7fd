"""A Gaussian process over settings, for the error that remains after a model is fitted."""

import numpy as np

from simulator.modelling.batch import Array, Batch

# Standard deviations of the logarithm of a runtime.
ASSUMED_NOISE = 0.05  # between runs with equal settings, until some are observed
_BIAS_STD = 0.03  # of the error that all settings share
_SIGNAL_STD = 0.05  # of the error that only similar settings share
_LENGTH_SCALE = 6  # in changed parameters
_ASSUMED_NOISE_WEIGHT = 3  # in pairs of repeated runs


class ResidualModel:
    """`settings` and `errors` have one row for each run.

    A row of `errors` holds log(measured / simulated) of the runtime and of the memory-seconds.
    `uncertainty_scale` multiplies the signal's deviation, for histories that lack data.
    """

    def __init__(self, settings: Batch, errors: Array, uncertainty_scale: float = 1) -> None:
        self._names = tuple(settings)
        self._run_values = np.array(list(settings.values()))  # axes: parameter, run
        self._varies_between_runs = (self._run_values != self._run_values[:, :1]).any(axis=1)
        self._signal_std = _SIGNAL_STD * uncertainty_scale
        distances = self._compute_distances(settings)
        self.noise = _estimate_noise(errors[:, 0], distances)
        covariance = self._compute_kernel(distances) + self.noise**2 * np.eye(len(errors))
        self._precision = np.linalg.inv(covariance)
        self._weights = self._precision @ errors

    def predict_errors(self, settings: Batch) -> Array:
        """Return the posterior mean: one row for the runtime, one for the memory-seconds."""
        kernel = self._compute_kernel(self._compute_distances(settings))
        return np.asarray((kernel @ self._weights).T)

    def predict_variance(self, settings: Batch) -> Array:
        """Return the posterior variance of the error, without the noise."""
        kernel = self._compute_kernel(self._compute_distances(settings))
        explained = ((kernel @ self._precision) * kernel).sum(axis=1)
        return np.asarray(self._compute_kernel(np.zeros(1)) - explained)

    def _compute_distances(self, settings: Batch) -> Array:
        """Return the distance from each row of `settings` to each run.

        Each parameter adds up to 1, which it reaches when one value is twice the other.
        """
        values = np.array([settings[name] for name in self._names])
        differs = self._varies_between_runs | (values != self._run_values[:, :1]).any(axis=1)
        rows = values[differs][:, :, None]
        runs = self._run_values[differs][:, None, :]
        terms = np.minimum(3 * np.abs(rows - runs) / (np.abs(rows + runs) + 1e-9), 1)
        return np.asarray(terms.sum(axis=0))

    def _compute_kernel(self, distances: Array) -> Array:
        return np.asarray(_BIAS_STD**2 + self._signal_std**2 * np.exp(-distances / _LENGTH_SCALE))


def _estimate_noise(errors: Array, distances: Array) -> float:
    """Return the deviation of `errors` between runs at distance 0, shrunk to ASSUMED_NOISE."""
    is_repeat = np.triu(distances == 0, 1)
    observed_squares = np.square(errors[:, None] - errors)[is_repeat].sum() / 2
    squares = observed_squares + _ASSUMED_NOISE_WEIGHT * ASSUMED_NOISE**2
    return float(np.sqrt(squares / (is_repeat.sum() + _ASSUMED_NOISE_WEIGHT)))
