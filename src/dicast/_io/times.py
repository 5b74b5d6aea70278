"""Reads the times of ratings: dates with or without a time of day, or numbers such as a week's."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date

import numpy as np
import polars as pl

from dicast._data.columns import TimeKind
from dicast._io.layouts.missing import MARKERS
from dicast._io.matching import Distinct
from dicast._io.options import Layout, option
from dicast._io.tables import Table
from dicast._utils.arrays import Floats
from dicast._utils.errors import InputError, quoted

_DAY = 86_400
_UNIX_SECONDS = 3e8, 5e9  # from 1979 to 2128
_EXCEL_DAYS, _EXCEL_1970 = (30_000, 60_000), 25_569
_NAMED_AS_DATE = re.compile(r"(?i)date|time|day|when|created|submitted|[\W_](at|on)\b")
_MONTHS = "january february march april may june july august september october november december"
_ZONES = {"pst": -8, "pdt": -7, "mst": -7, "mdt": -6, "cst": -6, "cdt": -5, "est": -5, "edt": -4}
_ZONES |= {"bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3, "jst": 9}
_CLOCK = (
    r"t?(?<hour>2[0-4]|[01]?\d):(?<minute>[0-5]\d)(?::(?<second>[0-6]\d(?:[.,]\d+)?))?"
    rf"\s*(?:(?<half>[ap])\.?m\.?)?\s*(?:(?<zone>{'|'.join(_ZONES)})|z|utc|gmt)?"
    r"\s*(?:(?<sign>[+-])(?<hours>\d\d?):?(?<minutes>\d\d)?)?"
)
_NO_PART_OF_A_DAY = re.compile(
    r"\b((mon|tue|wed|thu|fri|sat|sun)[a-z]*|at|of)\b|(?<=\d)(st|nd|rd|th)\b|\(.*\)"
)

Refuse = Callable[[str, str], InputError]
"""The error for a text, and what is wrong with it."""


def with_times(table: Table, layout: Layout) -> Table:
    """The table with numbers in its column `time`, and NaN where a rating has no time.

    An export's own timestamps were not asked for, so they are dropped if they cannot be read.
    """
    rows = table.columns
    if "time" not in rows.columns:
        if layout.time is None:
            return table
        raise InputError(f"{table.source} has no column of times. Leave out {option('time')}.")
    distinct = Distinct.of(rows["time"].fill_null(""))
    texts = distinct.texts.str.strip_chars().str.to_lowercase()
    given = ~texts.is_in(["", "nat", *MARKERS]).to_numpy()

    def refuse(text: str, fault: str) -> InputError:
        at = int(np.argmax(distinct.code == texts.index_of(text)))
        return InputError(
            f"{table.source} has {quoted([rows['time'][at]])} in the column {layout.time!r} at "
            f"{table.place(rows['row'][at])}, {fault}. Write dates as 2024-03-25 or 2024-03-25 "
            f"14:30, or give {option('time')} a column of numbers, such as those of weeks."
        )

    values = np.full(len(texts), np.nan)
    try:
        if not given.any():
            raise refuse(texts[0], "and no time anywhere else") if len(texts) else InputError()
        values[given], kind = _parse(texts.filter(given), layout.time or "time", refuse)
    except InputError:
        if layout.time is not None and len(rows):
            raise
        note = "; not its times, which are unclear" if given.any() else ""
        return table._replace(columns=rows.drop("time"), description=table.description + note)
    return table._replace(columns=rows.with_columns(time=values[distinct.code]), time_kind=kind)


def _parse(texts: pl.Series, column: str, refuse: Refuse) -> tuple[Floats, TimeKind]:
    parts = texts.str.extract_groups(r"^(\p{L}[\p{L} _#.-]*|#?)([+-]?\d+(?:[.,]\d+)?(?:e\+?\d+)?)$")
    words, digits = parts.struct.unnest()
    words = words.str.strip_chars(" _#.-")
    if digits.has_nulls() or words.n_unique() > 1 or _month(words[0]):
        if words.drop_nulls().n_unique() == 1 and 0 < 2 * digits.null_count() < len(texts):
            raise refuse(texts.filter(digits.is_null())[0], "which is no number like the others")
        return _dates(texts, refuse), "date"
    values = digits.str.replace(",", ".", literal=True).cast(pl.Float64).to_numpy()
    if not np.isfinite(values).all():
        raise refuse(texts.filter(~np.isfinite(values))[0], "which is too large")
    if words[0]:
        return values, "number"
    for unit in (1, 1e3, 1e6, 1e9):
        if _within(values / unit, _UNIX_SECONDS):
            return values / unit, "date"
    if _NAMED_AS_DATE.search(column) and _within(values, _EXCEL_DAYS):
        return np.round((values - _EXCEL_1970) * _DAY), "date"
    if texts.str.contains(r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d$").all():
        return _dates(texts, refuse), "date"
    return values, "number"


def _within(values: Floats, bounds: tuple[float, float]) -> bool:
    return bool(bounds[0] <= values.min() and values.max() <= bounds[1])


def _dates(texts: pl.Series, refuse: Refuse) -> Floats:
    """Seconds since 1970. A time without a zone is taken as UTC."""
    days = Distinct.of(texts.str.replace(_CLOCK, " "))
    day_first, month_first = (
        np.array([_day(text, month_first=order) for text in days.texts], float)[days.code]
        for order in (False, True)
    )
    best = min(day_first, month_first, key=lambda found: np.isnan(found).sum())
    if (unread := np.isnan(best)).any():
        raise refuse(texts.filter(unread)[0], "which is not a date or a number like the others")
    if not np.isnan(day_first + month_first).any() and (day_first != month_first).any():
        fault = "where either the day or the month may come first"
        raise refuse(texts.filter(day_first != month_first)[0], fault)
    return np.asarray(best * _DAY + _seconds(texts))


def _day(text: str, *, month_first: bool) -> int | None:
    """Days since 1970. `month_first` decides only where the text leaves the order open."""
    text = _NO_PART_OF_A_DAY.sub(" ", text).strip(" ,")
    with suppress(ValueError):
        return (date.fromisoformat(text.upper()) - date(1970, 1, 1)).days
    numbers, words = re.findall("[0-9]+", text), re.findall(r"[^\W\d_]+", text)
    with suppress(ValueError, IndexError, OverflowError):
        if words:
            (word,) = words
            month = str(_month(word))
            if len(numbers) == 1 and len(numbers[0]) == 4:
                numbers.append("1")
            year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
        elif len(numbers[0]) == 4:
            year, month, day = numbers if len(numbers) > 2 else (*numbers, "1")
        elif month_first and "." not in text:  # nobody writes the month first with dots
            month, day, year = numbers
        else:
            day, month, year = numbers
        if len(year) in (2, 4):
            found = date(int(year) + 2000 * (len(year) == 2), int(month), int(day))
            return (found - date(1970, 1, 1)).days
    return None


def _month(word: str) -> int:
    """The number of the month that a word names or abbreviates, or else 0."""
    months = enumerate(_MONTHS.split(), 1)
    return next((number for number, name in months if word[2:] and name.startswith(word)), 0)


def _seconds(texts: pl.Series) -> Floats:
    """From midnight in UTC, on the day that the text names."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)

    half = pl.col("half").replace_strict({"a": 0, "p": 12}, default=None, return_dtype=pl.Int64)
    hour = pl.coalesce(number("hour") % 12 + half, number("hour"))
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    zone = pl.col("zone").replace_strict(_ZONES, default=0)
    zone += sign * (number("hours") + number("minutes") / 60)
    seconds = (hour - zone) * 3600 + number("minute") * 60 + number("second")
    return texts.str.extract_groups(_CLOCK).struct.unnest().select(seconds).to_series().to_numpy()
