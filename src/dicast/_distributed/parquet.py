"""The workers' side of reading partitioned Parquet: each reads a group of files.

The ratings stay where they were read. Only a summary of each group goes to the client.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from dicast._data.columns import Name
from dicast._io import exports, formats
from dicast._io.coding import ratings
from dicast._io.coding.ratings import Blanks, without_blanks
from dicast._io.columns import ATTRIBUTE
from dicast._io.detect import interpret_table, with_named_groups
from dicast._io.formats import sources
from dicast._io.layouts.missing import without_missing
from dicast._io.matching import Distinct
from dicast._io.options import Layout
from dicast._io.tables import Batch, RawTable, Table
from dicast._utils.arrays import Codes
from dicast._utils.errors import InputError


class UnshardableError(Exception):
    """The files must be read together. The message says why, to follow "since"."""


class File(NamedTuple):
    """One file of the input."""

    path: Path
    source: str  # how messages name it
    name: str  # the rater's name, if the file holds one rater's ratings
    first_row: int


class Summary(NamedTuple):
    """All that the client learns of a group of files."""

    tables: list[tuple[Table, bool]]  # without rows, and whether each file is one rater's
    warnings: list[str]
    blanks: Blanks
    raters: pl.Series
    labels: pl.DataFrame  # each `label`, its first `row`, and the `times` that it occurs


class Content(NamedTuple):
    """The ratings in a group of files."""

    rows: pl.DataFrame  # all columns but the rater and the label
    rater: Codes  # each row's place among those of the summary
    label: Codes
    summary: Summary


def read_files(
    files: Sequence[File], layout: Layout, classes: Sequence[Name] | None, *, several: bool
) -> Content:
    """The task that reads a group of files. `several` says if the whole input has several."""
    warnings: list[str] = []
    tables, frames = [], []
    for file in files:
        raw = _raw_table(file, layout)
        table, is_one_rater = interpret_table(
            raw, file.name, layout, classes, warnings.append, several=several
        )
        if ratings.probability_classes(table):
            raise UnshardableError("the ratings have probabilities")
        table = with_named_groups(table, layout)
        frames.append(table.columns.with_columns(pl.col("row") + file.first_row))
        tables.append((table._replace(columns=pl.DataFrame(), place=str), is_one_rater))
    columns = without_missing(pl.concat(frames, how="diagonal"), layout)
    rows, blanks = without_blanks(table._replace(columns=columns))
    raters, labels = (Distinct.of(rows[role]) for role in ("rater", "label"))
    rows = rows.with_columns(pl.col("row").cast(pl.Int64))
    first = rows["row"].gather(pl.Series(labels.code, dtype=pl.Int32).arg_unique())
    counts = {"label": labels.texts, "row": first, "times": labels.counts()}
    summary = Summary(tables, warnings, blanks, raters.texts, pl.DataFrame(counts))
    kept = (x for x in rows.columns if x in ("item", "row", "text") or x.startswith(ATTRIBUTE))
    return Content(rows.select(kept), raters.code, labels.code, summary)


def _raw_table(file: File, layout: Layout) -> RawTable:
    if not file.path.exists():
        raise InputError(
            f"A worker cannot see {str(file.path)!r}. Put the ratings where every machine of the "
            "cluster has them under the same path."
        )
    document = sources.named(file.path)
    assert isinstance(document, sources.Document)
    try:
        raw, *others = formats.read(document._replace(source=file.source), layout)
    except formats.EmptyError:
        raise UnshardableError(f"{file.source} is empty") from None
    if others or not isinstance(raw, RawTable) or raw.unit != "row":
        raise UnshardableError(f"{file.source} is not Parquet")
    if exports.tool_for(Batch([raw], raw.source), layout):
        raise UnshardableError(f"{file.source} is a labelling tool's export")
    return raw


def coded(rater: Codes, answer: Codes, content: Content) -> pl.DataFrame:
    """The frame for `shuffle`, given the code of each of the summary's raters and labels."""
    return content.rows.with_columns(rater=rater[content.rater], answer=answer[content.label])
