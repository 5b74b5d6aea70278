"""Turns a `Table` into `Ratings`: codes for ids and labels, and probabilities."""

import ctypes
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import get_args

import numpy as np
import polars as pl

from dicast._data.answers import Answers
from dicast._data.columns import ItemColumns, Name, RaterColumns, RatingColumns
from dicast._data.ratings import BLOCK_SIZE, Ratings
from dicast._io import matching
from dicast._io.coding.attributes import item_texts, with_row_attributes
from dicast._io.coding.labels import require_classes
from dicast._io.coding.repeats import Repeated, resolve_repeats
from dicast._io.columns import PROBABILITY
from dicast._io.layouts.missing import ABSTENTION_HINT, warn_of_abstentions, warn_of_markers
from dicast._io.matching import Distinct
from dicast._io.options import Repeats
from dicast._io.tables import Kind, Table, Warn, as_text, is_blank, may_be_blank, restore
from dicast._utils import limits
from dicast._utils.arrays import Codes, Integers, Singles
from dicast._utils.errors import InputError, counted, quoted, require_choice
from dicast._utils.partitions import map_partitions, using_threads

Blanks = Mapping[str, tuple[int, int]]
"""For each role that some rows lack, how many do, and the first one's `row`."""

_ROUNDING = 0.005  # a sum of probabilities may be off by this for each class, and for two more


def code_ratings(
    table: Table, warn: Warn, classes: Sequence[Name] | None, repeats: Repeats | None
) -> Ratings:
    """Encode the table's rows. If `classes` are given, any other label is an error."""
    table, classes = with_likeliest(table), table.classes if table.tags else classes
    table = table._replace(columns=complete_rows(table, warn))
    ids, rater_ids, labels = distinct_columns(table, ("item", "rater", "label"))
    class_texts, kind = choose_classes(table, labels.texts, labels.counts(), classes, warn)
    answer = matching.find_labels(labels.texts, class_texts)[labels.code]
    if (answer < 0).any():
        raise undeclared(table, table.columns, answer, class_texts)
    class_names = restore(class_texts, kind)
    answers, item, rater = code_answers(table, ids, rater_ids, warn)
    del ids, rater_ids, labels
    check_size(table.source, len(answers.items), len(class_names))
    soft = soft_ratings(table, answer, [str(name) for name in class_names])
    time = table.columns["time"].to_numpy() if table.time_kind else None
    rows = RatingColumns(item, rater, answer, soft, time=time)
    kept, repeated = _resolved(answers, rows, repeats, warn)
    answers = replace(answers, by_rater=repeated.attach(answers.by_rater))
    del item, rater, answer, soft, time, rows
    release_memory(len(table.columns))
    return Ratings(
        **answers.fields(), by_rating=kept, classes=class_names, time_kind=table.time_kind
    )


