import numpy as np
import pytest
from sklearn.gaussian_process import kernels as peers

from dicast import InputError
from dicast.gp._inducing import choose_inducing_points, match_inducing_points
from dicast.gp._kernels import Pairs
from dicast.gp._parsing import make_kernel
from dicast.gp._points import PointsGP, cholesky
from dicast.gp._structured import GridGP, MarkovGP

RNG = np.random.default_rng(0)
ROWS, LINE = RNG.normal(size=(12, 2)), np.linspace(-2, 2, 150)[:, None]
AXES = [np.linspace(0, 1, 3), np.linspace(0, 2, 4)]
CELLS = np.array([[x, y] for x in AXES[0] for y in AXES[1]])


def points(kernel, rows, inducing=None):
    locations = choose_inducing_points(rows, inducing, RNG)
    return PointsGP(
        make_kernel(kernel), rows, (locations, match_inducing_points(rows, locations)), "ab", 0.0
    )


@pytest.mark.parametrize(
    ("process", "hypers", "covariance"),
    [
        (points("squared-exponential", ROWS), [2, 0.7], 4 * peers.RBF(0.7)(ROWS)),
        (points("matern12", ROWS[[0, 1, 1]]), [1, 2], peers.Matern(2, nu=0.5)(ROWS[[0, 1, 1]])),
        (points("matern32-ard", ROWS), [1, 0.5, 3], peers.Matern([0.5, 3], nu=1.5)(ROWS)),
        (
            points("linear + Matern52", ROWS),
            [3, 1, 2],
            9 * ROWS @ ROWS.T + peers.Matern(2, nu=2.5)(ROWS),
        ),
        (points("squared-exponential", LINE), [1, 0.5], peers.RBF(0.5)(LINE)),
        (points("squared-exponential", LINE), [1, 0.02], peers.RBF(0.02)(LINE)),
        (points("linear", ROWS, inducing=4), [1], ROWS @ ROWS.T),
        (
            GridGP(make_kernel("squared-exponential-ard"), AXES, "ab"),
            [2, 1, 3],
            4 * peers.RBF([1, 3])(CELLS),
        ),
        (MarkovGP(9), [4], peers.Matern(4, nu=0.5)(np.arange(9.0)[:, None])),
    ],
)
def test_factors_give_scikit_learns_covariance_and_their_precision(process, hypers, covariance):
    cov_factor, identity = process.cov_factor(np.log(hypers)), np.eye(process.shape[1])
    matrix = cov_factor.times(identity)
    np.testing.assert_allclose(matrix @ matrix.T, covariance, atol=2e-5 * covariance.max())
    np.testing.assert_allclose(
        cov_factor.times_transposed(np.eye(len(matrix))), matrix.T, atol=1e-9
    )
    factor = cov_factor.precision_factor(np.linspace(0.1, 1, len(matrix)))
    precision, upper = (
        identity + matrix.T * factor.weights @ matrix,
        factor.times_transposed(identity),
    )
    np.testing.assert_allclose(upper.T @ upper, precision, atol=1e-5)
    np.testing.assert_allclose(factor.solve(upper.T), identity, atol=1e-8)
    np.testing.assert_allclose(factor.solve_transposed(upper), identity, atol=1e-8)
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(precision)[1] / 2, abs=1e-5)


def test_only_a_smooth_function_has_a_truncated_factor():
    process = points("squared-exponential", LINE)
    smooth, rough = (
        len(process.cov_factor(np.log([1, each])).inducing.lower) for each in (0.5, 0.02)
    )
    assert (smooth < 30, rough) == (True, 150)


def test_new_rows_get_the_conditional_mean_and_variance():
    process, kernel_params, new = points("matern52", ROWS), np.zeros(2), RNG.normal(size=(3, 2))
    whitened, kernel = RNG.normal(size=(12, 1)), peers.Matern(nu=2.5)
    weights = np.linalg.solve(kernel(ROWS), kernel(ROWS, new)).T
    mean, sd = process.conditional(kernel_params, whitened, Pairs(new, process.points))
    np.testing.assert_allclose(
        mean, weights @ process.cov_factor(kernel_params).times(whitened), atol=1e-3
    )
    np.testing.assert_allclose(sd**2, 1 - (weights * kernel(new, ROWS)).sum(axis=1), atol=1e-4)


def test_a_singular_matrix_still_has_a_factor():
    lower = cholesky(np.ones((4, 4)), 0.0)
    np.testing.assert_allclose(lower @ lower.T, 1.0, atol=1e-9)


def test_an_unknown_kernel_lists_the_names():
    with pytest.raises(InputError, match="matern32-ard"):
        make_kernel("linear+rbf")


def test_rows_match_their_points_despite_another_processors_rounding():
    points = np.random.default_rng(0).normal(size=(5, 3))
    rows = points[[4, 0, 1, 2, 3, 0]]
    assert match_inducing_points(np.nextafter(rows, 9), points).tolist() == [4, 0, 1, 2, 3, 0]
    assert match_inducing_points(rows + 1e-8, points) is None
    assert match_inducing_points(rows[1:], points) is None
