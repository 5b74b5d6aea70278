from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import covers, fit_quietly, quietly

import dicast
from dicast.cli import run

SYSTEMS = {"best": 0.8, "fooler": 0.2, "good": 0.65, "poor": 0.4}
score = partial(quietly, dicast.score)


def judged(questions=150, seed=0, *, fools=False, favourite=None, judges=4):
    """Systems answer the same questions, of which some are hard for all. Judges are 85% right."""
    rng, rows = np.random.default_rng(seed), []
    ease = rng.random(questions)
    for system, share in SYSTEMS.items():
        true = np.where(rng.random(questions) < 0.8, ease, rng.random(questions)) < share
        seen = rng.random(questions) < 0.95 if fools and system == "fooler" else true
        for judge in range(judges):
            says = seen ^ (rng.random(questions) < 0.15)
            says |= (judge == 0 and system == favourite) & (rng.random(questions) < 0.6)
            columns = {"system": system, "question": range(questions), "rater": f"judge{judge}"}
            rows.append(pl.DataFrame({**columns, "label": says, "truth": true}))
    table = pl.concat(rows).with_columns(
        pl.col("label", "truth").replace_strict({True: "pass", False: "fail"}),
        item=pl.format("{}/{}", "system", "question"),
    )
    return table.drop("truth"), table.select("item", "system", "truth").unique(maintain_order=True)


def as_numbers(table):
    return table.with_columns(pl.col("^(label|truth)$").replace_strict({"pass": 8, "fail": 3}))


def passes(result):
    return result.groups.filter(pl.col("class") == "pass").sort("system")


def true_shares(truth):
    return truth.group_by("system").agg((pl.col("truth") == "pass").mean()).sort("system")["truth"]


@pytest.fixture(scope="module")
def board():
    ratings, truth = judged(favourite="poor")
    return fit_quietly(ratings, group="system", gold=truth.sample(100, seed=0).drop("system"))


def test_the_leaderboard_has_shares_ranks_and_paired_differences(board):
    table = passes(board)
    assert covers(table, "estimate", np.array([*SYSTEMS.values()])).sum() >= 3
    assert covers(table, "rank", np.array([1, 4, 2, 3])).all()
    assert table["p_best"][0] > 0.9
    assert table["p_best"].sum() == pytest.approx(1)
    assert table["gold"].sum() == 100
    gap = board.differences.filter(pl.col("class") == "pass", system="best", versus_system="poor")
    assert gap["difference"][0] == pytest.approx(table["estimate"][0] - table["estimate"][3])
    assert board.summary["groups"]["paired_by"] == "question"


def test_pairing_narrows_a_difference():
    ratings, _ = judged(judges=1)
    ratings = pl.concat(
        [
            ratings.filter(system="good").with_columns(system=pl.lit(x), item=x + pl.col("item"))
            for x in "ab"
        ]
    )
    paired, apart = (
        fit_quietly(each, group="system").differences["difference_high"][0]
        for each in (ratings, ratings.drop("question"))
    )
    assert paired < 0.02 < 0.07 < apart


@pytest.mark.parametrize("numbers", [False, True])
def test_much_gold_in_a_group_overrules_judges_who_are_all_fooled(numbers):
    ratings, truth = judged(400, fools=True)
    gold = pl.concat([truth.filter(system="fooler").head(150), truth.sample(40, seed=0)]).unique()
    if numbers:
        opinion, table = (
            score(as_numbers(ratings), group="system", gold=each).groups.sort("system")
            for each in (None, as_numbers(gold).drop("system"))
        )
        opinion, table = (
            x.with_columns((pl.col("^estimate.*$") - 3) / 5) for x in (opinion, table)
        )
    else:
        opinion, table = (
            passes(fit_quietly(ratings, group="system", gold=x))
            for x in (None, gold.drop("system"))
        )
    assert opinion["estimate"].arg_max() == 1
    assert table["estimate"][1] == pytest.approx(true_shares(truth)[1], abs=0.05)
    assert (table["rank_high"][1], table["p_best"][1]) == (4, 0)


def test_intervals_cover_from_a_hundred_gold_items_in_all(thorough):
    inside = []
    for seed in range(30 if thorough else 6):
        ratings, truth = judged(seed=seed, fools=seed % 2 == 0)
        gold = truth.sample(100, seed=seed).drop("system")
        table = passes(fit_quietly(ratings, group="system", gold=gold, seed=seed))
        inside.append(covers(table, "estimate", true_shares(truth).to_numpy()))
    assert np.mean(inside) >= 0.87


def test_the_labels_gain_where_groups_differ():
    rng, share = np.random.default_rng(0), np.repeat([0.05, 0.95], 400)
    truth = rng.random(800) < share
    answers = truth[:, None] ^ (rng.random((800, 3)) < 0.3)
    table = pl.DataFrame({"item": range(800), "source": share > 0.5})
    plain, grouped = (
        (fit_quietly(answers, **options).labels["label"].to_numpy() == truth).mean()
        for options in ({}, {"group": "source", "item_table": table})
    )
    assert grouped > plain + 0.05


