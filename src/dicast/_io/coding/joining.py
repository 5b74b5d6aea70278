"""Joins new ratings to those of a stored fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dicast._data.columns import UNKNOWN, ItemColumns, Name, RaterColumns, RatingColumns
from dicast._data.ratings import BaseRatings, Ratings
from dicast._io import matching
from dicast._io.coding.attributes import attribute_texts, with_attributes
from dicast._io.options import option
from dicast._io.tables import kind_of, restore
from dicast._utils.arrays import Codes, Integers
from dicast._utils.errors import InputError, quoted


class JointNames(NamedTuple):
    """The raters and classes of old and new ratings together, and each side's codes among them."""

    raters: list[Name]
    classes: list[Name]
    old_rater: Codes
    new_rater: Codes
    old_class: Codes
    new_class: Codes

    @classmethod
    def of(
        cls, old: BaseRatings, raters: Sequence[Name], classes: Sequence[Name], *, declared: bool
    ) -> "JointNames":
        """Given the new `raters` and `classes`."""
        (old_rater, new_rater), all_raters = _union(old.raters, raters)
        joint = list(classes) if declared else _classes(old.classes, classes)
        old_class, new_class = (_find(side, joint) for side in (old.classes, classes))
        if (old_class < 0).any():
            raise InputError(
                f"The classes leave out some of the stored fit's: {quoted(old.classes)}."
            )
        return cls(all_raters, joint, old_rater, new_rater, old_class, new_class)

    def by_rater(self, old: RaterColumns, new: RaterColumns, replaced: Codes) -> RaterColumns:
        """`replaced` has the raters of whom a new rating has replaced an old one."""
        both, keys = RaterColumns.concat([old, new]), np.append(self.old_rater, self.new_rater)
        found = replace(both.coalesce(keys), name=self.raters, **_repeats(both, keys, replaced))
        if (family := found.family) is None:
            return found
        # A family's code is that of one of its raters.
        family = np.where(family == UNKNOWN, np.arange(len(family)), self.old_rater[family])
        return replace(found, family=family.astype(np.int32))


def join(old: Ratings, new: Ratings, *, declared: bool) -> Ratings:
    """All the ratings, with every column of both. New items come first in the output.

    Where a rater rated an item in both, the new ratings replace the old. The classes are the new
    ones if they were `declared`, and otherwise the old ones with any others added.
    """
    if old.time_kind and new.time_kind and old.time_kind != new.time_kind:
        raise InputError(
            f"The stored fit's times are {old.time_kind}s, and the new ones are {new.time_kind}s. "
            f"Give {option('time')} a column of {old.time_kind}s, or leave it out."
        )
    (old_item, new_item), items = _union(old.items, new.items)
    names = JointNames.of(old, new.raters, new.classes, declared=declared)
    raters, classes, old_rater, new_rater, old_class, new_class = names
    width, soft = len(classes), any(s.by_rating.probabilities is not None for s in (old, new))
    old_rows = _recoded(old, old_item, old_rater, soft=soft).with_class_codes(old_class, width)
    new_rows = _recoded(new, new_item, new_rater, soft=soft).with_class_codes(new_class, width)
    old_cell, new_cell = (r.item * np.int64(len(raters)) + r.rater for r in (old_rows, new_rows))
    replaced = np.isin(old_cell, new_cell)
    by_rating = RatingColumns.concat([old_rows.take(~replaced), new_rows])

    earlier = replace(
        old.by_item,
        gold=np.append(old_class, UNKNOWN).astype(np.int32)[old.gold],
        position=len(new.items) + np.argsort(old.appearance),
        attribute=None,
    )
    later = replace(new.by_item, selected=np.zeros(len(new.items), bool), attribute=None)
    by_item = ItemColumns.concat([earlier, later]).coalesce(np.append(old_item, new_item))

    joined = replace(
        old,
        attributes=(),
        by_rating=by_rating.sorted((len(items), len(raters), width)),
        by_item=replace(by_item, name=items),
        by_rater=names.by_rater(old.by_rater, new.by_rater, old_rows.rater[replaced]),
        classes=classes,
        time_kind=old.time_kind or new.time_kind,
    )
    joined = with_attributes(joined, attribute_texts(old), old_item)
    return with_attributes(joined, attribute_texts(new), new_item)


def _repeats(both: RaterColumns, keys: Codes, overlapping: Codes) -> dict[str, Any]:
    """Each rater's repeats: the sum of the old and the new, which `keys` assign to the raters.

    The two may be the same pairs for the `overlapping` raters, so there only the larger counts.
    """
    if both.repeated is None or both.repeated_same is None:
        return {}
    order = np.lexsort((both.repeated, keys))
    largest = np.zeros(len(keys), bool)
    largest[order] = np.append(np.diff(keys[order]) != 0, True)
    counts = largest | ~np.isin(keys, overlapping)

    def total(pairs: Integers) -> Integers:
        return np.bincount(keys, pairs * counts).astype(np.int64)

    return {"repeated": total(both.repeated), "repeated_same": total(both.repeated_same)}


def _recoded(ratings: Ratings, item: Codes, rater: Codes, *, soft: bool) -> RatingColumns:
    """With new codes. If they are to be `soft`, a plain rating is certain of its answer."""
    rows = replace(ratings.by_rating, item=item[ratings.item], rater=rater[ratings.rater])
    if soft and rows.probabilities is None:
        certain = np.eye(len(ratings.classes), dtype=np.float32)[rows.answer]
        rows = replace(rows, probabilities=certain)
    return rows


def _union(old: Sequence[Name], new: Sequence[Name]) -> tuple[list[Codes], list[Name]]:
    codes, names = matching.code_ids(pl.Series([str(name) for name in (*old, *new)]))
    return np.split(codes, [len(old)]), _typed(names, old, new)


def _typed(names: list[str], old: Sequence[Name], new: Sequence[Name]) -> list[Name]:
    return restore(names, kind_of(old[0]) if kind_of(old[0]) is kind_of(new[0]) else str)


def _classes(old: Sequence[Name], new: Sequence[Name]) -> list[Name]:
    added = [str(name) for name, code in zip(new, _find(new, old), strict=True) if code < 0]
    return _typed(matching.add_classes(list(map(str, old)), added), old, new) if added else [*old]


def _find(names: Sequence[Name], classes: Sequence[Name]) -> Codes:
    return matching.find_labels(pl.Series(map(str, names)), [str(name) for name in classes])
