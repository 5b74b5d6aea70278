"""The folder for compiled code, and the notice that some is being made. Neither needs Numba."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import platformdirs

_listeners: list[Callable[[], None]] = []


@cache
def cache_root() -> Path | None:
    """The folder, or None where it cannot be written."""
    root = Path(os.environ.get("DICAST_CACHE_DIR") or platformdirs.user_cache_dir("dicast"))
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        return None
    return root


@contextmanager
def on_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` whenever a function is really compiled, not when it is loaded from disk."""
    _listeners.append(notify)
    try:
        yield
    finally:
        _listeners.remove(notify)


def announce_compiling() -> None:
    for notify in list(_listeners):
        notify()
