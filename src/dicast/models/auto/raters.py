"""Learns all that the ratings alone say: who counts, their matrices, and their dependence."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dicast._data.columns import Name
from dicast._data.findings import FlaggedRater
from dicast._data.posterior import (
    LabelProbabilities,
)
from dicast._data.ratings import PartitionedRatings
from dicast._data.sharded import rewrite_partitions
from dicast._engine.run import Run
from dicast._engine.threads import in_background
from dicast._utils.arrays import Floats
from dicast._utils.errors import quoted
from dicast._utils.partitions import map_partitions, reduce_partitions
from dicast.models.auto.answers import Answers, is_large, is_sparse
from dicast.models.auto.dependence import Dependence, measure_dependence
from dicast.models.auto.matrices import Likelihood, MatrixFit, fit_matrices
from dicast.models.auto.permutations import LabelPermutations, find_permutations
from dicast.models.auto.regression import Classifier, Constants
from dicast.models.auto.screening import IGNORED, Screening, screen

_SCREENING, _DEPENDENCE = (0, 0), (1, 0)  # the keys of random streams


class RatersFit(NamedTuple):
    """What the ratings alone say. Random gold and the learned constants have no part in it."""

    screening: Screening
    permutations: LabelPermutations
    weighted: PartitionedRatings  # deduplicated, and with the permutations undone
    blocks: Sequence[Answers]
    independent: MatrixFit
    dependence: Dependence
    sparse: bool

    def anchored(self, constants: Constants, run: Run) -> MatrixFit:
        if not (anchor := constants.anchor(self.dependence.correlation)):
            return self.independent
        return fit_matrices(self.weighted, self.blocks, self.screening.rule, anchor, run)

    def say(self) -> Floats:
        """The sum of each deduplicated rater's weights."""
        return reduce_partitions(
            map_partitions(partial(_say, len(self.weighted.raters)), self.blocks)
        )

    def weights_in_typical(self, say: Floats) -> Floats:
        """Each of the user's raters' `say`, but none for a copy, or one ignored or inverted."""
        merged_code, representative = self.screening.rater_map
        weights = np.zeros(len(merged_code))
        weights[representative] = say
        weights[representative[self.permutations.rater]] = 0.0
        return weights

    def classifier(self, constants: Constants, likelihood: Likelihood, say: Floats) -> Classifier:
        """Without its coefficients."""
        per_item = say.sum() / max(self.weighted.rated_items, 1)
        consensus, rows = (
            constants.consensus(self.dependence, per_item),
            np.zeros(len(say), np.int32),
        )
        return Classifier(
            likelihood, consensus, np.empty((0, 0)), rows, self.weighted.ordered, self.sparse
        )


def _say(raters: int, answers: Answers) -> Floats:
    return np.bincount(answers.rater, answers.weight, raters).astype(np.float64)


def fit_raters(ratings: PartitionedRatings, run: Run) -> RatersFit:
    def blocks_of(weighted: PartitionedRatings) -> Sequence[Answers]:
        make = partial(Answers.of, is_sparse(ratings), large=is_large(ratings))
        return map_partitions(make, weighted.partitions)

    screening = in_background(lambda: screen(ratings, run.stream(*_SCREENING)), run)
    weighted, rule = in_background(lambda: screening.weigh_partitions(ratings), run), screening.rule
    blocks = in_background(lambda: blocks_of(weighted), run)
    fit = fit_matrices(weighted, blocks, rule, 0.0, run)
    labels = map_partitions(_ranked, blocks, fit.labels)
    permutations = in_background(lambda: find_permutations(weighted, labels, rule), run)
    if len(permutations.rater):
        weighted = rewrite_partitions(weighted, permutations.undo)
        blocks = blocks_of(weighted)
        fit = fit_matrices(weighted, blocks, rule, 0.0, run)
    measure = partial(measure_dependence, weighted, blocks, rule, fit, run.stream(*_DEPENDENCE))
    dependence = in_background(measure, run)
    return RatersFit(screening, permutations, weighted, blocks, fit, dependence, is_sparse(ratings))


def _ranked(answers: Answers, labels: Floats) -> LabelProbabilities:
    """With the classes in any order."""
    if answers.sparse:
        return LabelProbabilities(answers.candidates, labels[:, :-1])
    every = np.arange(labels.shape[1], dtype=np.int32)
    return LabelProbabilities(np.broadcast_to(every, labels.shape), labels)


def flags(ratings: PartitionedRatings, raters: RatersFit) -> list[FlaggedRater]:
    (codes, representative), inverted = (
        raters.screening.rater_map,
        set(raters.permutations.rater.tolist()),
    )
    found = []
    for rater, code in enumerate(codes.tolist()):
        name = ratings.raters[rater]
        if code == IGNORED:
            found.append(FlaggedRater(name, "constant"))
        elif (original := int(representative[code])) != rater:
            found.append(FlaggedRater(name, "copy", ratings.raters[original]))
        elif code in inverted:
            found.append(FlaggedRater(name, "inverted"))
    return found


def copy_warnings(flagged: list[FlaggedRater]) -> list[str]:
    groups: dict[Name, list[Name]] = {}
    for entry in flagged:
        if entry.copy_of is not None:
            groups.setdefault(entry.copy_of, [entry.copy_of]).append(entry.rater)
    if not groups:
        return []
    named = "; ".join(quoted(group, 8) for group in list(groups.values())[:10])
    more = "; and more, which the table of raters flags" if len(groups) > 10 else ""
    return [f"Raters who are copies of each other count once: {named}{more}."]
