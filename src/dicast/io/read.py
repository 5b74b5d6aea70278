"""Turns a table of ratings, and one of gold labels, into `Ratings`."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

import narwhals as nw
import numpy as np
import polars as pl

from dicast.errors import InputError, counted, quoted, require_choice
from dicast.io import columns, frames, spelling
from dicast.io.delimited import read_delimited
from dicast.io.table import Kind, Table, kind_of, restore
from dicast.numerics.arrays import Codes
from dicast.ratings import UNKNOWN, Name, Ratings

Repeats = Literal["dedupe", "keep", "first", "last"]
Warn = Callable[[str], None]


def read_ratings(
    source: Any, warn: Warn, classes: Sequence[Name] | None = None, repeats: Repeats | None = None
) -> Ratings:
    """Ratings from a path, a frame or an array. `classes`, if given, are all that may occur."""
    if repeats is not None:
        require_choice("repeats", repeats, get_args(Repeats))
    is_array = isinstance(source, np.ndarray | list | tuple)
    table = frames.read_array(source) if is_array else _open(source, columns.RATINGS)
    if is_array and (unrated := len(source) - table.columns["item"].n_unique()):
        warn(f"{counted(unrated, 'row')} of the array had no rating, and so got no label.")
    rows = _complete_rows(table, warn)
    item, items = spelling.code_ids(rows["item"])
    rater, raters = spelling.code_ids(rows["rater"])
    answer, class_names = _code_labels(table, rows, classes, warn)
    coded = pl.DataFrame({"item": item, "rater": rater, "answer": answer})
    kept = _settle_repeats(coded, repeats, lambda i, r: (items[i], raters[r]), warn)
    return Ratings.of(
        (kept["item"].to_numpy(), kept["rater"].to_numpy(), kept["answer"].to_numpy()),
        (restore(items, table.kinds["item"]), restore(raters, table.kinds["rater"]), class_names),
        appearance=coded["item"].unique(maintain_order=True).to_numpy().astype(np.int64),
    )


def read_with_gold(
    source: Any, gold: Any, warn: Warn, classes: Sequence[Name] | None, repeats: Repeats | None
) -> Ratings:
    """`read_ratings`, with the known labels `gold` unless that is None."""
    ratings = read_ratings(source, warn, classes, repeats)
    return ratings if gold is None else add_gold(ratings, gold, warn, closed=classes is not None)


def read_truth(ratings: Ratings, source: Any, warn: Warn) -> Codes:
    """The true class of the items that are not gold, for scoring. The `ratings` never see it.

    A class that no rater used gets a code past the last.
    """
    known = add_gold(ratings, source, warn, kind="truth")
    codes = {str(name): code for code, name in enumerate(ratings.classes)}
    recoded = np.array([codes.get(str(name), len(codes)) for name in known.classes], np.int32)
    scored = (known.gold != UNKNOWN) & (ratings.gold == UNKNOWN)
    if not scored.any():
        raise InputError("Every item with a truth is also gold, so none is left to score on.")
    return np.where(scored, recoded[known.gold], UNKNOWN)


def add_gold(
    ratings: Ratings, source: Any, warn: Warn, *, closed: bool = False, kind: str = "gold"
) -> Ratings:
    """`ratings` with the known labels in `source`, which may add classes unless `closed`."""
    keyed = isinstance(source, Mapping) or nw.dependencies.is_pandas_series(source)
    table = frames.read_mapping(source) if keyed else _open(source, columns.GOLD)
    rows = _complete_rows(table, warn)
    item = spelling.find_ids(rows["item"], ratings.items)
    if (item < 0).any():
        strangers = rows["item"].filter(item < 0).unique(maintain_order=True)
        fix = f"({quoted(strangers)}). Spell ids as the ratings do: {quoted(ratings.items, 3)}"
        if (item < 0).all():
            raise InputError(f"{table.source}: no {kind} item is among the rated ones {fix}")
        warn(f"Ignored {counted(len(strangers), f'{kind} item')} that nobody rated {fix}")
    rows, item = rows.filter(item >= 0), item[item >= 0]
    classes = [str(name) for name in ratings.classes]
    label = spelling.find_labels(rows["label"], classes)
    if (label < 0).any():
        if closed:
            raise _undeclared(table, rows, label, classes)
        added, _ = spelling.merge_labels(rows["label"].filter(label < 0))
        warn(
            f"The {kind} labels {quoted(added)} are classes that no rater used. Check the spelling."
        )
        spelled = kind_of(ratings.classes[0])
        ratings = _with_classes(ratings, added, spelled if spelled is table.kinds["label"] else str)
        label = spelling.find_labels(rows["label"], [str(name) for name in ratings.classes])
    gold = np.full(len(ratings.items), UNKNOWN, np.int32)
    gold[item] = label
    if (torn := gold[item] != label).any():
        raise InputError(
            f"{table.source} gives different {kind} labels to the same item "
            f"({quoted(rows['item'].filter(torn))}). Keep one row for each item."
        )
    return replace(ratings, gold=gold)


def _with_classes(ratings: Ratings, added: list[str], kind: Kind) -> Ratings:
    old = [str(name) for name in ratings.classes]
    new = spelling.in_order(old + added)
    answer = np.array([new.index(name) for name in old])[ratings.answer]
    names = (ratings.items, ratings.raters, restore(new, kind))
    return Ratings.of((ratings.item, ratings.rater, answer), names, appearance=ratings.appearance)


def _open(source: Any, roles: columns.Roles) -> Table:
    if isinstance(source, str | os.PathLike):
        return read_delimited(Path(source).expanduser(), roles)
    return frames.read_frame(source, roles)


def _complete_rows(table: Table, warn: Warn) -> pl.DataFrame:
    """The rows that have a label. Each of them must say what it labels."""
    blank = {role: pl.col(role).str.strip_chars().fill_null("") == "" for role in table.kinds}
    rows = table.columns.filter(~pl.all_horizontal(blank.values()))
    unlabelled, rows = rows.filter(blank["label"]), rows.filter(~blank["label"])
    if rows.is_empty():
        raise InputError(f"{table.source} has no row with a label. Check that it is the right one.")
    for role in table.kinds:
        if len(nameless := rows.filter(blank[role])["row"]):
            raise InputError(
                f"{table.source} has {counted(len(nameless), 'row')} with a label but no {role}, "
                f"the first at {table.place(nameless[0])}. Fill in the {role} or remove the row."
            )
    if len(unlabelled):
        warn(
            f"{table.source} has {counted(len(unlabelled), 'row')} without a label, the first at "
            f"{table.place(unlabelled['row'][0])}. Such rows are skipped."
        )
    return rows


def _code_labels(
    table: Table, rows: pl.DataFrame, declared: Sequence[Name] | None, warn: Warn
) -> tuple[Codes, list[Name]]:
    if declared is None:
        classes, merged = spelling.merge_labels(rows["label"])
        kind = table.kinds["label"]
        if len(classes) > 20 and len(classes) > 0.6 * len(rows):
            raise InputError(
                f"{table.source} has {len(classes):,} different labels in {len(rows):,} ratings, "
                f"such as {quoted(classes, 3)}. They look like free text or measurements. Group "
                "them into classes, or declare the classes if they are meant."
            )
        if merged:
            warn(
                "Labels that differ only in case, width, spaces or a full stop count as one class: "
                f"{'; '.join(quoted(group) for group in merged[:5])}. "
                "Declare the classes to keep them apart."
            )
    else:
        if isinstance(declared, str):
            raise InputError(f"classes must be a list, such as {declared.split(',')}.")
        texts, kind = frames.as_text(list(declared))
        classes = texts.fill_null("").to_list()
    answer = spelling.find_labels(rows["label"], classes)
    if (answer < 0).any():
        raise _undeclared(table, rows, answer, classes)
    return answer, restore(classes, kind)


def _undeclared(table: Table, rows: pl.DataFrame, codes: Codes, classes: list[str]) -> InputError:
    strangers = rows.filter(codes < 0)
    return InputError(
        f"{table.source} has labels that are not among the classes {quoted(classes, 10)}: "
        f"{quoted(strangers['label'].unique(maintain_order=True))}, the first at "
        f"{table.place(strangers['row'][0])}. Correct them, or fit with them declared as classes."
    )


def _settle_repeats(
    coded: pl.DataFrame,
    repeats: Repeats | None,
    names: Callable[[int, int], tuple[str, str]],
    warn: Warn,
) -> pl.DataFrame:
    """The ratings that count, where a rater rated an item more than once."""
    if repeats == "keep":
        return coded
    if repeats in ("first", "last"):
        return coded.unique(["item", "rater"], keep=repeats)
    distinct = coded.unique()
    if repeats is None:
        pair = pl.col("item").cast(pl.Int64) * 2**31 + pl.col("rater")
        same = coded.filter(coded.is_duplicated()) if len(distinct) < len(coded) else coded.clear()
        differing = distinct.filter(pair.is_duplicated())
        for found, what in ((same, "the same answer, which counts once"), (differing, _DIFFERING)):
            pairs = found.select("item", "rater").unique().sort("item", "rater")
            if len(pairs):
                item, rater = names(*pairs.row(0))
                warn(
                    f"In {counted(len(pairs), 'case')} a rater rated an item again with {what}: "
                    f"for one, {quoted([rater])} on {quoted([item])}. "
                    "The repeats option (dedupe, keep, first or last) decides this."
                )
    return distinct


_DIFFERING = "another answer, and all of those answers count"
