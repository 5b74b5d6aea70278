"""Named, shaped and constrained parameters, and derived quantities."""

import math
import pickle

import numpy as np
import pytest
from mcmc.examples import quietly, z_scores

import dicast
from dicast.mcmc import Prior, Target, _transforms, check_gradient, log_evidence, sample
from dicast.mcmc._initialization import finite_differences

ALPHA = np.array([[0.7, 2.0, 5.0], [3.0, 1.0, 1.0]])
SHAPES = {"w": (2, 3), "sd": (), "normal": 2, "waits": 3, "debts": 2, "cuts": (2, 2)}
CONSTRAINTS = {
    "shapes": SHAPES,
    "simplex": "w",
    "ordered": ["normal", "waits", "debts", "cuts"],
    "lower": {"sd": 0, "waits": 1, "cuts": -1},
    "upper": {"debts": 0, "cuts": 3},
}


def log_density(p, xp=np):
    """Two Dirichlets, an exponential, and sorted normal, exponential and uniform numbers."""
    exponential = p["debts"].sum() - (p["waits"] - 1).sum() - p["sd"]
    return ((ALPHA - 1) * xp.log(p["w"])).sum() - p["normal"] @ p["normal"] / 2 + exponential


def gradient(p):
    constant = {"sd": -1, "waits": [-1, -1, -1], "debts": np.ones(2), "cuts": np.zeros((2, 2))}
    return {"w": (ALPHA - 1) / p["w"], "normal": -p["normal"], **constant}


def exact_moments():
    share, total = ALPHA / ALPHA.sum(axis=1, keepdims=True), ALPHA.sum(axis=1, keepdims=True)
    gaps, greater = np.array([1 / 3, 1 / 2, 1]), 1 / math.sqrt(math.pi)
    mean = [share, 1, [-greater, greater], 1 + gaps.cumsum(), [-1.5, -0.5], [1 / 3, 5 / 3] * 2]
    variance = [share * (1 - share) / (total + 1), 1, [1 - greater**2] * 2, (gaps**2).cumsum()]
    variance += [[1.25, 0.25], [16 / 18] * 4]
    mean, variance = (np.concatenate([*map(np.ravel, each)]) for each in (mean, variance))
    return mean, np.sqrt(variance)


def worst_error(samples):
    return np.abs(z_scores(samples.draws, *exact_moments())).max()


@pytest.fixture(scope="module", params=["by hand", "jax"])
def target(request):
    xp = np if request.param == "by hand" else pytest.importorskip("jax.numpy")
    return Target(
        lambda p: log_density(p, xp),
        gradient=gradient if xp is np else None,
        derived=lambda p: {"odds": xp.exp(p["cuts"]), "first": p["waits"][0], "one": 1},
        **CONSTRAINTS,
    )


@pytest.fixture(scope="module")
def samples(target):
    return quietly(sample, target, chains=2, draws=800, warmup=250)


def test_constrained_draws_have_their_exact_moments(samples):
    assert samples.ess.min() > 300
    assert worst_error(samples) < 4
    np.testing.assert_allclose(samples["w"].sum(axis=-1), 1)
    assert all((np.diff(samples[name]) > 0).all() for name in CONSTRAINTS["ordered"])


def test_the_jacobians_constants_give_the_exact_evidence(target, samples):
    dirichlets = sum(map(math.lgamma, ALPHA.flat)) - sum(map(math.lgamma, ALPHA.sum(axis=1)))
    exact = dirichlets + math.log(2 * math.pi / 2 / 6 / 2 * (16 / 2) ** 2)
    evidence = quietly(log_evidence, target, samples=samples)
    assert evidence.standard_error < 0.06
    assert abs(evidence.value - exact) < 4 * evidence.standard_error