def test_a_judge_who_favours_one_system_is_flagged_and_no_other(board):
    flagged = board.rater_groups.filter("favours", pl.col("class") == "pass")
    assert flagged.select("rater", "system").rows() == [("judge0", "poor")]
    assert flagged["accuracy"][0] < 0.7
    fair = fit_quietly(judged()[0], group="system")
    assert not fair.rater_groups["favours"].any()
    numbers = score(as_numbers(judged(favourite="poor")[0]), group="system").rater_groups
    assert numbers.filter("favours", pl.col("lean") > 0).select("rater", "system").rows() == [
        ("judge0", "poor")
    ]


def test_without_gold_it_is_called_the_raters_opinion(board):
    result = fit_quietly(judged()[0], group="system")
    for words in (
        result.summary["groups"]["basis"],
        result.report(),
        str(result.check(at_least=0)),
    ):
        assert "opinion" in words
    assert "opinion" not in board.report()


@pytest.mark.filterwarnings("ignore::dicast.DicastWarning")
def test_next_asks_for_gold_from_the_leaders(board):
    wanted = board.next(leader_gold=20).leader_gold
    assert len(wanted) == 20
    assert set(wanted["system"]) == {"best", "good"}
    assert fit_quietly(judged()[0]).next().leader_gold is None


def test_groups_are_stored_and_kept_by_a_fit_that_goes_on(board, tmp_path):
    board.save(tmp_path)
    stored = dicast.load(tmp_path)
    for name in ("groups", "differences", "rater_groups"):
        assert_frame_equal(getattr(stored, name), getattr(board, name))
        assert pl.read_csv(tmp_path / f"{name}.csv").columns == getattr(board, name).columns
    new = (
        judged()[0]
        .filter(system="best")
        .with_columns(system=pl.lit("new"), item="n" + pl.col("item"))
    )
    assert len(passes(fit_quietly(new, start=stored))) == 5
    fit_quietly(judged()[0], model="majority").save(tmp_path)
    assert not (tmp_path / "groups.csv").exists()


@pytest.mark.parametrize(
    ("claim", "status"),
    [
        ("--where system=best --at-least 0.6", 0),
        ("--where system=best --at-least 0.8", 3),
        ("--where system=best --at-most 0.95", 0),
        ("--class fail --where system=best --at-least 0.6", 3),
        ("--where system=best --better-than system=poor", 0),
        ("--where system=poor --better-than system=best", 3),
        ("--at-least 0.4", 0),
        ("--better-than system=poor", 2),
        ("--where system=nobody --at-least 0.5", 2),
        ("--where model=best --at-least 0.5", 2),
        ("--class maybe --at-least 0.5", 2),
        ("--at-least 90", 2),
        ("--at-least 0.1 --at-most 0.9", 2),
        ("", 2),
    ],
)
def test_check_prints_one_line_and_exits_by_the_interval(board, tmp_path, capsys, claim, status):
    board.save(tmp_path / "fit.nc")
    assert run(["check", str(tmp_path), *claim.split()]) == status
    out, err = capsys.readouterr()
    assert (out + err).count("\n") == 1
    assert (out + err).startswith({0: "PASS", 3: "FAIL", 2: "error"}[status])
    assert ("90% interval" in out) == (status != 2)


def test_several_columns_make_groups_and_a_rival_is_in_the_same_slice():
    ratings = judged()[0].with_columns(half=pl.col("question") % 2)
    result = fit_quietly(ratings, model="majority", group=["system", "half"])
    assert result.groups.select("system", "half").n_unique() == 8
    found = result.check(where={"system": "best", "half": 1}, better_than={"system": "poor"})
    shares = passes(result).filter(half="1")["estimate"]
    assert found.estimate == pytest.approx(shares[0] - shares[3])


def test_a_log_in_which_all_fail_still_has_an_interval():
    ratings = pl.DataFrame({"item": range(10), "rater": "a", "label": "fail", "system": "x"})
    assert 0.6 < fit_quietly(ratings, group="system").groups["estimate_low"][0] < 0.9


@pytest.mark.parametrize("verb", [fit_quietly, score])
def test_faults_in_groups_get_a_message(verb):
    ratings, truth = map(as_numbers, judged(20))
    with pytest.raises(dicast.InputError, match="column 'model'"):
        verb(ratings, group="model")
    with pytest.raises(dicast.InputError, match=r"two groups.*--item item,system"):
        verb(ratings.with_columns(item="question"), group="system")
    with pytest.raises(dicast.InputError, match="20 items of 80"):
        verb(ratings.with_columns(pl.col("system").replace("poor", None)), group="system")
    result = verb(ratings, group="system", gold=truth.head(60).drop("system"))
    assert any("has no gold: 'poor'" in each for each in result.summary["warnings"])


@pytest.mark.parametrize("model", ["auto", "pooled"])
def test_a_judge_who_is_two_grades_high_is_not_said_to_guess(model):
    rng = np.random.default_rng(0)
    truth = rng.integers(1, 8, 400)
    grades = np.round(truth[:, None] + rng.normal([0, 0, 0, 0, 2], 0.6, (400, 5))).clip(1, 10)
    grades = np.column_stack([grades, rng.integers(1, 11, 400)])
    result = fit_quietly(grades.astype(int), model=model, ordinal=True, sweeps=100)
    problems, table = result._findings.problems, result.raters
    assert problems.keys() == {4, 5}
    assert "grades too high" in problems[4]
    assert "guessing" in problems[5]
    assert table["offset"][4] - table["offset"][0] == pytest.approx(2, abs=0.3)
    assert table["correlation"][4] > 0.85
