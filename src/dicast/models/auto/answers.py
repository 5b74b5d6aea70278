"""A partition's weighted ratings, in the form that the default model's loops take.

Arrays over an item's classes have one column for each *candidate*. Usually every class is one. With
very many classes the candidates are the item's few most voted, and one column for all the others,
so that no work grows with the number of classes.
"""

from typing import NamedTuple

import numpy as np

from dicast._data.columns import UNKNOWN
from dicast._data.posterior import FEW, MANY_CLASSES, LabelProbabilities
from dicast._data.ratings import BaseRatings, Ratings
from dicast._utils.arrays import Codes, Floats, Integers, Singles

_FLOOR = 1e-3  # added to a rater's probabilities before their logs are taken
_MOST_FOR_NUMPY = 750_000  # (items + ratings) x classes; about here Numba repays its loading


def is_sparse(ratings: BaseRatings) -> bool:
    """Whether a few candidates can stand for the classes. Grades and features bear on them all."""
    soft = isinstance(ratings, Ratings) and ratings.by_rating.probabilities is not None
    dense = soft or ratings.ordered or ratings.by_item.features is not None
    return len(ratings.classes) > MANY_CLASSES and not dense


def is_large(ratings: BaseRatings) -> bool:
    """Whether the work is worth compiling."""
    return (len(ratings.items) + len(ratings)) * len(ratings.classes) > _MOST_FOR_NUMPY


class Answers(NamedTuple):
    """The ratings of one partition. Item n's are those from `start[n]` up to `start[n + 1]`."""

    start: Integers
    item: Codes
    rater: Codes
    column: Codes  # of each rating's answer among its item's candidates
    weight: Floats
    margin: Floats  # rating: how far its probabilities favour its answer, or 0 if it is certain
    pattern: Floats  # rating x class: its logits, with the answer at 1 and the rest around 0
    candidates: Codes  # item x column: the class, but for the last column; empty if all are
    votes: Floats  # item x column: the summed weights
    selected: Codes  # item: the column of its selected gold label, or UNKNOWN
    compiled: bool  # whether to use the `loops`
    log_prior: Floats = np.empty((0, 0))  # item x class: what features add to the log odds, if any

    @classmethod
    def of(cls, sparse: bool, partition: Ratings, *, large: bool = False) -> "Answers":
        """`large` says that the whole of which this is a partition is."""
        items, _, classes = partition.shape
        rows, picked = partition.by_rating, partition.by_item.selected
        assert rows.weight is not None
        gold = np.where(False if picked is None else picked, partition.gold, np.int32(UNKNOWN))
        candidates = np.empty((items, FEW if sparse else 0), np.int32)
        if sparse:
            from dicast.models.auto.loops import most_voted

            most_voted(partition.start, rows.answer, gold, np.zeros(classes, np.int64), candidates)
        margin, pattern = _log_ratios(rows.probabilities, rows.answer)
        column = columns_of(candidates, rows.item, rows.answer)
        selected = columns_of(candidates, np.arange(items), gold)
        shell = np.empty((items, FEW + 1 if sparse else classes))
        found = cls(
            partition.start,
            rows.item,
            rows.rater,
            column,
            rows.weight,
            margin,
            pattern,
            candidates,
            shell,
            selected,
            large or sparse or is_large(partition),
        )
        return found._replace(votes=found.tally(rows.weight, rows.probabilities))

    @property
    def sparse(self) -> bool:
        return bool(self.candidates.shape[1])

    def tally(self, weights: Floats, spread: np.ndarray | None = None) -> Floats:
        """Item x column: the sum of one weight for each rating, in its answer's column.

        A `spread`, rating x class, says how much of the weight each class gets instead.
        """
        items, columns = self.votes.shape
        if spread is not None and len(spread):
            sums = [np.bincount(self.item, weights * p, items) for p in spread.T]
            return np.column_stack(sums).astype(np.float64)
        cell = self.item * np.int64(columns) + self.column
        return np.bincount(cell, weights, items * columns).reshape(items, columns).astype(float)

    def sums(self, target: np.ndarray, count: int, table: Floats, source: np.ndarray) -> Floats:
        """`count` rows. Each rating adds to its `target` its weighted `source` row of `table`."""
        if self.compiled:
            from dicast.models.auto.loops import add_rows

            add_rows(target, source, self.weight, table, out := np.zeros((count, table.shape[1])))
            return out
        target, source = target.astype(np.intp), source.astype(np.intp)
        sums = [np.bincount(target, self.weight * each[source], count) for each in table.T]
        return np.column_stack(sums).astype(np.float64, copy=False)

    def cells(self) -> Codes:
        """Each rating's place in a flattened array of rater x column."""
        return self.rater * np.int32(self.votes.shape[1]) + self.column

    def by_column(self, probabilities: Floats) -> Floats:
        """Class `probabilities`, a row for each item or one for all, in the candidates' columns."""
        if not self.sparse:
            return probabilities
        rows = np.broadcast_to(probabilities, (len(self.votes), probabilities.shape[1]))
        own = np.take_along_axis(rows, self.candidates, axis=1)
        return _with_rest(own)

    def of_labels(self, labels: LabelProbabilities, classes: int) -> Floats:
        """As `by_column`, without an array of items x classes."""
        if not self.sparse:
            return labels.dense(classes)
        items = np.arange(len(self.votes), dtype=np.int32)
        own = np.column_stack([labels.of_answers(items, x, classes) for x in self.candidates.T])
        return _with_rest(own)

    def by_class(self, values: Floats, classes: int) -> Floats:
        """Item x class from item x column. The last column is shared among the other classes."""
        if not self.sparse:
            return values
        dense = np.repeat(values[:, -1:] / (classes - FEW), classes, axis=1)
        np.put_along_axis(dense, self.candidates, values[:, :-1], axis=1)
        return dense

    def class_totals(self, values: Floats, classes: int) -> Floats:
        """The sum over the items of `by_class`, without its large array."""
        if not self.sparse:
            return np.asarray(np.einsum("nc->c", values))
        each = values[:, -1:] / (classes - FEW)
        own = np.bincount(self.candidates.ravel(), (values[:, :-1] - each).ravel(), classes)
        return np.asarray(own + each.sum())


def _log_ratios(probabilities: Singles | None, answer: Codes) -> tuple[Floats, Floats]:
    """The `margin` and `pattern` of each rating. They have no rows if nobody gave probabilities."""
    if probabilities is None:
        return np.empty(0), np.empty((0, 0))
    logs, rows = np.log(probabilities.astype(np.float64) + _FLOOR), np.arange(len(answer))
    others = (logs.sum(axis=1) - logs[rows, answer]) / max(logs.shape[1] - 1, 1)
    margin = np.maximum(logs[rows, answer] - others, 1e-9)
    hedged, certain = np.count_nonzero(probabilities, axis=1) > 1, np.eye(logs.shape[1])[answer]
    pattern = np.where(hedged[:, None], (logs - others[:, None]) / margin[:, None], certain)
    return margin * hedged, pattern


def _with_rest(own: Floats) -> Floats:
    """The candidates' probabilities, and a last column for all the other classes."""
    return np.column_stack([own, np.maximum(1 - own.sum(axis=1), 1e-300)])


def columns_of(candidates: Codes, item: np.ndarray, label: Codes) -> Codes:
    """The column of each `item`'s class `label` among its `candidates`. UNKNOWN stays as it is."""
    if not candidates.shape[1]:
        return label
    column = np.where(label == UNKNOWN, np.int32(UNKNOWN), np.int32(FEW))
    for index, classes in enumerate(candidates.T):
        column[classes[item] == label] = index
    return column