@pytest.mark.thorough
@pytest.mark.parametrize("kind", [_transforms.Simplex, _transforms.Ordered])
def test_a_wrong_jacobian_is_caught(kind, monkeypatch):
    jnp, right = pytest.importorskip("jax.numpy"), kind.constrain

    def wrong(self, free, xp=np):
        values, log_jacobian = right(self, free, xp)
        return values, 0.7 * log_jacobian

    monkeypatch.setattr(kind, "constrain", wrong)
    target = Target(lambda p: log_density(p, jnp), **CONSTRAINTS)
    assert worst_error(quietly(sample, target, chains=2, draws=800, warmup=250)) > 4.5


def test_the_transform_has_its_jacobian_and_its_inverse():
    target = Target(log_density, **CONSTRAINTS)
    transform = target._transform
    kept = [target.names.index(name) for name in transform.names]
    for free in 2 * np.random.default_rng(0).standard_normal((5, len(kept))):
        values, log_jacobian = transform.constrain(free)
        steps = np.full(len(free), 1e-5)
        jacobian = finite_differences(lambda at: transform.constrain(at)[0][kept], free, steps)
        assert np.linalg.slogdet(jacobian)[1] == pytest.approx(log_jacobian, abs=1e-5)
        np.testing.assert_allclose(
            np.hstack(transform.linearize(free)[:2]), [*values, log_jacobian]
        )
        np.testing.assert_allclose(transform.unconstrain(values, "values"), free, atol=1e-8)


def test_a_gradient_is_carried_through_the_constraints_and_a_wrong_one_is_named():
    def tilted(p):
        return log_density(p) + (p["cuts"] ** 3).sum()

    right = Target(
        tilted, gradient=lambda p: gradient(p) | {"cuts": 3 * p["cuts"] ** 2}, **CONSTRAINTS
    )
    assert max(check_gradient(right).errors.values()) < 1e-6
    wrong = check_gradient(Target(tilted, gradient=gradient, **CONSTRAINTS)).wrong
    assert {name.split("[")[0] for name in wrong} == {"cuts"}


def test_draws_are_found_by_array_and_by_entry(samples):
    assert samples["w"].shape == (2, 800, 2, 3)
    assert samples["sd"].shape == samples["one"].shape == (2, 800)
    assert samples.names[2:4] == ("w[0, 2]", "w[1, 0]")
    assert np.array_equal(samples["w[1, 0]"], samples["w"][:, :, 1, 0])
    np.testing.assert_allclose(samples["odds"], np.exp(samples["cuts"]), rtol=1e-12)
    assert np.array_equal(pickle.loads(pickle.dumps(samples))["first"], samples["waits[0]"])
    with pytest.raises(dicast.InputError, match=r"no parameter 'W'\. There are 'w', 'sd'"):
        samples["W"]


def test_derived_quantities_are_summarised_and_plotted_but_a_constant_one_does_no_harm(samples):
    rows = {name: rest for name, *rest in samples.summary().rows()}
    assert [*rows][len(samples.names) :][::4] == ["odds[0, 0]", "first"]
    assert rows["first"] == pytest.approx(rows["waits[0]"])
    assert str(samples).count("undefined") == 1
    assert not any("'one'" in text or "distinct" in text for text in samples.warnings)
    assert len(samples.plot_traces(["odds", "sd"]).axes) == 2 * 5


def test_a_derived_quantity_that_fails_at_some_draws_is_nan_there():
    def derived(x):
        return {"log": math.log(x[0] + 2.5)}

    target = Target(lambda x: -x @ x / 2, 1, derived=derived)
    samples = quietly(sample, target, "random-walk", chains=1, warmup=100)
    assert np.array_equal(np.isnan(samples["log"]), samples["x[0]"] < -2.5)
    assert "'log' is NaN" in samples.warnings[-1]


