"""Reads rankings of several contestants, and breaks each into its pairs."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from dicast._io import columns
from dicast._io.exports import argilla
from dicast._io.exports.answers import Export, as_string, parsed
from dicast._io.layouts import long
from dicast._io.layouts.numbers import read_numbers
from dicast._io.options import Layout, listed, option
from dicast._io.tables import Batch, RawTable, is_blank
from dicast._utils import limits
from dicast._utils.errors import InputError, quoted

WHO = {
    "item": (*columns.RATINGS["item"][:2], "question prompt query", *columns.RATINGS["item"][2:]),
    "rater": columns.RATINGS["rater"],
}
_LISTED = {"label": ("ranking", "order ranked preference rank", *columns.RATINGS["label"])}
_BY_ROW = {
    "contestant": ("contestant", "candidate system model option player team response answer name"),
    "rank": ("rank", "place position ranking"),
}
_SCHEMA = {"row": pl.Int64, "ranking": pl.Int64, "contestant": pl.String, "rank": pl.Float64}


def who(raw: RawTable, layout: Layout, taken: list[int]) -> dict[str, list[int]]:
    """The columns of items and raters, where there are any. MT-Bench's turns are items apart."""
    rest = ["" if at in taken else name for at, name in enumerate(raw.header)]
    found = {role: places[:1] for role, places in columns.candidates(rest, WHO).items()}
    if "item" in found and "turn" in rest:
        found["item"].append(rest.index("turn"))
    asked = {role: name for role in WHO if (name := getattr(layout, role))}
    return found | {
        x: columns.require(raw.header, name, x, raw.source) for x, name in asked.items()
    }


def read_rankings(
    raw: RawTable, layout: Layout
) -> tuple[pl.DataFrame, dict[str, list[int]]] | None:
    """The pairs, with the columns of items and raters. None if the table holds no rankings."""
    if argilla.recognises(raw):
        return _pairs(_of_argilla(raw, layout), raw.source), {}
    by_row = columns.candidates(raw.header, _BY_ROW)
    if len(by_row) == len(_BY_ROW):
        taken = [places[0] for places in by_row.values()]
        ranks = raw.text(by_row["rank"][0])
        fix = "A rank is 1 for the best."
        rank = read_numbers(ranks, raw.source, lambda at: raw.place(raw.rows[at]), fix)
        ranked = {"row": raw.rows, "contestant": raw.text(by_row["contestant"][0]), "rank": rank}
        places = who(raw, layout, taken)
        frame = pl.DataFrame(ranked | {x: long.joined(raw, at)[0] for x, at in places.items()})
        frame = frame.with_columns(ranking=pl.col("row").min().over(*places) if places else 0)
        return _pairs(frame.fill_nan(None), raw.source), places
    found = columns.candidates(raw.header, _LISTED).get("label", [])
    taken = (
        columns.require(raw.header, layout.label, "label", raw.source) if layout.label else found
    )
    if not taken:
        return None
    entries = [(at, at, *x) for at, cell in enumerate(raw.values(taken[0])) for x in _entries(cell)]
    if not entries:
        return None
    frame, places = pl.DataFrame(entries, _SCHEMA, orient="row"), who(raw, layout, taken[:1])
    named = {role: long.joined(raw, at)[0].gather(frame["row"]) for role, at in places.items()}
    return _pairs(
        frame.with_columns(row=raw.rows.gather(frame["row"]), **named), raw.source
    ), places


def _entries(cell: Any) -> Iterator[tuple[str, float | None]]:
    """The contestants and their ranks in a list, in a list of objects, or in text as A > B = C."""
    cell = parsed(cell)
    if isinstance(cell, str) and (">" in cell or "," in cell):
        cell = [part.split("=") for part in cell.split(">")] if ">" in cell else listed(cell)
    for place, entry in enumerate(cell if isinstance(cell, list | tuple) else ()):
        if isinstance(entry, dict):
            rank = as_string(entry.get("rank"))
            yield as_string(entry.get("value")), float(rank) if rank.isdecimal() else None
        else:
            yield from (
                (as_string(x), place) for x in (entry if isinstance(entry, list) else [entry])
            )


def _of_argilla(raw: RawTable, layout: Layout) -> pl.DataFrame:
    """A ranking is known from a choice of several by its order, which a choice does not vary."""
    found: dict[str, list[tuple[Any, ...]]] = {}
    sets: dict[str, set[frozenset[str]]] = {}
    for row in Export(Batch([raw], raw.source), Layout()).rows():
        for question, value, user, status in argilla.responses_of(row):
            if isinstance(value, list) and value and status not in ("draft", "discarded"):
                item = row.text("id") or row.text("external_id")
                rows, entries = found.setdefault(question, []), list(_entries(value))
                rows += [(row.number, len(rows), *each, item, user) for each in entries]
                sets.setdefault(question, set()).add(frozenset(name for name, _ in entries))
    asked = layout.question or layout.label
    whole = [name for name, each in sets.items() if len(each) == 1 and len(next(iter(each))) > 1]
    chosen = [name for name in found if name == asked] if asked else whole
    if len(chosen) != 1:
        raise InputError(
            f"{raw.source} is an Argilla export in which it is not clear which question is a "
            f"ranking. Choose one with {option('question')}. Those with lists are: {quoted(found)}."
        )
    return pl.DataFrame(found[chosen[0]], _SCHEMA | dict.fromkeys(WHO, pl.String), orient="row")


def _pairs(ranked: pl.DataFrame, source: str) -> pl.DataFrame:
    """Without an item column, each ranking is an item."""
    ranked = ranked.filter(~is_blank(ranked["contestant"]), pl.col("rank").is_not_null())
    if len(twice := ranked.filter(ranked.select("ranking", "contestant").is_duplicated())):
        raise InputError(
            f"{source} has {quoted(twice['contestant'][:1])} twice in one ranking. Name the "
            f"columns that tell the rankings apart with {option('item')} and {option('rater')}."
        )
    sizes = ranked["ranking"].value_counts()["count"].cast(pl.Int64)
    if (sizes * sizes).sum() > limits.ROWS // 5:
        raise InputError(
            f"The rankings in {source} would make more than {limits.ROWS // 10:,} pairs. Keep only "
            "the first places of each."
        )
    if "item" not in ranked.columns:
        ranked = ranked.with_columns(item=pl.col("row").min().over("ranking").cast(pl.String))
    rivals = ranked.select("ranking", right="contestant", other="rank")
    pairs = ranked.rename({"contestant": "left"}).join(
        rivals, "ranking", maintain_order="left_right"
    )
    rank, other = pl.col("rank"), pl.col("other")
    pairs = pairs.filter((rank < other) | ((rank == other) & (pl.col("left") < pl.col("right"))))
    return pairs.with_columns(outcome=(rank < other).cast(pl.Int32)).drop(
        "ranking", "rank", "other"
    )
