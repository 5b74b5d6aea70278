"""Writes a folder of results completely or not at all, and never over someone else's files."""

import json
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dicast._version import VERSION
from dicast.errors import InputError, quoted

Content = str | Callable[[Path], None]
"""A file's text, or a function that writes it."""


def check_folder(
    folder: Path, names: Iterable[str], record: str, inputs: Iterable[Path] = ()
) -> set[str]:
    """Refuse a folder that cannot take the files `names`; return those that dicast wrote there.

    The JSON file `record` lists the files that were written with it.
    """
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{str(nearest)!r} is not a folder. Choose another place for the output.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{str(nearest)!r} is not writable. Choose another place for the output.")
    wanted = {*names, record}
    read = {path.resolve() for path in inputs}
    ours = {name for name in _listed(folder / record) if (folder / name).resolve() not in read}
    if foreign := sorted(name for name in wanted - ours if os.path.lexists(folder / name)):
        raise InputError(
            f"The output would replace {quoted(foreign)} in {str(folder)!r}, which dicast did not "
            "write or is reading. Choose another folder."
        )
    return ours & wanted


def _listed(record: Path) -> set[str]:
    try:
        content = json.loads(record.read_text(encoding="utf-8"))
        return {record.name, *map(str, content["files"])} if "dicast_version" in content else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def write_folder(
    folder: Path, files: Mapping[str, Content | None], record: str, summary: Mapping[str, Any]
) -> None:
    """Write `files`, and `summary` as `record`. None removes what an earlier run left there."""
    present = {name: content for name, content in files.items() if content is not None}
    stale = check_folder(folder, present, record) | (_listed(folder / record) & set(files))
    listing = {"dicast_version": VERSION, **summary, "files": list(present)}
    present[record] = json.dumps(listing, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    existed = folder.is_dir()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with staging(folder if existed else folder.parent) as stage:
        for name, content in present.items():
            if isinstance(content, str):
                (stage / name).write_text(content, encoding="utf-8", newline="")
            else:
                content(stage / name)
        with _uninterrupted():
            if not existed:
                stage.rename(folder)
                return
            for name in stale - set(present):
                (folder / name).unlink(missing_ok=True)
            for name in (record, *(name for name in present if name != record)):
                (stage / name).replace(folder / name)


@contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A scratch folder on the same file system as `parent`, with ordinary permissions."""
    with tempfile.TemporaryDirectory(prefix=".dicast-", dir=parent) as private:
        stage = Path(private, "new")
        stage.mkdir()
        yield stage


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the block is over."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if held:
        signal.raise_signal(signal.SIGINT)
