"""Turns a `Table` of numbers into `Scores`, and attaches gold scores."""

import numpy as np

from dicast._data.columns import RatingColumns
from dicast._data.scores import ScoreColumns, Scores
from dicast._io.coding.gold import rated_rows, refuse_conflicting
from dicast._io.coding.ratings import code_answers, complete_rows, counted_rows, distinct_columns
from dicast._io.layouts.numbers import read_numbers
from dicast._io.options import Repeats, option
from dicast._io.tables import Table, Warn
from dicast._utils.arrays import Floats
from dicast._utils.errors import InputError, counted, quoted

_FIX = (
    f"Correct such cells, declare them with {option('missing')}, or choose another column with "
    f"{option('label')}. Answers that are classes are for 'dicast fit'."
)
_FAR = 20  # times the range of the middle 80% of the scores


def code_scores(table: Table, warn: Warn, repeats: Repeats | None) -> Scores:
    table, value = _numeric_rows(table, _FIX, warn)
    _warn_of_far_values(table, value, warn)
    ids, rater_ids = distinct_columns(table, ("item", "rater"))
    answers, item, rater = code_answers(table, ids, rater_ids, warn)
    values, code = np.unique(value, return_inverse=True)
    rows = counted_rows(answers, RatingColumns(item, rater, code.astype(np.int32)), repeats, warn)
    columns = ScoreColumns(rows.item, rows.rater, values[rows.answer])
    return Scores(**answers.fields(), by_score=columns)


def attach_gold_scores(scores: Scores, table: Table, warn: Warn) -> Scores:
    fix = f"Correct such cells, or choose another column with {option('gold_label')}."
    table, value = _numeric_rows(table, fix, warn)
    _warn_of_far_values(table, value, warn)
    rated, item = rated_rows(scores, table, "gold", warn)
    gold = scores.gold.copy()
    gold[item] = value[rated]
    refuse_conflicting(table, table.columns["item"].filter(rated), gold[item] != value[rated])
    return scores.with_item_columns(gold_score=gold)


def _numeric_rows(table: Table, fix: str, warn: Warn) -> tuple[Table, Floats]:
    """The rows that hold a number, and those numbers."""
    rows = complete_rows(table, warn)
    value = read_numbers(rows["label"], table.source, lambda at: table.place(rows["row"][at]), fix)
    if (missing := np.isnan(value)).all():
        raise InputError(
            f"{table.source} has no row with a number. Check that it is the right one."
        )
    if missing.any():
        skipped = rows.filter(missing)
        warn(
            f"{table.source} has {quoted(skipped['label'].unique(maintain_order=True))} in place "
            f"of a number in {counted(len(skipped), 'row')}, the first at "
            f"{table.place(skipped['row'][0])}. Such rows are skipped."
        )
    return table._replace(columns=rows.filter(~missing)), value[~missing]


def _warn_of_far_values(table: Table, value: Floats, warn: Warn) -> None:
    low, high = (np.quantile(value, at, method="nearest") for at in (0.1, 0.9))
    far = np.abs(value - (low + high) / 2) > _FAR * (high - low)
    if high > low and far.any():
        rows = table.columns.filter(far)
        warn(
            f"{table.source} has {counted(len(rows), 'number')} far from all the usual ones "
            f"({quoted(rows['label'].unique(maintain_order=True), 3)}), the first at "
            f"{table.place(rows['row'][0])}. If that is a slip or means no answer, remove it."
        )
