"""Turns a file into raw tables, recognising its format by its content and not by its name."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any
from zipfile import ZipFile

from dicast._io.formats import delimited, frames, parquet, records, sources, workbook
from dicast._io.formats.sources import Document
from dicast._io.options import Layout, option
from dicast._io.tables import RawTable
from dicast._utils.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_CODE_FENCE = re.compile(r"```\w*(\n.*)```\s*", re.DOTALL)  # around a table copied from a chat


Reader = Callable[[ZipFile | str, Document], RawTable | None]
"""Reads an archive or JSON text that is no plain table, and gives None for any other."""


class EmptyError(InputError):
    """A file holds nothing. That is an error only if it is the only file."""


def read(
    document: Document, layout: Layout, first: Reader | None = None
) -> list[RawTable] | list[Document]:
    """The raw tables in a file, or the files in an archive, unless the `first` reader takes it."""
    data = document.read()
    if data.startswith(b"PK\x03\x04"):
        archive = sources.open_zip(data, document.source)
        if first and (raw := first(archive, document)) is not None:
            return [raw]
        if not workbook.is_workbook(archive):
            return sources.in_archive(archive, document)
        workbook.check_extent(archive, document.source)
    if not (raw_tables := list(_raw_tables(data, document, layout, first))):
        raise EmptyError(f"{document.source} is empty. It needs a header and rows of labels.")
    return raw_tables


def _raw_tables(
    data: bytes, document: Document, layout: Layout, first: Reader | None
) -> Iterator[RawTable]:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        yield from workbook.read(data, document, layout)
    elif data.startswith(b"PAR1") and b"\0" in data:
        yield parquet.read(data, document)
    elif data.startswith(b"\x93NUMPY"):
        yield frames.read_npy(data, document.source)
    elif (text := read_text(data, document.source, layout.encoding)) and not text.isspace():
        if re.match(r'\s*"?__label__', text):
            raise InputError(
                f"{document.source} is in fastText's format, which has no ids for the items. "
                "Export the labels as CSV or JSON lines."
            )
        if not records.is_json(text, document):
            yield delimited.read(text, document, layout)
            return
        log = first(text, document) if first else None
        if log is not None:
            yield log
        elif len(raw := records.read(text, document, layout)):
            yield raw


def read_text(data: bytes, source: str, encoding: str | None) -> str:
    """The text of a file, with "\\n" at the ends of lines and without byte order marks."""
    text = _decode(data, source, encoding).replace("\ufeff", "").removesuffix("\x1a")
    start = text[:10_000]
    controls = len(re.findall("[\x01-\x08\x0e-\x19]", start))
    # Every table has separators in ASCII. Bytes that were wrongly taken for UTF-16 give none.
    if "\0" in text or controls > 0.02 * len(start) or min(start, default="") > "\x7f":
        raise _not_text(source)
    if "\r" in text:
        text = re.sub("\r\r?\n|\r", "\n", text) if "\r\r" in text else text
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    fenced = text.startswith("```") and _CODE_FENCE.fullmatch(text)
    return fenced[1] if fenced else text


def _decode(data: bytes, source: str, encoding: str | None) -> str:
    if encoding is not None:
        try:
            return data.decode(encoding)
        except UnicodeError as error:
            raise InputError(
                f"{source} is not {encoding} text: {error}. Name another encoding with "
                f"{option('encoding')}, which applies to every text file, or save all as UTF-8."
            ) from None
    from charset_normalizer import from_bytes

    matches = from_bytes(
        data,
        cp_isolation=_ENCODINGS,
        steps=1,
        chunk_size=200,
        threshold=math.inf,  # keep every encoding that decodes the file
        preemptive_behaviour=False,  # a cell may well say "charset=windows-1252"
    )
    if not matches:
        raise _not_text(source)
    return str(min(matches, key=_preference))


def _preference(match: Any) -> tuple[bool, bool, bool]:
    """UTF-8, then cp1252. `best()` expects prose, and misreads UTF-8 tables of short labels."""
    full_of_nuls = match.chaos > 2.4 and "\0" in str(match)  # as UTF-16 is, read byte by byte
    return full_of_nuls, match.encoding != "utf_8", match.encoding != "cp1252"


def _not_text(source: str) -> InputError:
    return InputError(
        f"{source} holds binary data such as NUL bytes, or text in an unknown encoding. "
        f"Save it as CSV in UTF-8, or name its encoding with {option('encoding')}."
    )
