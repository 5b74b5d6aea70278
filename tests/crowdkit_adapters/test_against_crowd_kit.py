"""Each adapter beside the class of crowd-kit that it stands for."""

import inspect
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal
from support import SHARED, THOROUGH, needs_shared

import dicast
from dicast import crowdkit as ours

theirs = pytest.importorskip("crowdkit.aggregation", reason=f"{THOROUGH}, and needs crowd-kit")
pytestmark = [
    pytest.mark.thorough,
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),  # crowd-kit's, from pandas
]

PAIRWISE = ["BradleyTerry", "NoisyBradleyTerry"]
NAMES = [name for name in ours.__all__ if name not in ("Auto", "IdBCC", *PAIRWISE)]
EVERY_ITERATION = {"n_iter": 4, "tol": -np.inf}
# These are the same calculation on both sides.
EXACT = {
    "MajorityVote": {},
    "DawidSkene": EVERY_ITERATION,
    "OneCoinDawidSkene": EVERY_ITERATION,
    "Wawa": {},
    "ZeroBasedSkill": {"n_iter": 5, "lr_init": 0.7, "lr_steps_to_reduce": 2, "eps": 0.01},
    "GoldMajorityVote": {},
}
SHORT = {"GLAD": {"n_iter": 1}, "MACE": {"n_restarts": 1, "n_iter": 2}, "MMSR": {"n_iter": 5}}


@pytest.fixture(autouse=True)
def _without_its_check_of_fitting(monkeypatch):
    """With a recent scikit-learn that check raises, even for a fitted model."""
    for name in ("Wawa", "ZeroBasedSkill", "GoldMajorityVote"):
        module = sys.modules[getattr(theirs, name).__module__]
        monkeypatch.setattr(module, "check_is_fitted", lambda *_, **__: None)


@cache
def made(classes=3, text=True):
    """Shuffled, with ties, repeats, an extra column, and ids that do not come in sorted order."""
    simulated = dicast.simulate("ibcc", items=30, raters=6, classes=classes, per_item=4)
    data = pd.DataFrame(simulated.ratings.to_numpy(), columns=["task", "worker", "label"])
    data = pd.concat([data, data[:5]]).sample(frac=1, random_state=3).assign(weight=2.0)
    truth = pd.Series(simulated.truth["truth"].to_numpy())[:15]
    if text:
        data = data.astype(dict.fromkeys(["task", "worker", "label"], str))
        truth = truth.astype(str).rename(str)
    return data, truth


def attributes(model):
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    return {name: getattr(model, name) for name in names if hasattr(model, name)}


def methods(kind):
    return {name: f for name, f in inspect.getmembers(kind, inspect.isfunction) if name[0] != "_"}


def assert_alike(mine, other, *, values):
    assert type(mine) is type(other)
    if isinstance(other, pd.Series | pd.DataFrame):
        for one, two in zip(mine.axes, other.axes, strict=True):
            assert_index_equal(one, two)
        assert np.all(mine.dtypes == other.dtypes)
        assert isinstance(other, pd.DataFrame) or mine.name == other.name
        if values:
            same = assert_series_equal if isinstance(other, pd.Series) else assert_frame_equal
            same(mine, other, atol=1e-6)
    elif not isinstance(other, list):
        assert np.shape(mine) == np.shape(other)


def assert_same_attributes(mine, other, *, values):
    assert attributes(mine).keys() == attributes(other).keys()
    for name, value in attributes(other).items():
        assert_alike(getattr(mine, name), value, values=values)


def both(name, *arguments, **settings):
    return [getattr(module, name)(*arguments, **settings) for module in (ours, theirs)]


@pytest.mark.parametrize("name", NAMES)
def test_the_methods_and_their_arguments_are_the_same(name):
    mine, other = getattr(ours, name), getattr(theirs, name)
    assert methods(mine).keys() == methods(other).keys()
    for method in ["__init__", *methods(other)]:
        found, wanted = (inspect.signature(getattr(k, method)).parameters for k in (mine, other))
        assert list(found) == list(wanted)
        for argument in wanted.values():
            assert found[argument.name].kind == argument.kind
            if repr(argument.default) != "NOTHING":  # MMSR's working space
                assert found[argument.name].default == argument.default


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize("name", NAMES)
def test_results_and_attributes_are_laid_out_the_same(name, text):
    data, truth = made(2 if name == "KOS" else 3, text)
    gold = [truth] if name == "GoldMajorityVote" else []
    pair = both(name, **EXACT.get(name, SHORT.get(name, {"n_iter": 5})))
    assert_same_attributes(*pair, values=False)
    assert_same_attributes(*(model.fit(data, *gold) for model in pair), values=name in EXACT)
    for method in sorted(methods(getattr(theirs, name)).keys() - {"fit"}):
        arguments = [data, *gold] if method.startswith("fit") else [data[:50]]
        results = [getattr(model, method)(*arguments) for model in pair]
        assert_alike(*results, values=name in EXACT)
        assert_same_attributes(*pair, values=name in EXACT)


@pytest.mark.parametrize("name", ["MajorityVote", "DawidSkene", "OneCoinDawidSkene", "Wawa"])
@pytest.mark.parametrize("kind", ["boolean", "mixed", "empty"])
def test_other_columns_give_the_same_labels(name, kind):
    data = made(2, text=False)[0]
    data = {
        "boolean": data.astype({"label": bool}),
        "mixed": data.assign(label=[[1, "1"][label] for label in data["label"]]),
        "empty": data[:0],
    }[kind]
    assert_series_equal(*(model.fit_predict(data) for model in both(name, **EXACT[name])))


