"""Reads Parquet files, a column at a time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import polars as pl

from dicast import limits
from dicast.errors import InputError
from dicast.io.sheet import Cells, Sheet
from dicast.io.sources import Document


def read(data: bytes, document: Document) -> Sheet:
    with _errors(document.source):
        table = pl.scan_parquet(io.BytesIO(data))
        names, count = table.collect_schema().names(), table.select(pl.len()).collect().item()
    if count > limits.ROWS:
        raise InputError(
            f"{document.source} has {count:,} rows, past the limit of {limits.ROWS:,}. "
            "Fit a part of the items at a time."
        )

    @cache
    def fetch(at: int) -> Cells:
        with _errors(document.source):
            column = table.select(pl.nth(at)).collect().to_series()
            if column.dtype.is_integer() or column.dtype in (pl.String, pl.Categorical, pl.Enum):
                return column.cast(pl.String)
            if column.dtype == pl.Binary:
                return column.cast(pl.String)
            if column.dtype == pl.Float32:  # by way of text, or 0.1 would gain digits
                column = column.cast(pl.String).cast(pl.Float64)
            return column.to_list()

    header = ["" if name == "__index_level_0__" else name for name in names]  # pandas' index
    rows, parts = pl.int_range(1, count + 1, eager=True), (*document.parts[:-1], document.stem)
    return Sheet(header, fetch, rows, document.source, "row", parts)


@contextmanager
def _errors(source: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError):
        raise InputError(
            f"{source} is a Parquet file that is damaged or cut short. Write it again."
        ) from None
