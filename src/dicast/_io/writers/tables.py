"""Writes tables as CSV, Parquet or Excel.

In CSV, text that a spreadsheet would run as a formula is escaped. The others keep it exactly.
"""

import io
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, get_args

import polars as pl

from dicast._io.tables import Warn
from dicast._io.writers.folder import Content, link_files
from dicast._utils.errors import require_choice

Format = Literal["csv", "parquet", "xlsx"]
FORMATS: tuple[Format, ...] = get_args(Format)

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767
_EXACT_IN_EXCEL = 10**15
# Apostrophes that were already there get one more, so that the reader can take exactly one off.
_FORMULA = r"^'*(?:\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^[+-](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"
_CELLS_AT_ONCE = 2**18


class ParquetParts(NamedTuple):
    """A table that may be too large for memory, as Parquet files of consecutive rows."""

    paths: Sequence[Path]
    height: int


AnyTable = pl.DataFrame | ParquetParts


def table_files(
    tables: Mapping[str, AnyTable | None], kind: Format, warn: Warn
) -> dict[str, Content | None]:
    """The content of each table's file, and None for its stale files in the other formats."""
    require_choice("format", kind, FORMATS)
    files: dict[str, Content | None] = {}
    for name, table in tables.items():
        files |= dict.fromkeys(f"{name}.{each}" for each in FORMATS)
        if table is None:
            continue
        if isinstance(table, ParquetParts):  # they are kept in any format
            files[f"{name}.parquet"] = partial(link_files, table.paths)
            if kind == "xlsx" and table.height <= _SHEET_ROWS:
                table = pl.concat(_parts(table))
        elif kind == "parquet":
            table.write_parquet(buffer := io.BytesIO())
            files[f"{name}.parquet"] = buffer.getvalue()
        if kind == "xlsx" and isinstance(table, pl.DataFrame) and _fits_a_sheet(table):
            files[f"{name}.xlsx"] = _workbook(name, table)
        elif kind != "parquet":
            files[f"{name}.csv"] = partial(write_csv, table)
            if kind == "xlsx":
                warn(f"The table {name} is too large for Excel, and is written as {name}.csv.")
    return files


def _fits_a_sheet(table: pl.DataFrame) -> bool:
    long = table.select(pl.col(pl.String).str.len_chars().gt(_CELL_LENGTH).any())
    fits = table.height <= _SHEET_ROWS and table.width <= _SHEET_COLUMNS
    return fits and not any(column.item() for column in long)


def _workbook(name: str, table: pl.DataFrame) -> bytes:
    import xlsxwriter

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet(name)
        sheet.freeze_panes(1, 0)
        for at, column in enumerate(table):
            sheet.write_string(0, at, column.name, book.add_format({"bold": True}))
            for row, value in enumerate(column, 1):
                # `write` would guess, and take some text for a formula or a link.
                if isinstance(value, str) or (type(value) is int and abs(value) >= _EXACT_IN_EXCEL):
                    sheet.write_string(row, at, str(value))
                elif value is not None:
                    sheet.write(row, at, value)
    return buffer.getvalue()


def to_csv(table: pl.DataFrame) -> str:
    """The table as CSV. Column names need no escaping, as dicast chooses how they begin."""
    return _escape_formulas(table).write_csv()


def write_csv(table: AnyTable, path: Path) -> None:
    with path.open("wb") as file:
        stream_csv(table, file)


def stream_csv(table: AnyTable, file: BinaryIO) -> None:
    """Write CSV in chunks. Python does the writing, since it reports a full disk clearly."""
    for number, frame in enumerate(_parts(table)):
        rows = _CELLS_AT_ONCE // frame.width + 1
        for first in range(0, max(len(frame), 1), rows):
            part = _escape_formulas(frame.slice(first, rows))
            part.write_csv(buffer := io.BytesIO(), include_header=not (number or first))
            file.write(buffer.getbuffer())


def _parts(table: AnyTable) -> Iterator[pl.DataFrame]:
    if isinstance(table, pl.DataFrame):
        return iter([table])
    return (pl.read_parquet(path.read_bytes()) for path in table.paths)


def _escape_formulas(table: pl.DataFrame) -> pl.DataFrame:
    with_booleans = table.with_columns(
        pl.col(pl.Boolean).replace_strict({True: "True", False: "False"}, return_dtype=pl.String)
    )
    text = pl.col(pl.String)
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    escaped = pl.when(risky).then(text.str.replace("^", "'")).otherwise(text).name.keep()
    return with_booleans.with_columns(escaped)
