"""The workers' side of reading partitioned Parquet: each reads a group of files.

The ratings stay where they were read. Only a summary of each group, and one list of the items'
names, go to the client.
"""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from dicast._data.columns import Name
from dicast._distributed.tasks import Cluster, Future
from dicast._io import exports, formats, matching
from dicast._io.coding import ratings
from dicast._io.coding.attributes import item_texts
from dicast._io.coding.ratings import Blanks, without_blanks
from dicast._io.detect import interpret_table
from dicast._io.formats import sources
from dicast._io.layouts.missing import without_missing
from dicast._io.matching import Distinct
from dicast._io.options import Layout
from dicast._io.tables import Batch, RawTable, Table, is_blank
from dicast._utils.arrays import Codes, Integers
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
    """The ratings in a group of files, as the distinct texts of each column and their codes."""

    items: Distinct
    raters: Distinct
    labels: Distinct
    texts: pl.DataFrame  # the first `text` of each `item` that has any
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
        frames.append(table.columns.with_columns(pl.col("row") + file.first_row))
        tables.append((table._replace(columns=pl.DataFrame(), place=str), is_one_rater))
    columns = without_missing(pl.concat(frames, how="diagonal"), layout)
    rows, blanks = without_blanks(table._replace(columns=columns))
    items, raters, labels = (Distinct.of(rows[role]) for role in ("item", "rater", "label"))
    first = rows["row"].gather(pl.Series(labels.code, dtype=pl.Int32).arg_unique())
    counts = {"label": labels.texts, "row": first.cast(pl.Int64), "times": labels.counts()}
    texts = pl.DataFrame(schema={"item": pl.String, "text": pl.String})
    if "text" in rows.columns:
        texts = _first_of_each(rows.select("item", "text").filter(~is_blank(rows["text"])))
    summary = Summary(tables, warnings, blanks, raters.texts, pl.DataFrame(counts))
    return Content(items, raters, labels, texts, summary)


def _first_of_each(*frames: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(frames).unique("item", keep="first", maintain_order=True)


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


class Lookup(NamedTuple):
    """The code of each spelling of a name."""

    texts: pl.Series
    codes: Codes

    def of(self, texts: pl.Series) -> Codes:
        known = pl.DataFrame({"text": self.texts, "code": self.codes})
        found = texts.to_frame("text").join(known, "text", "left", maintain_order="left")
        return found["code"].to_numpy()


class Items(NamedTuple):
    """The items' names, the order in which they first appear, and their texts."""

    names: list[str]
    appearance: Integers
    texts: list[str] | None


class _Names(NamedTuple):
    items: pl.DataFrame
    texts: pl.DataFrame


class _Coded(NamedTuple):
    items: Items
    lookup: Lookup


def code_items(cluster: Cluster, contents: Sequence[Future]) -> tuple[Items, Future]:
    """Code the items of all groups. Return them and their `Lookup`, which stays on the cluster."""
    found = cluster.submit("names", [(_names_of, [content]) for content in contents])
    found = cluster.reduce_tree("names", _merge_names, found, to_one=True)
    coded = cluster.submit("names", [(_assign_codes, found)])
    items, lookup = cluster.submit("names", [(attrgetter(name), coded) for name in _Coded._fields])
    return cluster.fetch([items])[0], lookup


def _names_of(content: Content) -> _Names:
    return _Names(content.items.texts.to_frame("item"), content.texts)


def _merge_names(*groups: _Names) -> _Names:
    return _Names._make(_first_of_each(*frames) for frames in zip(*groups, strict=True))


def _assign_codes(found: _Names) -> _Coded:
    codes, names = matching.code_distinct_ids(found.items["item"])
    lookup = Lookup(found.items["item"], codes)
    appearance = pl.Series(codes).unique(maintain_order=True).to_numpy().astype(np.int64)
    texts = item_texts(found.texts, lookup.of(found.texts["item"]), len(names))
    return _Coded(Items(names, appearance, texts), lookup)
