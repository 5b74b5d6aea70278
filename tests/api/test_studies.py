import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import beta
from sklearn.metrics import cohen_kappa_score
from support import SHARED, covers, fit_quietly, needs_shared

import dicast
from dicast.cli import run
from dicast.models import _stated_priors

SENSITIVITY, SPECIFICITY = (
    np.array([0.3, 0.8, 0.8, 0.85, 0.97]),
    np.array([0.99, 0.95, 0.95, 0.93, 0.8]),
)


def screened(items=1500, seed=0):
    rng = np.random.default_rng(seed)
    ill = rng.random(items) < 0.15
    says = rng.random((items, 5)) < np.where(ill[:, None], SENSITIVITY, 1 - SPECIFICITY)
    return np.where(says, "ill", "well"), ill


@pytest.mark.parametrize("model", ["auto", "ibcc", "dawid-skene", "idbcc"])
def test_a_positive_class_gives_each_raters_figures_and_flags_the_one_who_misses_it(model):
    answers, ill = screened()
    result = fit_quietly(answers, positive="ill", model=model, chains=2, sweeps=100)
    table, says = result.raters, answers == "ill"
    true = {"sensitivity": says[ill].mean(0), "specificity": (~says)[~ill].mean(0)}
    true |= {"ppv": (ill[:, None] & says).sum(0) / says.sum(0)}
    true["npv"] = (~ill[:, None] & ~says).sum(0) / (~says).sum(0)
    for name, value in true.items():
        np.testing.assert_allclose(table[name], value, atol=0.08)
    assert np.mean([covers(table, name, value) for name, value in true.items()]) >= 0.7
    assert result.summary["prevalence"]["estimate"] == pytest.approx(ill.mean(), abs=0.03)
    assert table["problem"][0].startswith("has a low sensitivity")
    assert table["problem"].count() == 1
    assert 'id="diagnosis"' in result.report()


def test_one_of_several_classes_can_be_positive_and_it_is_stored(tmp_path):
    made = dicast.simulate("ibcc", items=600, raters=6, classes=3, per_item=6, accuracy=0.85)
    fit_quietly(made.ratings, model="ibcc", sweeps=100, positive=2).save(tmp_path / "fit.nc")
    both = made.ratings.join(made.truth, "item").filter(pl.col("truth") != 2)
    true = both.group_by("rater").agg((pl.col("label") != 2).mean()).sort("rater")["label"]
    np.testing.assert_allclose(dicast.load(tmp_path).raters["specificity"], true, atol=0.02)


STRONGYLOIDES = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [38, 2, 87, 35], axis=0)
SHAPES = {
    "prevalence": (4, 2),
    "sensitivity:0": (4.44, 13.31),
    "specificity:0": (71.25, 3.75),
    "sensitivity:1": (21.96, 5.49),
    "specificity:1": (4.1, 1.76),
}


def gap_from_the_exact_posterior():
    """Two tests cannot be identified without priors. The reference is importance sampling."""
    priors = {name: tuple(beta.ppf([0.05, 0.95], *shapes)) for name, shapes in SHAPES.items()}
    result = fit_quietly(STRONGYLOIDES, positive=1, priors=priors, sweeps=1500)
    rng = np.random.default_rng(0)
    share, *tests = (rng.beta(*shapes, 200_000) for shapes in SHAPES.values())
    logs = 0
    for answers, count in zip(*np.unique(STRONGYLOIDES, axis=0, return_counts=True), strict=True):
        ill = np.prod(
            [x if says else 1 - x for x, says in zip(tests[::2], answers, strict=True)], 0
        )
        well = np.prod(
            [1 - x if says else x for x, says in zip(tests[1::2], answers, strict=True)], 0
        )
        logs = logs + count * np.log(share * ill + (1 - share) * well)
    weights = np.exp(logs - logs.max())
    exact = np.quantile([share, *tests], 0.5, axis=1, weights=weights, method="inverted_cdf")
    ours = result.raters.select("sensitivity", "specificity").to_numpy().ravel()
    return np.abs([result.summary["prevalence"]["estimate"], *ours] - exact).max()


