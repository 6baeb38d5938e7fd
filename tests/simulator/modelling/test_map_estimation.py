"""The MAP solver, on linear models whose answer is known."""

import numpy as np
import pytest

from simulator.modelling.map_estimation import (
    Estimate,
    GaussianPrior,
    RunEffect,
    estimate_map_parameters,
    sample_mixture,
)

PRIOR = GaussianPrior(means=np.zeros(3), stds=np.ones(3))
TOLERANCE = 0.01


def fit_two_parameters(first_values, second_values):
    """Fit parameters 0 and 1 to direct measurements. Nothing measures parameter 2."""
    measured = np.array([first_values, second_values]).T

    def compute_residuals(parameters):
        return (parameters[:, None, :2] - measured) / TOLERANCE

    return estimate_map_parameters(compute_residuals, PRIOR, np.zeros(3), RunEffect(2, 0))


def test_measured_parameters_are_recovered_and_others_keep_their_prior():
    parameters, covariance, _ = fit_two_parameters([0.5] * 4, [-0.3] * 4)
    assert parameters == pytest.approx([0.5, -0.3, 0], abs=0.002)
    assert np.sqrt(np.diag(covariance)) == pytest.approx([0, 0, 1], abs=0.03)


def test_one_outlier_does_not_move_the_fit():
    estimate = fit_two_parameters([0.5, 0.5, 0.5, 3], [0] * 4)
    assert estimate.parameters[0] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(("second_loss", "second_count"), [(10, 16), (16, 8), (60, 0)])
def test_a_mixture_weighs_its_estimates_by_their_loss(second_loss, second_count):
    covariance = 1e-4 * np.eye(1)
    estimates = [
        Estimate(np.zeros(1), covariance, 10),
        Estimate(np.ones(1), covariance, second_loss),
    ]
    rows = sample_mixture(estimates, 32)
    assert (len(rows), (rows > 0.5).sum()) == (32, second_count)
