"""Reads tables of pairwise comparisons."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dicast._io import columns
from dicast._io.detect import read_raw_tables
from dicast._io.formats import frames
from dicast._io.layouts import long, sides
from dicast._io.layouts.missing import without_missing
from dicast._io.layouts.numbers import read_numbers
from dicast._io.options import Layout, listed, option
from dicast._io.pairs.rankings import read_rankings, who
from dicast._io.tables import Batch, Kind, RawTable, Table, Warn, is_blank
from dicast._utils.errors import InputError, quoted

CONTROL = "c:"
"""The role of a control is this and its name."""
_VERDICT = {
    "label": ("winner", columns.TRUTH, "label", "verdict preference preferred choice chosen better")
}
_ANY_VERDICT = {"label": (*_VERDICT["label"], *columns.RATINGS["label"], "outcome")}


class PairOptions(NamedTuple):
    """The arguments of `dicast.rank` that name columns, beside those of the layout."""

    left: str | None = None
    right: str | None = None
    control: Sequence[str] = ()


def read_pair_table(
    source: Any, layout: Layout, options: PairOptions, warn: Warn, *, rated: bool
) -> Table:
    """Verdicts if `rated`, and else gold, which need not name the contestants.

    The table has `left`, `right` and any `item` and `rater`. A row has the verdict's text as its
    `label`, or an `outcome` if the sides do not say how the contestants were shown.
    """
    if isinstance(source, list) and source and isinstance(source[0], dict):
        source = frames.read_record_list(source)
    batch = read_raw_tables(source, layout, lambda raw: len(raw.header) > 1, warn, rated=rated)
    found = [_read(raw, layout, options, rated=rated) for raw in batch.raw_tables]
    parts = [
        _placed(frame, batch, number, rated=rated) for number, (frame, _, _) in enumerate(found)
    ]
    rows = pl.concat(parts, how="diagonal")
    rows = without_missing(rows, layout) if "label" in rows.columns else rows
    kinds: dict[str, Kind] = {
        role: found[0][1].get(role, str)
        for role in ("item", "rater", "left")
        if role in rows.columns
    }
    return Table(
        rows, kinds, batch.source, batch.place, found[0][2] * bool(batch.raw_tables[0].parts)
    )


def _placed(frame: pl.DataFrame, batch: Batch, number: int, *, rated: bool) -> pl.DataFrame:
    """Of several files, one without a rater column is a rater."""
    if rated and len(batch.raw_tables) > 1 and "rater" not in frame.columns:
        frame = frame.with_columns(rater=pl.lit(batch.names[number]))
    return frame.with_columns(pl.col("row").cast(pl.Int64) + batch.first_row(number))


def _read(
    raw: RawTable, layout: Layout, options: PairOptions, *, rated: bool
) -> tuple[pl.DataFrame, dict[str, Kind], str]:
    both = _sides(raw, options, rated=rated)
    if both is None and rated:
        if (ranked := read_rankings(raw, layout)) is None:
            raise InputError(
                f"{raw.source} has no two columns of contestants, such as left and right, model_a "
                f"and model_b, or winner and loser, and no rankings. Choose among "
                f"{quoted(filter(None, raw.header), 30)} with {option('left')} and --right."
            )
        if options.control:
            raise InputError(f"{option('control')} needs a table of pairs, and not of rankings.")
        kinds = {role: long.joined(raw, at)[1] for role, at in ranked[1].items()}
        return ranked[0], kinds, f"rankings{''.join(', ' + x for x in _phrases(raw, ranked[1]))}"
    places = {} if both is None else {"left": [both[0]], "right": [both[1]]}
    verdict, used = _verdict(raw, layout, both, rated=rated)
    places |= who(raw, layout, [*(both or ()), *used])
    typed = {role: long.joined(raw, at) for role, at in places.items()}
    frame = pl.DataFrame({"row": raw.rows, **{role: text for role, (text, _) in typed.items()}})
    frame = frame.with_columns(verdict, *(_control(raw, name) for name in options.control))
    phrases = _phrases(raw, places | ({"verdict": used} if used else {}))
    phrases += ["each row an item of its own"] * ("item" not in places)
    return frame, {role: kind for role, (_, kind) in typed.items()}, f"pairs: {', '.join(phrases)}"


def _phrases(raw: RawTable, places: dict[str, list[int]]) -> list[str]:
    return [f"the {role} in {quoted(raw.header[x] for x in at)}" for role, at in places.items()]


def _sides(raw: RawTable, options: PairOptions, *, rated: bool) -> tuple[int, int] | None:
    if (options.left is None) != (options.right is None):
        raise InputError(f"Give both {option('left')} and {option('right')}, or neither.")
    if options.left and options.right and (rated or columns.find(raw.header, options.left)):
        (left,), (right,) = (
            columns.require(raw.header, name, role, raw.source)
            for role, name in (("left", options.left), ("right", options.right))
        )
        return left, right
    return sides.of_contestants(raw.header)


def _verdict(
    raw: RawTable, layout: Layout, both: tuple[int, int] | None, *, rated: bool
) -> tuple[pl.Series | pl.Expr, list[int]]:
    """The column `label` or `outcome`, and the columns that it was made of."""
    name = "label" if rated else "gold_label"
    if asked := getattr(layout, name):
        (at,) = columns.require(raw.header, asked, name, raw.source)
        return raw.text(at).alias("label"), [at]
    if both is not None and sides.LOSER in columns.name_letters(raw.header[both[1]]):
        return pl.lit(1, pl.Int32).alias("outcome"), []
    marks = [f"winner_{end}" for end in ("model_a", "model_b", "tie")]
    if raw.has(*marks):
        used = [columns.find(raw.header, mark)[0] for mark in marks]
        ones = [raw.text(at).str.strip_chars().is_in(["1", "1.0", "true", "True"]) for at in used]
        words = [
            pl.when(one).then(pl.lit(word))
            for one, word in zip(ones, ("left", "right", "tie"), strict=True)
        ]
        return pl.concat_str(words, separator=" and ", ignore_nulls=True).alias("label"), used
    # Among verdicts, a column of true ones would reach the fit.
    hidden = [
        at for at, x in enumerate(raw.header) if rated and columns.is_called(x, columns.TRUTH)
    ]
    rest = ["" if at in (*(both or ()), *hidden) else x for at, x in enumerate(raw.header)]
    found = columns.candidates(rest, _ANY_VERDICT).get("label", [])
    if len(found) != 1:
        raise InputError(
            f"{raw.source} has {'several columns' if found else 'no column'} that could say who "
            f"won. Choose among {quoted(filter(None, rest), 30)} with {option(name)}."
        )
    return raw.text(found[0]).alias("label"), found


def _control(raw: RawTable, name: str) -> pl.Series:
    """The left contestant's value less the right one's."""
    named = [columns.find(raw.header, each) for each in listed(name)]
    places = sides.of_name(raw.header, name) or (
        [at for each in named for at in each] if all(named) else ()
    )
    if len(places) not in (1, 2):
        raise InputError(
            f"{raw.source} has no columns such as {name + '_left'!r} and {name + '_right'!r}, "
            f"which {option('control')} asks for. Name two as A,B, or one that holds their "
            f"difference, among {quoted(filter(None, raw.header), 30)}."
        )
    values = []
    for at in places:
        source, text = f"The column {raw.header[at]!r} of {raw.source}", raw.text(at)
        values.append(
            read_numbers(text, source, lambda row: raw.place(raw.rows[row]), "Correct it.")
        )
        if (lacking := np.isnan(values[-1]) & ~is_blank(raw.text(0)).to_numpy()).any():
            place = raw.place(raw.rows[int(lacking.argmax())])
            raise InputError(f"{source} has no number at {place}. Fill it in, or remove the row.")
    return pl.Series(CONTROL + name, np.nan_to_num(values[0] - sum(values[1:])))
