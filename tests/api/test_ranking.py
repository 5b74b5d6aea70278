import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit
from support import SHARED, covers, fit_quietly, needs_shared, quietly

import dicast
from dicast.cli import run

GAMES = [("a", "b"), ("b", "c"), ("c", "a")] * 2 + [("a", "b"), ("b", "c"), ("a", "c")] * 6
NAMES = np.array(list("abcdef"))
SCORES = np.linspace(1.25, -1.25, 6)


def rank(pairs, **options):
    return quietly(dicast.rank, pairs, **{"chains": 2, "sweeps": 120, "threads": 1, **options})


def judged(items=400, raters=("x", "y", "z"), *, slopes=1.0, biases=0.0, overrated=0.0, seed=0):
    """People follow the scores. Each rater sees both orders, and all may overrate the worst."""
    rng, slopes, biases = (
        np.random.default_rng(seed),
        *np.broadcast_arrays(slopes, biases, raters)[:2],
    )
    first = rng.integers(6, size=items)
    second = (first + rng.integers(1, 6, size=items)) % 6
    true = SCORES[first] - SCORES[second] + rng.logistic(size=items)
    seen, frames = true + overrated * ((first == 5) * 1 - (second == 5)), []
    for rater, slope, bias in zip(raters, slopes, biases, strict=True):
        for way, left, right in ((1, first, second), (-1, second, first)):
            won = rng.random(items) < expit(way * slope * seen + bias)
            rows = {
                "item": range(items),
                "rater": rater,
                "left": NAMES[left],
                "right": NAMES[right],
            }
            frames.append(pl.DataFrame({**rows, "label": np.where(won, "left", "right")}))
    truth = {"item": range(items), "winner": NAMES[np.where(true > 0, first, second)]}
    return pl.concat(frames), pl.DataFrame(truth)


def widths(result):
    return (result.ranking["score_high"] - result.ranking["score_low"]).mean()


def test_one_raters_scores_are_those_of_plain_bradley_terry():
    rng = np.random.default_rng(0)
    left, right = np.array([rng.permutation(6)[:2] for _ in range(4000)]).T
    won = rng.random(4000) < expit(SCORES[left] - SCORES[right])
    games = {
        "winner": NAMES[np.where(won, left, right)],
        "loser": NAMES[np.where(won, right, left)],
    }
    result = rank(pl.DataFrame(games))
    table = result.ranking
    assert table["contestant"].to_list() == list(NAMES)
    np.testing.assert_allclose(table["score"], SCORES, atol=0.15)
    assert 0.15 < widths(result) < 0.22  # 3.29 times the standard error of a logistic regression
    np.testing.assert_allclose(table["elo"], 1000 + 173.718 * table["score"], atol=0.01)
    ahead, behind = (result.win_chances.filter(contestant=a, opponent=b) for a, b in ("af", "fa"))
    assert ahead["p_win"][0] == pytest.approx(expit(2.5), abs=0.02)
    assert ahead["p_win_low"][0] == pytest.approx(1 - behind["p_win_high"][0])
    assert (ahead["p_better"][0], behind["p_better"][0]) == (1, 0)
    assert result.raters["position_bias"][0] is None


def test_more_judges_of_the_same_pairs_are_worth_less_than_new_pairs():
    few = rank(judged(100, ["x"], slopes=2.0)[0])
    more_judges, more_pairs = (
        rank(judged(100, list("stuvwxyz"), slopes=2.0)[0]),
        rank(judged(800, ["x"], slopes=2.0)[0]),
    )
    assert widths(more_judges) > 0.7 * widths(few)
    assert widths(more_pairs) < 0.5 * widths(few)


