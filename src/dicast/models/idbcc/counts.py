"""The sufficient statistics that the items pass to the raters' update.

Items with the same label and the same features form a group, and the ratings matter only through
how often each rater gave each answer to each group. Few groups occur, so this table is small.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.ratings import Block
from dicast._utils.arrays import Codes, Flags, Floats, Integers
from dicast._utils.compile import compiled, inner
from dicast.models.idbcc.state import NONE, Items, columns_of


class Cells(NamedTuple):
    """A sparse contingency table by rater, group and answer. A cell is one rater and one group."""

    label: Codes  # of each group
    membership: Flags  # group x feature
    start: Integers  # rater m's cells are start[m]:start[m + 1]
    group: Codes  # of each cell
    total: Codes  # ratings in each cell
    wrong: Codes  # mistakes in each cell
    mistake_start: Integers  # rater m's wrong answers are mistake_start[m]:mistake_start[m + 1]
    mistake_group: Codes
    mistake_answer: Codes
    mistake_total: Codes
    scale: Floats = np.empty(0)  # of the odds of a mistake in each cell, if features interact


def cells_of(block: Block, items: Items) -> tuple[Cells, Integers]:
    """Count a block's ratings. Also returns the number of items in each group."""
    group, first = group_rows(items.labels, items.membership)
    classes, raters = items.label_probabilities.shape[1], len(block.rater_start) - 1
    cells, scratch = _empty(
        items.labels[first], items.membership[first], raters, len(block.rater), classes
    )
    _count_ratings(block, group, cells, scratch)
    return _trimmed(cells), np.bincount(group, minlength=len(first))


def add_cells(parts: Sequence[Cells], membership: Flags, classes: int) -> Cells:
    labels = np.concatenate([part.label for part in parts])
    renumbered, first = group_rows(labels, membership)
    size = sum(len(part.group) + len(part.mistake_group) for part in parts)
    cells, scratch = _empty(
        labels[first], membership[first], len(parts[0].start) - 1, size, classes
    )
    groups = np.split(renumbered, np.cumsum([len(part.label) for part in parts[:-1]]))
    by_part = [
        (
            part.start,
            own[part.group],
            part.total,
            part.mistake_start,
            own[part.mistake_group],
            part.mistake_answer,
            part.mistake_total,
        )
        for part, own in zip(parts, groups, strict=True)
    ]
    start, group, total, mistake_start, *mistakes = zip(*by_part, strict=True)
    _merge_cells(
        _concatenated(start, group, total), _concatenated(mistake_start, *mistakes), cells, scratch
    )
    return _trimmed(cells)


def _concatenated(starts: Sequence[Integers], *columns: Sequence[Codes]) -> tuple[Integers, Codes]:
    """Part x rater: where their rows start; and all the parts' columns."""
    before = np.cumsum([0, *(start[-1] for start in starts[:-1])])
    joined = np.empty((len(columns), before[-1] + starts[-1][-1]), np.int32)
    for column, out in zip(columns, joined, strict=True):
        np.concatenate(column, out=out)
    return np.array(starts) + before[:, None], joined


class _Scratch(NamedTuple):
    """One rater's counts by group. They are all zero between raters."""

    total: Codes
    wrong: Codes
    mistakes: Codes  # group x answer


def _empty(
    label: Codes, membership: Flags, raters: int, size: int, classes: int
) -> tuple[Cells, _Scratch]:
    start, mistake_start = np.zeros((2, raters + 1), np.int64)
    group, total, wrong, *rest = (np.empty(size + 1, np.int32) for _ in range(6))
    cells = Cells(
        label, membership, start, group, total, wrong, mistake_start, rest[0], rest[1], rest[2]
    )
    total, wrong = np.zeros((2, len(label)), np.int32)
    return cells, _Scratch(total, wrong, np.zeros((len(label), classes), np.int32))


def _trimmed(cells: Cells) -> Cells:
    used, wrong = cells.start[-1], cells.mistake_start[-1]
    return cells._replace(
        group=cells.group[:used],
        total=cells.total[:used],
        wrong=cells.wrong[:used],
        mistake_group=cells.mistake_group[:wrong],
        mistake_answer=cells.mistake_answer[:wrong],
        mistake_total=cells.mistake_total[:wrong],
    )


@compiled
def _count_ratings(block: Block, group_of: Codes, cells: Cells, scratch: _Scratch) -> None:
    used = wrong = np.uint64(0)
    for rater in range(block.rater_start.size - 1):
        for row in range(
            np.uint64(block.rater_start[rater]), np.uint64(block.rater_start[rater + 1])
        ):
            group, answer = group_of[np.uint32(block.rated_item[row])], block.rated_answer[row]
            used = _add_ratings(cells, scratch, used, group, 1)
            wrong = _add_mistakes(
                cells, scratch, wrong, group, answer, int(answer != cells.label[np.uint32(group)])
            )
        _flush(cells, scratch, rater, used, wrong)


@compiled
def _merge_cells(
    ratings: tuple[Integers, Codes],
    mistakes: tuple[Integers, Codes],
    cells: Cells,
    scratch: _Scratch,
) -> None:
    used = wrong = np.uint64(0)
    for rater in range(cells.start.size - 1):
        for part in range(len(ratings[0])):
            start, rows = ratings
            for row in range(np.uint64(start[part, rater]), np.uint64(start[part, rater + 1])):
                used = _add_ratings(cells, scratch, used, rows[0, row], rows[1, row])
            start, rows = mistakes
            for row in range(np.uint64(start[part, rater]), np.uint64(start[part, rater + 1])):
                wrong = _add_mistakes(
                    cells, scratch, wrong, rows[0, row], rows[1, row], rows[2, row]
                )
        _flush(cells, scratch, rater, used, wrong)


