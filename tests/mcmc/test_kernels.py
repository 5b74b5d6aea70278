"""Each kernel leaves a density unchanged, and the integrators are reversible and keep volume."""

import math

import numpy as np
import pytest
from mcmc.examples import small_regression
from scipy.stats import kstest

from dicast.mcmc import Target, _sampler
from dicast.mcmc._initialization import finite_differences
from dicast.mcmc._kernels import base, euclidean, integrators, riemannian
from dicast.mcmc._kernels.integrators import adaptive_leapfrog, leapfrog, riemannian_state
from dicast.mcmc._sampler import METHODS, AdaptiveSampler

FACTOR = np.array([[1.0, 0.0], [0.4, 0.9]])


class Funnel:
    """v ~ N(0, 1) and x ~ N(0, exp(v)), with a metric that is neither diagonal nor a Hessian."""

    def value(self, at):
        return -(at[0] ** 2 + at[0] + at[1] ** 2 * np.exp(-at[0])) / 2

    def value_and_gradient(self, at):
        pull = at[1] * np.exp(-at[0])
        return self.value(at), np.array([(at[1] * pull - 1) / 2 - at[0], -pull])

    def metric(self, at):
        return np.array([[1.5, 0.3], [0.3, 0.2 + np.exp(-at[0])]])

    def metric_derivatives(self, at):
        return -np.exp(-at[0])

    def metric_traces(self, derivative, inverse):
        return np.array([derivative * inverse[1, 1], 0]), np.array([0, derivative * inverse[0, 1]])

    def metric_quadratic_forms(self, derivative, vector):
        return np.array([derivative * vector[1] ** 2, 0])


def fixed_sampler(method, step, factor=FACTOR):
    sampler = AdaptiveSampler(METHODS[method], factor)
    sampler.stop_adaptation()
    sampler.step_size = step
    return sampler


def drift(method, step=0.9, count=None):
    """How far exact draws drift under the kernel: the largest z-score of their moments' change."""
    rng = np.random.default_rng(0)
    usual, moves = {"rmhmc": (700, 1), "nuts": (1500, 2)}.get(method, (1500, 4))
    count = count or usual
    v, w = rng.standard_normal((2, count))
    before = np.column_stack([v, w * np.exp(v / 2)])
    after = fixed_sampler(method, step).move_each(Funnel(), before, rng, moves).positions
    assert np.mean(after != before) > 0.5

    def moments(rows):
        v, w = rows[:, 0], rows[:, 1] * np.exp(-rows[:, 0] / 2)
        return np.array([v, w, v * w, np.abs(v), np.abs(w), np.abs(v) + np.abs(w)])

    change = moments(after) - moments(before)
    return np.abs(change.mean(axis=1) / change.std(axis=1)).max() * math.sqrt(count)


@pytest.mark.parametrize("method", METHODS)
def test_a_kernel_keeps_exact_draws_exact(method):
    assert drift(method) < 3.5


def halved_log_ratio(log_ratio, *rest):
    return base.metropolis_test(log_ratio / 2, *rest)


def without_determinant(function):
    return lambda state, *rest: function(state, *rest) - state.half_log_det


BREAKS = {
    "random-walk": (euclidean, "metropolis_test", halved_log_ratio),
    "mala": (euclidean, "euclidean_energy", lambda point, momentum: -point.log_density),
    "hmc": (euclidean, "euclidean_energy", lambda point, momentum: -point.log_density),
    "nuts": (euclidean, "euclidean_energy", lambda point, momentum: -point.log_density),
    "mmala": (riemannian, "_log_proposal", without_determinant(riemannian._log_proposal)),
    "simplified-mmala": (
        riemannian,
        "_log_proposal",
        without_determinant(riemannian._log_proposal),
    ),
    "rmhmc": (riemannian, "riemannian_energy", without_determinant(riemannian.riemannian_energy)),
}


@pytest.mark.parametrize(
    "method",
    [pytest.param(name, marks=[pytest.mark.thorough] * (name != "mala")) for name in METHODS],
)
def test_a_broken_kernel_is_caught(method, monkeypatch):
    monkeypatch.setattr(*BREAKS[method])
    assert drift(method) > 4.5


@pytest.mark.parametrize("method", METHODS)
def test_a_kernel_makes_the_same_draws_compiled_as_in_python(method, monkeypatch):
    def draws():
        sampler, rng = fixed_sampler(method, 0.5, FACTOR / 2), np.random.default_rng(0)
        trace = _sampler.Trace.empty(30, 2)
        sampler.fill(trace, small_regression()._density(), np.zeros((1, 2)), 1, rng)
        return trace

    compiled = draws()
    monkeypatch.setattr(_sampler, "compiled_for", lambda function, *owners: function)
    assert len(np.unique(compiled.log_densities)) > 10
    np.testing.assert_allclose(draws().positions, compiled.positions, atol=1e-5)


def test_nuts_keeps_exact_draws_exact_when_many_steps_are_split():
    assert drift("nuts", step=1.6, count=8000) < 3.5


@pytest.mark.thorough
def test_split_steps_without_their_reversibility_check_are_caught(monkeypatch):
    def unchecked(*arguments):
        return *integrators.adaptive_leapfrog(*arguments)[:3], True

    monkeypatch.setattr(euclidean, "adaptive_leapfrog", unchecked)
    assert drift("nuts", step=1.6, count=8000) > 4.5


