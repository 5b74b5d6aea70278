import re
from dataclasses import replace

import numpy as np
import pytest
from support import fit_quietly

import dicast
from dicast._analysis.digest import gives_one_answer
from dicast._analysis.verdict import wrong_labels
from dicast._data.findings import FlaggedRater, GoldForecast, Interval, ModelFindings
from dicast._data.label_summary import wrong_cumulants
from dicast._data.posterior import Convergence, Estimate, GoldCheck
from dicast._engine import diagnostics
from dicast._utils.percent import percent, percent_range, points
from dicast.cli import text

QUICK = {"chains": 2, "sweeps": 200}


def crowd(accuracies, items=300, share=0.5):
    rng = np.random.default_rng(0)
    truth = (rng.random(items) < share).astype(int)
    return truth, truth[:, None] ^ (rng.random((items, len(accuracies))) > accuracies)


def test_each_kind_of_problem_is_named_and_good_raters_are_not():
    _, answers = crowd([0.9] * 6 + [0.7, 0.5, 0.1])
    answers = np.column_stack([answers, answers[:, 0], np.ones(len(answers), int)])
    found = fit_quietly(answers, **QUICK)._findings
    assert {found.ratings.raters[code]: words for code, words in found.problems.items()} == {
        6: "is well behind the others",
        7: "is little better than guessing",
        8: "swaps the classes",
        9: "copies another rater",
        10: "always gives one answer",
    }


def test_a_rare_class_makes_no_good_rater_a_problem():
    _, answers = crowd([0.93] * 6, share=0.03)
    assert fit_quietly(answers, model="majority")._verdict.problems == 0


def test_items_are_counted_and_overturned_votes_found():
    _, answers = crowd([0.97, 0.97, 0.6, 0.6, 0.6])
    result = fit_quietly(answers, model="dawid-skene")
    found, labels = result._findings, result.labels
    assert result._verdict[:2] == (
        (labels["confidence"] >= 0.9).sum(),
        (labels["confidence"] < 0.9).sum(),
    )
    differing = np.flatnonzero(labels["label"].to_numpy() != (answers.sum(axis=1) > 2))
    assert len(differing) > 5
    summary = found.digest.labels
    assert summary.overturned.tolist() == [len(differing)]
    listed = sorted(found.ratings.items[code] for code in summary.surest_overturned.item)
    assert listed == differing.tolist()


@pytest.mark.parametrize(
    ("fooled", "gold", "trust", "words"),
    [
        (0, 0, "Partly", "No gold"),
        (0, 10, "Partly", "Too little random gold"),
        (0, 30, "Mostly", "only a rough check"),
        (0, 100, "Yes", "100 gold items"),
        (40, 100, "No", "too confident"),
    ],
)
def test_only_gold_earns_full_trust_and_can_refute_it(fooled, gold, trust, words):
    truth, answers = crowd([0.85] * 7)
    truth[:fooled] ^= 1
    known = dict(enumerate(truth[:gold].tolist())) or None
    verdict = fit_quietly(answers, model="dawid-skene", gold=known)._verdict
    assert verdict.trust == trust
    assert words in " ".join(verdict.on_trust)


def test_ratings_that_nothing_checks_are_not_trusted():
    assert fit_quietly([[1], [2]], model="majority")._verdict.trust == "No"


def altered(result, findings=None, **fields):
    """The result as if its model had filled other fields of the posterior."""
    posterior = replace(result._fit.posterior, findings=ModelFindings(**findings or {}), **fields)
    return dicast.Result(result._fit._replace(posterior=posterior))


def around(middle, margin):
    middle = np.array(middle)
    return Estimate(middle, middle - margin, middle + margin)


def printed(result):
    return " ".join(" ".join(text.describe_fit(result.summary, result._verdict, None)).split())


def test_a_rater_is_behind_by_the_difference_however_unsure_the_level():
    vote = fit_quietly(crowd([0.8] * 4)[1], model="majority")
    result = altered(
        vote,
        {"typical_accuracy": Interval(0.8, 0.6, 0.95)},
        accuracy=Estimate(*np.array([[0.85, 0.85, 0.65, 0.66], [0.5] * 4, [1, 1, 0.85, 0.69]])),
        difference=around([0.05, 0.05, -0.15, -0.14], np.array([0.03, 0.03, 0.03, 0.2])),
    )
    assert result._findings.problems == {2: "is well behind the others"}
    assert result._verdict.on_raters[-1] == "The typical rater is 80% right (60% to 95%)."
    assert result.raters.columns[-3:] == ["difference", "difference_low", "difference_high"]
    assert result.raters.row(2)[-3:] == pytest.approx((-0.15, -0.18, -0.12))
    assert ">-18 to -12<" in result.report()


