"""What the raters' update needs to know of the items.

Items with the same label and the same features form a group, and the ratings matter only through
how often each rater gave each answer to each group. Few groups occur, so this is small.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast.models.idbcc.state import NONE, Items, columns_of
from dicast.numerics.arrays import Codes, Flags, Floats, Integers, offsets
from dicast.numerics.compile import compiled
from dicast.ratings import Block


class Cells(NamedTuple):
    """Ratings tallied by rater, group and answer. A cell is one rater and one group."""

    label: Codes  # of each group
    membership: Flags  # group x feature
    start: Integers  # rater m's cells are start[m]:start[m + 1]
    group: Codes  # of each cell
    total: Integers  # ratings in each cell
    wrong: Integers  # mistakes in each cell
    mistake_start: Integers  # rater m's wrong answers are mistake_start[m]:mistake_start[m + 1]
    mistake_group: Codes
    mistake_answer: Codes
    mistake_total: Integers
    scale: Floats = np.empty(0)  # of the odds of a mistake in each cell, if features interact


class Counts(NamedTuple):
    cells: Cells
    serial: Integers  # of the features that the columns below and in `cells` stand for
    size: Integers  # how many items have each feature
    anchor: Integers  # one of those items, chosen uniformly, or NONE
    wait: Floats  # the least of one standard exponential for each of them; the anchor holds it
    evidence: float  # for the feature on trial, as `update_items` returns it
    labels: Floats  # for the label prior

    def take(self, which: Flags) -> "Counts":
        """The counts of some features only. Groups that then coincide may as well stay apart."""
        cells = self.cells._replace(membership=self.cells.membership.compress(which, axis=1))
        columns = (self.serial[which], self.size[which], self.anchor[which], self.wait[which])
        return Counts(cells, *columns, self.evidence, self.labels)


def count_block(
    block: Block, items: Items, evidence: float, labels: Floats, rng: Generator
) -> Counts:
    group, first = _group(items.labels, items.membership)
    once = np.empty(0, np.int64)
    entries = _Entries(block.rater_start, block.rated_item, group, block.rated_answer, once)
    classes = items.label_probabilities.shape[1]
    cells = _tally_cells(items.labels[first], items.membership[first], entries, classes)
    size, member = _choose_members(items.membership, rng.random(len(items.serial)))
    wait = np.where(size > 0, rng.standard_exponential(len(size)) / np.maximum(size, 1), np.inf)
    anchor = np.where(size > 0, block.first + member, NONE)
    return Counts(cells, items.serial, size, anchor, wait, evidence, labels)


def add_counts(parts: Sequence[Counts], classes: int) -> Counts:
    if len(parts) == 1:
        return parts[0]
    serial = np.unique(np.concatenate([part.serial for part in parts]))

    def stacked(field: str) -> np.ndarray:
        rows = [columns_of(getattr(part, field)[None], part.serial, serial) for part in parts]
        return np.concatenate(rows)

    size = stacked("size")
    wait = np.where(size > 0, stacked("wait"), np.inf)
    membership = [columns_of(part.cells.membership, part.serial, serial) for part in parts]
    return Counts(
        _add_cells([part.cells for part in parts], np.concatenate(membership), classes),
        serial,
        size.sum(axis=0),
        stacked("anchor")[wait.argmin(axis=0), np.arange(len(serial))],
        wait.min(axis=0),
        sum(part.evidence for part in parts),
        np.sum([part.labels for part in parts], axis=0),
    )


def _add_cells(parts: Sequence[Cells], membership: Flags, classes: int) -> Cells:
    labels = np.concatenate([part.label for part in parts])
    renumbered, first = _group(labels, membership)
    raters = np.arange(len(parts[0].start) - 1, dtype=np.int32)
    rows, base = [], 0
    for part in parts:
        # A mistake is entered once under its answer and taken once from the right answer's total.
        cell_rater = np.repeat(raters, np.diff(part.start))
        rater = np.repeat(raters, np.diff(part.mistake_start))
        group, wrong = base + part.group, base + part.mistake_group
        rows.append((cell_rater, group, part.label[part.group], part.total))
        rows.append((rater, wrong, part.mistake_answer, part.mistake_total))
        rows.append((rater, wrong, part.label[part.mistake_group], -part.mistake_total))
        base += len(part.label)
    rater, group, answer, total = (np.concatenate(column) for column in zip(*rows, strict=True))
    order = np.argsort(rater, kind="stable")
    start = offsets(rater, len(raters))
    entries = _Entries(start, group[order], renumbered, answer[order], total[order])
    return _tally_cells(labels[first], membership[first], entries, classes)


class _Entries(NamedTuple):
    """Answers sorted by rater. Entry i is for the group `group[source[i]]`."""

    start: Integers
    source: Codes
    group: Codes
    answer: Codes
    weight: Integers  # empty where every entry counts once


def _tally_cells(label: Codes, membership: Flags, entries: _Entries, classes: int) -> Cells:
    room, raters = len(entries.answer) + 1, len(entries.start)
    cells = Cells(
        label,
        membership,
        np.zeros(raters, np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.int64),
        np.empty(room, np.int64),
        np.zeros(raters, np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.int32),
        np.empty(room, np.int64),
    )
    _tally(entries, cells, np.zeros((len(label), classes), np.int64), np.zeros(len(label), bool))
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
def _tally(entries: _Entries, cells: Cells, table: Integers, met: Flags) -> None:
    """Fill `cells`. `table` and `met` are room for one rater, and are all zero between raters.

    Each candidate is written to the next free place, which moves on only if it is wanted. That
    avoids branches that no processor could predict.
    """
    used, wrong = 0, 0
    for rater in range(entries.start.size - 1):
        for row in range(entries.start[rater], entries.start[rater + 1]):
            group = entries.group[entries.source[row]]
            table[group, entries.answer[row]] += entries.weight[row] if entries.weight.size else 1
            cells.group[used] = group
            used += 1 - int(met[group])
            met[group] = True
        for cell in range(cells.start[rater], used):
            group, total = cells.group[cell], 0
            right = table[group, cells.label[group]]
            for answer in range(table.shape[1]):
                count = table[group, answer]
                cells.mistake_group[wrong], cells.mistake_answer[wrong] = group, answer
                cells.mistake_total[wrong] = count
                wrong += int(count > 0) * int(answer != cells.label[group])
                total += count
                table[group, answer] = 0
            cells.total[cell], cells.wrong[cell], met[group] = total, total - right, False
        cells.start[rater + 1], cells.mistake_start[rater + 1] = used, wrong


@compiled
def _group(labels: Codes, membership: Flags) -> tuple[Codes, Integers]:
    """Number the distinct rows of label and membership; also returns each one's first row."""
    rows, features = membership.shape
    group, first = np.empty(rows, np.int32), np.empty(rows, np.int64)
    groups = 0
    for row in range(rows):
        group[row] = labels[row]
        groups = max(groups, labels[row] + 1)
    # Each feature splits the groups so far in two. One pass more numbers them when there is none.
    for feature in range(max(features, 1)):
        split = np.empty(2 * groups, np.int32)
        for half in range(split.size):
            split[half] = NONE
        groups = 0
        for row in range(rows):
            half = 2 * group[row] + (int(membership[row, feature]) if features else 0)
            if split[half] == NONE:
                split[half], first[groups] = groups, row
                groups += 1
            group[row] = split[half]
    return group, first[:groups]


@compiled
def _choose_members(membership: Flags, uniform: Floats) -> tuple[Integers, Integers]:
    """Each feature's number of items, and the one at the given share of the way through them."""
    rows, features = membership.shape
    size, member = np.empty(features, np.int64), np.empty(features, np.int64)
    for feature in range(features):
        members = 0
        for row in range(rows):
            members += int(membership[row, feature])
        row, left = NONE, int(uniform[feature] * members) + min(members, 1)
        while left:
            row += 1
            left -= int(membership[row, feature])
        size[feature], member[feature] = members, row
    return size, member