def test_raters_are_flagged_for_what_is_wrong_with_each():
    raters = ["fair", "good", "left", "random", "right"]
    pairs, _ = judged(raters=raters, slopes=[1, 2, 1, 0, 1], biases=[0, 0, 1.5, 0, -1.0])
    table = rank(pairs).raters
    assert table["flag"].to_list() == [
        None,
        None,
        "has a position bias to the left",
        "is little better than guessing",
        "has a position bias to the right",
    ]
    assert table["reliability"][1] > table["reliability"][0] > table["reliability"][3]
    won = pl.when(label="left").then("left").otherwise("right")
    changed = pairs.group_by("rater", "item").agg(flip=won.n_unique() > 1)
    expected = changed.group_by("rater").agg(pl.mean("flip")).sort("rater")["flip"]
    np.testing.assert_allclose(table["flip_rate"], expected)


def test_a_judge_who_prefers_their_own_answers_is_found():
    others, own = judged(raters=["B", "y"])[0], judged(raters=["judge-f"], overrated=2.0)[0]
    table = rank(pl.concat([others, own])).raters
    assert table["flag"].to_list() == [None, "prefers their own answers", None]
    assert covers(table[:1], "own_preference", 0).all()
    assert table["own_preference"][2] is None


def test_gold_corrects_what_all_judges_share():
    pairs, truth = judged(900, overrated=4.0)
    opinion, corrected = rank(pairs), rank(pairs, gold=truth.head(300))
    assert opinion.ranking["contestant"][0] == "f"
    assert "opinion" in opinion.summary["basis"]
    table = corrected.ranking.sort("contestant")
    assert table["rank"][5] >= 5
    assert covers(table, "score", SCORES).sum() >= 5
    assert_frame_equal(corrected.verdicts.select("item", "winner").head(300), truth.head(300))


@pytest.mark.thorough
def test_scores_and_ranks_are_covered_with_biased_judges_and_gold():
    inside = []
    for seed in range(20):
        pairs, truth = judged(300, biases=[0, 0.5, 1], overrated=1.0, seed=seed)
        table = rank(pairs, gold=truth.head(100), seed=seed).ranking.sort("contestant")
        inside.append([covers(table, "score", SCORES), covers(table, "rank", np.arange(1, 7))])
    assert (np.mean(inside, axis=(0, 2)) >= 0.85).all()


def test_a_control_takes_its_effect_out_of_the_scores():
    rng = np.random.default_rng(0)
    left, right = np.array([rng.permutation(6)[:2] for _ in range(3000)]).T
    lengths = [rng.normal(300 + 400 * (side == 5), 100) for side in (left, right)]
    won = rng.random(3000) < expit(SCORES[left] - SCORES[right] + 0.008 * np.subtract(*lengths))
    rows = {"model_a": NAMES[left], "model_b": NAMES[right], "length_a": lengths[0]}
    pairs = pl.DataFrame({**rows, "length_b": lengths[1], "winner": np.where(won, "a", "b")})
    pairs = pairs.with_columns(winner="model_" + pl.col("winner"))
    assert rank(pairs).ranking["contestant"][0] == "f"
    result = rank(pairs, control="length")
    assert result.ranking["contestant"][5] == "f"
    assert result.summary["controls"]["length"]["estimate"] == pytest.approx(0.008, abs=0.001)
    assert_frame_equal(rank(pairs, control="length_a,length_b").ranking, result.ranking)


