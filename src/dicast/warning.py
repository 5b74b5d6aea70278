"""Gives warnings at the line of the user's own code, however deep in dicast they arise."""

import inspect
import warnings
from collections.abc import Iterable

from dicast.errors import DicastWarning


def warn(message: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "dicast":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DicastWarning, stacklevel=level)


def give_warnings(messages: Iterable[str]) -> None:
    for message in messages:
        warn(message)
