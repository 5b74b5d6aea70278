"""Finds the files behind a path, a folder, an archive or a stream, and unpacks them."""

import bz2
import copy
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from dicast._io.writers.folder import results_in
from dicast._utils import limits
from dicast._utils.errors import InputError

_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_EXTENSION = re.compile(
    r"\.(csv|tsv|tab|txt|jsonl?|ndjson|parquet|pq|xls[xmb]?|ods|zip|eval)(\.(gz|bz2|xz))?$", re.I
)
_NOT_DATA = re.compile(r"[.~_]")  # hidden files, Excel's locks, __MACOSX and _SUCCESS
_NAMED_BY_TOOL = re.compile(r"\d+|.+\.manifest")  # Label Studio's storage, and SageMaker
_READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)
_STEP = 2**24
_ZSTANDARD = 93  # its number among the compression methods of zip


class Document(NamedTuple):
    """A file, which is read only when it is needed."""

    source: str  # how messages name it
    parts: tuple[str, ...]  # its path
    load: Callable[[], bytes]

    @property
    def stem(self) -> str:
        return _EXTENSION.sub("", self.parts[-1]) or self.parts[-1]

    @property
    def bare_parts(self) -> tuple[str, ...]:
        return *self.parts[:-1], self.stem

    @property
    def extension(self) -> str:
        found = _EXTENSION.search(self.parts[-1])
        return found[1].lower() if found else ""

    def read(self) -> bytes:
        data = self.load()
        for signature, opener in _COMPRESSIONS.items():
            if data.startswith(signature):
                return _decompress(opener, data, self.source)
        return data


def is_file(source: Any) -> bool:
    """Whether `source` is a path or a stream, or a list of them, and not data in memory."""
    if isinstance(source, list | tuple):
        return bool(source) and all(isinstance(each, str | os.PathLike) for each in source)
    return isinstance(source, str | os.PathLike | io.IOBase)


def named(source: Any) -> Document | Path:
    """The file or the folder that `source` names. `-` is standard input."""
    if isinstance(source, io.IOBase):
        return Document("The stream", ("stream",), partial(_read_all, source, "The stream"))
    if str(source) == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("Nothing is piped to standard input. Name a file, or pipe one in.")
        stream = getattr(sys.stdin, "buffer", sys.stdin)
        return Document("Standard input", ("stdin",), partial(_read_all, stream, "Standard input"))
    path = Path(source).expanduser()
    return path if os.path.isdir(path) else _file(path)  # noqa: PTH112, which never raises


def _file(path: Path) -> Document:
    return Document(repr(str(path)), path.absolute().parts, partial(_read_file, path))


def in_folder(folder: Path) -> list[Document]:
    """The data files in and below a folder, but none that dicast wrote there."""
    files = list(islice(map(_file, _walk(folder)), limits.FILES + 1))
    return _data_files(files, repr(str(folder)))


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        results = results_in(Path(parent), names)
        folders[:] = sorted(name for name in set(folders) - results if not _NOT_DATA.match(name))
        for name in sorted(set(names) - results):
            if not _NOT_DATA.match(name):
                yield Path(parent, name)


def open_zip(data: bytes, source: str) -> zipfile.ZipFile:
    """Open an archive whose declared size is within the limits. No more than that is ever read."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except (*_READ_ERRORS, ValueError):
        raise _damaged(source) from None
    _check_unpacked(sum(member.file_size for member in archive.infolist()), len(data), source)
    return archive


def read_member(archive: zipfile.ZipFile, name: str, source: str) -> bytes:
    try:
        if (info := archive.getinfo(name)).compress_type == _ZSTANDARD:
            return _read_zstandard(archive, info)
        with archive.open(name) as member:
            return b"".join(iter(partial(member.read, _STEP), b""))
    except (*_READ_ERRORS, ValueError):
        raise _damaged(source) from None


def _read_zstandard(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    """Unpack no more than the declared size, however many frames the member has."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    packed: Any = copy.copy(info)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, info.compress_size
    del packed.CRC  # which is that of the unpacked bytes
    try:
        with archive.open(packed) as member, zstd.open(member) as stream:
            data = bytes(stream.read(info.file_size))
    except zstd.ZstdError:
        raise zipfile.BadZipFile from None
    if zlib.crc32(data) != info.CRC:
        raise zipfile.BadZipFile
    return data


def in_archive(archive: zipfile.ZipFile, document: Document) -> list[Document]:
    files = []
    for name in sorted(archive.namelist()):
        parts, source = PurePosixPath(name).parts, f"{name!r} in {document.source}"
        if parts and not name.endswith("/") and not any(map(_NOT_DATA.match, parts)):
            load = partial(read_member, archive, name, source)
            files.append(Document(source, (*document.parts, *parts), load))
    return _data_files([file for file in files if file.extension != "zip"], document.source)


def _data_files(files: list[Document], source: str) -> list[Document]:
    if len(files) > limits.FILES:
        raise InputError(f"{source} holds more than {limits.FILES:,} files. Join them into fewer.")
    # Text files beside others are notes, and an archive beside others is where they came from.
    for ignored in (("", "txt", "zip"), None, ("", "txt"), ("",)):
        if ignored is None:
            found = [file for file in files if _NAMED_BY_TOOL.fullmatch(file.parts[-1])]
        else:
            found = [file for file in files if file.extension not in ignored]
        if found:
            return found
    raise InputError(f"{source} holds no CSV, TSV, Excel, Parquet or JSON file. Check the path.")


def _read_file(path: Path) -> bytes:
    source = repr(str(path))
    try:
        _check_size(size := path.stat().st_size, source)
        with path.open("rb") as stream:
            return _read_all(stream, source, size)
    except InputError:
        raise
    except (FileNotFoundError, ValueError):
        raise InputError(f"{source} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error.strerror}.") from None


def _read_all(stream: Any, source: str, expected: int = 0) -> bytes:
    """All of a stream, whose size may not be known beforehand."""
    parts, size = [], 0
    while part := stream.read(max(expected - size, _STEP)):
        parts.append(part.encode(errors="surrogateescape") if isinstance(part, str) else part)
        _check_size(size := size + len(part), source)
    return b"".join(parts)


def _decompress(opener: Callable[[IO[bytes]], Any], data: bytes, source: str) -> bytes:
    """Decompress twice, first only to count, so that data past the limit are never in memory."""
    try:
        size = 0
        with opener(io.BytesIO(data)) as stream:
            while part := stream.read(_STEP):
                _check_unpacked(size := size + len(part), len(data), source)
        with opener(io.BytesIO(data)) as stream:
            return bytes(stream.read())
    except _READ_ERRORS:
        raise _damaged(source) from None


def _check_size(size: int, source: str) -> None:
    if size > limits.FILE_BYTES:
        raise InputError(
            f"{source} is larger than the limit of {limits.FILE_BYTES / 1e9:g} GB for a file. "
            "Drop the columns that are not needed, or split it into several files."
        )


def _check_unpacked(size: int, packed: int, source: str) -> None:
    most = min(
        limits.FILE_BYTES, max(limits.SMALL_UNPACKED_BYTES, limits.MOST_COMPRESSION * packed)
    )
    if size > most:
        raise InputError(
            f"{source} unpacks to more than {most / 1e6:,.0f} MB, the limit for a file of its "
            "size. If it is what you meant, unpack it yourself, or split it into several files."
        )


def _damaged(source: str) -> InputError:
    return InputError(
        f"{source} cannot be unpacked: it is damaged, cut short or locked with a password. "
        "Get it again, or save it without a password."
    )