def test_the_shapes_of_a_table_give_the_same_ranking_in_any_order_of_rows():
    winner, loser = (pl.Series(side) for side in zip(*GAMES, strict=True))
    swap = pl.Series(np.arange(len(GAMES)) % 2 == 0)
    sides = {"left": loser.zip_with(swap, winner), "right": winner.zip_with(swap, loser)}
    plain = pl.DataFrame(sides).with_columns(
        label=pl.when(swap).then(pl.lit("right")).otherwise(pl.lit("left"))
    )
    plain = pl.concat([plain, pl.DataFrame({"left": "a", "right": ["b", "c"], "label": "tie"})])
    arena = plain.rename({"left": "model_a", "right": "model_b", "label": "winner"})
    spelled = {"left": "model_a", "right": "model_b", "tie": "tie (bothbad)"}
    marks = {
        f"winner_{to.split()[0]}": (pl.col("winner") == was).cast(int)
        for was, to in spelled.items()
    }
    by_name = pl.when(label="tie").then("label").when(label="left").then("left").otherwise("right")
    expected = rank(plain).ranking
    assert expected["contestant"].to_list() == ["a", "b", "c"]
    for table in (
        plain.reverse(),
        arena.with_columns(pl.col("winner").replace(spelled)),
        arena.with_columns(**marks).drop("winner"),
        plain.with_columns(label=by_name),
        plain.to_dicts(),
    ):
        assert_frame_equal(rank(table).ranking, expected)
    renamed = plain.rename({"left": "one", "right": "other"})
    assert_frame_equal(rank(renamed, left="one", right="other").ranking, expected)


def test_rankings_are_read_from_lists_rows_and_argilla(tmp_path):
    orders = [["a", "b", "c"], ["a", "c", "b"], ["b", "a", "c"], ["a", "b", "c"]]
    lists = pl.DataFrame({"item": list("1234"), "rater": "u", "ranking": orders})
    rows = lists.with_columns(rank=pl.lit([1, 2, 3])).explode(
        "ranking", "rank", empty_as_null=False
    )
    ranked = [[{"value": x, "rank": at + 1} for at, x in enumerate(order)] for order in orders]
    answers = {"order.responses.users": ["u"], "order.responses.status": ["submitted"]}
    records = (
        {"id": str(at + 1), "order.responses": [x], **answers} for at, x in enumerate(ranked)
    )
    (tmp_path / "argilla.jsonl").write_text("\n".join(map(json.dumps, records)))
    expected = rank(lists)
    assert expected.summary["counts"]["pairs"] == 12
    assert expected.ranking["contestant"].to_list() == ["a", "b", "c"]
    for table in (
        lists.with_columns(pl.col("ranking").list.join(" > ")),
        rows.rename({"ranking": "model"}),
        tmp_path / "argilla.jsonl",
    ):
        assert_frame_equal(rank(table).ranking, expected.ranking)
    assert rank([{"ranking": "a > b = c"}]).summary["counts"]["ties"] == 1


def test_an_unbeaten_contestant_is_finite_and_unconnected_ones_are_ranked_apart():
    games = [{"winner": a, "loser": b} for a, b in ["ab", "ac", "bc", "yx"] * 30]
    result = rank(games)
    assert result.ranking.select("contestant", "rank", "component").rows() == [
        *(("a", 1, 1), ("b", 2, 1), ("c", 3, 1)),
        *(("y", 1, 2), ("x", 2, 2)),
    ]
    assert 1 < result.ranking["score_high"][0] < 20
    assert "connects 2 contestants ('x', 'y')" in result.summary["warnings"][0]
    assert len(result.win_chances) == 8
    assert result.next(1).row(0)[:2] == ("a", "y")
    with pytest.raises(dicast.InputError, match="connects"):
        result.check(where="contestant=a", better_than="contestant=x")