def test_an_adaptive_step_is_called_reversible_just_if_the_step_back_undoes_it():
    seen = set()
    for position, momentum in np.random.default_rng(0).standard_normal((300, 2, 2)):
        start = integrators.euclidean_state(Funnel(), position)
        end, final, taken, reversible = adaptive_leapfrog(Funnel(), start, momentum, 1.3, FACTOR)
        if abs(end.log_density) < 100:
            back = adaptive_leapfrog(Funnel(), end, final, -1.3, FACTOR)
            assert np.allclose(back[0].position, position) == reversible
            seen.add((taken, reversible))
    assert seen == {(1, True), (4, True), (4, False)}


@pytest.mark.parametrize("method", ["hmc", "nuts", "rmhmc"])
def test_the_energy_is_that_of_the_draw_and_its_momentum(method):
    """So its kinetic part is exponential in two dimensions, whatever the position."""
    rng = np.random.default_rng(0)
    v, w = rng.standard_normal((2, 400))
    before = np.column_stack([v, w * np.exp(v / 2)])
    trace = fixed_sampler(method, 0.9).move_each(Funnel(), before, rng, 1)
    kinetic = trace.energies + trace.log_densities
    if method == "rmhmc":
        kinetic -= [np.linalg.slogdet(Funnel().metric(at))[1] / 2 for at in trace.positions]
    assert kinetic.min() > 0
    assert kstest(kinetic, "expon").pvalue > 1e-3


def plain_flow(state, step):
    point, momentum = integrators.euclidean_state(Funnel(), state[:2]), state[2:]
    for _ in range(5):
        point, momentum = leapfrog(Funnel(), point, momentum, step, FACTOR)
    return np.append(point.position, momentum)


def manifold_flow(state, step):
    point, momentum = riemannian_state(Funnel(), state[:2]), state[2:]
    for _ in range(5):
        point, momentum, failure = integrators.generalized_leapfrog(Funnel(), point, momentum, step)
        assert failure == base.NO_FAILURE
    return np.append(point.position, momentum)


@pytest.mark.parametrize("flow", [plain_flow, manifold_flow])
def test_an_integrator_is_reversible_and_keeps_volume(flow):
    state, flip = np.array([0.3, -0.8, 0.9, 1.1]), np.array([1, 1, -1, -1])
    end = flow(state, 0.3)
    assert np.abs(end - state).max() > 0.5
    np.testing.assert_allclose(flow(end * flip, 0.3) * flip, state, atol=1e-5)
    jacobian = finite_differences(lambda at: flow(at, 0.3), state, np.full(4, 1e-3))
    assert np.linalg.det(jacobian) == pytest.approx(1, abs=1e-3)


def test_the_generalized_leapfrog_has_an_energy_error_of_second_order():
    def error(step):
        point, momentum = riemannian_state(Funnel(), np.array([0.3, -0.8])), np.array([0.9, 1.1])
        end = integrators.generalized_leapfrog(Funnel(), point, momentum, step)
        return integrators.riemannian_energy(*end[:2]) - integrators.riemannian_energy(
            point, momentum
        )

    assert error(0.1) / error(0.05) == pytest.approx(8, rel=0.25)  # third order in one step


def test_the_drift_of_mmala_is_half_the_divergence_of_the_inverse_metric():
    funnel, at = Funnel(), np.array([0.3, -0.8])
    given = Target(funnel.value, 2, metric=funnel.metric)._density()
    derivatives = finite_differences(
        lambda at: np.linalg.inv(funnel.metric(at)), at, np.full(2, 1e-5)
    )
    for density in (funnel, given):
        added = riemannian.Mmala().init(density, at).drift
        added -= riemannian.SimplifiedMmala().init(density, at).drift
        np.testing.assert_allclose(added, np.einsum("jij->i", derivatives), atol=1e-6)


def test_large_steps_fail_the_solve_and_the_reversibility_check_as_counted_rejections():
    rng = np.random.default_rng(0)
    before = rng.standard_normal((200, 2))
    trace = fixed_sampler("rmhmc", 2.0).move_each(Funnel(), before, rng, 1)
    for failure in (base.UNSOLVED, base.IRREVERSIBLE):
        failed = trace.failed(failure) > 0
        assert failed.any()
        assert np.array_equal(trace.positions[failed], before[failed])


def test_a_sampler_adapts_over_single_moves_on_a_density_that_changes():
    rng, position, rates = np.random.default_rng(0), np.zeros(1), []
    sampler = AdaptiveSampler(METHODS["random-walk"], np.ones((1, 1)))
    for sweep in range(1000):
        if sweep == 500:
            sampler.stop_adaptation()
        centre = position + 100 * rng.standard_normal()
        density = Target(lambda x, centre=centre: -(((x - centre) / 100) ** 2) / 2, 1)._density()
        trace = sampler.move(density, position, rng)
        position = trace.positions[0]
        rates.append(trace.acceptance[0])
    assert np.mean(rates[500:]) == pytest.approx(sampler.target_acceptance, abs=0.08)
