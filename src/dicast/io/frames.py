"""Reads what is already in memory: data frames, arrays and mappings."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from dicast.errors import InputError
from dicast.io.columns import PROBABILITY, Roles, locate
from dicast.io.table import Kind, Table, kind_of
from dicast.ratings import Name


def read_frame(native: Any, roles: Roles) -> Table:
    """The columns of a pandas, Polars or other frame that narwhals knows."""
    source = "The data frame"
    if nw.dependencies.is_pandas_dataframe(native) and any(native.index.names):
        native = native.reset_index(drop=bool(set(native.index.names) & set(native.columns)))
    try:
        frame = nw.from_native(native, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError(f"{source} has two columns of the same name. Drop one.") from None
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            f"dicast cannot read a {type(native).__name__}. Pass the path of a CSV file, or a "
            f"pandas or Polars frame with the columns {', '.join(roles)}."
        )
    places = locate([str(name) for name in frame.columns], roles, source)
    values = {role: _values(frame[:, at]) for role, at in places.items()}
    table = _table({"label": [None] * len(frame), **values}, source)
    kinds = {role: table.kinds[role] for role in roles}
    classes = [role.removeprefix(PROBABILITY) for role in places if role not in roles]
    if classes and table.columns["label"].is_null().all():
        kinds["label"] = int if all(re.fullmatch("0|-?[1-9][0-9]*", c) for c in classes) else str
    return table._replace(kinds=kinds)


def read_array(array: Any, classes: Sequence[Name] | None) -> Table:
    """An items x raters array in which NaN, None or a mask means no rating.

    With a third axis it holds probabilities of the `classes`, which are otherwise numbered.
    """
    grid = array if isinstance(array, np.ndarray) else np.array(array, dtype=object)
    if grid.ndim == 3:
        return _read_probabilities(grid, range(grid.shape[2]) if classes is None else classes)
    if grid.ndim != 2:
        raise InputError(
            f"The array has the shape {grid.shape}. It needs a row for each item and a column for "
            "each rater, with NaN or None where there is no rating."
        )
    item, rater = np.nonzero(~np.ma.getmaskarray(grid))
    label = np.asarray(grid)[item, rater].tolist()
    given = [at for at, value in enumerate(label) if _plain(value) is not None]
    labels = [label[at] for at in given]
    return _table({"item": item[given], "rater": rater[given], "label": labels}, "The array")


def _read_probabilities(grid: np.ndarray, classes: Sequence[Name]) -> Table:
    names, kind = as_text(list(classes))
    if names.n_unique() != grid.shape[2] or len(names) != grid.shape[2]:
        raise InputError(
            f"The array has probabilities of {grid.shape[2]} classes, in its last axis. Declare "
            "that many different classes, or none."
        )
    try:
        values = np.ma.filled(np.ma.asarray(grid).astype(np.float64), np.nan)
    except (TypeError, ValueError):
        raise InputError("An items x raters x classes array must hold probabilities.") from None
    item, rater = np.nonzero(~np.isnan(values).all(axis=2))
    table = _table({"item": item, "rater": rater, "label": [None] * len(item)}, "The array")
    soft = map(pl.Series, (PROBABILITY + name for name in names), values[item, rater].T)
    return Table(
        table.columns.with_columns(soft),
        {**table.kinds, "label": kind},
        table.source,
        lambda row: f"item {item[row]}, rater {rater[row]}",
    )


def read_mapping(labels: Mapping[Any, Any]) -> Table:
    """Labels keyed by item, in a dictionary or a pandas series."""
    pairs = list(labels.items())
    values = {"item": [item for item, _ in pairs], "label": [label for _, label in pairs]}
    return _table(values, "The gold labels")


def _values(series: nw.Series[Any]) -> np.ndarray | list[Any]:
    missing = series.is_null().to_numpy()
    if not missing.any():
        return series.to_numpy() if series.dtype.is_integer() else series.to_list()
    return [None if gap else value for gap, value in zip(missing, series.to_list(), strict=True)]


def _table(values: Mapping[str, np.ndarray | list[Any]], source: str) -> Table:
    typed = {role: as_text(column) for role, column in values.items()}
    columns = pl.DataFrame({role: text for role, (text, _) in typed.items()})
    kinds = {role: kind for role, (_, kind) in typed.items()}
    return Table(columns.with_row_index("row"), kinds, source, lambda row: f"position {row}")


def as_text(values: np.ndarray | Sequence[Any]) -> tuple[pl.Series, Kind]:
    """The values as a file would spell them, and the type that they all had."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        return pl.Series(values).cast(pl.String), int
    if set(map(type, values)) <= {str}:
        texts, kinds = list[str | None](values), {str}
    else:
        plain = [_plain(value) for value in values]
        texts = [None if value is None else str(value) for value in plain]
        kinds = {kind_of(value) for value in plain if value is not None}  # type: ignore[misc]
    kind: Kind = float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else str
    try:
        text = pl.Series(texts, dtype=pl.String)
    except (UnicodeError, TypeError):
        text = None
    if text is None or text.str.contains("\0", literal=True).any():
        raise InputError("An id or a label holds a NUL or is not valid Unicode. Clean that text.")
    return text, kind


def _plain(value: Any) -> Name | None:
    """A built-in value, or None for a missing one. A column with gaps turns 1 into 1.0; undo it."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, list | set | dict | np.ndarray):
        raise InputError(f"A cell holds a {type(value).__name__}. Put one value in each cell.")
    return value if type(value) in (str, int, bool) else str(value)
