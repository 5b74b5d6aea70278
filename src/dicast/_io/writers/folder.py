"""Writes a folder of results completely or not at all, and never over someone else's files."""

import errno
import hashlib
import json
import os
import shutil
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from dicast._io.netcdf import staging
from dicast._utils.errors import InputError, quoted, warn
from dicast._version import VERSION

Content = str | bytes | Callable[[Path], None]
"""A file's text or bytes, or a function that writes it or makes a folder of files."""
_RECORDS = {
    f"{name}.json"
    for name in ("summary", "prediction", "comparison", "abstention", "plan", "next", "gp")
}


def check_folder(
    folder: Path, names: Iterable[str], record: str, inputs: Iterable[Path] = ()
) -> None:
    """Refuse a folder that cannot take the files `names`.

    The JSON file `record` lists the files that were written with it.
    """
    nearest = nearest_existing(folder)
    if not nearest.is_dir():
        raise InputError(f"{str(nearest)!r} is not a folder. Choose another place for the output.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{str(nearest)!r} is not writable. Choose another place for the output.")
    _try_making(folder, nearest)
    wanted = {*names, record}
    read = {path.resolve() for path in inputs}
    ours = {name for name in _listed(folder / record) if (folder / name).resolve() not in read}
    if foreign := sorted(name for name in wanted - ours if os.path.lexists(folder / name)):
        raise InputError(
            f"The output would replace {quoted(foreign)} in {str(folder)!r}, which dicast did not "
            "write or is reading. Choose another folder."
        )


def nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))


def _try_making(folder: Path, nearest: Path) -> None:
    """Only trying reveals a name that is too long, or a file system that takes no folders."""
    try:
        with staging(nearest) as stage:
            for name in folder.absolute().relative_to(nearest.absolute()).parts:
                (stage / name).mkdir(exist_ok=True)
    except (OSError, ValueError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(
            f"The folder {quoted([folder])} cannot be made or written to "
            f"({getattr(error, 'strerror', error)}). Choose another place for the output."
        ) from None


def results_in(folder: Path, names: Iterable[str]) -> set[str]:
    """Which of the files `names` in a folder are the results of a fit or a prediction."""
    found = set(names)
    records = [name for name in _RECORDS if found & {name, _journal(folder / name).name}]
    return {name for record in records for name in _listed(folder / record)} | {"simulation.json"}


def is_ours(path: Path, record: str) -> bool:
    return path.name in _listed(path.with_name(record))


def _journal(record: Path) -> Path:
    """It lists our files while they are being replaced, and so also after a kill at that time."""
    return record.with_name(f".{record.name}.unfinished")


def _listed(record: Path) -> dict[str, str | None]:
    """The files that were written with `record`, and their checksums where it has them."""
    try:
        listing = record if os.path.lexists(record) else _journal(record)
        content = json.loads(listing.read_text(encoding="utf-8"))
        names = [record.name, *map(str, content["files"])] if "dicast_version" in content else []
        return {name: content.get("sha256", {}).get(name) for name in names}
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return {}


def write_folder(
    folder: Path, files: Mapping[str, Content | None], record: str, summary: Mapping[str, Any]
) -> None:
    """Write `files`, and `summary` as `record`. None removes what an earlier run left there."""
    present = {name: content for name, content in files.items() if content is not None}
    check_folder(folder, present, record)
    earlier = {name: digest for name, digest in _listed(folder / record).items() if name in files}
    edited = [name for name, digest in earlier.items() if _differs(folder / name, digest)]
    existed = folder.is_dir()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with staging(folder if existed else folder.parent) as stage:
        digests = {name: _write(stage / name, content) for name, content in present.items()}
        listing = {"dicast_version": VERSION, **summary, "files": list(present), "sha256": digests}
        text = json.dumps(listing, indent=2, ensure_ascii=False, allow_nan=False)
        _write(stage / record, text + "\n")
        with _uninterrupted():
            if not existed:
                stage.rename(folder)
                return
            kept = [_keep_edited_copy(folder / name) for name in edited]
            _replace_files(stage, folder, record, list(earlier), list(present))
    for name, path in zip(edited, kept, strict=True):
        warn(f"{name} had been changed since dicast wrote it, and is kept as {str(path)!r}.")


def _replace_files(stage: Path, folder: Path, record: str, old: list[str], new: list[str]) -> None:
    """At no moment does the folder hold files of two runs, or a `record` without all its files.

    All the old files go before any new one comes, except that a stored fit, from which the others
    can be made again, is swapped in one step.
    """
    journal = _journal(folder / record)
    _write(stage / journal.name, json.dumps({"dicast_version": VERSION, "files": old + new}))
    (stage / journal.name).replace(journal)
    new = sorted(new, key=lambda name: not name.endswith(".nc"))
    for name in (record, *old):
        if (folder / name).is_dir():
            (folder / name).rename(stage.with_name(f"old-{name}"))
        elif name not in new[:1]:
            (folder / name).unlink(missing_ok=True)
    for name in (*new, record):
        (stage / name).replace(folder / name)
    journal.unlink()


def _write(path: Path, content: Content) -> str:
    """Write a file and return its checksum. Only syncing reveals that the disk is full."""
    if callable(content):
        content(path)
    else:
        path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
    for each in path.iterdir() if path.is_dir() else [path]:
        with each.open("r+b") as file:
            os.fsync(file.fileno())
    return _checksum(path)


def _checksum(path: Path) -> str:
    """A folder's is of its files' names and sizes, since reading them all would take too long."""
    if path.is_dir():
        sizes = sorted((each.name, each.lstat().st_size) for each in path.iterdir())
        return hashlib.sha256(json.dumps(sizes).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _differs(path: Path, digest: str | None) -> bool:
    if digest is None or not (path.is_file() or path.is_dir()):
        return path.is_dir()
    return _checksum(path) != digest


def link_files(paths: Iterable[Path], folder: Path) -> None:
    """Make a `folder` of these files. They are copied only where they cannot be linked."""
    folder.mkdir()
    for path in paths:
        try:
            (folder / path.name).hardlink_to(path)
        except OSError:
            shutil.copyfile(path, folder / path.name)


def _keep_edited_copy(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.edited-{number}") for number in count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Defer SIGINT and SIGTERM until the block is over."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pending: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: pending.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(number) is not None
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if pending:
        signal.raise_signal(pending[0])