def test_the_next_pair_is_the_one_whose_order_is_in_doubt():
    games = ["ab"] * 60 + ["ba"] * 10 + ["bc"] * 60 + ["cb"] * 10 + ["cd", "dc"] * 2
    found = rank([{"winner": a, "loser": b} for a, b in games]).next(1)
    assert {*found.row(0)[:2]} == {"c", "d"}


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("left,right,label\na,b,maybe\n", {}, "'maybe', the first at line 2"),
        ("left,right,label\na,b,c\nc,a,a\n", {}, "nor one of the row's two"),
        ("left,right,label\na,a,left\n", {}, "with itself"),
        ("left,right,label\na,,left\n", {}, "no right"),
        ("left,right,label\nA,B,A\nB,C,A\n", {}, "a side or a contestant"),
        ("item,rater,label\n1,x,cat\n", {}, "no two columns of contestants"),
        ("left,right,note\na,b,left\n", {}, "who won"),
        ("left,right,label\na,b,left\n", {"control": "length"}, "'length_left'"),
        ("left,right,label,n\na,b,left,long\n", {"control": "n"}, "'long'"),
        ("left,right,label\na,b,left\n", {"raters": "a"}, "does not apply"),
        ("item,left,right,label\n1,a,b,a\n1,b,a,a\n", {"gold": {1: "left"}}, "both ways round"),
        ("item,left,right,label\n1,a,b,a\n1,b,c,b\n", {"gold": {1: "b"}}, "several comparisons"),
        ("item,left,right,label\n1,a,b,a\n", {"gold": {2: "a"}}, "no gold item"),
        ("item,model,rank\n1,a,1\n1,a,2\n", {}, "twice in one ranking"),
    ],
)
def test_bad_input_gets_a_message(tmp_path, text, options, words):
    (tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(dicast.InputError, match=words):
        rank(tmp_path / "pairs.csv", **options)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (["1,x,a,b,left", "2,x,b,a,left", "3,x,a,a,tie"], "with itself in 1 row"),
        (["1,x,a,b,left", "1,x,a,b,left", "2,x,b,a,left"], "Each counts once"),
        (["1,x,a,b,left", "2,x,a,b,right"], "hardly ever shown in another order"),
        ([f"{item},x,a,b,left" for item in range(12)], "never loses"),
    ],
)
def test_doubtful_input_gets_a_warning(tmp_path, rows, words):
    (tmp_path / "pairs.csv").write_text("\n".join(["item,rater,left,right,label", *rows]))
    assert any(words in each for each in rank(tmp_path / "pairs.csv").summary["warnings"])


def test_fit_points_to_rank():
    pairs = pl.DataFrame({"item": 1, "rater": [1, 2], "left": "a", "right": "b", "label": "left"})
    assert "dicast rank" in fit_quietly(pairs, model="majority").summary["warnings"][0]
    with pytest.raises(dicast.InputError, match="dicast rank"):
        fit_quietly(pl.DataFrame({"model_a": ["a"], "model_b": ["b"], "winner": ["tie"]}))


def test_the_commands_write_store_gate_and_plan(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pairs, truth = judged(150)
    pairs.write_csv("pairs.csv"), truth.head(40).write_csv("gold.csv")
    assert run(["rank", "pairs.csv", "--gold", "gold.csv", "--sweeps", "120", "--out", "out"]) == 0
    stored = dicast.load("out")
    same = rank("pairs.csv", gold="gold.csv", chains=None)  # on one thread
    for name in ("ranking", "win_chances", "verdicts", "raters"):
        assert_frame_equal(getattr(stored, name), getattr(same, name))
        assert pl.read_csv(f"out/{name}.csv").shape == getattr(same, name).shape
    assert stored.report() == (tmp_path / "out" / "report.html").read_text("utf-8")
    claim = "check out --where contestant={} --better-than contestant={}"
    assert [run(claim.format(*pair).split()) for pair in ("af", "fa", "az")] == [0, 3, 2]
    capsys.readouterr()
    assert run(["next", "out", "--count", "2"]) == 0
    assert capsys.readouterr().out.startswith("left,right,gain\n")
    assert run(["abstain", "out", "--accuracy", "0.9"]) == 2


@needs_shared
def test_llmbars_biased_judges_are_flagged_and_its_verdicts_beat_the_vote():
    folder = SHARED / "data" / "pairwise" / "llmbar_pairs"
    result = rank(folder / "labels.csv")
    flags = dict(result.raters.select("rater", "flag").rows())
    assert all("position bias" in flags[name] for name in ("Falcon", "ChatGPT", "ChatGPT-0301"))
    assert flags["GPT-4"] is None
    both = result.verdicts.join(pl.read_csv(folder / "truth.csv"), "item")
    assert (both["winner"] == both["winner_right"]).mean() > 0.603
