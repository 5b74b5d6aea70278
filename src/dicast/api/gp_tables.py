"""Reads the tables that the `gp` commands take: columns of numbers, and perhaps a target."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dicast.errors import InputError, quoted
from dicast.io import columns
from dicast.io.gaps import MARKERS
from dicast.io.gathering import gather
from dicast.io.layout import Layout
from dicast.io.sheet import Sheet, is_blank
from dicast.io.table import Warn
from dicast.numerics.arrays import Flags

_TARGET = {"target": ("y", "label", "target", "class grade outcome truth")}
_ID = "id item"
_BOOKKEEPING = f"{_ID} index row partition fold split unnamed0"
_SWITCHES = {"true": "1", "false": "0"}


class Table(NamedTuple):
    """A sheet without its empty rows."""

    sheet: Sheet
    rows: np.ndarray

    @classmethod
    def open(cls, source: Any, warn: Warn) -> "Table":
        batch = gather(source, Layout(), lambda sheet: len(sheet) > 1, warn, rated=True)
        if len(batch.sheets) > 1:
            raise InputError(f"{batch.source} holds several tables. Name one of them.")
        (sheet,) = batch.sheets
        if all(_is_number(name) for name in sheet.header) and sheet.header != _counting(sheet):
            raise InputError(f"{sheet.source} starts with numbers. Give its columns a header.")
        filled = [~is_blank(sheet.text(at)).to_numpy() for at in _flat(sheet)]
        if not len(rows := np.flatnonzero(np.any(filled, axis=0))):
            raise InputError(f"{sheet.source} has no rows. Check that it is the right one.")
        return cls(sheet, rows)

    def text(self, at: int) -> pl.Series:
        return self.sheet.text(at).gather(self.rows).str.strip_chars()

    def find(self, names: str, option: str) -> list[int]:
        if not (places := columns.find(self.sheet.header, names)):
            raise InputError(
                f"{self.sheet.source} has no column {names!r}, which {option} asks for. Its "
                f"columns are {quoted(filter(None, self.sheet.header), 30)}."
            )
        return places

    def target(self, name: str | None) -> int:
        named = columns.candidates(self.sheet.header, _TARGET).get("target", [])
        if len(places := named if name is None else self.find(name, "--target")) != 1:
            listed = quoted([self.sheet.header[at] for at in places] or self.sheet.header, 30)
            raise InputError(
                f"Which column of {self.sheet.source} is to be predicted? Choose among {listed} "
                "with --target."
            )
        return places[0]

    def inputs(self, names: str | None, target: int | None, warn: Warn) -> list[int]:
        """The named columns, or else all that hold numbers and are no bookkeeping."""
        sheet = self.sheet
        if names is not None:
            return [at for at in self.find(names, "--columns") if at != target]
        spare = [
            at
            for at in _flat(sheet)
            if at != target and sheet.header[at] and not is_blank(self.text(at)).all()
            if not columns.is_called(sheet.header[at], _BOOKKEEPING)
        ]
        numeric = [at for at in spare if self._is_numeric(at)]
        if not numeric:
            raise InputError(f"{sheet.source} has no column of numbers: {quoted(sheet.header)}.")
        if words := [sheet.header[at] for at in spare if at not in numeric]:
            warn(f"Left out {quoted(words)}, which hold no numbers. Code such columns to use them.")
        return numeric

    def numbers(self, places: list[int]) -> pl.DataFrame:
        found = {}
        for at in places:
            name, numbers = self.sheet.header[at], _parsed(self.text(at))
            if name in found:
                raise InputError(f"{self.sheet.source} has two columns named {name!r}. Rename one.")
            if len(bad := np.flatnonzero(~numbers.is_finite().fill_null(False).to_numpy())):
                cell, place = self.text(at)[int(bad[0])], self.sheet.rows[int(self.rows[bad[0]])]
                raise InputError(
                    f"{self.sheet.source} has {quoted([cell]) if cell else 'no value'} at "
                    f"{self.sheet.place(place)}, column {name!r}, where a number should be. Fill "
                    "it in, drop the row, or leave the column out with --columns."
                )
            found[name] = numbers
        return pl.DataFrame(found)

    def held_out(self) -> Flags:
        """The rows that a column `split` marks as other than "train"."""
        if self.sheet.has("split"):
            marks = self.text(self.find("split", "a split")[0]).str.to_lowercase().fill_null("")
            if (training := marks.str.starts_with("train")).any():
                return ~training.to_numpy()
        return np.zeros(len(self.rows), bool)

    def ids(self) -> pl.Series:
        """The column of ids, or else the rows' numbers from 1."""
        found = columns.candidates(self.sheet.header, {"id": _ID.split()})
        if found:
            return self.text(found["id"][0]).rename("item")
        return pl.int_range(1, len(self.rows) + 1, eager=True).rename("row")

    def _is_numeric(self, at: int) -> bool:
        text = self.text(at)
        given = text.filter(~is_blank(text) & ~text.str.to_lowercase().is_in(list(MARKERS)))
        return 2 * _parsed(given).null_count() <= len(given)


def _flat(sheet: Sheet) -> list[int]:
    return [at for at in range(len(sheet.header)) if not sheet.is_nested(at)]


def _counting(sheet: Sheet) -> list[str]:
    return list(map(str, range(len(sheet.header))))


def _is_number(text: str) -> bool:
    return _parsed(pl.Series([text])).null_count() == 0


def _parsed(text: pl.Series) -> pl.Series:
    """Null where it is no number. A comma is a decimal one only if it cannot part thousands."""
    text = text.str.to_lowercase().replace(_SWITCHES).str.replace("\u2212", "-", literal=True)
    commas = text.filter(text.str.contains(",", literal=True))
    if not commas.str.contains(r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$").all():
        text = text.str.replace(",", ".", literal=True)
    elif commas.str.contains(r"\.|,.*,").any():
        text = text.str.replace_all(",", "", literal=True)
    return text.cast(pl.Float64, strict=False)
