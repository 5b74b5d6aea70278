"""How each rater does on each tag, where an item and a tag make one yes-or-no item."""

from typing import NamedTuple

import numpy as np

from dicast._data.posterior import NORMAL_MARGIN, Estimate, LabelProbabilities
from dicast._data.ratings import Ratings
from dicast._io.layouts.tags import TAG
from dicast._utils.arrays import Flags, Floats, Integers

_FEWEST_RATINGS, _GUESSING = 30, 0.5  # the second is a share of the other raters' correlation


class TagFigures(NamedTuple):
    """Each array has a row for each rater and tag."""

    rater: Integers
    tag: list[str]
    ratings: Integers
    sensitivity: Estimate
    specificity: Estimate
    correlation: Estimate  # with the other raters' answers, which a rare tag does not flatter
    guesses: Flags


def tag_figures(ratings: Ratings, labels: LabelProbabilities) -> TagFigures | None:
    if TAG not in ratings.grouped_by or "yes" not in ratings.classes:
        return None
    tags, code = ratings.attribute_codes()[TAG]
    yes, item = ratings.classes.index("yes"), ratings.item
    keys, cell = np.unique(ratings.rater * np.int64(len(tags)) + code[item], return_inverse=True)
    rater, tag = np.divmod(keys, len(tags))
    says = (ratings.answer == yes).astype(np.float64)
    true = labels.of_answers(item, np.full(len(item), yes, np.int32), len(ratings.classes))

    def summed(values: Floats) -> Floats:
        return np.bincount(cell, values, len(keys)).astype(np.float64)

    sensitivity, specificity = (
        Estimate.of_beta(summed(case * right) + 0.5, summed(case * (1 - right)) + 0.5)
        for case, right in ((true, says), (1 - true, 1 - says))
    )
    others = ratings.per_item[item] - 1
    theirs, shared = (np.bincount(item, says)[item] - says) / others.clip(1), 1.0 * (others > 0)
    count = summed(shared)
    x, y, xy, yy = (
        summed(shared * v) / count.clip(1) for v in (says, theirs, says * theirs, theirs**2)
    )
    correlation = (xy - x * y) / np.sqrt((x * (1 - x) * (yy - y**2)).clip(1e-12))
    middle, margin = (
        np.arctanh(correlation.clip(-0.999, 0.999)),
        NORMAL_MARGIN / np.sqrt((count - 3).clip(0.1)),
    )
    ends = Estimate(*np.tanh([middle, middle - margin, middle + margin]))
    judged, usual = count >= _FEWEST_RATINGS, np.zeros(len(tags))
    for each in np.unique(tag[judged]):
        usual[each] = np.quantile(correlation[judged & (tag == each)], 0.5, method="higher")
    # The upper end is that of a 99.9% interval, since there are many raters and tags.
    guesses = (
        judged
        & (np.tanh(middle + 2 * margin) < usual[tag])
        & (correlation < _GUESSING * usual[tag])
    )
    names = [tags[at] for at in tag]
    return TagFigures(rater, names, np.bincount(cell), sensitivity, specificity, ends, guesses)
