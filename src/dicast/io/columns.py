"""Finds which column holds the items, the raters and the labels."""

import re
from collections.abc import Mapping, Sequence

from dicast.errors import InputError, quoted

Roles = Mapping[str, Sequence[str]]
"""For each role, the column names that stand for it, in groups from the surest to the least."""

_ITEM = (
    "item",
    "task",
    "example instance sample question subject document doc image object",
    "id",
)
_LABEL = ("label", "answer response rating annotation judgment judgement vote prediction verdict")
_CLASS = "class category choice grade score value"

PROBABILITY = "p:"
"""The role of a class's probability is this and the class."""
_PROBABILITY_NAME = re.compile(
    r"(?:p|prob|proba|probability)[_ :-](.*\S)", re.IGNORECASE | re.DOTALL
)

RATINGS: Roles = {
    "item": _ITEM,
    "rater": (
        "rater",
        "worker annotator judge labeler labeller coder reviewer grader",
        "model classifier expert user",
    ),
    "label": (*_LABEL, _CLASS),
}
GOLD: Roles = {
    "item": _ITEM,
    "label": ("truth gold truelabel goldlabel groundtruth true", *_LABEL, _CLASS),
}


def _spellings(name: str) -> tuple[str, str]:
    """The name's letters, as they are and without an ending such as in `Worker ID`."""
    letters = re.sub(r"[\W_]+", "", name.casefold())
    return letters, re.sub(r"(?<=.)(id|name|s)$", "", letters)


def candidates(header: Sequence[str], roles: Roles) -> dict[str, list[int]]:
    """For each role that the header names, the columns with the surest name for it."""
    spellings = [_spellings(name) for name in header]
    found: dict[str, list[int]] = {}
    for role, groups in roles.items():
        for group in groups:
            for form in (0, 1):
                places = [at for at, name in enumerate(spellings) if name[form] in group.split()]
                if places:
                    found.setdefault(role, places)
    return found


def _probabilities(header: Sequence[str]) -> dict[str, int]:
    matches = [_PROBABILITY_NAME.fullmatch(name.strip()) for name in header]
    found = {PROBABILITY + match[1]: at for at, match in enumerate(matches) if match}
    return found if len(found) > 1 else {}


def locate(header: Sequence[str], roles: Roles, source: str) -> dict[str, int]:
    """The column of each role. Ratings may have columns of probabilities, and then no label."""
    found = candidates(header, roles)
    for role, places in found.items():
        if len(places) > 1:
            raise InputError(
                f"{source} has several columns that could hold the {role}: "
                f"{quoted(header[at] for at in places)}. Make {role!r} the name of the right one "
                "and of no other."
            )
    chosen = {role: places[0] for role, places in found.items()}
    soft = _probabilities(header) if "rater" in roles else {}
    missing = [role for role in roles if role not in chosen and not (soft and role == "label")]
    chosen |= soft
    spare = [at for at, name in enumerate(header) if name.strip() and at not in chosen.values()]
    # Items go by many names, such as tweet or file. A spare column is no safe guess at the rest.
    if missing == ["item"] and len(spare) == 1:
        return {**chosen, "item": spare[0]}
    if missing:
        raise InputError(
            f"{source} has no {' or '.join(missing)} column. Its columns are {quoted(header, 8)}. "
            f"Give it a header with the names {', '.join(roles)}, and one label in each row."
        )
    return chosen
