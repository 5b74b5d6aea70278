"""Turns a table of ratings into `Ratings`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np
import polars as pl

from dicast import limits
from dicast.errors import InputError, counted, quoted, require_choice
from dicast.io import probabilities, spelling
from dicast.io.gaps import warn_of_markers
from dicast.io.layout import Layout
from dicast.io.opening import open_ratings
from dicast.io.sheet import as_text, is_blank
from dicast.io.table import Table, Warn, restore
from dicast.numerics.arrays import Codes
from dicast.ratings import Name, Ratings

Repeats = Literal["dedupe", "keep", "first", "last"]

_TEXT_KEPT = 300  # characters of each item's text


def read_ratings(
    source: Any, warn: Warn, classes: Sequence[Name] | None = None, repeats: Repeats | None = None
) -> Ratings:
    """Ratings from files, a frame or an array, whose layout is detected."""
    return code_ratings(open_ratings(source, Layout(), classes, warn), warn, classes, repeats)


def code_ratings(
    table: Table, warn: Warn, classes: Sequence[Name] | None, repeats: Repeats | None
) -> Ratings:
    """`classes`, if given, are all that may occur."""
    if repeats is not None:
        require_choice("repeats", repeats, get_args(Repeats))
    table = probabilities.with_likeliest(table)
    rows = complete_rows(table, warn)
    item, items = spelling.code_ids(rows["item"])
    rater, raters = spelling.code_ids(rows["rater"])
    answer, class_names = _code_labels(table, rows, classes, warn)
    _check_size(table.source, len(items), len(class_names))
    coded = pl.DataFrame({"item": item, "rater": rater, "answer": answer})
    soft = probabilities.soft_ratings(
        table._replace(columns=rows), answer, [str(name) for name in class_names]
    )
    kept = _settle_repeats(
        coded.with_row_index("row"), repeats, lambda i, r: (items[i], raters[r]), warn
    )
    ratings = Ratings.of(
        (kept["item"].to_numpy(), kept["rater"].to_numpy(), kept["answer"].to_numpy()),
        (restore(items, table.kinds["item"]), restore(raters, table.kinds["rater"]), class_names),
        appearance=coded["item"].unique(maintain_order=True).to_numpy().astype(np.int64),
        soft=None if soft is None else soft[kept["row"].to_numpy()],
    )
    return replace(ratings, texts=_texts(rows, item, len(items)))


def _texts(rows: pl.DataFrame, item: Codes, items: int) -> list[str] | None:
    """The start of the first text that each item has."""
    if "text" not in rows.columns:
        return None
    given = pl.DataFrame({"item": item, "text": rows["text"]}).filter(~is_blank(rows["text"]))
    first = given.unique("item", keep="first")
    text = first["text"].str.strip_chars()
    cut = (text.str.head(_TEXT_KEPT - 3) + "...").zip_with(text.str.len_chars() > _TEXT_KEPT, text)
    return (
        pl.repeat("", items, eager=True).scatter(first["item"], cut).to_list() if len(cut) else None
    )


def _check_size(source: str, items: int, classes: int) -> None:
    if classes > limits.CLASSES or items * classes > limits.LABEL_ENTRIES:
        raise InputError(
            f"{source} has {counted(items, 'item')} and {classes:,} classes. The limits are "
            f"{limits.CLASSES:,} classes and {limits.LABEL_ENTRIES:,} items x classes. Check that "
            "the right column is taken as the label, merge classes, or fit a part at a time."
        )


def complete_rows(table: Table, warn: Warn) -> pl.DataFrame:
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
        named = pl.Series(probabilities.classes_of(table), dtype=pl.String)
        classes, merged = spelling.merge_labels(rows["label"])
        if len(named):  # a class may have a column, and be nobody's likeliest
            unused = named.filter(spelling.find_labels(named, classes) < 0)
            classes = spelling.in_order(classes + spelling.merge_labels(unused)[0])
        kind = table.kinds["label"]
        if len(classes) - len(named) > 20 and len(classes) > 0.6 * len(rows):
            raise InputError(
                f"{table.source} has {len(classes):,} different labels in {len(rows):,} ratings, "
                f"such as {quoted(classes, 3)}. They look like free text or measurements. Group "
                "them into classes, choose another label column, or declare the classes."
            )
        warn_of_markers(classes, warn)
        if merged:
            warn(
                "Labels that differ only in case, width, spaces or a full stop count as one class: "
                f"{'; '.join(quoted(group) for group in merged[:5])}. "
                "Declare the classes to keep them apart."
            )
    else:
        if isinstance(declared, str):
            raise InputError(f"classes must be a list, such as {declared.split(',')}.")
        texts, kind = as_text(list(declared))
        classes = texts.fill_null("").to_list()
    answer = spelling.find_labels(rows["label"], classes)
    if (answer < 0).any():
        raise undeclared(table, rows, answer, classes)
    return answer, restore(classes, kind)


def undeclared(table: Table, rows: pl.DataFrame, codes: Codes, classes: list[str]) -> InputError:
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
    distinct = coded.unique(["item", "rater", "answer"], keep="first")
    if repeats is None:
        pair = pl.col("item").cast(pl.Int64) * 2**31 + pl.col("rater")
        same = coded.clear()
        if len(distinct) < len(coded):
            same = coded.filter(coded.drop("row").is_duplicated())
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
