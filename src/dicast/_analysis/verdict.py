"""The verdict on a fit in plain words, for the top of the page and for the terminal."""

import math

import numpy as np

from dicast._analysis.findings import Findings, Validation
from dicast._data.findings import Interval, ModelFindings
from dicast._data.posterior import NORMAL_MARGIN, Estimate
from dicast._data.report import SETTLED, Verdict
from dicast._engine.diagnostics import DISPUTED_LIMIT, THIRD_RATER, has_few_raters
from dicast._utils.arrays import Floats
from dicast._utils.errors import counted, quoted
from dicast._utils.percent import percent, percent_range

YES, MOSTLY, PARTLY, NO = "Yes", "Mostly", "Partly", "No"
_RATERS_NAMED = 3
_GOLD_TO_REFUTE, _GOLD_TO_CONFIRM = 20, 100  # random items; half of all items also confirm
_TOLERATED_GAP = 0.05  # between confidence and accuracy, beyond chance
_BARE_AGREEMENT = 0.1  # Krippendorff's alpha


def judge(found: Findings, gold: Validation | None) -> Verdict:
    """The verdict on a fit, given how it did on any `gold`."""
    labels, own = found.digest.labels, found.posterior.findings
    doubtful, sure = labels.histogram.sum(axis=1).tolist()
    on_settled = f"Each has a confidence of {SETTLED:.0%} or more. "
    on_settled += _on_wrong(own.wrong_settled, wrong_labels(labels.wrong[1], sure))
    on_doubtful = _on_wrong(own.wrong_doubtful, wrong_labels(labels.wrong[0], doubtful))
    if overturned := int(labels.overturned[0]):
        on_doubtful += f" Of all labels, {overturned:,} went against the vote."
    reasons = _reasons(found, gold)
    reasons.sort(key=lambda pair: (NO, PARTLY, MOSTLY, YES).index(pair[0]))
    return Verdict(
        sure,
        doubtful,
        len(found.problems),
        reasons[0][0],
        on_settled if sure else f"No label has a confidence of {SETTLED:.0%} or more.",
        on_doubtful if doubtful else "Every label is settled.",
        _on_raters(found),
        [words for _, words in reasons],
        _advice(found, doubtful),
    )


def wrong_labels(cumulants: Floats, count: int) -> Interval:
    """The number of wrong labels among `count`, from its first three `cumulants`.

    The quantiles are normal ones with a Cornish-Fisher term for skewness.
    """
    mean, variance, third = cumulants.tolist()
    skew = third / variance if variance else 0.0
    quantiles = (
        mean + z * math.sqrt(variance) + (z**2 - 1) * skew / 6
        for z in (-NORMAL_MARGIN, 0, NORMAL_MARGIN)
    )
    low, middle, high = sorted(min(max(round(each), 0), count) for each in quantiles)
    return Interval(middle, low, high)


def _on_wrong(own: Interval | None, by_confidence: Interval) -> str:
    estimate, low, high = map(round, own or by_confidence)
    count = f"about {estimate:,} wrong ({low:,} to {high:,})"
    if not estimate:
        count = f"0 to {high:,} wrong" if high else "none wrong"
    return f"Expect {count}{'' if own else ', taking the confidence at its word'}."


def _on_raters(found: Findings) -> list[str]:
    if found.digest.uninformative:
        return ["These ratings cannot tell good raters from bad ones."]
    accuracy, names = found.posterior.accuracy.mean, found.ratings.raters
    sentences = [
        f"{quoted([names[rater]])} {reason}"
        + f" ({percent(accuracy[rater])} right)" * ("%" not in reason)
        + "."
        for rater, reason in list(found.problems.items())[:_RATERS_NAMED]
    ]
    if (more := len(found.problems) - len(sentences)) > 0:
        sentences.append(f"The report lists {more:,} more.")
    rules = sum(rater not in found.problems for rater in np.flatnonzero(found.one_answer).tolist())
    if rules:
        subject = counted(rules, "other rater" if found.problems else "rater")
        sentences.append(
            f"{subject} {'gives' if rules == 1 else 'give'} only one answer, as labelling rules do."
        )
    typical, low, high = map(percent, found.typical_accuracy)
    return [*sentences, f"The typical rater is {typical} right ({low} to {high})."]


