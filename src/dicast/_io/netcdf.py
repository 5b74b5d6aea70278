"""What all stored fits share: safe reading, and writing that is complete or does not happen."""

import io
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dicast._utils.errors import InputError

RATERS_VERSION, GP_VERSION = "dicast_format_version", "dicast_gp_format_version"
"""The attributes that say which kind of fit a file is, and in which format."""
_OPENERS = {RATERS_VERSION: "dicast.load", GP_VERSION: "dicast.gp.load"}
_CHUNK = 2**17  # values
_MOST_VALUES_PER_BYTE = 1100  # more than gzip can achieve


@contextmanager
def writing(path: Path) -> Iterator[Any]:
    import h5netcdf

    # HDF5 is given memory, not the file: it reports a full disk badly, and locks what it opens.
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        yield file
    path.write_bytes(buffer.getbuffer())


def add_array(file: Any, name: str, axes: Sequence[str], values: np.ndarray) -> None:
    """Add an array with a checksum, and compress it if it holds integers."""
    for axis, size in zip(axes, values.shape, strict=True):
        if axis not in file.dimensions:
            file.dimensions[axis] = size
    data = values.astype(np.int8) if values.dtype == bool else values
    gzip = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
    count = -(-data.size // _CHUNK)  # HDF5 would choose many more, and be slower
    chunks = (-(-len(data) // count), *data.shape[1:]) if count > 1 else None
    checked = {"fletcher32": True, "chunks": chunks, **(gzip if data.dtype.kind == "i" else {})}
    file.create_variable(name, axes, data=data, **(checked if data.size else {}))


def add_texts(file: Any, name: str, axis: str, values: Sequence[object]) -> Any:
    """Add the `values` as text, and return their variable."""
    import h5py

    if axis not in file.dimensions:
        file.dimensions[axis] = len(values)
    texts = np.fromiter(map(str, values), object, len(values))
    return file.create_variable(name, (axis,), h5py.string_dtype(), data=texts)


@contextmanager
def reading(path: Path, attribute: str, newest: int) -> Iterator[Any]:
    """Open a fit of a known format version. Any error while it is read is reported as damage."""
    import h5netcdf

    name = repr(str(path))
    try:
        with (
            path.open("rb") as stream,
            h5netcdf.File(stream, "r", decode_vlen_strings=True) as file,
        ):
            for other, opener in _OPENERS.items():
                if other != attribute and other in file.attrs:
                    raise InputError(f"{name} is another kind of fit. Open it with {opener}.")
            if (version := int(file.attrs[attribute])) > newest:
                raise InputError(
                    f"{name} has format version {version}, and this dicast reads up to {newest}. "
                    "Upgrade dicast to open it."
                )
            parts = (file, *file.groups.values())
            claimed = sum(math.prod(x.shape) for part in parts for x in part.variables.values())
            if claimed > _MOST_VALUES_PER_BYTE * path.stat().st_size:
                raise ValueError("The file claims more than it can hold.")
            yield file
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. Name a fit.nc, or its folder.") from None
    except PermissionError:
        raise InputError(f"{name} cannot be read. Check its permissions.") from None
    except (OSError, LookupError, ValueError, TypeError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"{name} is damaged, or is not a dicast fit. Restore it from a copy, or fit again."
        ) from error


def replace_fit(path: Path, write: Callable[[Path], None], read: Callable[[Path], object]) -> None:
    """Write a fit atomically. An existing file is replaced only if `read` can open it."""
    if path.exists():
        try:
            read(path)
        except InputError:
            raise InputError(
                f"{str(path)!r} exists and is not a dicast fit of this kind. Choose another name."
            ) from None
    path.parent.mkdir(parents=True, exist_ok=True)
    with staging(path.parent) as stage:
        write(stage / "fit.nc")
        (stage / "fit.nc").replace(path)


@contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A scratch folder on the same file system as `parent`, with ordinary permissions."""
    with tempfile.TemporaryDirectory(prefix=".dicast-", dir=parent) as private:
        stage = Path(private, "new")
        stage.mkdir()
        yield stage
