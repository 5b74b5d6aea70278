"""Reads JSON and JSON lines, in the shapes in which tables are saved."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from dicast._io.columns import EITHER, candidates
from dicast._io.formats.sources import Document
from dicast._io.options import Layout, listed
from dicast._io.tables import RawTable
from dicast._utils import limits
from dicast._utils.errors import InputError

Record = dict[str, Any]

# Numbers stay text, so that an id of twenty digits or a label of 1.50 comes out as it went in.
DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
)
_SPACE = re.compile(r"(?:[\s,]+|(?:#|//).*)*+")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_MOST_KEYS_SPREAD = 100


def is_json(text: str, document: Document) -> bool:
    start = _skip(text, 0)
    if document.extension in ("json", "jsonl", "ndjson"):
        return text.startswith(("{", "["), start)
    return re.compile(r'\{\s*["}]|\[\s*[\[{\]]').match(text, start) is not None


def read(text: str, document: Document, layout: Layout) -> RawTable:
    lines, values = zip(*decode(text, document.source), strict=True)
    if len(values) > 1 and all(isinstance(value, dict) for value in values):
        records, unit, rows = list(values), "line", pl.Series(lines)
    else:
        records = _records(values[0] if len(values) == 1 else list(values), layout, document.source)
        unit, rows = "record", pl.int_range(1, len(records) + 1, eager=True)
    return records_to_table(records, rows, document.source, unit, document.bare_parts)


def records_to_table(
    records: list[Record], rows: pl.Series, source: str, unit: str, parts: tuple[str, ...]
) -> RawTable:
    """A column for each key, and one such as `data.text` for each key of a small object."""
    paths: dict[tuple[str, ...], None] = {}
    inner: dict[str, dict[str, Any]] = {}
    for record in records:
        for key, value in record.items():
            paths[key,] = None
            if isinstance(value, dict):
                inner.setdefault(key, {}).update(value)
    for key, members in inner.items():
        if len(members) <= _MOST_KEYS_SPREAD:
            paths.update(dict.fromkeys((key, member) for member in members))
    columns = list(paths)

    @cache
    def fetch(at: int) -> list[Any]:
        cells: list[Any] = records
        for key in columns[at]:
            cells = [cell.get(key) if isinstance(cell, dict) else None for cell in cells]
        return [json.dumps(cell) if parts and isinstance(cell, bool) else cell for cell in cells]

    header = [".".join(map(str, path)).encode(errors="replace").decode() for path in columns]
    return RawTable(header, fetch, rows, source, unit, parts)


def _skip(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at


def decode(text: str, source: str) -> Iterator[tuple[int, Any]]:
    """Each value in the text, with the line on which it starts."""
    _check_nesting(text, source)
    line, last, at = 1, 0, _skip(text, 0)
    while at < len(text):
        line, last = line + text.count("\n", last, at), at
        try:
            value, end = DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            begun = f", in what starts on line {line}" if 1 < line < error.lineno else ""
            raise InputError(
                f"{source} is not valid JSON at line {error.lineno}, column {error.colno}{begun}: "
                f"{error.msg}. Mend that place, or export the file again."
            ) from None
        yield line, value
        at = _skip(text, end)


def _check_nesting(text: str, source: str) -> None:
    unescaped = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    quote = marks == ord('"')
    brackets = marks[~(np.logical_xor.accumulate(quote) | quote)]
    steps = np.where(np.isin(brackets, list(b"[{")), np.int8(1), np.int8(-1))
    if steps.cumsum(dtype=np.int32).max(initial=0) > limits.NESTING:
        raise InputError(
            f"{source} nests deeper than the limit of {limits.NESTING} levels. "
            "Save the ratings as a list of flat records."
        )


def _records(data: Any, layout: Layout, source: str) -> list[Record]:
    if isinstance(data, dict):
        return from_object(data, layout, source)
    if all(isinstance(row, dict) for row in data):
        return list(data)
    if all(isinstance(row, list) for row in data):
        if all(isinstance(cell, dict) for row in data for cell in row):  # files joined end to end
            return [cell for row in data for cell in row]
        header, rows = (listed(layout.header), data) if layout.header else (data[0], data[1:])
        return [dict(zip(map(str, header), row, strict=False)) for row in rows]
    raise InputError(
        f"{source} is JSON, but no table. Save the ratings as a list of records such as "
        '{"item": "a", "rater": "ann", "label": "cat"}.'
    )


def from_object(data: Record, layout: Layout, source: str) -> list[Record]:
    values = list(data.values())
    if isinstance(data.get("columns"), list) and isinstance(data.get("data"), list):
        return _records([data["columns"], *data["data"]], Layout(), source)
    tables = [key for key, value in data.items() if is_records(value)]
    roles = candidates(list(data), EITHER)
    named = "item" in roles or layout.item in data
    wraps = not named or [list(data)[at] for at in roles.get("item", ())] == tables
    if len(tables) == 1 and wraps:  # the rest is about the table
        return _records(data[tables[0]], layout, source)
    lists = named and all(isinstance(value, list) for value in values)
    ids = [values[at] for at in roles.get("item", ()) if not is_records(values[at])]
    if lists and (not tables or (ids and len(set(map(len, values))) == 1)):  # columns
        return from_object({key: dict(enumerate(data[key])) for key in data}, layout, source)
    if all(isinstance(value, dict) for value in values):
        if not named:
            return [{"": key, **value} for key, value in data.items()]
        index = dict.fromkeys(row for column in values for row in column)
        return [{key: column.get(row) for key, column in data.items()} for row in index]
    if named or "_input_hash" in data or any(f"{key}-metadata" in data for key in data):
        return [data]
    if len(tables) > 1 and "label" in roles and is_records(values[roles["label"][0]]):
        return _records(values[roles["label"][0]], layout, source)
    return [{"item": key, "label": value} for key, value in data.items()]


def is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)
