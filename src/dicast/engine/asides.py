"""Warnings about how a fit is run. They say nothing of its result, so its summary omits them."""

import warnings

from dicast.errors import DicastWarning


def warn_at_once(message: str) -> None:
    warnings.warn(message, DicastWarning, stacklevel=2)
