"""Reads tables of numbers, and from those or from arrays, the features of items."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np
import polars as pl

from dicast._data.columns import Name
from dicast._io import columns, matching
from dicast._io.detect import read_raw_tables
from dicast._io.formats import frames, sources
from dicast._io.layouts.missing import MARKERS
from dicast._io.options import Layout
from dicast._io.tables import Kind, RawTable, Warn, as_text, is_blank
from dicast._utils.arrays import Floats, Integers
from dicast._utils.errors import InputError, counted, quoted

BOOKKEEPING = "id item index row partition fold split unnamed0"
"""Names of columns that measure nothing."""
_BOOLEANS = {"true": "1", "false": "0"}
_ITEM = {"item": columns.RATINGS["item"]}
_ANSWERS = f"{columns.TRUTH} label target"
_TOTAL = r"(?i)^(grand |sub ?)?(totals?|sum|mean|average|median)\W*(\(.*\))?$"
_LARGEST = 1e100  # squares must stay finite


@dataclass(frozen=True, eq=False)
class NumericTable:
    """A raw table of numbers. `rows` lists the rows that are not empty."""

    raw: RawTable
    rows: np.ndarray

    @classmethod
    def open(cls, source: Any, warn: Warn, encoding: str | None = None) -> Self:
        layout = Layout(encoding=encoding)
        batch = read_raw_tables(source, layout, lambda raw: len(raw) > 1, warn, rated=True)
        if len(batch.raw_tables) > 1:
            raise InputError(f"{batch.source} holds several tables. Name one of them.")
        (raw,) = batch.raw_tables
        numbered = raw.header == list(map(str, range(len(raw.header))))  # as pandas names them
        worded = any(_parse_numbers(pl.Series([name])).has_nulls() for name in raw.header)
        if not (numbered or worded):
            raise InputError(f"{raw.source} starts with numbers. Give its columns a header.")
        flat = flat_columns(raw)
        filled = np.full(len(raw), len(flat) < len(raw.header))
        for at in flat:
            if not filled.all():
                filled |= ~is_blank(raw.text(at)).to_numpy()
        if not len(rows := np.flatnonzero(filled)):
            raise InputError(f"{raw.source} has no rows. Check that it is the right one.")
        return cls(raw, rows)

    def text(self, at: int) -> pl.Series:
        return self.raw.text(at).gather(self.rows).str.strip_chars()

    def place(self, row: int) -> str:
        return self.raw.place(self.raw.rows[int(self.rows[row])])

    def floats(self, at: int) -> tuple[Floats, Integers]:
        """A column with NaN where there is no number, and the rows that hold words instead."""
        cells, none = self.raw.fetch(at), np.empty(0, np.int64)
        # Embeddings have millions of cells, which need not go by way of text.
        if isinstance(cells, list) and set(map(type, cells)) <= {float, type(None)}:
            return np.array(cells, np.float64)[self.rows], none
        text = self.text(at)
        if not (plain := text.cast(pl.Float64, strict=False)).null_count():
            return plain.to_numpy(), none
        numbers = _parse_numbers(text)
        return numbers.to_numpy(), np.flatnonzero((numbers.is_null() & _is_given(text)).to_numpy())

    def is_numeric(self, at: int) -> bool:
        return bool(2 * len(self.floats(at)[1]) <= _is_given(self.text(at)).sum())


def _is_given(text: pl.Series) -> pl.Series:
    return ~is_blank(text) & ~text.str.to_lowercase().is_in(list(MARKERS)).fill_null(False)


def flat_columns(raw: RawTable) -> list[int]:
    return [at for at in range(len(raw.header)) if not raw.is_nested(at)]


def _parse_numbers(text: pl.Series) -> pl.Series:
    """Null where there is no number. A comma is decimal only if it cannot separate thousands."""
    text = text.str.to_lowercase().replace(_BOOLEANS).str.replace("\u2212", "-", literal=True)
    commas = text.filter(text.str.contains(",", literal=True))
    if not commas.str.contains(r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$").all():
        text = text.str.replace(",", ".", literal=True)
    elif commas.str.contains(r"\.|,.*,").any():
        text = text.str.replace_all(",", "", literal=True)
    return text.cast(pl.Float64, strict=False)


class Features(NamedTuple):
    ids: pl.Series | None  # as text; None where the row's number is the id
    kind: Kind  # what the ids were
    values: Floats  # row x column, with a row of NaN for an item that has none
    columns: list[str] | None
    source: str


def read_features(
    source: Any,
    warn: Warn,
    item: str | None = None,
    wanted: Sequence[str] | None = None,
    encoding: str | None = None,
    rated: Sequence[Name] = (),
) -> Features:
    """Read a table keyed by item, a mapping, or an array whose row n is for the item n.

    `item` is the name of the ratings' item column. `wanted` are the columns of a stored fit.
    """
    found = _read(source, warn, encoding)
    if isinstance(found, NumericTable):
        found = _from_table(_without_totals(found, item, rated, warn), warn, item, wanted)
    absent = np.isnan(found.values).all(axis=1, keepdims=True)
    if absent.all():
        raise InputError(f"{found.source} holds no numbers. Check that it is the right one.")
    bad = ~(np.abs(found.values) < _LARGEST) & ~absent
    if bad.any():
        row, column = (int(place) for place in np.argwhere(bad)[0])
        value = found.values[row, column]
        raise InputError(
            f"{found.source} has {counted(int(bad.sum()), 'unusable value')}: the first is "
            f"{'missing' if np.isnan(value) else value}, for the item "
            f"{quoted([row if found.ids is None else found.ids[row]])} in the column "
            f"{quoted([found.columns[column] if found.columns else column])}. Fill such values "
            "in, drop their column, or leave the item's whole row empty."
        )
    return found


def _read(source: Any, warn: Warn, encoding: str | None) -> Features | NumericTable:
    if isinstance(source, Mapping):
        ids, kind = as_text(list(source))
        name = "The mapping of features"
        ids = _check_ids(ids, name)
        return Features(ids, kind, _matrix(list(source.values()), name), None, name)
    frame = nw.from_native(source, pass_through=True) if hasattr(source, "shape") else None
    if isinstance(source, list | tuple) and not sources.is_file(source):
        if not (source and isinstance(source[0], dict)):
            return _from_array(source, "The list of features")
        source = frames.read_record_list(list(source))
    elif frame is not None and not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return _from_array(source, "The array of features")
    elif sources.is_file(source) and not isinstance(source, list | tuple):
        document = sources.named(source)
        if isinstance(document, sources.Document):
            if (data := document.read()).startswith(b"\x93NUMPY"):
                return _from_array(_load(data, document.source), document.source)
            if isinstance(source, io.IOBase) or str(source) == "-":  # it can be read only once
                source = io.BytesIO(data)
    return NumericTable.open(source, warn, encoding)


def _load(data: bytes, source: str) -> np.ndarray:
    try:
        return np.asarray(np.load(io.BytesIO(data), allow_pickle=False))
    except (ValueError, EOFError, MemoryError, SyntaxError):
        raise InputError(
            f"{source} is damaged, or holds Python objects, which dicast does not load. Save an "
            "array of numbers, as with numpy.save(path, array.astype(float))."
        ) from None


def _from_array(array: Any, source: str) -> Features:
    dense = array.toarray() if hasattr(array, "toarray") else array
    return Features(None, int, _matrix(dense, source), None, source)


def _matrix(rows: Any, source: str) -> Floats:
    """A matrix from an array, or from a list with a vector, a number or None for each item."""
    if isinstance(rows, list | tuple):
        given = (row for row in rows if row is not None)
        shape = np.shape(np.array(next(given, 0), dtype=object))
        rows = [np.full(shape, np.nan) if row is None else row for row in rows]
    try:
        if (array := np.ma.asarray(rows)).dtype.kind not in "biufOU":  # JSON's numbers are text
            raise TypeError
        values: Floats = np.ma.filled(array.astype(np.float64), np.nan)
    except (TypeError, ValueError):
        raise InputError(
            f"{source} holds something other than numbers, or rows of different lengths. Give "
            "each item the same number of numbers."
        ) from None
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(
            f"{source} has the shape {values.shape}. It needs a row for each item and a column "
            "for each feature."
        )
    return values.reshape(len(values), -1)


def _without_totals(
    table: NumericTable, item: str | None, rated: Sequence[Name], warn: Warn
) -> NumericTable:
    """Drop rows such as "Total" at the top or the bottom, unless such an item was `rated`."""
    if not (key := _key_columns(table, item)):
        return table
    named = (ids := table.text(key[0])).str.contains(_TOTAL).fill_null(False).to_numpy()
    total = np.logical_and.accumulate(named) | np.logical_and.accumulate(named[::-1])[::-1]
    if total.any():
        total[total] = matching.find_ids(ids.filter(total), rated) < 0
    if not total.any() or total.all():
        return table
    warn(
        f"Skipped {quoted(ids.filter(total))} at {table.place(int(total.argmax()))} of "
        f"{table.raw.source}, which sums up the other rows and is no item."
    )
    return NumericTable(table.raw, table.rows[~total])


def _from_table(
    table: NumericTable, warn: Warn, item: str | None, wanted: Sequence[str] | None
) -> Features:
    raw, key = table.raw, _key_columns(table, item)
    source = raw.source if raw.parts else "The frame of features"
    ids: pl.Series | None = None
    kind: Kind = int
    if key:
        ids, kind = table.text(key[0]), raw.typed(key[0])[1]
    elif raw.index is None:
        raise InputError(
            f"{source} has no column of item ids among {quoted(raw.header)}. Add one named "
            "'item', with the ids that the ratings have."
        )
    elif list(raw.index) != list(range(len(raw))) or len(table.rows) < len(raw):
        ids, kind = as_text(raw.index)
        ids = ids.gather(table.rows)
    ids = None if ids is None else _check_ids(ids, source)
    names: list[str] = []
    blocks = []
    for at in _feature_columns(table, key, wanted, warn):
        name = raw.header[at]
        if raw.is_nested(at):
            cells = raw.values(at)
            block = _matrix([cells[row] for row in table.rows], f"{source}, in {name!r},")
            names += [f"{name}[{place}]" for place in range(block.shape[1])]
        else:
            block = _numbers(table, at, source)[:, None]
            names.append(name)
        blocks.append(block)
    if not blocks:
        what = "column of numbers" if wanted is None else f"column of the fit's ({quoted(wanted)})"
        raise InputError(f"{source} has no {what}, only {quoted(raw.header)}. Add the features.")
    if len(set(names)) < len(names):
        twice = (name for at, name in enumerate(names) if name in names[:at])
        raise InputError(f"{source} has two columns named {quoted(twice, 1)}. Rename one.")
    return Features(ids, kind, np.hstack(blocks), names, source)


def _key_columns(table: NumericTable, item: str | None) -> list[int]:
    """The id column: named as in the ratings or as is usual, or else an unnamed first column."""
    header = table.raw.header
    surest = columns.candidates(header, {"item": ["item"]}).get("item")
    named = surest or (item and columns.find(header, item))
    if found := named or columns.candidates(header, _ITEM).get("item"):
        return found[:1]
    if table.raw.is_nested(0):
        return []
    return (
        [0]
        if columns.name_letters(header[0]) in ("", "unnamed0") or not table.is_numeric(0)
        else []
    )


def _feature_columns(
    table: NumericTable, key: list[int], wanted: Sequence[str] | None, warn: Warn
) -> list[int]:
    header = table.raw.header
    places = [at for at, name in enumerate(header) if name and at not in key]
    if wanted is not None:
        stems = {*wanted, *(name.rpartition("[")[0] for name in wanted)}
        return [at for at in places if header[at] in stems]
    # An id or a row's number may give the class away, as a column of labels plainly does.
    left = [at for at in places if columns.is_called(header[at], f"{BOOKKEEPING} {_ANSWERS}")]
    if left:
        warn(
            f"Did not take {quoted(header[at] for at in left)} in {table.raw.source} for "
            "features. Rename such a column to use it."
        )
    return [at for at in places if at not in left]


def _numbers(table: NumericTable, at: int, source: str) -> Floats:
    values, words = table.floats(at)
    if len(words):
        raise InputError(
            f"{source} has text in the column {table.raw.header[at]!r}: "
            f"{quoted([table.text(at)[int(words[0])]])} at {table.place(int(words[0]))}. Features "
            "are numbers. Drop the column, or code it: docs/features.md shows how for texts."
        )
    return values


def _check_ids(ids: pl.Series, source: str) -> pl.Series:
    if blank := int(is_blank(ids).sum()):
        raise InputError(f"{source} has {counted(blank, 'row')} without an item. Fill in the id.")
    keys = ids.to_frame("id").select(matching.id_key(pl.col("id")))["id"]
    if len(twice := keys.filter(keys.is_duplicated()).unique(maintain_order=True)):
        raise InputError(
            f"{source} has several rows for {counted(len(twice), 'item')} ({quoted(twice)}). "
            "Keep one row for each item."
        )
    return ids
