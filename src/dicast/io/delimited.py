"""Reads a CSV file, whatever its encoding, separator and line ends."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import polars as pl

from dicast.errors import InputError
from dicast.io.columns import Roles, candidates, locate
from dicast.io.table import Table

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 100
_ROWS_AT_ONCE = 50_000
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OTHER_FORMATS = {
    b"PK\x03\x04": "an Excel workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "compressed with gzip",
    b"PAR1": "a Parquet file",
}


def read_delimited(path: Path, roles: Roles) -> Table:
    source = repr(str(path))
    text = _decode(_read_bytes(path, source), source)
    if not text.strip():
        raise InputError(f"{source} is empty. It needs a header and a row for each label.")
    # A column that is not ours may hold whole documents.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    above, separator = _find_header(text, roles)
    rows = _rows(text, above, separator, source)
    header = next(rows)[1]
    places = locate(header, roles, source)
    width = max(at for at, name in enumerate(header) if name.strip()) + 1
    schema = pl.Schema({"row": pl.Int64(), **dict.fromkeys(places, pl.String())})
    parts = [pl.DataFrame(schema=schema)]
    while chunk := list(islice(rows, _ROWS_AT_ONCE)):
        for line, fields in chunk:
            if len(fields) != width:
                _fit_to_header(fields, width, len(header), f"Line {line} of {source}", separator)
        data = {role: [fields[at] for _, fields in chunk] for role, at in places.items()}
        parts.append(pl.DataFrame({"row": [line for line, _ in chunk], **data}, schema=schema))
    # Files that were joined end to end repeat their header.
    repeated = pl.all_horizontal(pl.col(role) == header[at] for role, at in places.items())
    columns = pl.concat(parts).filter(~repeated).with_columns(map(_unguarded, places))
    if "label" not in places:
        columns = columns.with_columns(label=pl.lit(None, pl.String))
    return Table(columns, dict.fromkeys(roles, str), source, lambda line: f"line {line}")


def _unguarded(role: str) -> pl.Expr:
    """The column without padding, or the apostrophe that `csv_writer` puts before a formula."""
    return pl.col(role).str.strip_chars().str.replace(r"^'('*(?:\s*[=+\-@]|[\t\r]))", "$1")


def _read_bytes(path: Path, source: str) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"{source} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{source} is a folder. Name the CSV file in it.") from None
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error.strerror}.") from None


def _decode(data: bytes, source: str) -> str:
    for mark, what in _OTHER_FORMATS.items():
        if data.startswith(mark):
            raise InputError(f"{source} is {what}. Save it as a plain CSV file.")
    encodings = [name for mark, name in _MARKS if data.startswith(mark)][:1]
    even, odd = data[0:200:2].count(0), data[1:200:2].count(0)
    if not encodings and max(even, odd) > 0.3 * len(data[:200]):
        encodings = ["utf-16-be" if even > odd else "utf-16-le"]
    for encoding in encodings or ["utf-8", "cp1252"]:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        controls = len(re.findall("[\x01-\x08\x0e-\x19]", text[:10_000]))
        if "\0" in text or controls > 0.02 * len(text[:10_000]):
            break
        text = text.replace("\ufeff", "").removesuffix("\x1a")
        return re.sub("\r+\n|\r", "\n", text) if "\r" in text else text
    raise InputError(
        f"{source} holds binary data such as NUL bytes, or text in an unknown encoding. "
        "Save it as CSV in UTF-8."
    )


def _find_header(text: str, roles: Roles) -> tuple[int, str]:
    """How many lines stand above the header, and the separator.

    The header is the first line that names the most roles, which passes over titles and comments.
    """
    lines = text[:1_000_000].split("\n", _LINES_ABOVE_HEADER)[:_LINES_ABOVE_HEADER]
    declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)
    best, choice = (-1, False, False), (0, ",")
    for number, line in enumerate(lines):
        if not line.strip() or (declared and number == 0):
            continue
        for separator in declared[1] if declared else _SEPARATORS:
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            named = len(candidates(fields, roles))
            merit = (named if named > 1 else 0, len(fields) > 1, not line.startswith("#"))
            if merit > best:
                best, choice = merit, (number, separator)
    return choice


def _rows(text: str, above: int, separator: str, source: str) -> Iterator[tuple[int, list[str]]]:
    """The header and then each row, with the line on which it starts."""
    # Strict parsing catches a quote that is never closed, but would also refuse this padding.
    if re.search(r'" +(?:[,;|\t]|$)', text, re.MULTILINE):
        text = re.sub(r'("(?:[^"]|"")*+")(?: +(?=[,;|\t]|$))?', r"\1", text, flags=re.MULTILINE)
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline="")
    reader = csv.reader(
        islice(lines, above, None), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = above + 1
    try:
        for fields in reader:
            yield line, fields
            line = above + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"Line {line} of {source} has a quotation mark that is not closed where its field "
            'ends. Put the whole field in quotes, and write each quote inside it as "".'
        ) from None


def _fit_to_header(fields: list[str], width: int, columns: int, where: str, separator: str) -> None:
    """Pad a short row, and refuse one that has something beyond the last named column."""
    if fields and fields[0].startswith("#") and len(fields) != columns:
        fields.clear()
    if any(field.strip() for field in fields[width:]):
        raise InputError(
            f"{where} has {len(fields)} fields, but the header names {width}. "
            f"Put quotes around any value that holds {separator!r}."
        )
    fields.extend([""] * (width - len(fields)))
