import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import multivariate_normal
from support import SHARED, covers, needs_shared, quietly

import dicast
from dicast.cli import run
from dicast.models._scores.regression import Gold, Prior, Regression

OFFSETS, SLOPES = np.array([0, 1, -1, 0.5, -0.5]), np.array([1, 1.2, 0.8, 1, 1])
NOISES = np.array([0.5, 0.6, 1, 1, 2])


def score(ratings, **options):
    return quietly(dicast.score, ratings, **options)


def measured(items=400, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.normal(5, 2, items)
    lines = truth.mean() + OFFSETS + SLOPES * (truth[:, None] - truth.mean())
    return lines + NOISES * rng.normal(size=lines.shape), truth


def error(found, truth):
    found = found.scores["score"].to_numpy() if isinstance(found, dicast.ScoreResult) else found
    return np.sqrt(np.mean((found - truth) ** 2))


def test_the_scores_beat_the_mean_and_the_raters_intervals_cover():
    inside = []
    for seed in range(15):
        scores, truth = measured(seed=seed)
        result = score(scores)
        assert error(result, truth) < 0.85 * error(scores.mean(axis=1), truth)
        true = {"offset": OFFSETS, "slope": SLOPES, "noise": NOISES}
        true["correlation"] = SLOPES * truth.std() / np.hypot(SLOPES * truth.std(), NOISES)
        inside.append([covers(result.raters, name, value) for name, value in true.items()])
    assert (np.mean(inside, axis=(0, 2)) > 0.78).all()


def test_outliers_are_set_aside_and_a_far_item_is_not():
    scores, truth = measured()
    clean = error(score(scores), truth)
    scores[::20, 0], scores[5::20, 3] = 999, -30
    result = score(scores)
    assert error(result, truth) < 1.15 * clean
    assert result.raters["outliers"].to_list() == [20, 0, 0, 20, 0]
    assert "'999'" in result.summary["warnings"][0]
    scores[1] = 200
    assert score(scores).scores["score"][1] == pytest.approx(200, rel=0.1)


def test_raters_on_another_scale_are_followed_and_named():
    scores, truth = measured()
    rng = np.random.default_rng(1)
    others = 10 * rng.normal(truth), 10 - rng.normal(truth), rng.uniform(0, 10, 400)
    odd = np.column_stack([scores, *others])
    result = score(odd)
    assert error(result, truth) < 0.5
    assert result.raters["flag"].to_list()[4:] == [
        None,
        "scores much higher than the others",
        "scores the wrong way round",
        "hardly follows the scores",
    ]


@pytest.mark.parametrize(("apart", "families"), [(0.1, None), (0.6, [[3, 4, 5, 6, 7]])])
def test_copies_and_families_count_once(apart, families):
    rng = np.random.default_rng(0)
    truth = rng.normal(5, 2, 400)
    shared = truth + rng.normal(0, 1.5, 400)
    scores = np.hstack([rng.normal(truth, 0.7, (3, 400)).T, rng.normal(shared, apart, (5, 400)).T])
    assert error(score(scores, families=families), truth) < 0.6 * error(scores.mean(axis=1), truth)


@pytest.mark.parametrize(("shift", "factor"), [(-2, 1), (100, 10), (3, -1)])
def test_gold_calibrates_scores_to_its_own_scale_with_intervals_that_cover(shift, factor):
    scores, seen = measured(1000)
    truth = shift + factor * (seen + np.random.default_rng(1).normal(0, 0.7, 1000))
    found = score(scores, gold=dict(enumerate(truth[:100]))).scores
    np.testing.assert_array_equal(found["score_low"][:100], truth[:100])
    assert error(found["score"].to_numpy()[100:], truth[100:]) < 0.9 * abs(factor)
    assert 0.85 < covers(found, "score", truth)[100:].mean() < 0.95


def test_the_regressions_evidence_and_draws_are_those_of_the_full_normal_model():
    rng = np.random.default_rng(0)
    gold = Gold(rng.normal(size=(12, 3)), rng.normal(size=12), rng.integers(3, size=12))
    regression = Regression(gold, Prior(np.array([1.0, 0.5]), 1, 2.0, 1.0), 4, grouped=True)
    design, logs, means, squares = np.hstack([gold.design, np.eye(4)[gold.group]]), [], [], []
    for noise, bias, term, outlier in regression.cases:
        sds = np.array([1, 0.5, 2 * term, *np.where(np.arange(4) == outlier, 12, 2 * bias)])
        joint = design * sds**2 @ design.T + noise**2 * np.eye(12)
        logs.append(multivariate_normal(cov=joint).logpdf(gold.gap) + 6 * np.log(2 * np.pi))
        gain = np.linalg.solve(joint, design * sds**2).T
        means.append(gain @ gold.gap)
        squares.append(means[-1] ** 2 + sds**2 * (1 - np.diag(gain @ design)))
    np.testing.assert_allclose(
        [regression._normal(*x).log_evidence for x in regression.cases], logs
    )
    draws = np.vstack(regression.draw(40_000, rng)[:2])
    np.testing.assert_allclose(draws.mean(axis=1), regression.weights @ means, atol=0.01)
    np.testing.assert_allclose((draws**2).mean(axis=1), regression.weights @ squares, rtol=0.1)


def test_the_intraclass_correlations_are_those_of_shrout_and_fleiss():
    table = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    found = score(table).summary["intraclass_correlation"]
    assert [round(each["estimate"], 2) for each in found.values()] == [0.29, 0.62, 0.71]


def test_the_intraclass_correlations_interval_covers_when_scores_are_missing():
    from dicast._analysis.intraclass import intraclass_correlations
    from dicast._data.scores import ScoreColumns

    rng, inside = np.random.default_rng(0), []
    for _ in range(200):
        item, rater = np.nonzero(rng.random((60, 10)).argsort() < 4)
        value = rng.normal(0, 2, 60)[item] + rng.normal(size=10)[rater] + rng.normal(size=240)
        _, low, high = intraclass_correlations(ScoreColumns(item, rater, value))["single"]
        inside.append(low <= 4 / 6 <= high)
    assert 0.84 < np.mean(inside) < 0.96


@pytest.mark.parametrize(
    "text",
    [
        "item,rater,response,score\nb,y,hm,3\na,x,so,7.5\na,y,ok,8\nb,x,no,1.25\n",
        "item;rater;rating\na;x;7,5\na;y;8\nb;x;1,250\nb;y; 3,0 \nb;z;NA\n",
        "item,x,y,notes\na,7.5,8,fine\nb,1.25,3,odd\n",
    ],
)
def test_the_ways_to_write_scores_give_one_result(tmp_path, text):
    (tmp_path / "scores.csv").write_text(text)
    rows = {"item": list("aabb"), "rater": list("xyxy"), "label": [7.5, 8, 1.25, 3]}
    expected = score(pl.DataFrame(rows)).scores
    assert_frame_equal(score(tmp_path / "scores.csv").scores.sort("item"), expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("item,rater,score\na,x,7\na,y,good\n", "text where a number should be.*'good'.*line 3"),
        ("item,rater,score\na,x,inf\n", "'inf'"),
        ("item,rater,score\na,x,1e200\n", "past the limit"),
        ("item,rater,score\na,x,NA\n", "no row with a number"),
        ('item,rater,score\na,x,"1,250"\n', "decimals or thousands"),
        ("item,x,y,age\n" + "".join(f"i{n},{n},{n + 1},{70 + n}\n" for n in range(8)), "--raters"),
    ],
)
def test_bad_scores_get_a_message(tmp_path, text, words):
    (tmp_path / "scores.csv").write_text(text)
    with pytest.raises(dicast.InputError, match=words):
        score(tmp_path / "scores.csv")


