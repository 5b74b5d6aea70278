"""What the verdict, the figures and the page say of a fit, each worked out once when needed."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dicast.agreement import Confusions
from dicast.evaluate import concordance
from dicast.models.fitting import nothing_to_compare
from dicast.numerics.arrays import Flags, Floats, Integers
from dicast.ratings import UNKNOWN
from dicast.storage import StoredFit

SETTLED = 0.9
"""The confidence from which an item counts as settled."""
_FEWEST_RATINGS = 10  # to call a rater a problem
_NEAR_CHANCE = 0.2  # of the way from guessing to being always right
_FAR_BEHIND = 0.1  # the typical rater's accuracy

_FLAGS = {
    "constant": "always gives one answer",
    "inverted": "swaps the classes",
    "copy": "copies another rater",
}


class Check(NamedTuple):
    """Known labels beside what the fit says of their items when it is not told them."""

    confidence: Floats
    right: Flags
    random: bool  # they are a random sample, and so speak for the other items
    left_out: bool  # nor did they help to judge the raters


class Findings:
    def __init__(self, fit: StoredFit, check: Callable[[], Check | None]) -> None:
        self.ratings, self.posterior, self.about = fit
        self.label = self.posterior.labels.classes[:, 0]
        self.confidence = self.posterior.labels.probabilities[:, 0]
        self._check = check

    @cached_property
    def check(self) -> Check | None:
        return self._check()

    @cached_property
    def unchecked(self) -> str | None:
        return nothing_to_compare(self.ratings)

    @cached_property
    def alpha(self) -> float | None:
        return concordance.krippendorff_alpha(self.ratings)

    @cached_property
    def shared_errors(self) -> concordance.SharedErrors:
        return concordance.SharedErrors.of(self.ratings, self.label)

    @cached_property
    def confusions(self) -> Confusions:
        return Confusions.of(self.ratings, self.posterior.labels)

    @cached_property
    def ranking(self) -> Integers:
        """The raters, the most accurate first."""
        return np.argsort(-self.posterior.accuracy.mean, kind="stable")

    @cached_property
    def doubtful(self) -> Integers:
        """The items that are not settled, the least certain first."""
        order = self.ratings.appearance
        order = order[self.confidence[order] < SETTLED]
        return order[np.argsort(self.confidence[order], kind="stable")]

    @cached_property
    def overturned(self) -> Integers:
        """The items whose label got fewer votes than another, the surest first. None is gold."""
        item, answer, votes = concordance.tallies(self.ratings)
        most, own = np.zeros((2, len(self.label)), np.int64)
        np.maximum.at(most, item, votes)
        won = answer == self.label[item]
        own[item[won]] = votes[won]
        found = np.flatnonzero((own < most) & (self.ratings.gold == UNKNOWN))
        return found[np.argsort(-self.confidence[found], kind="stable")]

    @cached_property
    def typical_accuracy(self) -> float:
        """That of the rater of the median rating."""
        return float(np.median(self.posterior.accuracy.mean[self.ratings.rater]))

    @cached_property
    def problems(self) -> dict[int, str]:
        """What is wrong with each rater whom the evidence is clearly against, the worst first."""
        ratings, high = self.ratings, self.posterior.accuracy.high
        if self.unchecked:
            return {}
        shares = np.bincount(self.label, minlength=len(ratings.classes)) / len(self.label)
        # What their own habit of answering would score without a look at the items.
        chance = np.bincount(ratings.rater, shares[ratings.answer]) / ratings.per_rater
        # Where nearly all items are of one class, a good rater is hardly above that either.
        behind = high < self.typical_accuracy
        reasons = {
            "is well behind the others": high < self.typical_accuracy - _FAR_BEHIND,
            "is little better than guessing": behind
            & (high < chance + _NEAR_CHANCE * (1 - chance)),
            "is worse than guessing": behind & (high < chance),
        }
        found = {
            int(rater): reason
            for reason, holds in reasons.items()
            for rater in np.flatnonzero(holds & (ratings.per_rater >= _FEWEST_RATINGS))
        }
        codes = {name: code for code, name in enumerate(ratings.raters)}
        for entry in self.posterior.findings.get("flagged_raters", []):
            found[codes[entry["rater"]]] = _FLAGS[entry["flag"]]
        # The worst is the one who put the most mistakes into the data.
        harm = (1 - self.posterior.accuracy.mean) * ratings.per_rater
        return dict(sorted(found.items(), key=lambda pair: (-harm[pair[0]], pair[0])))

    def featured_raters(self, most: int) -> Integers:
        """The worst problems and then the busiest raters, in the order of the ranking."""
        busiest = np.argsort(-self.ratings.per_rater, kind="stable")[:most].tolist()
        chosen = list(dict.fromkeys([*list(self.problems)[: most // 2], *busiest]))[:most]
        return self.ranking[np.isin(self.ranking, chosen)]

    def confusion(self, rater: int) -> tuple[Integers, Integers, Floats, Floats]:
        """A rater's entries: the true class, the answer, its probability and its ratings."""
        entries = self.confusions
        rows = slice(*np.searchsorted(entries.rater, [rater, rater + 1]))
        part = entries.part[rows]
        return entries.true[rows], entries.answer[rows], part / entries.whole[rows], part

    def matrix(self, rater: int) -> Floats:
        """True class x answer."""
        true, answer, probability, _ = self.confusion(rater)
        matrix = np.zeros((len(self.ratings.classes),) * 2)
        matrix[true, answer] = probability
        return matrix
