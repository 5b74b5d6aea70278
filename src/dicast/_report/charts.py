"""The arithmetic of the figures in `charts.svg`."""

import math
import unicodedata
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from dicast._utils import plotting
from dicast._utils.arrays import Floats

_PIXELS_A_TICK, _POINTS_A_TRACE = 70, 400
_NARROW, _WIDE = 8, 13  # the most pixels that a letter is likely to take


class Axis(NamedTuple):
    """Places the values from `low` to `high` between the pixels `start` and `end`."""

    low: float
    high: float
    start: float
    end: float
    kind: Literal["number", "whole", "%"] = "number"

    @classmethod
    def around(cls, values: Floats, start: float, end: float) -> "Axis":
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
        margin = max((high - low) / 20, 1e-6 * abs(high), 1e-6)
        return cls(low - margin, high + margin, start, end)

    def __call__(self, value: float) -> float:
        share = (float(value) - self.low) / (self.high - self.low or 1)
        return float(self.start + share * (self.end - self.start))

    def ticks(self) -> list[tuple[float, str]]:
        """The places and the labels of some round values."""
        least = (self.high - self.low or 1) / max(abs(self.end - self.start) // _PIXELS_A_TICK, 4)
        least = max(least, {"number": 0, "whole": 1, "%": 0.01}[self.kind])
        power = 10.0 ** math.floor(math.log10(least))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= least * (1 - 1e-9))
        decimals = max(-math.floor(math.log10(step) + 1e-9), 0)
        form = ".0%" if self.kind == "%" else f",.{decimals}f"
        counts = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [(self(count * step), format(count * step, form)) for count in counts]


def polyline(x: Axis, y: Axis, values: Floats) -> str:
    steps = range(0, len(values), len(values) // _POINTS_A_TRACE + 1)
    return " ".join(
        f"{x(at + 1):.1f},{y(values[at]):.1f}" for at in steps if np.isfinite(values[at])
    )


def room(names: Iterable[object], most: int = 24) -> int:
    """The pixels that the longest of the shortened `names` needs, in the reader's own font."""

    def width(letter: str) -> int:
        wide = letter in "MWmw@%\u2026" or unicodedata.east_asian_width(letter) in "WF"
        return _WIDE if wide else _NARROW + 2 * letter.isupper()

    return max((sum(map(width, plotting.shortened(name, most))) for name in names), default=0)


def diverging(value: float) -> str:
    """Blue at -1, white at 0, orange at 1, and grey for NaN."""
    if math.isnan(value):
        return "#e4e6ea"
    full = bytes.fromhex((plotting.ORANGE if value > 0 else plotting.BLUE)[1:])
    return "#" + bytes(round(255 + (x - 255) * min(abs(value), 1)) for x in full).hex()


GLOBALS = {each.__name__: each for each in (Axis, polyline, room, diverging)} | {
    name: getattr(plotting, name) for name in ("BLUE", "ORANGE", "GREY", "INK", "SERIES")
}
