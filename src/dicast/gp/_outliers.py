"""Finds values far from the rest of their column, which would otherwise set its scale."""

from collections.abc import Callable, Sequence

import numpy as np

from dicast._utils.arrays import Flags, Floats
from dicast._utils.errors import counted, quoted

OUTLYING = 15.0
"""In spreads from the median. For normal values that is 17 standard deviations."""

Place = Callable[[int], str]
"""Says where a row is, in the terms of the user's own table or file."""


def row_number(row: int) -> str:
    return f"row {row} (from 0)"


def distances(rows: Floats) -> Floats:
    """How many spreads each cell is from its column's median.

    The spread is the upper quartile of the distances that are not zero. So up to a quarter of the
    values may be wild, and the rare ones in a column of zeros are not taken to be.
    """
    halves = rows.T / 2  # whose differences cannot overflow
    found = np.abs(halves - np.quantile(halves, 0.5, axis=1, keepdims=True, method="lower"))
    zeros = (found == 0).sum(axis=1, keepdims=True)
    quartile = zeros + (len(rows) - zeros - 1) * 3 // 4
    spread = np.take_along_axis(np.sort(found), quartile, axis=1)
    with np.errstate(over="ignore"):
        return np.asarray(found / np.where(spread > 0, spread, 1.0)).T


def is_outlier(rows: Floats) -> Flags:
    return distances(rows) > OUTLYING


def outlier_notices(rows: Floats, columns: Sequence[str], place: Place, advice: str) -> list[str]:
    """A message that names the farthest outlier, if there is one."""
    found = distances(rows)
    if not (count := int((found > OUTLYING).sum())):
        return []
    row, column = map(int, np.unravel_index(found.argmax(), found.shape))
    others = f" It is the farthest of {counted(count, 'such value')}." if count > 1 else ""
    return [
        f"The value {rows[row, column]:.7g} at {place(row)}, column {quoted([columns[column]])}, "
        f"is far from the rest of its column.{others} {advice}"
    ]
