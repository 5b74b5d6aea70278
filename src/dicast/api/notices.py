"""Collects what a fit has to warn about, and passes it on as Python warnings."""

import warnings

from dicast.errors import DicastWarning, quoted
from dicast.ratings import UNKNOWN, Ratings


class Notices:
    """Warns at the end of each `with` block, at the line that called the public function."""

    def __init__(self) -> None:
        self.messages: list[str] = []
        self._given = 0

    def add(self, message: str) -> None:
        self.messages.append(message)

    def __enter__(self) -> "Notices":
        return self

    def __exit__(self, *error: object) -> None:
        for message in self.messages[self._given :]:
            warnings.warn(message, DicastWarning, stacklevel=3)
        self._given = len(self.messages)


def nothing_to_compare(ratings: Ratings) -> str | None:
    """Why these ratings cannot tell good raters from bad ones, if they cannot."""
    if ratings.per_class.max() == len(ratings):
        given = quoted([ratings.classes[ratings.answer[0]]])
        return f"Every rating is {given}, so nothing can be learned about the raters."
    if (ratings.gold != UNKNOWN).any():
        return None
    unchecked = "so nothing checks the labels. They pass through, and their confidence is a guess."
    if len(ratings.raters) == 1:
        return f"There is only one rater, {unchecked}"
    same_item = ratings.item[1:] == ratings.item[:-1]
    if not (same_item & (ratings.rater[1:] != ratings.rater[:-1])).any():
        return f"No item has more than one rater, {unchecked}"
    return None