# Each entry is written to the next free index, which advances only if it is new. That avoids
# branches that no processor could predict.


@inner
def _add_ratings(
    cells: Cells, scratch: _Scratch, index: np.uint64, group: int, count: int
) -> np.uint64:
    before = scratch.total[np.uint32(group)]
    cells.group[index], scratch.total[np.uint32(group)] = group, before + count
    return index + np.uint64(before == 0)


@inner
def _add_mistakes(
    cells: Cells, scratch: _Scratch, index: np.uint64, group: int, answer: int, count: int
) -> np.uint64:
    before = scratch.mistakes[np.uint32(group), np.uint32(answer)]
    cells.mistake_group[index], cells.mistake_answer[index] = group, answer
    scratch.mistakes[np.uint32(group), np.uint32(answer)] = before + count
    scratch.wrong[np.uint32(group)] += count
    return index + np.uint64((before == 0) & (count > 0))


@inner
def _flush(cells: Cells, scratch: _Scratch, rater: int, used: np.uint64, wrong: np.uint64) -> None:
    """Move the rater's counts from `scratch` to their cells."""
    for cell in range(np.uint64(cells.start[rater]), used):
        group = np.uint32(cells.group[cell])
        cells.total[cell], cells.wrong[cell] = scratch.total[group], scratch.wrong[group]
        scratch.total[group] = scratch.wrong[group] = 0
    for row in range(np.uint64(cells.mistake_start[rater]), wrong):
        at = np.uint32(cells.mistake_group[row]), np.uint32(cells.mistake_answer[row])
        cells.mistake_total[row], scratch.mistakes[at] = scratch.mistakes[at], 0
    cells.start[rater + 1], cells.mistake_start[rater + 1] = used, wrong


@compiled
def group_rows(labels: Codes, membership: Flags) -> tuple[Codes, Integers]:
    """Number the distinct rows of label and membership; also returns each one's first row."""
    rows, features = membership.shape
    group, first = np.empty(rows, np.int32), np.empty(rows, np.int64)
    groups = 0
    for row in range(rows):
        group[row] = labels[row]
        groups = max(groups, labels[row] + 1)
    # Refine the groups by six features at a time. With no features, one pass renumbers them.
    for begin in range(0, max(features, 1), 6):
        bits = min(features - begin, 6)
        split = np.empty(groups << bits, np.int32)
        for index in range(split.size):
            split[index] = NONE
        groups = 0
        for row in range(rows):
            key = np.int64(group[row])
            for bit in range(bits):
                key = 2 * key + int(membership[row, np.uint64(begin + bit)])
            if split[key] == NONE:
                split[key], first[groups] = groups, row
                groups += 1
            group[row] = split[key]
    return group, first[:groups]


_QUANTUM = 2.0**-20  # the evidence is rounded to this, so that its sum is the same in any order


class Counts(NamedTuple):
    cells: Cells
    serial: Integers  # of the features that the columns below and in `cells` stand for
    size: Integers  # how many items have each feature
    pinned: Integers  # one of those items, chosen uniformly, or NONE
    arrival: Floats  # the least of their exponential arrival times, which is the pinned item's
    evidence: float  # for the candidate feature, as `update_items` returns it
    labels: Floats  # for the label prior

    def take(self, which: Flags) -> "Counts":
        """The counts of some features only. Groups that then coincide may as well stay apart."""
        cells = self.cells._replace(membership=self.cells.membership.compress(which, axis=1))
        columns = (self.serial[which], self.size[which], self.pinned[which], self.arrival[which])
        return Counts(cells, *columns, self.evidence, self.labels)


def count_block(
    block: Block, items: Items, evidence: float, labels: Floats, rng: Generator
) -> Counts:
    cells, items_in_group = cells_of(block, items)
    size = items_in_group @ cells.membership
    member = _find_members(items.membership, (rng.random(len(size)) * size).astype(np.int64))
    arrival = np.where(size > 0, rng.standard_exponential(len(size)) / np.maximum(size, 1), np.inf)
    pinned = np.where(size > 0, block.first + member, NONE)
    return Counts(
        cells, items.serial, size, pinned, arrival, round(evidence / _QUANTUM) * _QUANTUM, labels
    )


def add_counts(parts: Sequence[Counts], classes: int) -> Counts:
    if len(parts) == 1:
        return parts[0]
    serial = np.unique(np.concatenate([part.serial for part in parts]))

    def stacked(field: str) -> np.ndarray:
        rows = [columns_of(getattr(part, field)[None], part.serial, serial) for part in parts]
        return np.concatenate(rows)

    size = stacked("size")
    arrival = np.where(size > 0, stacked("arrival"), np.inf)
    membership = [columns_of(part.cells.membership, part.serial, serial) for part in parts]
    return Counts(
        add_cells([part.cells for part in parts], np.concatenate(membership), classes),
        serial,
        size.sum(axis=0),
        stacked("pinned")[arrival.argmin(axis=0), np.arange(len(serial))],
        arrival.min(axis=0),
        sum(part.evidence for part in parts),
        np.sum([part.labels for part in parts], axis=0),
    )


@compiled
def _find_members(membership: Flags, rank: Integers) -> Integers:
    """For each feature, the item that has it after `rank` others, or else the last item."""
    member = np.empty(rank.size, np.int64)
    for feature in range(rank.size):
        left = rank[feature] + 1
        for row in range(len(membership)):
            member[feature] = row
            left -= int(membership[row, feature])
            if not left:
                break
    return member