def test_stated_priors_give_the_exact_posterior():
    assert gap_from_the_exact_posterior() < 0.03


@pytest.mark.thorough
def test_priors_that_are_left_out_of_the_sampler_are_caught(monkeypatch):
    monkeypatch.setattr(_stated_priors.WithPriors, "_update", dicast.models.IBCC._update)
    assert gap_from_the_exact_posterior() > 0.06


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"positive": 7}, "no class '7'"),
        ({"priors": {"prevalence": (0.1, 0.3)}}, "--positive"),
        ({"positive": 1, "priors": {"prevalence": (0.1, 0.3)}, "model": "glad"}, "ibcc"),
        ({"positive": 1, "priors": {"prevalence": (10, 30)}}, "between 0 and 1"),
        ({"positive": 1, "priors": {"prevalence": 0.2}}, "90% interval"),
        ({"positive": 1, "priors": {"accuracy:0": (0.1, 0.3)}}, "sensitivity:RATER"),
        ({"positive": 1, "priors": {"sensitivity:zed": (0.1, 0.3)}}, "none of the raters"),
    ],
)
def test_a_bad_class_or_prior_gets_a_message(options, words):
    with pytest.raises(dicast.InputError, match=words):
        fit_quietly(STRONGYLOIDES, **options)


@needs_shared
def test_the_dentists_figures_are_those_of_the_published_latent_class_model():
    path = SHARED / "data" / "crowd" / "caries" / "labels.csv"
    result = fit_quietly(path, positive=2, model="ibcc", sweeps=300)
    np.testing.assert_allclose(
        result.raters["sensitivity"], [0.40, 0.71, 0.60, 0.49, 0.92], atol=0.02
    )
    np.testing.assert_allclose(
        result.raters["specificity"], [0.99, 0.90, 0.99, 0.97, 0.69], atol=0.02
    )
    for table in (result.raters, fit_quietly(path, positive=2).raters):
        assert "low sensitivity" in table["problem"][0]
        assert table["problem"][4] is None