def test_without_gold_a_poor_rater_among_dependent_ones_is_found_and_equal_raters_are_not():
    truth, answers = crowd([0.9] * 5 + [0.6], items=1000)
    hard = np.random.default_rng(1).random(len(truth)) < 0.3
    answers[hard] = np.random.default_rng(2).integers(2, size=(hard.sum(), 6))
    found = fit_quietly(answers)._findings
    assert found.typical_accuracy.high - found.typical_accuracy.low > 0.1
    assert list(found.problems) == [5]
    assert not fit_quietly(answers[:, :5])._findings.problems


def test_a_large_gap_from_many_ratings_counts_even_if_its_interval_is_wide():
    vote = fit_quietly(crowd([0.8] * 5)[1], model="majority")
    gaps = around([0.0, 0.0, 0.0, -0.2, -0.12], np.array([0.05, 0.05, 0.05, 0.25, 0.09]))
    result = altered(vote, accuracy=around([0.7] * 5, 0.2), difference=gaps)
    assert result._findings.problems == {3: "is well behind the others"}


def test_copies_count_once_in_the_typical_rater_and_constant_raters_not_at_all():
    flagged = [FlaggedRater(3, "copy", 0), FlaggedRater(4, "copy", 0), FlaggedRater(5, "constant")]
    result = altered(
        fit_quietly(crowd([0.8] * 6)[1], model="majority"),
        {"flagged_raters": flagged},
        accuracy=around([0.6, 0.8, 0.9, 0.6, 0.6, 0.5], 0.02),
    )
    assert result._findings.typical_accuracy == pytest.approx((0.8, 0.78, 0.82))
    assert result.raters["difference"][:3].to_list() == pytest.approx([-0.2, 0, 0.1])


def test_a_useful_rule_is_no_problem_and_a_useless_one_is_named_for_its_one_answer():
    truth, answers = crowd([0.95] * 5, items=2000, share=0.1)
    chance = np.random.default_rng(1).random((2, len(truth)))
    fires = [chance[0] < np.where(truth, 0.6, 0.1), chance[1] < 0.5]  # precisions 40% and 10%
    result = fit_quietly(
        np.column_stack([answers, np.where(fires, 1, np.nan).T]), model="dawid-skene"
    )
    found = result._findings
    assert list(found.problems) == [6]
    assert found.problems[6].startswith("always gives one answer")
    assert "1 other rater gives only one answer" in printed(result)
    digest = found.digest.finish(np.empty(0, np.int64), confusions=False)
    assert gives_one_answer(digest).tolist() == [False] * 5 + [True] * 2


def test_a_models_own_confusions_reach_the_table_and_the_page():
    own = around(np.tile([[0.77, 0.23], [0.11, 0.89]], (3, 1, 1)), 0.1)
    result = altered(fit_quietly(crowd([0.9] * 3)[1], model="majority"), confusions=own)
    assert result.confusions.row(5) == pytest.approx((1, 0, 1, 0.23, 0.13, 0.33))
    assert result._report().matrices[0].matrix == [[0.77, 0.23], [0.11, 0.89]]


def test_without_its_own_confusions_an_unsure_level_widens_them():
    vote = fit_quietly(crowd([0.9] * 3, items=3000)[1], model="majority")
    mean = vote._fit.posterior.accuracy.mean
    unsure = Estimate(mean, mean - 0.2, mean + 0.01)
    before = vote.confusions
    after = altered(vote, accuracy=unsure, difference=around([0.0] * 3, 0.02)).confusions
    right = (before["true"] == before["answer"]).to_numpy()
    lower, higher = ((after[end] - before[end]).to_numpy() for end in before.columns[-2:])
    assert after["probability"].equals(before["probability"])
    assert (lower[right] < -0.1).all()
    assert (higher[~right] > 0.1).all()
    assert (lower[~right] < 0).all()
    assert (higher[right] < 0.02).all()


@pytest.mark.parametrize(("items", "least"), [(3, 0.99), (20, 0.9), (50, 0.5), (3000, 0.99)])
def test_the_range_of_wrong_labels_is_that_of_a_simulation(items, least):
    rng = np.random.default_rng(0)
    confidence = rng.uniform(least, 1, items)
    wrong = (rng.random((4000, items)) > confidence).sum(axis=1)
    found = wrong_labels(wrong_cumulants(confidence), items)
    assert found == pytest.approx(np.quantile(wrong, [0.5, 0.05, 0.95]), abs=1)
    assert ((found.low <= wrong) & (wrong <= found.high)).mean() > 0.89
    for certain in (confidence[:0], np.ones(9)):
        assert wrong_labels(wrong_cumulants(certain), len(certain)) == (0, 0, 0)


