"""Chooses a threshold of confidence whose accuracy a random sample of gold bears out.

A few thresholds are fixed without a look at which labels are right. Each gets an exact test, and
they share the risk of a broken promise equally (Bonferroni). See docs/abstain-method.md.

References:
    Angelopoulos, Bates, Candès, Jordan and Lei (2021). Learn then test: calibrating predictive
    algorithms to achieve risk control. arXiv:2110.01052.
"""

import math
from bisect import bisect_left

import numpy as np

from dicast._utils.arrays import Flags, Floats

RISK = 0.1
"""The most often that a promise may be broken, over draws of the gold."""
_MOST_THRESHOLDS = 4
_SPARE = 1.25  # the highest threshold expects this many times the gold that it needs to pass


def p_value(checked: int, mistakes: int, others: int, accuracy: float) -> float:
    """The chance of so few `mistakes` among the `checked`, if the `others` miss the `accuracy`.

    The checked items are a random part of both together, so their mistakes are hypergeometric.
    """
    from scipy.special import gammaln

    def log_choose(total: int, chosen: np.ndarray) -> Floats:
        return np.asarray(gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1))

    too_many = math.floor((1 - accuracy) * others + 1e-9) + 1
    if too_many > others:  # the promise cannot be broken
        return 0.0
    wrong = mistakes + too_many
    seen = np.arange(max(wrong - others, 0), mistakes + 1)
    ways = log_choose(checked, seen) + log_choose(others, wrong - seen)
    return float(np.exp(ways - log_choose(checked + others, np.array(wrong))).sum())


def gold_needed(items: int, accuracy: float, risk: float = RISK) -> int:
    """The least gold among `items` that shows the `accuracy` of the rest, if all of it is right."""
    return bisect_left(
        range(items), True, key=lambda gold: p_value(gold, 0, items - gold, accuracy) <= risk
    )


def candidate_thresholds(confidence: Floats, gold: int, accuracy: float) -> Floats:
    """From the threshold that accepts all items up to the highest that could pass.

    `confidence` is that of all the items, so nothing depends on which of them are the gold.
    """
    items = len(confidence)
    count = int(np.clip(gold // max(gold_needed(items, accuracy), 1), 1, _MOST_THRESHOLDS))
    while (needed := _SPARE * gold_needed(items, accuracy, RISK / count)) >= gold and count > 1:
        count -= 1
    shares = np.linspace(1, min(needed / gold, 1), count)
    return np.unique(np.quantile(confidence, 1 - shares, method="lower"))


def certified_threshold(others: Floats, gold: Floats, right: Flags, accuracy: float) -> float:
    """The lowest threshold at which the `others` are shown to be that accurate, or infinity.

    `others` is the confidence of the items without gold. `gold` is that of the random gold items
    when they are left out of the fit, and `right` says which of those labels are right.
    """
    candidates = candidate_thresholds(np.concatenate([others, gold]), len(gold), accuracy)
    for least in candidates.tolist():
        checked, accepted = right[gold >= least], int(np.count_nonzero(others >= least))
        mistakes = len(checked) - int(np.count_nonzero(checked))
        if p_value(len(checked), mistakes, accepted, accuracy) <= RISK / len(candidates):
            return float(least)
    return math.inf
