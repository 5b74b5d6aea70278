"""Keeps the chains of a long fit on disk, so that the fit can resume after it is killed."""

import hashlib
import json
import os
import re
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from dicast._data.columns import Columns
from dicast._data.ratings import PartitionedRatings, Ratings
from dicast._engine import serialization
from dicast._engine.run import ChainState
from dicast._engine.serialization import deserialize, serialize, source_version
from dicast._utils import errors
from dicast._utils.errors import InputError
from dicast._utils.partitions import map_partitions

EVERY_SECONDS = 30.0
_WORK_PER_WRITE = 20  # between writes, a chain works at least so many times as long as one takes
_FILE = re.compile(r"stage-\d+-chain-\d+\.checkpoint")
_DIFFERENCES = {
    "release": "another version of dicast",
    "model": "another model",
    "settings": "other settings of the model",
    "seed": "another seed",
    "effort": "another number of chains or sweeps",
    "data": "other ratings, gold or features",
}


class Checkpoint:
    """A folder with a file for each chain. Nothing is written until a fit has run for a while."""

    def __init__(self, folder: Path, *, resume: bool) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{str(folder)!r} is not a folder. Keep the checkpoint elsewhere.")
        self.folder, self._resume = folder, resume
        self._lock, self._stages = threading.Lock(), count(1)
        self._earlier: list[Path] = []  # the files of an earlier run that this one does not resume
        self._obsolete: list[Path] = []  # the same files, if that run was of this very fit
        self._failed = False  # whether a write has failed
        self.in_use = False  # whether the folder has files of this run

    def begin(
        self,
        ratings: PartitionedRatings,
        model: str,
        settings: Mapping[str, Any],
        seed: int,
        effort: Any,
    ) -> None:
        """Say which fit this is, and check any files in the folder against it."""
        self._fit = {"model": model, "settings": settings, "seed": seed, "effort": effort}
        self._ratings, self.began = ratings, time.monotonic()
        found, name = self._files(), repr(str(self.folder))
        if self._resume and not found:
            errors.warn(f"There is no checkpoint in {name}, so the fit starts afresh.")
        elif self._resume:
            for path in found:
                self._check(path)
            self.in_use = True
        elif found:
            self._earlier = found
            with suppress(InputError):
                self._check(found[0])
                self._obsolete = found
            errors.warn(
                f"{name} holds the checkpoint of an unfinished fit, and this one starts afresh. To "
                "go on from it instead, stop now and add --resume (resume=True in Python)."
            )

    def next_stage(self, shared: Sequence[Any]) -> "Stage":
        """The files for the next set of chains, whose states may refer to `shared` objects."""
        return Stage(self, next(self._stages), shared)

    def remove(self) -> None:
        """Delete the checkpoint. Call this once the fit's result is safe."""
        if not (self.in_use or self._obsolete):
            return
        drafts = self.folder.glob(f"stage-*.checkpoint{serialization.DRAFT_SUFFIX}")
        with suppress(OSError):
            for path in [*self._obsolete, *drafts, *([] if self._earlier else self._files())]:
                path.unlink(missing_ok=True)
            for folder in dict.fromkeys([*(path.parent for path in self._obsolete), self.folder]):
                folder.rmdir()

    def read(self, name: str, shared: Sequence[Any]) -> ChainState | None:
        """The chain in the file `name`, if the fit resumes and the file exists."""
        if not (self._resume and (path := self.folder / name).exists()):
            return None
        try:
            done, state = deserialize(serialization.read_archive(path), shared)
        except (*serialization.DAMAGE_ERRORS, ImportError) as error:
            raise self._damaged(path) from error
        return done, state

    def write(self, name: str, current: ChainState, shared: Sequence[Any]) -> None:
        """Save a chain. A failure, such as a full disk, is only a warning, so the fit goes on."""
        serialized, header = serialize(current, shared), self._header
        try:
            with self._lock:
                self.folder.mkdir(parents=True, exist_ok=True)
                self._set_aside()
                self.in_use = True
            serialization.write_archive(self.folder / name, header, serialized)
        except OSError as error:
            if not self._failed:
                self._failed = True
                errors.warn(
                    f"No checkpoint could be written in {str(self.folder)!r}: {error.strerror}. "
                    "The fit goes on without."
                )

    @cached_property
    def _header(self) -> dict[str, Any]:
        header = {"release": source_version(), **self._fit, "data": _digest(self._ratings)}
        return {name: json.dumps(header[name], sort_keys=True) for name in _DIFFERENCES}

    def _files(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("*") if _FILE.fullmatch(path.name))

    def _check(self, path: Path) -> None:
        try:
            header = serialization.read_header(path)
        except serialization.DAMAGE_ERRORS as error:
            raise self._damaged(path) from error
        for name, difference in _DIFFERENCES.items():
            if header.get(name) != self._header[name]:
                raise InputError(
                    f"The checkpoint in {str(self.folder)!r} is of a fit with {difference}. Repeat "
                    "that fit exactly, or leave out --resume (resume= in Python) to start afresh."
                )

    def _damaged(self, path: Path) -> InputError:
        return InputError(
            f"The checkpoint {str(path)!r} is damaged. Delete that file, and its chain starts "
            "afresh while the others go on."
        )

    def _set_aside(self) -> None:
        """Move the files of an earlier run into a subfolder, so that none is overwritten."""
        if not self._earlier:
            return
        names = (self.folder / f"earlier-{number}" for number in count(1))
        kept = next(name for name in names if not name.exists())
        kept.mkdir()
        moved = [path.rename(kept / path.name) for path in self._earlier]
        self._earlier, self._obsolete = [], moved if self._obsolete else []
        errors.warn(
            f"The earlier checkpoint is now in {str(kept)!r}. Name it as the checkpoint to use it."
        )