def graded(items=200, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.choice(4, items, p=[0.5, 0.25, 0.15, 0.1])
    return np.round(truth[:, None] + rng.normal(0, 0.6, (items, 4))).clip(0, 3).astype(int)


@pytest.mark.parametrize("ordinal", [False, True])
def test_cohens_kappa_is_scikit_learns(ordinal):
    grades = graded()
    table = fit_quietly(grades, model="majority", ordinal=ordinal).rater_pairs
    weights = "quadratic" if ordinal else None
    pairs = table.select("rater", "other").rows()
    assert len(pairs) == 6
    expected = [cohen_kappa_score(grades[:, a], grades[:, b], weights=weights) for a, b in pairs]
    np.testing.assert_allclose(table["kappa"], expected)


@pytest.mark.thorough
def test_the_coefficients_are_those_of_statsmodels_and_of_the_package_krippendorff():
    peer, alpha = map(pytest.importorskip, ("statsmodels.stats.inter_rater", "krippendorff"))
    grades = graded()
    result = fit_quietly(grades, model="majority")
    found = result.summary["agreement"]
    assert found["fleiss_kappa"]["estimate"] == pytest.approx(
        peer.fleiss_kappa(peer.aggregate_raters(grades)[0])
    )
    cohen, (_, _, _, _, kappa, low, _) = (
        peer.cohens_kappa(peer.to_table(grades[:, :2])[0]),
        result.rater_pairs.row(0),
    )
    assert (kappa, low) == pytest.approx((cohen.kappa, cohen.kappa - 1.644854 * cohen.std_kappa))
    sparse = np.where(np.random.default_rng(1).random(grades.shape) < 0.3, np.nan, grades)
    for level in ("nominal", "ordinal"):
        found = fit_quietly(sparse, model="majority", ordinal=level == "ordinal").summary[
            "agreement"
        ]
        expected = alpha.alpha(sparse.T, level_of_measurement=level)
        assert found["krippendorff_alpha"]["estimate"] == pytest.approx(expected)


def test_gwets_coefficient_is_that_of_his_example_of_high_agreement():
    answers = np.repeat([[1, 1], [1, 0], [0, 1]], [118, 5, 2], axis=0)
    found = fit_quietly(answers, model="majority").summary["agreement"]
    assert found["gwet_ac1"]["estimate"] == pytest.approx(0.9408, abs=1e-4)
    assert found["fleiss_kappa"]["estimate"] == pytest.approx(-0.0288, abs=1e-4)


@pytest.mark.parametrize("ordinal", [False, True])
def test_the_intervals_of_agreement_cover(ordinal):
    def figures(grades):
        result = fit_quietly(grades, model="majority", ordinal=ordinal)
        return [*result._findings.digest.agreement.values(), result.rater_pairs.row(0)[-3:]]

    true = np.array(figures(graded(30_000, 999)))[:, 0]
    _, low, high = np.array([figures(graded(80, seed)) for seed in range(150)]).transpose(2, 0, 1)
    cover = ((low <= true) & (true <= high)).mean(axis=0)
    assert ((cover > 0.83) & (cover < 0.96)).all()


def test_a_raters_agreement_with_themselves_counts_the_repeats():
    rows = {"item": [1, 1, 2, 2, 3, 3, 1], "rater": list("aaaaaab"), "label": list("xxxyyyx")}
    table = fit_quietly(pl.DataFrame(rows), model="majority").raters
    assert table.select("repeats", "self_agreement").rows() == [(3, 2 / 3), (0, None)]


def weekly(accuracy, seed):
    """`accuracy` is rater x week. Each item has three raters, and each rater about 100 a week."""
    rng, (raters, weeks) = np.random.default_rng(seed), accuracy.shape
    items = 100 * raters * weeks // 3
    item, rater = (
        np.repeat(np.arange(items), 3),
        rng.random((items, raters)).argsort()[:, :3].ravel(),
    )
    week = item * weeks // items
    label = rng.integers(2, size=items)[item] ^ (rng.random(len(item)) > accuracy[rater, week])
    return pl.DataFrame({"item": item, "rater": rater, "label": label, "week": week + 1})


STEADY = np.repeat([[0.9], [0.9], [0.97], [0.85], [0.8], [0.6]], 4, axis=1)


@pytest.mark.parametrize("ease", [[1, 1, 1, 1], [1, 1, 0.8, 0.55]])
def test_steady_raters_are_seldom_said_to_change_even_as_the_items_get_harder(ease, thorough):
    runs = [weekly(0.5 + (STEADY - 0.5) * ease, seed) for seed in range(60 if thorough else 12)]
    changed = [len(fit_quietly(each, time="week").summary["drift"]) for each in runs]
    assert np.mean(changed) / len(STEADY) < 0.05


def test_a_rater_who_falls_in_the_last_week_is_found_with_that_week(thorough):
    accuracy, found = STEADY.copy(), []
    accuracy[0, 3] = 0.5
    for seed in range(60 if thorough else 10):
        result = fit_quietly(weekly(accuracy, seed), time="week")
        found.append(result.drift.filter("changed", rater=0)["period"].to_list() == [4])
    assert np.mean(found) >= 0.9
    assert "fell from" in result.raters["problem"][0]
    assert 'id="drift"' in result.report()


def test_timestamps_are_gathered_into_weeks_and_survive_storing(tmp_path):
    accuracy = STEADY.copy()
    accuracy[1, 1] = 0.4
    table = weekly(accuracy, 0)
    minutes = pl.duration(minutes=pl.col("item") * (28 * 24 * 60) // (pl.max("item") + 1))
    table.with_columns(week=pl.datetime(2026, 3, 2) + minutes).write_csv(tmp_path / "ratings.csv")
    assert (
        run(["fit", str(tmp_path / "ratings.csv"), "--time", "week", "--out", str(tmp_path)]) == 0
    )
    drift = pl.read_csv(tmp_path / "drift.csv")
    assert drift.filter("changed").select("rater", "period").rows() == [(1, "2026-03-09")]
    assert_frame_equal(dicast.load(tmp_path).drift[:, 1:], drift[:, 1:])


def test_a_rater_who_guesses_on_one_rare_tag_is_found():
    rng, shares = np.random.default_rng(0), {"common": 0.6, "other": 0.3, "rare": 0.12}
    true = rng.random((400, 1, 3)) < [*shares.values()]
    says = true ^ (rng.random((400, 4, 3)) < 0.03)
    says[:, 2, 2] = rng.random(400) < shares["rare"]
    rows = [
        {"item": item, "rater": rater, "label": ";".join(np.array([*shares])[says[item, rater]])}
        for item, rater in np.ndindex(400, 4)
    ]
    result = fit_quietly(rows, tags=";")
    assert result.rater_tags.filter("guesses").select("rater", "tag").rows() == [(2, "rare")]
    assert result.raters["problem"].to_list() == [
        None,
        None,
        "is little better than guessing on 'rare'",
        None,
    ]
    found = result.groups.filter(pl.col("class") == "yes").sort("tag")["estimate"]
    np.testing.assert_allclose(found, true.mean(axis=(0, 1)), atol=0.04)


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_review_table_that_is_filled_in_goes_back_without_the_ratings(
    kind, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    answers, _ = screened(60)
    table = pl.DataFrame(answers, schema=list("abcde"), orient="row").with_row_index("item")
    table.with_columns(text=pl.format("=case {}", "item")).write_csv("ratings.csv")
    assert run(["fit", "ratings.csv", "--positive", "ill", "--out", "fit"]) == 0
    assert run(f"abstain fit --accuracy 0.999 --out split --format {kind}".split()) == 0
    again, path = (
        f"fit --start fit --selected-gold split/review.{kind} --out fit",
        f"split/review.{kind}",
    )
    assert run(again.split()) == 2  # nothing is decided yet
    review = pl.read_csv(path) if kind == "csv" else pl.read_excel(path, infer_schema_length=None)
    item, label, text, votes = review.select("item", "label", "text", "votes").row(0)
    assert text.lstrip("'") == f"=case {item}"
    raters = ", ".join(np.array(list("abcde"))[answers[int(item)] == label])
    assert f"{label}: {len(raters.split())} ({raters})" in votes
    other = "ill" if label == "well" else "well"
    filled = review.with_columns(decision=pl.Series([other.upper()] + [None] * (len(review) - 1)))
    filled.write_csv(path) if kind == "csv" else filled.drop("text").write_excel(path)
    assert run(again.split()) == 0
    result = dicast.load("fit")
    assert result.labels.filter(item=str(item)).row(0)[1:3] == (other, 1)
    assert (result.summary["counts"]["gold"], result.summary["positive"]) == (1, "ill")


@pytest.mark.thorough
@pytest.mark.parametrize("model", ["auto", "ibcc", "irt1"])
def test_arviz_summarises_named_draws_of_a_stored_fit(model, tmp_path):
    arviz = pytest.importorskip("arviz")
    fit_quietly(screened(200)[0], model=model, sweeps=100, positive="ill").save(tmp_path / "fit.nc")
    result = dicast.load(tmp_path)
    table = arviz.summary(result.to_arviz(), round_to=4)
    assert table.loc["accuracy[1]", "mean"] == pytest.approx(result.raters["accuracy"][1], abs=0.02)
    assert table.loc["class_share[ill]", "mean"] == pytest.approx(
        result.class_shares["share"][0], abs=0.02
    )
    assert (
        ("confusion[0, ill, well]" in table.index)
        == ("sensitivity[0]" in table.index)
        == (model != "irt1")
    )


def test_an_optimized_fit_has_no_draws_for_arviz():
    with pytest.raises(dicast.InputError, match="no draws"):
        fit_quietly(screened(20)[0], model="dawid-skene").to_arviz()
