"""`check`: whether a fit's 90% interval bears out a claim."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from dicast._analysis.leaderboard import around, good_class
from dicast._api.groups import OPINION, Groups
from dicast._data.columns import Name
from dicast._io.matching import find_labels
from dicast._io.tables import as_text
from dicast._utils.errors import InputError, quoted

Selection = Mapping[str, Name] | str | Iterable[str]
"""Values of the groups' columns: {"system": "new"}, "system=new", or a list of such texts."""
Figure = tuple[float, float, float]


class Check(NamedTuple):
    """What `check` returns. It is true if the claim holds, and prints as one line."""

    holds: bool
    estimate: float  # or the difference from the rival
    low: float
    high: float
    verdict: str

    def __bool__(self) -> bool:
        return self.holds

    def __str__(self) -> str:
        return self.verdict


class Claim(NamedTuple):
    """The arguments of `check`."""

    where: Selection | None
    at_least: float | None
    at_most: float | None
    better_than: Selection | None

    def validate(self, lowest: float = -math.inf, highest: float = math.inf) -> None:
        if sum(part is not None for part in self[1:]) != 1:
            raise InputError(
                "Give one claim: --at-least X, --at-most X or --better-than COLUMN=VALUE."
            )
        for limit in (self.at_least, self.at_most):
            number = (
                isinstance(limit, Real) and not isinstance(limit, bool) and math.isfinite(limit)
            )
            if limit is not None and not (number and lowest <= limit <= highest):
                wanted = "a share from 0 to 1, such as 0.9" if highest == 1 else "a number"
                raise InputError(f"The claim's limit must be {wanted}, not {limit!r}.")

    def of_groups(self, groups: Groups | None, measure: int, overall: Figure) -> tuple[Figure, str]:
        """The figure that the claim is about, and words for whose it is."""
        own, rival = selection(self.where), selection(self.better_than)
        if groups is None:
            if own or rival:
                column = next(iter(own | rival))
                raise InputError(f"The fit has no groups. Fit again with --group {column}.")
            return overall, ""
        chosen = groups.select(own)
        if not rival:
            figure = around(*groups.board.pooled(chosen, measure))
            return _floats(figure), f" for {_described(own)}" * bool(own)
        # The rival is in the same slice. If no group is named, the claim is about all the others.
        others = groups.select(own | rival)
        if not (chosen := chosen & ~others).any():
            raise InputError("The group would be compared with itself. Name another as its rival.")
        first, second = (groups.board.pooled(each, measure) for each in (chosen, others))
        figure = around(first[0] - second[0], first[1] - second[1])
        levels = groups.board.grouping.level[chosen]
        if not own.keys() & rival.keys() and len(np.unique(levels, axis=0)) > others.sum():
            raise InputError(
                f"Several groups could be compared with {_described(rival)}. Say which, as "
                f"--where {next(iter(rival))}=VALUE."
            )
        return _floats(
            figure
        ), f" for {_described(own) or 'the other group'} less that for {_described(rival)}"

    def judge(self, subject: str, figure: Figure, *, gold: bool) -> Check:
        estimate, low, high = figure
        if self.at_most is not None:
            holds, fails, claim = (
                high <= self.at_most,
                low > self.at_most,
                f"at most {self.at_most:g}",
            )
        elif self.at_least is not None:
            holds, fails = low >= self.at_least, high < self.at_least
            claim = f"at least {self.at_least:g}"
        else:
            holds, fails, claim = low > 0, high <= 0, "above 0"
        outcome = f"so it is {claim}" if holds else f"which does not show that it is {claim}"
        outcome = f"so it is not {claim}" if fails else outcome
        words = (
            f"{'PASS' if holds else 'FAIL'}: {subject} is {estimate:.4g} "
            f"(90% interval {low:.4g} to {high:.4g}), {outcome}."
        )
        words += f" With no gold, this is {OPINION}." * (not gold)
        return Check(holds, estimate, low, high, words)


def claimed_class(classes: Sequence[Name], name: Name | None) -> int:
    """The code of the class that a claim is about."""
    if name is not None:
        return find_class(classes, name, "class")
    if (code := good_class(classes)) is None:
        raise InputError(
            f"The claim needs a class. Choose among {quoted(classes, 30)} with --class (class_= in "
            "Python)."
        )
    return code


def find_class(classes: Sequence[Name], name: Name, option: str) -> int:
    if (code := int(find_labels(as_text([name])[0], [str(each) for each in classes])[0])) < 0:
        raise InputError(
            f"There is no class {quoted([name])}, which --{option} names. Choose among "
            f"{quoted(classes, 30)}."
        )
    return code


def selection(given: Selection | None) -> dict[str, Name]:
    if given is None or isinstance(given, Mapping):
        return dict(given or {})
    found: dict[str, Name] = {}
    for text in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        column, equals, value = (part.strip() for part in str(text).partition("="))
        if not (column and equals) or column in found:
            raise InputError(f"Name a group as COLUMN=VALUE, with each column once, not {text!r}.")
        found[column] = value
    return found


def _described(values: Mapping[str, Name]) -> str:
    return " and ".join(f"{column} {quoted([value])}" for column, value in values.items())


def _floats(parts: Iterable[np.ndarray]) -> Figure:
    estimate, low, high = map(float, parts)
    return estimate, low, high