def _reasons(found: Findings, gold: Validation | None) -> list[tuple[str, str]]:
    """The evidence for and against the fit: the most trust that each allows, and a sentence."""
    if found.digest.uninformative:
        return [(NO, found.digest.uninformative)]
    reasons, convergence = [], found.posterior.convergence
    if convergence is not None and convergence.disputed_share > DISPUTED_LIMIT:
        cure = "" if has_few_raters(found.ratings) else "; run more sweeps"
        share = percent(convergence.disputed_share)
        reasons.append((NO, f"The chains disagree on {share} of the labels{cure}."))
    elif convergence is not None and not convergence.converged:
        reasons.append((MOSTLY, "The fit has not fully converged, so its figures are approximate."))
    elif convergence is not None:
        reasons.append((YES, "The fit converged."))
    if (alpha := found.digest.alpha) is not None and alpha < _BARE_AGREEMENT:
        reasons.append((MOSTLY, f"Raters hardly agree beyond chance (alpha {alpha:.2f})."))
    if gold is not None and gold.random and len(gold.right) >= _GOLD_TO_REFUTE:
        return [*reasons, _by_gold(found, gold)]
    return [*reasons, (PARTLY, _unchecked(found))]


def _unchecked(found: Findings) -> str:
    ratings, gold = found.ratings, "No gold"
    if len(ratings.random_gold):
        gold = "Too little random gold"
    elif len(ratings.gold_items):
        gold = "No random gold"
    allowance = "The intervals take the model at its word, and are often too narrow."
    if found.posterior.findings.wrong is not None:
        allowance = (
            "The intervals allow for what is typical of public data, unless the raters prove to be "
            "independent."
        )
    return (
        f"{gold} checks it, so the level of accuracy is unknown: mistakes that the raters share "
        f"go unseen. {allowance}"
    )


def _by_gold(found: Findings, gold: Validation) -> tuple[str, str]:
    count, items = len(gold.right), len(found.ratings.items)
    others, wrong = items - len(found.ratings.gold_items), found.posterior.findings.wrong
    realised, checked = float(gold.right.mean()), counted(count, "gold item")
    if wrong is not None and others:
        # The fit has learned from the gold, so what it now says of the other items is judged.
        expected, high, low = (1 - each / others for each in wrong)
        right = np.array([gold.right.sum()], np.float64)
        _, (least,), (most,) = Estimate.of_beta(right + 0.5, count - right + 0.5)
        over, under = low - most, least - high
        words = (
            f"It gets {percent(realised)} of {checked} right when they are left out, and expects "
            f"{percent_range(expected, low, high)} on the others"
        )
    else:
        expected = float(gold.confidence.mean())
        margin = 2 * math.sqrt(np.sum(gold.confidence * (1 - gold.confidence)) + 1) / count
        over, under = expected - realised - margin, realised - expected - margin
        words = f"On {checked} it expected {percent(expected)} right, and got {percent(realised)}"
    if over > _TOLERATED_GAP:
        return NO, f"{words}: it is too confident."
    if max(over, under) > 0:
        return MOSTLY, f"{words}: it is a little too {'sure' if over > 0 else 'modest'}."
    if count < min(_GOLD_TO_CONFIRM, items / 2):
        return MOSTLY, f"{words}. So few items give only a rough check."
    return YES, f"{words}."


def _advice(found: Findings, doubtful: int) -> list[str]:
    """What would help: the model's own advice, more raters, and more gold."""
    ratings, own = found.ratings, found.posterior.findings
    advice = list(own.advice or ())
    rules = 2 * ratings.per_rater[found.one_answer].sum() > len(ratings)  # they seldom overlap
    if doubtful and has_few_raters(ratings) and not (rules or found.digest.uninformative):
        advice.append(THIRD_RATER)
    if forecast := describe_forecast(own):
        advice.append(f"{forecast} 'dicast next' says which items to label.")
    elif len(ratings.random_gold) < min(_GOLD_TO_CONFIRM, len(ratings.items) / 2):
        advice.append("Random gold would check the fit. 'dicast next' says which items to label.")
    return advice


def describe_forecast(findings: ModelFindings) -> str:
    """What more random gold would buy. It is empty if the model does not say."""
    sentences: list[str] = []
    for items, gain, ratio in findings.gold_forecast or ():
        gained = f"about {100 * gain:.1f} points" if gain >= 0.0005 else "nothing"
        narrower = percent(max(round(1 - ratio, 2), 0))
        sentences.append(
            f"{items:,} more should add {gained}, and narrow it by {narrower}."
            if sentences
            else f"{items:,} more random gold items should add {gained} to the labels' accuracy, "
            f"and narrow the typical rater's interval by {narrower}."
        )
    return " ".join(sentences)
