"""Finds what would make the plain reading of a table wrong: ids that are too short, and drafts."""

import re
from collections.abc import Sequence

import polars as pl

from dicast._io import columns
from dicast._io.options import Layout, option
from dicast._io.tables import RawTable, Table, Warn, is_blank
from dicast._utils.errors import InputError, counted, quoted

UNSENT = ("draft", "discarded")
_SAMPLED_ROWS = 1_000
# Columns that tell a rater's repeats of one item apart, or that belong to the answer.
_OF_A_RATING = (
    "rep repeat repetition replicate replication round run trial attempt try pass seed epoch "
    "sample session wave occasion reading read take iteration phase batch order index row week day "
    "month year period date time timestamp at temperature confidence note comment reason status"
)


def require_whole_ids(
    raw: RawTable, item: Sequence[int], rater: Sequence[int], spare: Sequence[int], layout: Layout
) -> None:
    """Refuse items that come several times for a rater, if further columns tell those apart."""
    spare = [at for at in spare if not _is_of_a_rating(raw.header[at]) and not raw.is_nested(at)]
    if layout.item or layout.keep.repeats or len(item) != 1 or not spare:
        return
    ids = raw.text(item[0])
    sampled = ids.is_in(ids.head(_SAMPLED_ROWS).implode()) & ~is_blank(ids)
    rows = pl.DataFrame({str(at): raw.text(at).filter(sampled) for at in (*item, *rater)})

    def count(*places: int) -> int:
        return rows.n_unique(list(map(str, places))) if len(rows) else 0

    if (pairs := count(*item, *rater)) >= 0.9 * len(rows):
        return
    parts: list[int] = []
    for at in spare:
        rows = rows.with_columns(raw.text(at).filter(sampled).alias(str(at)))
        # A part of an item's id is seen by several raters, or else comes with several items.
        shared = count(*item, at) if rater and count(*rater) > 1 else count(at)
        finer = count(*item, *rater, *parts, at)
        if finer > pairs and 1.5 * shared <= len(rows) and not is_blank(rows[str(at)]).any():
            parts, pairs = [*parts, at], finer
    if parts and pairs >= 0.98 * len(rows):
        own, others = raw.header[item[0]], [raw.header[at] for at in parts]
        whole = ",".join(raw.header[at] for at in sorted([*item, *parts]))
        raise InputError(
            f"{raw.source} has each {own!r} several times for one rater, with another "
            f"{quoted(others)} each time. If those are different items, give --item {whole!r} "
            f"(item= in Python). If they are repeats, give --item {own!r} or {option('repeats')}."
        )


def _is_of_a_rating(name: str) -> bool:
    if columns.is_called(name, " ".join(columns.RATINGS["rater"][:2])):
        return True
    return any(columns.is_called(word, _OF_A_RATING) for word in [name, *re.split(r"[\W_]+", name)])


def require_own_raters(table: Table, file: pl.Series) -> None:
    """Refuse files that each rate the same items, under a rater's name that goes with the item."""
    if not table.rater_column or columns.is_called(table.rater_column, "rater"):
        return
    rows = table.columns.select("item", "rater", file=file)
    rows = rows.filter(pl.col("item").is_in(rows["item"].head(_SAMPLED_ROWS).implode()))
    if not len(rows) or rows.n_unique(["file", "rater"]) == rows["file"].n_unique():
        return
    items = rows["item"].n_unique()
    if rows.n_unique(["item", "rater"]) == items and rows.n_unique() >= 1.5 * items:
        raise InputError(
            f"The files of {table.source} rate the same items, and each item has one and the same "
            f"{table.rater_column!r} in all. If each file is a rater, give --layout files "
            f"(layout= in Python). If they are repeats, name that column with {option('rater')}."
        )


def without_drafts(raw: RawTable, warn: Warn) -> RawTable:
    """Drop the rows whose status says that they were never submitted, as others were."""
    if "status" not in raw.header or raw.is_nested(at := raw.header.index("status")):
        return raw
    status = raw.text(at).fill_null("").str.to_lowercase()
    unsent = status.is_in(UNSENT)
    if not (unsent.any() and (status == "submitted").any()):
        return raw
    warn(
        f"{raw.source}: left out {counted(int(unsent.sum()), 'row')} whose 'status' is "
        f"{quoted(status.filter(unsent).unique().sort())}."
    )
    return raw.take((~unsent).arg_true().to_numpy())
