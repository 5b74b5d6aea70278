"""Reads cells as numbers, and finds the raters' columns in a wide table of scores."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from dicast._io.layouts.missing import MARKERS
from dicast._io.matching import Distinct
from dicast._io.options import option
from dicast._io.tables import RawTable
from dicast._utils import limits
from dicast._utils.arrays import Flags, Floats
from dicast._utils.errors import InputError, counted, quoted

_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_DECIMAL_COMMA = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$"
_MOSTLY, _SAMPLED_CELLS = 0.8, 2_000


def _parse(texts: pl.Series) -> tuple[Floats, Flags, Flags]:
    """Each text's value or NaN, whether it marks a missing value, and whether it is ambiguous.

    1,250 has a decimal comma if another cell shows one, and a separator of thousands if another
    cell has a decimal point or two such commas.
    """
    text = texts.fill_null("").str.normalize("NFKC").str.strip_chars().str.replace("\u2212", "-")
    grouped, comma = text.str.contains(_THOUSANDS), text.str.contains(_DECIMAL_COMMA)
    decimal = (comma & ~grouped).any()
    thousands = (text.str.contains(r"\d\.\d") | (grouped & ~comma)).any()
    pointed = text.str.replace(",", ".").zip_with(comma & ~(grouped & (not decimal)), text)
    plain = pointed.str.replace_all(",", "").zip_with(grouped, pointed)
    values = plain.cast(pl.Float64, strict=False).fill_null(np.nan).to_numpy()
    marker = text.str.to_lowercase().is_in([*MARKERS, ""]).to_numpy()
    return values, marker, (grouped & comma & (decimal == thousands)).to_numpy()


def read_numbers(texts: pl.Series, source: str, place: Callable[[int], str], fix: str) -> Floats:
    """The values, with NaN for a marker such as NA. `place` names a position among the `texts`."""
    distinct = Distinct.of(texts.fill_null(""))
    values, marker, ambiguous = _parse(distinct.texts)
    faults = (
        (~np.isfinite(values) & ~marker, "text where a number should be", fix),
        (
            np.abs(values) > limits.SCORE_SIZE,
            f"a number past the limit of {limits.SCORE_SIZE:g}",
            "Correct it, or use a larger unit.",
        ),
        (
            ambiguous,
            "a comma that may mark decimals or thousands",
            "Save the numbers with a decimal point and no separator of thousands.",
        ),
    )
    for wrong, fault, cure in faults:
        if wrong.any():
            rows = np.flatnonzero(wrong[distinct.code])
            raise InputError(
                f"{source} has {fault} in {counted(len(rows), 'cell')}: "
                f"{quoted(distinct.texts.filter(wrong), 3)}, the first at {place(int(rows[0]))}. "
                f"{cure}"
            )
    return np.where(marker, np.nan, values)[distinct.code]


def score_columns(raw: RawTable, eligible: Sequence[int], *, has_key: bool) -> list[int]:
    """Those of the `eligible` columns that hold numbers. They must be on one scale."""
    sampled = {}
    for at in eligible:
        if not raw.is_nested(at):
            text = raw.text(at).drop_nulls()
            values, marker, _ = _parse(text.gather_every(len(text) // _SAMPLED_CELLS + 1))
            if np.isfinite(values).sum() >= max(_MOSTLY * (~marker).sum(), 1):
                sampled[at] = values[np.isfinite(values)]
    if not has_key and 0 in sampled and len(sampled) > 2:
        first = sampled[0]
        if len(first) > 2 and (np.diff(first) > 0).all() and (first == first.round()).all():
            del sampled[0]  # it numbers the rows
    if len(sampled) < 2:
        return []
    low, middle, high = np.array([np.quantile(x, (0.05, 0.5, 0.95)) for x in sampled.values()]).T
    reach = 2 * max(np.quantile(high - low, 0.5, method="lower"), np.abs(middle).min() / 4, 1e-9)
    apart = np.abs(middle - np.quantile(middle, 0.5, method="lower")) > reach
    if apart.any() and min(map(len, sampled.values())) >= 5:
        raise InputError(
            f"{raw.source} has columns of numbers on different scales, so it is not clear which of "
            f"{quoted((raw.header[at] for at in sampled), 30)} are raters. Name them with "
            f"{option('raters')}."
        )
    return list(sampled)
