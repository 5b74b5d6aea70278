"""Groups of items, such as the answers of one system, and what a fit estimates of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dicast._data.answers import Answers
from dicast._data.columns import UNKNOWN
from dicast._utils.arrays import Codes, Flags, Floats, Integers

_LEAST_QUESTIONS = 20  # a column with fewer values, each on many items, is a slice
_QUESTION, _MOST_EPOCHS = ("question", "question_id"), 10
_NEARLY_ALL = 0.9


class Grouping(NamedTuple):
    """Each item's group, and the question that it shares with items of other groups."""

    columns: Sequence[str]
    levels: Sequence[Sequence[str]]  # the values of each column
    level: Codes  # group x column
    group: Codes  # item
    question: Codes  # item; one that shares none has a code to itself
    paired_by: str | None  # the column that names the questions

    @classmethod
    def of(cls, answers: Answers) -> "Grouping | None":
        if not answers.grouped_by:
            return None
        attributes = answers.attribute_codes()
        levels, codes = zip(*(attributes.pop(name) for name in answers.grouped_by), strict=True)
        group = np.zeros(len(answers.items), np.int64)
        for values, code in zip(levels, codes, strict=True):
            _, first, group = np.unique(
                group * len(values) + code, return_index=True, return_inverse=True
            )
        shared = {name: code for name, (_, code) in attributes.items() if _pairs(name, code, group)}
        name = max(shared, key=lambda name: (name in _QUESTION, shared[name].max()), default=None)
        question = np.arange(len(group))
        if name is not None:
            question = np.where(
                shared[name] == UNKNOWN, shared[name].max() + 1 + question, shared[name]
            )
        level = np.column_stack(codes)[first]
        parts = level, group.astype(np.int32), question.astype(np.int32)
        return cls(answers.grouped_by, levels, *parts, name)

    @property
    def sizes(self) -> Integers:
        return np.bincount(self.group)

    def values(self, group: int) -> list[str]:
        return [levels[code] for levels, code in zip(self.levels, self.level[group], strict=True)]

    def name(self, group: int) -> str:
        return " / ".join(self.values(group))

    def terms(self) -> Codes:
        """Group x factor: the effects that add up to a group's. The last is its own.

        With several columns, groups that have a value in common also share an effect for it.
        """
        own = np.arange(len(self.level), dtype=np.int32)[:, None]
        if len(self.columns) == 1:
            return own
        first = np.cumsum([len(own), *map(len, self.levels[:-1])])
        return np.hstack([self.level + first, own]).astype(np.int32)


def _pairs(name: str, code: Codes, group: Integers) -> bool:
    """Whether a column looks like the id of a question that several groups answered.

    Most of its values must be in more than one group, and as often in each of those. A column
    that is named as a question, as a log's is, only needs to repeat.
    """
    known = code != UNKNOWN
    cells, items = np.unique(code[known] * (group.max() + 1) + group[known], return_counts=True)
    groups = np.bincount(cells // (group.max() + 1))
    usual = np.bincount(items).argmax() if len(items) else 0
    if name in _QUESTION and (usual <= _MOST_EPOCHS or len(groups) >= _LEAST_QUESTIONS):
        return bool(items.sum() > np.count_nonzero(groups))
    enough = usual == 1 or np.count_nonzero(groups) >= _LEAST_QUESTIONS
    balanced = np.count_nonzero(items == usual) >= _NEARLY_ALL * len(items)
    return bool(len(items) and enough and balanced and np.median(groups[groups > 0]) > 1)


class GroupEstimates(NamedTuple):
    """Each group's mean of each measure: a class's share, or the score."""

    mean: Floats  # group x measure, over the group's own items
    unchecked: Floats  # the standard deviation of that, which more gold would remove
    draws: np.ndarray  # group x measure x draw, over all items like the group's own


class RaterGroups(NamedTuple):
    """How raters do on the items of a group. Each array has a row for each such pair."""

    rater: Integers
    group: Integers
    ratings: Integers
    accuracy: Floats  # pair x (estimate, low, high); for scores it is the mean error
    measure: Integers  # the class that the rater leans to most there
    lean: Floats  # pair x (estimate, low, high): by how much more than the other raters do
    favours: Flags
