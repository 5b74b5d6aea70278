"""Finds the columns of a table of comparisons that hold its two sides."""

from collections.abc import Sequence

from dicast._io.columns import name_letters

_ENDS = (("left", "right"), ("a", "b"), ("1", "2"), ("first", "second"))
_CONTESTANTS = ("model", "system", "contestant", "player", "team", "candidate", "option", "")
WINNER, LOSER = "winner", "loser"


def of_name(header: Sequence[str], stem: str) -> tuple[int, int] | None:
    """The columns such as `length_a` and `length_b`, or `left_length` and `right_length`."""
    places, stem = {name_letters(name): at for at, name in enumerate(header)}, name_letters(stem)
    for left, right in (*_ENDS, (WINNER, LOSER)):
        for names in ((stem + left, stem + right), (left + stem, right + stem)):
            if all(name in places for name in names):
                return places[names[0]], places[names[1]]
    return None


def of_contestants(header: Sequence[str]) -> tuple[int, int] | None:
    found = (of_name(header, stem) for stem in _CONTESTANTS)
    return next(filter(None, found), None) or of_name(header, "item")


def are_comparisons(header: Sequence[str]) -> bool:
    """Whether the names alone show it. `model_a` and `model_b` may also be two raters."""
    names = set(map(name_letters, header))
    has_winner = any(name.startswith(WINNER) for name in names)
    return {"left", "right"} <= names or (has_winner and of_contestants(header) is not None)
