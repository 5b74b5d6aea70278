"""Judges raters of grades by how far off they are, since a near miss is not a guess."""

from collections.abc import Mapping, Sequence

import numpy as np

from dicast._data.columns import Name
from dicast._data.posterior import GradeErrors
from dicast._data.ratings import BaseRatings
from dicast._data.sharded import ConfusionCounts
from dicast._utils.arrays import Integers
from dicast.models._base.grades import grade_errors, grade_values

_DRAWS, _MOST_ENTRIES = 100, 100_000
_FOLLOWS, _UNRELATED, _BEHIND = 0.5, 0.2, 0.2  # correlations, and a gap between two
_OFFSET = 0.5  # in steps between grades
ON_ACCURACY = ("is well behind", "is little better", "is worse than")


def grade_errors_of(entries: ConfusionCounts, ratings: BaseRatings) -> GradeErrors | None:
    """From the raters' counts against the labels. None if there are too many raters and grades."""
    _, raters, classes = ratings.shape
    if raters * classes**2 > _MOST_ENTRIES:
        return None
    counts = np.zeros((raters, classes, classes, _DRAWS))
    counts[entries.rater, entries.true, entries.answer] = entries.ratings[:, None]
    return grade_errors(counts, grade_values(ratings.classes), np.random.default_rng(0))


def by_distance(
    problems: Mapping[int, str],
    grades: GradeErrors,
    judged: Integers,
    weights: Integers,
    classes: Sequence[Name],
) -> dict[int, str]:
    """The `problems` that were found by accuracy, as the `judged` raters' distances show them."""
    step = np.ptp(grade_values(classes)) / max(len(classes) - 1, 1) or 1.0
    (offset, low, high), correlation = grades.offset / step, grades.correlation
    typical = np.quantile(correlation[0], 0.5, weights=weights, method="inverted_cdf")
    found = dict(problems)
    for rater in judged.tolist():
        reason = found.get(rater, "")
        follows = correlation[0, rater] >= max(_FOLLOWS, typical - _BEHIND)
        shifted = follows and (low[rater] > _OFFSET or high[rater] < -_OFFSET)
        if reason and not reason.startswith(ON_ACCURACY) and not (shifted and "swaps" in reason):
            continue
        if shifted:
            way = "high" if offset[rater] > 0 else "low"
            found[rater] = f"follows the truth, but is {abs(offset[rater]):.1f} grades too {way}"
        elif follows:
            found.pop(rater, None)
        elif reason and correlation[1, rater] > _UNRELATED:
            found[rater] = "is well behind the others"
    return found
