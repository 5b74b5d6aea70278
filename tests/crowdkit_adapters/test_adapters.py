"""What the adapters do, without crowd-kit to compare with."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal
from support import fit_quietly

import dicast
from dicast import DicastWarning, InputError
from dicast import crowdkit as kit

COLUMNS = ["task", "worker", "label"]
MADE = dicast.simulate(items=80, raters=7, classes=2, per_item=5, accuracy=0.85)
DATA = pd.DataFrame(MADE.ratings.to_numpy(), columns=COLUMNS)
TRUTH = pd.Series(MADE.truth["truth"].to_numpy())
SMALL = pd.DataFrame(
    [("t2", "b", "y"), ("t2", "a", "x"), ("t1", "a", "x"), ("t1", "b", "x"), ("t1", "c", "y")],
    columns=COLUMNS,
)
SAMPLED = {"n_iter": 40, "n_chains": 1}

pytestmark = pytest.mark.filterwarnings("ignore::dicast.DicastWarning")

OF_LABELS = [name for name in kit.__all__ if "BradleyTerry" not in name]


def labels_by(name, data, truth):
    model = getattr(kit, name)(**(SAMPLED if name in ("Auto", "IdBCC") else {}))
    return model.fit_predict(data, *[truth[:30]] * (name == "GoldMajorityVote"))


@pytest.mark.parametrize("name", OF_LABELS)
@pytest.mark.parametrize(
    ("values", "dtype"),
    [(["Yes", "yes"], "category"), ([1, "1"], object), ([False, True], bool)],
    ids=["categorical", "mixed", "boolean"],
)
def test_ids_and_labels_keep_their_values(name, values, dtype):
    tasks = pd.Index([str(n // 2) if n % 2 else n // 2 for n in range(80)])
    labels = pd.Series(values, dtype=dtype)
    data = DATA.assign(task=tasks[DATA["task"]], label=labels[DATA["label"]].array, note="extra")
    truth = labels[TRUTH].set_axis(tasks)
    found = labels_by(name, data, truth)
    assert (found.name, found.index.name, found.dtype) == ("agg_label", "task", labels.dtype)
    assert len(found) == 80
    assert (found.reindex(tasks) == truth).mean() > 0.85


@pytest.mark.parametrize("name", OF_LABELS)
def test_no_rows_give_no_labels_and_one_row_gives_its_own(name):
    assert labels_by(name, pd.DataFrame(columns=COLUMNS), TRUTH).empty
    assert labels_by(name, SMALL[:1], pd.Series({"t2": "y"})).to_dict() == {"t2": "y"}


def test_the_vote_counts_repeats_and_gives_a_tie_to_the_first_label():
    vote = kit.MajorityVote().fit(SMALL)
    assert list(vote.labels_.items()) == [("t2", "y"), ("t1", "x")]
    assert vote.skills_.to_dict() == {"a": 0.5, "b": 1, "c": 0}
    repeated = kit.MajorityVote().fit_predict_proba(pd.concat([SMALL, SMALL[4:], SMALL[4:]]))
    assert repeated.loc["t1"].to_dict() == {"y": 0.6, "x": 0.4}


def test_skills_weigh_the_vote():
    def share(skills, *settings):
        return kit.MajorityVote(*settings).fit_predict_proba(SMALL, pd.Series(skills))["y"].tolist()

    assert share({"a": 1, "b": 1, "c": 6}) == [0.75, 0.5]
    assert share({"a": 1, "b": 3}, None, "ignore") == [0, 0.75]
    assert share({"a": 1, "b": 3}, 4, "value") == [0.5, 0.75]
    assert share({"a": 0, "b": 0, "c": 0}) == [0.5, 0.5]
    assert share({"a": -1, "b": -3, "c": 0})[0] > 0.5


@pytest.mark.parametrize(
    ("adapter", "model"),
    [
        (kit.DawidSkene(tol=1e-8), "dawid-skene"),
        (kit.OneCoinDawidSkene(tol=1e-8), dicast.models.OneCoin(smoothing=0)),
        (kit.GLAD(5000, 1e-7), "glad"),
        (kit.MACE(n_iter=5000), "mace"),
        (kit.Auto(**SAMPLED), "auto"),
        (kit.IdBCC(**SAMPLED, settings={"concentration": 1}), dicast.models.IdBCC(concentration=1)),
    ],
)
def test_the_probabilities_are_those_of_the_registered_model(adapter, model):
    effort = {"sweeps": 40, "chains": 1} if hasattr(adapter, "n_chains") else {}
    data = DATA.astype(str)  # so that both sort the ids alike, and a seed means the same
    expected = fit_quietly(data, model=model, **effort).labels.set_index("item")["p_1"]
    found = adapter.fit_predict_proba(data)["1"]
    np.testing.assert_allclose(found[expected.index], expected, atol=0.005)


@pytest.mark.parametrize("model", [kit.DawidSkene(), kit.Auto(**SAMPLED)])
def test_true_labels_hold_even_where_no_worker_gave_them(model):
    model.fit(DATA, pd.Series({0: 1 - TRUTH[0], 1: 7, 999: 8}))
    assert model.labels_[[0, 1]].tolist() == [1 - TRUTH[0], 7]
    assert sorted(model.probas_.columns) == [0, 1, 7]
    np.testing.assert_allclose(model.errors_[0].groupby("worker").sum(), 1, atol=0.05)


def test_initial_errors_decide_where_dawid_skene_starts():
    errors = kit.DawidSkene().fit(DATA).errors_
    swapped = errors.rename(columns={0: 1, 1: 0})
    for strategy, table in (("assign", swapped), ("addition", 1000 * swapped)):
        found = kit.DawidSkene(initial_error_strategy=strategy).fit_predict(DATA, None, table)
        assert (found == TRUTH).mean() < 0.15


def test_glads_priors_pull_their_own_parameters():
    plain = kit.GLAD().fit(DATA)
    alphas, betas = (
        pd.Series(1.0, ids[::-1]).mask(ids[::-1] == 3, 3) for ids in (np.arange(7), np.arange(80))
    )
    assert (kit.GLAD(alphas_priors_mean=alphas).fit(DATA).alphas_ - plain.alphas_).idxmax() == 3
    assert (kit.GLAD(betas_priors_mean=betas).fit(DATA).betas_ - plain.betas_)[3] > 1
    leaning = kit.GLAD(labels_priors=pd.Series({1: 0.99, 0: 0.01})).fit(DATA)
    assert leaning.probas_[1].mean() > plain.probas_[1].mean() + 0.02


def test_maces_prior_and_smoothing_pull_the_chance_of_guessing():
    def guessing(**settings):
        return kit.MACE(2, **settings).fit(DATA).spamming_[:, 0].mean()

    assert guessing(beta=50) < guessing() < guessing(alpha=50) - 0.1
    assert guessing(method="em") == pytest.approx(guessing(), abs=0.05)
    assert guessing(method="em", smoothing=1e5) == pytest.approx(0.5, abs=0.01)


def test_a_sampled_model_ignores_row_order_and_predicts_new_tasks():
    model = kit.Auto(**SAMPLED)
    assert_frame_equal(model.fit_predict_proba(DATA[::-1]), model.fit_predict_proba(DATA))
    new = pd.DataFrame({"task": "new", "worker": [0, 1, 99], "label": 1})
    with pytest.warns(DicastWarning, match="not seen 1 worker"):
        assert model.predict_proba(new).loc["new", 1] > 0.8
    with pytest.raises(InputError, match="not seen the labels '5'"):
        model.predict(new.assign(label=5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kit.GLAD(m_step_tol=1).fit(DATA), "does not use m_step_tol"),
        (lambda: kit.MACE(1, default_noise=1).fit(DATA), "does not use default_noise"),
        (lambda: kit.DawidSkene().fit(DATA, None, pd.DataFrame()), "initial_error is not used"),
        (lambda: kit.DawidSkene().fit(DATA, TRUTH.rename(str)), "None of the tasks"),
        (lambda: kit.Wawa().fit(SMALL.mask(SMALL == "c")), "Left out 1 row"),
    ],
)
def test_what_is_not_used_gets_a_warning_at_the_callers_line(call, message):
    with pytest.warns(DicastWarning, match=message) as caught:
        call()
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kit.Wawa().fit(MADE.ratings), "must be a pandas frame"),
        (lambda: kit.Wawa().fit(DATA.drop(columns="worker")), "one column named 'worker'"),
        (lambda: kit.Wawa().fit(SMALL.assign(label=[[1]] * 5)), "label holds lists"),
        (lambda: kit.Wawa().predict(DATA), "not been fitted"),
        (lambda: kit.MMSR().fit(DATA).predict(SMALL), "no skill for 3 workers"),
        (lambda: kit.GoldMajorityVote().fit_predict(SMALL, pd.Series({"t2": "x"})), "'c'"),
        (lambda: kit.KOS().fit(DATA.assign(label=DATA["worker"])), "two classes"),
        (lambda: kit.MajorityVote().fit(SMALL, pd.Series({"a": 1})), "no skill for 2"),
        (lambda: kit.MajorityVote().fit(SMALL, pd.Series({"a": "good"})), "finite numbers"),
        (lambda: kit.MajorityVote(1).fit(SMALL, pd.Series({"a": 1})), "or neither"),
        (lambda: kit.MajorityVote(None, "ignore").fit(SMALL, pd.Series({"c": 1})), "'t2'"),
        (lambda: kit.DawidSkene(-1).fit(DATA), "n_iter"),
        (lambda: kit.DawidSkene().fit(DATA, pd.Series([0, 1], [5, 5])), "differing values"),
        (lambda: kit.DawidSkene(1, 0, "assign").fit(DATA, None, DATA), "indexed by worker"),
        (lambda: kit.GLAD(labels_priors=pd.Series({0: 1})).fit(DATA), "no value for '1'"),
    ],
)
def test_bad_calls_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_gold_majority_vote_marks_workers_and_still_votes_on_gold():
    model = kit.GoldMajorityVote().fit(SMALL, pd.Series({"t2": "x"}))
    expected = pd.Series([1.0, 0.0], pd.Index(["a", "b"], name="worker"), name="skill")
    assert_series_equal(model.skills_, expected)
    assert model.predict(SMALL[:2].assign(label=["x", "z"])).to_dict() == {"t2": "z"}


def test_two_workers_are_told_to_add_a_third_as_by_fit(monkeypatch):
    monkeypatch.setattr("dicast._engine.diagnostics.DISPUTED_LIMIT", -1)
    data = pd.DataFrame({"task": [1, 1, 2, 2], "worker": [*"abab"], "label": [*"xxxy"]})
    with pytest.warns(dicast.DicastWarning, match="chains disagree.*third rater"):
        kit.IdBCC(n_iter=100, n_chains=2).fit(data)


@pytest.mark.parametrize("make", [lambda: kit.BradleyTerry(50), kit.NoisyBradleyTerry])
def test_the_pairwise_classes_take_tuples_as_ids_and_empty_frames(make):
    first, second = ("q", "a"), ("q", "b")
    rows = [(1, first, second, first), (1, second, first, first), (2, first, second, second)]
    data = pd.DataFrame(
        [*rows, rows[0], (2, first, second, "tie")], columns=["worker", "left", "right", "label"]
    )
    with pytest.warns(dicast.DicastWarning, match="Left out 1"):
        assert make().fit_predict(data).idxmax() == first
    assert make().fit_predict(data[:0]).empty
    with pytest.raises(dicast.InputError, match="'right'"):
        make().fit(data.drop(columns="right"))