def distinct_columns(table: Table, roles: Sequence[str]) -> Sequence[Distinct]:
    with using_threads(min(pl.thread_pool_size(), 1 + len(table.columns) // BLOCK_SIZE)):
        return map_partitions(Distinct.of, [table.columns[role] for role in roles])


def code_answers(
    table: Table, ids: Distinct, rater_ids: Distinct, warn: Warn
) -> tuple[Answers, Codes, Codes]:
    """The items and the raters of a table without blanks, and each row's item and rater."""
    item_codes, items = matching.code_distinct_ids(ids.texts)
    rater, raters = matching.code_raters(rater_ids, table.source, warn)
    item = item_codes[ids.code]
    if len(item_codes) > len(items):
        item_codes = pl.Series(item_codes).unique(maintain_order=True).to_numpy()
    by_item = ItemColumns.named(restore(items, table.kinds["item"]), item_codes)
    answers = Answers(
        by_item=replace(by_item, text=item_texts(table.columns, item, len(items))),
        by_rater=RaterColumns(restore(raters, table.kinds["rater"])),
    )
    return with_row_attributes(answers, table, item), item, rater


def counted_rows(
    answers: Answers, rows: RatingColumns, repeats: Repeats | None, warn: Warn
) -> RatingColumns:
    """The `rows` that count, sorted. Any repeats that the user has not ruled on get a warning."""
    return _resolved(answers, rows, repeats, warn)[0]


def _resolved(
    answers: Answers, rows: RatingColumns, repeats: Repeats | None, warn: Warn
) -> tuple[RatingColumns, Repeated]:
    if repeats is not None:
        require_choice("repeats", repeats, get_args(Repeats))
    shape = len(answers.items), len(answers.raters), int(rows.answer.max()) + 1
    kept, repeated = resolve_repeats(rows, shape, repeats)
    repeated.warn(answers.items, answers.raters, warn)
    return kept, repeated


def check_size(source: str, items: int, classes: int) -> None:
    if classes > limits.CLASSES or items * classes > limits.LABEL_ENTRIES:
        raise InputError(
            f"{source} has {counted(items, 'item')} and {classes:,} classes. The limits are "
            f"{limits.CLASSES:,} classes and {limits.LABEL_ENTRIES:,} items x classes. Check that "
            "the right column is taken as the label, merge classes, or fit a part at a time."
        )


def complete_rows(table: Table, warn: Warn) -> pl.DataFrame:
    """The rows that have a label. It is an error if one of them lacks its item or rater."""
    rows, blanks = without_blanks(table)
    check_blanks(table.source, table.place, len(rows), blanks, warn)
    return rows


def without_blanks(table: Table) -> tuple[pl.DataFrame, Blanks]:
    """The rows that have a label, and the blanks among all rows that are not wholly empty."""
    if not any(may_be_blank(table.columns[role]) for role in table.kinds):
        return table.columns, {}
    blank = {role: is_blank(table.columns[role]) for role in table.kinds}
    empty = pl.select(pl.all_horizontal(*blank.values())).to_series()
    lacking = {
        role: table.columns["row"].filter(column & ~(empty if role == "label" else blank["label"]))
        for role, column in blank.items()
    }
    found = {role: (len(rows), rows[0]) for role, rows in lacking.items() if len(rows)}
    return table.columns.filter(~blank["label"]), found


def check_blanks(
    source: str, place: Callable[[int], str], labelled: int, blanks: Blanks, warn: Warn
) -> None:
    if not labelled:
        raise InputError(f"{source} has no row with a label. Check that it is the right one.")
    for role, (count, first) in blanks.items():
        if role != "label":
            raise InputError(
                f"{source} has {counted(count, 'row')} with a label but no {role}, "
                f"the first at {place(first)}. Fill in the {role} or remove the row."
            )
    if "label" in blanks:
        count, first = blanks["label"]
        warn(
            f"{source} has {counted(count, 'row')} without a label, the first at "
            f"{place(first)}. Such rows are skipped."
        )


def choose_classes(
    table: Table, labels: pl.Series, times: Integers, declared: Sequence[Name] | None, warn: Warn
) -> tuple[list[str], Kind]:
    """The classes and their type, from distinct `labels` and how many `times` each occurs."""
    if isinstance(declared, str):
        raise InputError(f"classes must be a list, such as {declared.split(',')}.")
    if declared is not None:
        texts, kind = as_text(list(declared))
        matching.check_lengths(texts.drop_nulls(), "class", "The list of classes")
        return texts.fill_null("").to_list(), kind
    named, count = (
        pl.Series([*probability_classes(table), *table.classes], dtype=pl.String),
        int(times.sum()),
    )
    classes, merged = matching.merge_labels(labels, times)
    own = (
        matching.find_labels(pl.Series(classes, dtype=pl.String), matching.merge_labels(named)[0])
        < 0
    )
    require_classes(table, list(compress(classes, own)), count, warn)
    if len(named):  # a class may have a column, and be nobody's likeliest
        unused = named.filter(matching.find_labels(named, classes) < 0)
        classes = matching.in_order(classes + matching.merge_labels(unused)[0])
    matching.check_lengths(classes, "label", table.source)
    warn_of_markers(classes, warn)
    warn_of_abstentions(labels, times, warn)
    if merged:
        warn(
            "Labels that differ only in case, width, spaces or a full stop count as one class: "
            f"{'; '.join(quoted(group) for group in merged[:5])}. "
            "Declare the classes to keep them apart."
        )
    return classes, table.kinds["label"]


def undeclared(table: Table, rows: pl.DataFrame, codes: Codes, classes: list[str]) -> InputError:
    unknown = rows.filter(codes < 0)
    hint = f" {ABSTENTION_HINT}" if unknown["label"].is_in(["-1", "-1.0"]).any() else ""
    return InputError(
        f"{table.source} has labels that are not among the classes {quoted(classes, 10)}: "
        f"{quoted(unknown['label'].unique(maintain_order=True))}, the first at "
        f"{table.place(unknown['row'][0])}. Correct them, or fit with them declared as classes."
        + hint
    )


def probability_classes(table: Table) -> list[str]:
    """The classes that have a column of probabilities, such as `p_cat`."""
    names = table.columns.columns
    return [name.removeprefix(PROBABILITY) for name in names if name.startswith(PROBABILITY)]


def with_likeliest(table: Table) -> Table:
    """The table with its probabilities as numbers, and their likeliest class as the label.

    Columns that only look like probabilities, and name none of the labels, are dropped.
    """
    classes, rows = probability_classes(table), table.columns
    if not classes:
        return table
    names = [PROBABILITY + name for name in classes]
    labels = rows["label"].fill_null("").str.strip_chars()
    given = matching.find_labels(labels, classes)
    if (labels != "").any() and (given < 0).all():
        return table._replace(columns=rows.drop(names))
    values = np.column_stack([_probability_column(table, name) for name in names])
    soft, values = ~np.isnan(values).all(axis=1), np.nan_to_num(values, posinf=2, neginf=-1)
    total = values.sum(axis=1)
    wrong = soft & ((values < 0).any(axis=1) | (abs(total - 1) > _ROUNDING * (2 + len(classes))))
    if wrong.any():
        first = int(wrong.argmax())
        raise InputError(
            f"{table.source} has probabilities that are negative or do not sum to one, the first "
            f"at {table.place(rows['row'][first])}, where they sum to {total[first]:.3g}. Give "
            "every class a column, and turn percentages, scores or logits into probabilities."
        )
    values[soft] /= total[soft, None]
    # A label breaks a tie, and is otherwise overruled.
    likeliest = (values + 1e-9 * (given[:, None] == np.arange(len(classes)))).argmax(axis=1)
    class_texts = list(classes)  # as the labels write them, where there are any
    for code in np.unique(given[given >= 0]):
        class_texts[code] = matching.merge_labels(labels.filter(given == code))[0][0]
    label = pl.Series("label", class_texts).gather(likeliest)
    label = label.zip_with(pl.Series(soft), rows["label"])
    return table._replace(columns=rows.with_columns(label, *map(pl.Series, names, values.T)))


def _probability_column(table: Table, name: str) -> np.ndarray:
    """The column, with NaN where it is blank."""
    column = table.columns[name]
    if column.dtype != pl.String:
        return column.to_numpy()
    text = column.fill_null("").str.strip_chars().str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    blank = text.str.to_lowercase().is_in(["", "na", "n/a", "null", "none"])
    if len(bad := table.columns.filter(numbers.is_null() & ~blank)):
        raise InputError(
            f"{table.source} has {quoted(bad[name][:1])} at {table.place(bad['row'][0])}, where "
            f"the probability of {quoted([name.removeprefix(PROBABILITY)])} should be. Put a "
            "number from 0 to 1 there, or leave the row's probabilities blank."
        )
    return numbers.to_numpy()


def soft_ratings(table: Table, answer: Codes, classes: Sequence[str]) -> Singles | None:
    """The probabilities, as rows x classes. A row without any is certain of its `answer`."""
    if not (named := probability_classes(table)):
        return None
    codes = matching.find_labels(pl.Series(named), classes)
    if (codes < 0).any():
        raise InputError(
            f"{table.source} has probabilities for {quoted(np.array(named)[codes < 0])}, which "
            f"are not among the classes {quoted(classes, 10)}. Rename or drop those columns."
        )
    soft = np.zeros((len(answer), len(classes)), np.float32)
    for name, code in zip(named, codes, strict=True):
        soft[:, code] += table.columns[PROBABILITY + name].to_numpy()
    hard = np.flatnonzero(~soft.any(axis=1))
    soft[hard, answer[hard]] = 1.0
    return soft


def release_memory(ratings: int) -> None:
    """Return freed memory to the system after work on many `ratings`, which glibc would keep."""
    if ratings > BLOCK_SIZE and sys.platform == "linux":
        trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        if trim is not None:
            trim(0)