@pytest.mark.parametrize("scores", [[[1]], [[4, 4], [4, 4]], [[1, 1, 1], [2, 2, 2], [9, 9, 9]]])
def test_scores_that_nothing_contradicts_pass_through(scores):
    result = score(scores)
    np.testing.assert_allclose(result.scores["score"], [row[0] for row in scores], atol=0.02)
    assert "Mean score" in result.report()


def test_the_commands_write_store_gate_and_plan(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scores, truth = measured(200)
    table = pl.DataFrame(scores).with_row_index("item")
    table.with_columns(system=np.where(truth > 5, "new", "old")).write_csv("scores.csv")
    pl.DataFrame({"item": range(40), "score": truth[:40]}).write_csv("gold.csv")
    assert (
        run(["score", "scores.csv", "--gold", "gold.csv", "--group", "system", "--out", "out"]) == 0
    )
    stored, same = dicast.load("out"), score("scores.csv", gold="gold.csv", group="system")
    for name in ("scores", "raters", "groups", "differences", "rater_groups"):
        assert_frame_equal(getattr(stored, name), getattr(same, name))
        assert pl.read_csv(f"out/{name}.csv").columns == getattr(same, name).columns
    assert stored.report() == (tmp_path / "out" / "report.html").read_text("utf-8")
    claims = [
        "--better-than system=old",
        "--where system=old --at-least 5",
        "--class a --at-most 9",
    ]
    assert [run(["check", "out", *claim.split()]) for claim in claims] == [0, 3, 2]
    capsys.readouterr()
    assert run(["next", "out", "--count", "3"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 4


@needs_shared
@pytest.mark.parametrize("name", ["emotion", "prompts10k", "summeval"])
def test_real_scores_are_no_worse_than_the_mean(name):
    ratings, truth = (
        pl.read_csv(SHARED / "data" / "numeric" / name / file, infer_schema_length=None)
        for file in ("labels.csv", "truth.csv")
    )
    found = score(ratings).scores.join(ratings.group_by("item").agg(pl.mean("label")), "item")
    ours, mean, true = found.join(truth, "item").select("score", "label", "truth").to_numpy().T
    assert error(ours, true) <= error(mean, true)