def test_values_bounds_a_metric_and_a_prior_go_by_name():
    counts, shapes = np.array([3, 0, 1]), {"shapes": {"w": 3}, "simplex": ["w"]}
    prior = Prior(
        lambda p: math.log(2), lambda rng: {"w": rng.dirichlet([1, 1, 1])}, lambda p: {"w": [0] * 3}
    )
    target = Target(
        lambda p: math.log(2) + counts @ np.log(p["w"]),
        gradient=lambda p: {"w": counts / p["w"]},
        prior=prior,
        **shapes,
    )
    assert target.log_density({"w": [0.5, 0.25, 0.25]}) == pytest.approx(math.log(2 / 32))
    evidence = quietly(log_evidence, target, "prior-tempering", draws=400)
    assert abs(evidence.value - math.log(2 * 6 / 720)) < 4 * evidence.standard_error < 0.4

    target = Target(
        lambda p: -(p["a"] @ p["a"] + p["b"] ** 2) / 2,
        shapes={"a": 2, "b": ()},
        lower={"a": [None, 1]},
        initial={"b": 4},
        metric=lambda p: np.eye(3) * (1 + p["b"] ** 2),
    )
    assert target._initial.tolist() == [0, 2, 4]
    draws = quietly(sample, target, "mmala", chains=1, draws=30, warmup=10)["a"]
    assert draws[..., 0].min() < 1 < draws[..., 1].min()


def attempt(function=lambda p: -p["a"] @ p["a"] - p["b"] ** 2, **options):
    options = {"shapes": {"a": 2, "b": ()}, **options}
    return lambda: quietly(sample, Target(function, **options), chains=1, draws=20, warmup=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (attempt(shapes=["a"]), "dictionary by name"),
        (attempt(shapes={"a": 0}), "shape of 'a'"),
        (attempt(shapes={"a": 2, "a[0]": ()}), "Repeated"),
        (attempt(dimension=3), "Drop `names` and `dimension`"),
        (attempt(shapes=None, dimension=2, simplex="x"), "`shapes`"),
        (attempt(simplex="c"), "simplex names 'c'"),
        (attempt(simplex=True), "a parameter's name"),
        (attempt(ordered="b"), "two or more"),
        (attempt(simplex="a", ordered="a"), "both"),
        (attempt(simplex="a", lower={"a": 0}), "is a simplex"),
        (attempt(ordered="a", lower={"a": [0, 1]}), "one number"),
        (attempt(ordered="a", lower=1, upper={"a": 1}), "below upper"),
        (attempt(lower={"a": [0, 1, 2]}), r"shape \(2,\)"),
        (attempt(upper=[1, 2, 3]), "dictionary by name"),
        (attempt(simplex="a", initial={"a": [0.5, 0.6]}), "sum to one"),
        (attempt(ordered="a", initial={"a": [1, 0]}), r"increasing.*a\[1\]"),
        (attempt(initial={"c": 1}), "initial must be a dictionary of 'a', 'b'.*'c'"),
        (attempt(simplex="a", metric=lambda p: np.eye(3)), "Leave it out"),
        (attempt(lambda a, b: 0.0), r"one argument.*p\['a'\]"),
        (attempt(lambda p: p[0]), "KeyError.*dictionary"),
        (attempt(lambda p: p["a"][2]), r"IndexError.*'a': \(2,\)"),
        (attempt(gradient=lambda p: np.zeros(3)), "gradient must be a dictionary"),
        (attempt(gradient=lambda p: {"a": 0, "b": 0}), r"shape \(2,\) for 'a'"),
        (attempt(derived={"c": abs}), "derived must be a function"),
        (attempt(derived=lambda p: p["a"]), "derived must return a dictionary"),
        (attempt(derived=lambda p: {"a": 1}), "'a', a parameter's name"),
        (attempt(derived=lambda p: {"c": None}), "numbers for 'c'"),
        (attempt(derived=lambda p: {"c": p["a"] + np.ones(3)}), "derived raised ValueError"),
        (attempt(derived=lambda p: {"c": p["a"][p["a"] > 0]}), "same names and shapes"),
        (attempt(log_likelihood=lambda p: p["a"].sum()), "not their sum"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(dicast.InputError, match=message):
        call()
