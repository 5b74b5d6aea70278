"""Reads known labels: gold, which a fit takes as true, and a truth, which only scores it."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from dicast._data.answers import Answers
from dicast._data.columns import NO_RATINGS, UNKNOWN
from dicast._data.ratings import BaseRatings, Partitioned, Ratings
from dicast._io import matching
from dicast._io.coding.ratings import complete_rows, undeclared
from dicast._io.detect import read_label_table
from dicast._io.formats import frames
from dicast._io.layouts import tags
from dicast._io.options import Layout
from dicast._io.tables import Kind, Table, Warn, kind_of, restore
from dicast._utils.arrays import Codes, Flags
from dicast._utils.errors import InputError, counted, quoted


def known_labels(source: Any, layout: Layout, item_column: str | None, warn: Warn) -> Table:
    if isinstance(source, Table):
        return source
    if isinstance(source, Mapping) or nw.dependencies.is_pandas_series(source):
        cells = (
            {item: tags.as_cell(cell) for item, cell in source.items()} if layout.tags else source
        )
        table = frames.read_mapping(cells)
    else:
        table = read_label_table(source, layout, item_column, warn)
    if layout.tags is None or tags.is_by_tag(table, layout.keep.tags):
        return table
    return tags.with_tags(table, layout, None, warn)


def read_truth(ratings: BaseRatings, source: Any, warn: Warn, encoding: str | None = None) -> Codes:
    """The true class of the items that are not gold, for scoring. The `ratings` never see it.

    A class that no rater used gets a code past the last.
    """
    table = known_labels(source, Layout(encoding=encoding), None, warn)
    items = ratings.convert(Ratings, by_rating=NO_RATINGS)
    known = attach_gold(items.without_gold(), table, warn, kind="truth")
    codes = {str(name): code for code, name in enumerate(ratings.classes)}
    recoded = np.array([codes.get(str(name), len(codes)) for name in known.classes], np.int32)
    scored = (known.gold != UNKNOWN) & (ratings.gold == UNKNOWN)
    if not scored.any():
        raise InputError("Every item with a truth is also gold, so none is left to score on.")
    return np.where(scored, recoded[known.gold], UNKNOWN)


def attach_gold(
    ratings: Partitioned,
    source: Any,
    warn: Warn,
    *,
    closed: bool = False,
    selected: bool = False,
    kind: str = "gold",
) -> Partitioned:
    """`ratings` with the known labels in `source`, which may add classes unless `closed`.

    They replace earlier gold labels of the same items. `selected` gold is not a random sample.
    """
    table = known_labels(source, Layout(), None, warn)
    table = table._replace(columns=complete_rows(table, warn))
    rated, item = rated_rows(ratings, table, kind, warn)
    rows = table.columns.filter(rated)
    classes = [str(name) for name in ratings.classes]
    label = matching.find_labels(rows["label"], classes)
    if (label < 0).any():
        if closed:
            raise undeclared(table, rows, label, classes)
        added, _ = matching.merge_labels(rows["label"].filter(label < 0))
        matching.check_lengths(added, "label", table.source)
        warn(
            f"The {kind} labels {quoted(added)} are classes that no rater used. Check the spelling."
        )
        ratings = _with_classes(ratings, added, table.kinds["label"])
        label = matching.find_labels(rows["label"], [str(name) for name in ratings.classes])
    items, place = np.unique(item.astype(np.int64), return_inverse=True)
    gold = np.empty(len(items), np.int32)
    gold[place] = label
    refuse_conflicting(table, rows["item"], gold[place] != label, kind)
    return ratings.with_gold_labels(items, gold, np.full(len(items), selected))


def rated_rows(answers: Answers, table: Table, kind: str, warn: Warn) -> tuple[Flags, Codes]:
    """Which rows of known labels are for items that were rated, and the codes of those items."""
    ids = table.columns["item"]
    item = matching.find_ids(ids, answers.items)
    if (item < 0).any():
        unknown = ids.filter(item < 0).unique(maintain_order=True)
        fix = f"({quoted(unknown)}). Spell ids as the ratings do: {quoted(answers.items, 3)}"
        if (item < 0).all():
            raise InputError(f"{table.source}: no {kind} item is among the rated ones {fix}")
        warn(f"Ignored {counted(len(unknown), f'{kind} item')} that nobody rated {fix}")
    return item >= 0, item[item >= 0]


def refuse_conflicting(table: Table, ids: pl.Series, differs: Flags, kind: str = "gold") -> None:
    if differs.any():
        raise InputError(
            f"{table.source} gives different {kind} labels to the same item "
            f"({quoted(ids.filter(differs))}). Keep one row for each item."
        )


def _with_classes(ratings: Partitioned, added: list[str], kind: Kind) -> Partitioned:
    old = [str(name) for name in ratings.classes]
    new = matching.add_classes(old, added)
    code = np.array([new.index(name) for name in old], np.int32)
    same_kind = kind is kind_of(ratings.classes[0])
    return ratings.with_classes(restore(new, kind if same_kind else str), code)
