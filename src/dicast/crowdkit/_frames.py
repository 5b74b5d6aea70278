"""From crowd-kit's frames to `Ratings`, and from arrays back to its frames."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dicast._data.columns import UNKNOWN
from dicast._data.ratings import Ratings
from dicast._utils.arrays import Floats
from dicast._utils.errors import InputError, counted, quoted, warn
from dicast.models._base.weighted_vote import winners

COLUMNS = ["task", "worker", "label"]


@dataclass(frozen=True)
class CodedFrame:
    """A frame's ratings, and the values that their codes stand for."""

    ratings: Ratings
    rows: pd.DataFrame  # the codes, in the frame's order
    tasks: pd.Index
    workers: pd.Index
    labels: pd.Index

    @classmethod
    def of(
        cls, data: pd.DataFrame, true_labels: pd.Series | None = None, *, sort: Collection[str] = ()
    ) -> "CodedFrame":
        """Codes are in order of appearance, except in the columns named in `sort`.

        A true label that no worker gave becomes one more class.
        """
        data = complete_rows(data)
        codes, (tasks, workers, labels) = zip(
            *(factorized(data[name], sort=name in sort) for name in COLUMNS), strict=True
        )
        gold = np.full(len(tasks), UNKNOWN, np.int32)
        if true_labels is not None:
            given = by_id("true_labels", true_labels)
            position = tasks.get_indexer(given.index)
            if len(given) and len(tasks) and (position < 0).all():
                warn(
                    f"None of the tasks in true_labels ({quoted(given.index)}) is in the data, so "
                    "they are not used. Check that the ids have the same type in both."
                )
            # As objects, since pandas would not find True among ones and zeros.
            values = pd.Index(given.to_numpy(object)[position >= 0], dtype=object)
            if len(new := values[labels.astype(object).get_indexer(values) < 0].unique()):
                labels = labels.astype(object).append(new).infer_objects().rename("label")
            gold[position[position >= 0]] = labels.astype(object).get_indexer(values)
        ratings = Ratings.of(codes, (tasks.tolist(), workers.tolist(), labels.tolist()), gold)
        rows = pd.DataFrame(dict(zip(COLUMNS, codes, strict=True)))
        return cls(ratings, rows, tasks, workers, labels)

    def by_class(self, values: Floats, heading: str | None = "label") -> pd.DataFrame:
        return pd.DataFrame(values, self.tasks, self.labels.rename(heading))

    def best_labels(self, scores: Floats) -> pd.Series:
        """Each task's label. A tie goes to the first column."""
        if not len(scores):
            return pd.Series([], name="agg_label", dtype=object)
        chosen = self.labels.take(winners(scores, "first").argmax(axis=1))
        return pd.Series(chosen, self.tasks, name="agg_label")

    def by_worker(self, values: Floats, name: str = "skill") -> pd.Series:
        return pd.Series(values, self.workers, name=name, dtype=float)

    def answers_given(self) -> tuple[np.ndarray, np.ndarray]:
        """The codes of each pair of a worker and a label that occurs, in order of appearance."""
        pairs = self.rows[["worker", "label"]].drop_duplicates()
        return pairs["worker"].to_numpy(), pairs["label"].to_numpy()

    def errors(self, worker: np.ndarray, label: np.ndarray, values: Floats) -> pd.DataFrame:
        """crowd-kit's `errors_`: a row for each worker and answer, a column for each true label."""
        index = pd.MultiIndex.from_arrays([self.workers.take(worker), self.labels.take(label)])
        true = self.labels if self.labels.inferred_type == "string" else self.labels.astype(object)
        return pd.DataFrame(values, index, true.rename(None))


def complete_rows(data: pd.DataFrame, columns: list[str] = COLUMNS) -> pd.DataFrame:
    """The `columns`, without the rows in which one of them is missing."""
    named = f"{', '.join(columns[:-1])} and {columns[-1]}"
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            f"data must be a pandas frame with the columns {named}, not a "
            f"{type(data).__name__}. dicast.fit takes files, arrays and other frames."
        )
    if wrong := [name for name in columns if list(data.columns).count(name) != 1]:
        raise InputError(
            f"data needs exactly one column named {quoted(wrong)}, and has {quoted(data.columns)}. "
            f"Rename its columns to {named}."
        )
    complete = data[columns].dropna()
    if dropped := len(data) - len(complete):
        lacking = f"no {', no '.join(columns[:-1])} or no {columns[-1]}"
        warn(f"Left out {counted(dropped, 'row')} with {lacking}.")
    return complete


def by_id(name: str, values: Any) -> pd.Series:
    """The argument called `name` as a series with one entry for each id and no missing value."""
    if not isinstance(values, pd.Series | dict):
        raise InputError(f"{name} must be a pandas series, not a {type(values).__name__}.")
    series = pd.Series(values).dropna()
    if series.index.has_duplicates:
        series = series[~pd.MultiIndex.from_arrays([series.index, series]).duplicated()]
    if series.index.has_duplicates:
        twice = series.index[series.index.duplicated()].unique()
        raise InputError(f"{name} has differing values for {quoted(twice)}. Keep one for each.")
    return series


def numbers_for(ids: pd.Index, name: str, values: Any) -> Floats:
    """The argument `name`'s number for each of `ids`, or NaN where it has none."""
    series = by_id(name, values)
    numbers = pd.to_numeric(series, errors="coerce").to_numpy(float, na_value=np.nan)
    if not np.isfinite(numbers).all():
        wrong = series[~np.isfinite(numbers)]
        raise InputError(f"{name} must hold finite numbers, not {quoted(wrong)}.")
    return np.asarray(np.append(numbers, np.nan)[series.index.get_indexer(ids)])


def sort_axis(table: Any, axis: int = 0) -> Any:
    """A series or a frame, sorted by one of its axes."""
    codes, _ = factorized(table.axes[axis], sort=True)
    return table.take(np.argsort(codes), axis=axis)


def factorized(column: pd.Series | pd.Index, *, sort: bool) -> tuple[np.ndarray, pd.Index]:
    try:
        codes, values = pd.factorize(column, sort=sort)
    except TypeError:
        if sort:  # values that cannot be compared stay as they came
            return factorized(column, sort=False)
        raise InputError(
            f"The column {column.name} holds lists or other values that cannot be ids or labels. "
            "Give each row one number or one text."
        ) from None
    return codes, values.infer_objects().rename(column.name)