def test_wrong_labels_are_a_range_that_says_where_it_comes_from():
    result = fit_quietly(crowd([0.75] * 5)[1], model="dawid-skene")
    assert re.search(r"wrong \(\d+ to \d+\), taking the confidence at its word", printed(result))
    assert "take the model at its word" in printed(result)
    ranges = {"wrong_settled": Interval(0, 0, 4), "wrong_doubtful": Interval(30, 12, 71)}
    said = printed(altered(result, {"wrong": Interval(31, 12, 75), **ranges}))
    for words in ("0 to 4 wrong.", "about 30 wrong (12 to 71).", "is unknown", "of public data"):
        assert words in said


def test_a_share_near_an_end_is_not_rounded_to_it():
    assert percent_range(0.002, 0.001, 0.004) == "0.2% (0.1% to 0.4%)"
    shown = " ".join(map(percent, (0, 1e-7, 0.0003, 0.014, 0.5, 0.998, 0.9997, 1 - 1e-7, 1)))
    assert shown == "0% <0.01% 0.03% 1.4% 50% 99.8% 99.97% >99.99% 100%"
    assert [points(change) for change in (-0.001, 0.031, -0.12)] == ["0", "+3", "-12"]
    rare = fit_quietly(np.repeat(np.arange(3000) < 6, 3).reshape(-1, 3) * 1, model="dawid-skene")
    assert re.search(r"'0': 99.8% .* '1': 0.2% ", printed(rare))


@pytest.mark.parametrize(
    ("wrong", "trust"), [((56, 42, 72), "Yes"), ((36, 30, 40), "Mostly"), ((8, 2, 16), "No")]
)
def test_gold_judges_what_the_fit_says_after_learning_from_it(wrong, trust):
    truth, answers = crowd([0.9] * 5)
    result = fit_quietly(answers, model="majority", gold=dict(enumerate(truth[:100].tolist())))
    check = GoldCheck(np.full(100, 0.95), np.arange(100) < 70)
    verdict = altered(result, {"wrong": Interval(*wrong)}, gold_check=check)._verdict
    assert verdict.trust == trust
    assert ("too confident" in verdict.on_trust[0]) == (trust == "No")


@pytest.mark.parametrize("model", ["auto", "dawid-skene"])
def test_selected_gold_neither_confirms_nor_refutes(model):
    truth, answers = crowd([0.7] * 5, items=1000)
    hard = np.flatnonzero((answers != truth[:, None]).sum(axis=1) == 3)
    picked = dict(zip(hard.tolist(), truth[hard].tolist(), strict=True))
    verdict = fit_quietly(answers, model=model, selected_gold=picked, **QUICK)._verdict
    assert verdict.trust == "Partly"
    assert verdict.on_trust[0].startswith("No random gold checks it")


@pytest.mark.parametrize("raters", [2, 5])
def test_two_raters_are_told_to_add_a_third_and_not_more_sweeps(raters, monkeypatch):
    monkeypatch.setattr(diagnostics, "DISPUTED_LIMIT", -1)
    result = fit_quietly(crowd([0.8] * raters)[1], model="ibcc", **QUICK)
    (warning,) = result.summary["warnings"]
    said = printed(altered(result, convergence=Convergence(False, 0.2, {}, [])))
    for words in (warning, said):
        assert "chains disagree" in words
        assert ("third rater" in words, "sweeps" in words) == (raters == 2, raters > 2)
    assert printed(fit_quietly(crowd([0.8] * raters)[1])).count("third rater") == (raters == 2)


def test_advice_and_the_worth_of_gold_are_printed_and_on_the_page():
    forecast = [GoldForecast(30, 0.021, 0.55), GoldForecast(100, 0.034, 0.4)]
    vote = fit_quietly(crowd([0.8] * 3)[1], model="majority")
    result = altered(vote, {"gold_forecast": forecast, "advice": ["Declare a family."]})
    for shown in (printed(result), result.report()):
        assert "Declare a family." in shown
        assert "30 more random gold items should add about 2.1 points" in shown
        assert "100 more should add about 3.4 points, and narrow it by 60%" in shown
        assert "says which items" in shown