class Stage:
    """The files of one call of `run_chains`, and the time at which each is next due."""

    def __init__(self, checkpoint: Checkpoint, number: int, shared: Sequence[Any]) -> None:
        self._checkpoint, self._number, self._shared = checkpoint, number, shared
        self._due: dict[int, float] = {}
        self._finished: list[tuple[int, ChainState]] = []  # chains that ended before any write

    def restore(self, chain: int) -> ChainState | None:
        self._due[chain] = EVERY_SECONDS + (
            time.monotonic() if self._checkpoint.in_use else self._checkpoint.began
        )
        return self._checkpoint.read(self._name(chain), self._shared)

    def save_if_due(self, chain: int, current: ChainState, *, finished: bool) -> None:
        """Write the chain if it is due, and with it any chains that finished unwritten."""
        began = time.monotonic()
        if began < self._due[chain] and not (finished and self._checkpoint.in_use):
            if finished:
                self._finished.append((chain, current))
            return
        self._checkpoint.write(self._name(chain), current, self._shared)
        now = time.monotonic()
        self._due[chain] = now + max(EVERY_SECONDS, _WORK_PER_WRITE * (now - began))
        with suppress(IndexError):
            while True:
                other, current = self._finished.pop()
                self._checkpoint.write(self._name(other), current, self._shared)

    def _name(self, chain: int) -> str:
        return f"stage-{self._number}-chain-{chain + 1}.checkpoint"


def checkpoint_at(folder: Any, *, resume: bool) -> Checkpoint | None:
    """The checkpoint for the `checkpoint` and `resume` arguments of a fit."""
    if folder is None and resume:
        raise InputError(
            "resume needs the checkpoint to go on from. Give its folder as checkpoint."
        )
    if folder is None:
        return None
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"checkpoint must be a folder's path, not a {type(folder).__name__}.")
    return Checkpoint(Path(folder).expanduser(), resume=resume)


def _digest(ratings: PartitionedRatings) -> str:
    """Of all that a model can see, whether the ratings are here or on a cluster."""
    parts = map_partitions(_digest_of_part, ratings.partitions)
    whole = np.array([*ratings.shape, ratings.ordered]), np.array(list(parts))
    return _hashed([*whole, *_named_arrays(ratings.by_rater, ratings.by_item, partitioned=False)])


def _digest_of_part(part: Ratings) -> str:
    return _hashed(_named_arrays(part.by_rating, part.by_item, part.by_rater, partitioned=True))


def _named_arrays(*groups: Columns, partitioned: bool) -> list[np.ndarray]:
    """The names of the columns that partitions carry, or of the others, and then their values."""
    arrays = {
        name: values
        for group in groups
        for name, spec, values in group.present()
        if isinstance(values, np.ndarray) and spec.partitioned == partitioned and name != "position"
    }
    return [np.array(list(arrays)), *arrays.values()]


def _hashed(arrays: Sequence[np.ndarray | None]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(None if array is None else array.shape).encode())
        digest.update(b"" if array is None else np.ravel(array).view(np.uint8).data)
    return digest.hexdigest()
