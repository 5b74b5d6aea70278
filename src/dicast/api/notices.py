"""Collects what a fit has to warn about, and passes it on as Python warnings."""

import warnings

from dicast.errors import DicastWarning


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
