"""What `next` and `abstain` return, and which labels to accept. `planning` makes the plan."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dicast._analysis.findings import Validation
from dicast._analysis.risk_control import certified_threshold, gold_needed
from dicast._analysis.scores import PointwiseScores, least_confidence
from dicast._api import tables
from dicast._api.study_tables import for_review
from dicast._data.columns import UNKNOWN, Name
from dicast._io.storage import StoredFit


class _Plan(NamedTuple):
    ratings: Any  # item, rater and gain, the best first
    random_gold: Any  # item and a label to fill in, for `gold`
    disputed: Any  # the same, for `selected_gold`


class Plan(_Plan):
    """What `Result.next` returns. It unpacks into three fields, and not the attribute below."""

    leader_gold: Any = None
    """With groups, the items whose gold would best separate the leaders, for `gold`."""


class PlanOptions(NamedTuple):
    """The arguments of `Result.next`."""

    ratings: int  # its `count`
    raters: Iterable[Name] | None
    per_rater: int | None
    random_gold: int | None
    disputed: int
    seed: int


class _Split(NamedTuple):
    accepted: Any  # rows of `labels`
    review: Any  # the other rows, the least confident first
    promised: float | None  # the accuracy of the accepted labels; None if there are none
    realised: float | None  # their accuracy on `checked` items; None if there are none
    checked: int


class Abstention(_Split):
    """What `Result.abstain` returns. The accuracies leave out gold items, which are accepted.

    It unpacks into five fields. The attributes below are not among them.
    """

    guaranteed: bool = False
    """Whether `promised` is a bound that holds in 90% of draws of the gold, or an expectation."""
    gold_needed: int | None = None
    """If the fit has random gold but too little, the least that could show the accuracy."""


def abstain(
    fit: StoredFit,
    accuracy: float,
    truth: PointwiseScores | None,
    predict_gold: Callable[[], Validation | None],
    as_frame: Callable[[pl.DataFrame], Any],
) -> Abstention:
    """Random gold sets the threshold, and without it the confidence does. A `truth` only checks.

    `predict_gold` may have to refit, so it is called only if there is enough gold to be of use.
    """
    ratings, posterior, _ = fit
    confidence, open_items = posterior.labels.probabilities[:, 0], ratings.gold == UNKNOWN
    others, sample = confidence[open_items], len(ratings.random_gold)
    needed = gold_needed(len(others) + sample, accuracy) if sample else 0
    gold = predict_gold() if sample >= max(needed, 1) else None
    if gold is not None:
        least = certified_threshold(others, gold.confidence, gold.right, accuracy)
    else:
        least = np.inf if sample < needed else least_confidence(others, accuracy)
    known = gold if truth is None else truth
    right = np.empty(0) if known is None else known.right[known.confidence >= least]
    promised = None
    if len(sure := others[others >= least]):
        promised = float(sure.mean() if gold is None else accuracy)
    table = for_review(tables.labels_table(ratings, posterior.labels), ratings)
    shown = ((confidence >= least) | ~open_items)[ratings.appearance]
    split = Abstention(
        as_frame(table.filter(shown)),
        as_frame(table.filter(~shown).sort("confidence", maintain_order=True)),
        promised,
        float(right.mean()) if len(right) else None,
        len(right),
    )
    split.guaranteed = sample < needed or (gold is not None and gold.left_out)
    split.gold_needed = needed if sample < needed else None
    return split