@pytest.mark.parametrize("settings", [(None, "error"), (None, "ignore"), (0.3, "value")])
def test_a_vote_with_skills_is_the_same(settings):
    skills = pd.Series([0.9, 0.2, 0.55, 0.71, 0.4, 0.13], list("543210"))
    skills = skills if "error" in settings else skills[1:]
    pair = both("MajorityVote", *settings)
    assert_same_attributes(*(model.fit(made()[0], skills) for model in pair), values=True)


@pytest.mark.parametrize("n_iter", [0, 2])
@pytest.mark.parametrize("strategy", [None, "assign", "addition"])
def test_dawid_skene_with_true_labels_and_initial_errors_is_the_same(strategy, n_iter):
    data, truth = made()
    index = pd.MultiIndex.from_product([list("012345"), list("012")], names=["worker", "label"])
    counts = np.random.default_rng(0).integers(1, 9, (18, 3))
    errors = pd.DataFrame(counts, index, list("012")) if strategy else None
    mine, other = (m.fit(data, truth, errors) for m in both("DawidSkene", n_iter, -1e9, strategy))
    assert_frame_equal(mine.probas_, other.probas_, atol=1e-6)
    assert_series_equal(mine.priors_, other.priors_, atol=1e-6)
    assert_frame_equal(mine.errors_, other.errors_, atol=1e-6, check_like=True)
    assert len(mine.loss_history_) == len(other.loss_history_)


@pytest.mark.parametrize("settings", [{"alpha": 6, "beta": 2}, {"method": "em"}])
def test_maces_arrays_mean_the_same_and_fit_no_worse(settings):
    data = made()[0].drop_duplicates()
    task, worker, label = (pd.factorize(data[name])[0] for name in ("task", "worker", "label"))
    likelihoods = []
    for model in both("MACE", 1, 25, **settings):
        guesses, knows = model.fit(data).spamming_[worker].T
        probabilities = (guesses * model.thetas_[worker, label] + knows * np.eye(3)[label].T).T
        joint = pd.DataFrame(probabilities).groupby(task).prod().to_numpy()
        np.testing.assert_allclose(joint / joint.sum(axis=1)[:, None], model.probas_, atol=0.03)
        likelihoods.append(np.log(joint.sum(axis=1)).sum())
    assert likelihoods[0] > likelihoods[1]


@needs_shared
@pytest.mark.parametrize("name", ["MajorityVote", "Wawa", "KOS"])
def test_the_labels_of_a_real_set_are_the_same(name):
    data = pd.read_csv(SHARED / "data/crowd/bird/labels.csv")
    data = data.rename(columns={"item": "task", "rater": "worker"})
    assert_series_equal(*(model.fit_predict(data) for model in both(name)))


def comparisons():
    rng, scores = np.random.default_rng(0), np.linspace(-1.5, 1.5, 8)
    left, right = np.array([rng.permutation(8)[:2] for _ in range(1500)]).T
    worker = rng.integers(5, size=1500)
    chance = np.where(worker == 0, 0.9, 1 / (1 + np.exp(scores[right] - scores[left])))
    label = np.where(rng.random(1500) < chance, left, right)
    columns = {"worker": worker, "left": left, "right": right, "label": label}
    return "n" + pd.DataFrame(columns).astype(str)


@pytest.mark.parametrize("passes", [2, 50])
def test_bradley_terry_gives_crowd_kits_scores(passes):
    """With any tolerance above zero, crowd-kit stops after its second pass."""
    mine, peer = (kit.BradleyTerry(passes, tol=0).fit(comparisons()) for kit in (ours, theirs))
    assert_series_equal(mine.scores_, peer.scores_, atol=1e-6)


def log_likelihood(fitted, data):
    left, right = (fitted.scores_[data[side]].to_numpy() for side in ("left", "right"))
    skill, bias = (each[data["worker"]].to_numpy() for each in (fitted.skills_, fitted.biases_))
    follows = left * (1 - right) / (left * (1 - right) + right * (1 - left))
    chance = skill * follows + (1 - skill) * bias
    return np.log(np.where(data["label"] == data["left"], chance, 1 - chance)).sum()


def test_noisy_bradley_terry_gives_crowd_kits_order_and_finds_the_same_spammer():
    mine, peer = (kit.NoisyBradleyTerry().fit(comparisons()) for kit in (ours, theirs))
    assert mine.scores_.sort_values().index.to_list() == peer.scores_.sort_values().index.to_list()
    assert mine.skills_.idxmin() == peer.skills_.idxmin() == "n0"
    # That worker says left nine times in ten. crowd-kit stops short of its own optimum.
    assert mine.biases_["n0"] == pytest.approx(0.9, abs=0.03)
    assert log_likelihood(mine, comparisons()) >= log_likelihood(peer, comparisons())
    for name in ("scores_", "skills_", "biases_"):
        one, other = getattr(mine, name), getattr(peer, name)
        assert (one.name, one.index.name, list(one.index)) == (
            other.name,
            other.index.name,
            list(other.index),
        )


@pytest.mark.parametrize("name", PAIRWISE)
def test_the_pairwise_classes_take_crowd_kits_arguments(name):
    mine, peer = (inspect.signature(getattr(kit, name)).parameters for kit in (ours, theirs))
    assert [(x.name, x.default) for x in mine.values()] == [
        (x.name, x.default) for x in peer.values()
    ]
