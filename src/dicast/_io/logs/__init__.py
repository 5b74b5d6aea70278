"""Reads the logs of evaluation tools. To add one, write a module like `Tool` and list it here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol
from zipfile import ZipFile

import polars as pl

from dicast._data.columns import Name
from dicast._io.exports.answers import objects
from dicast._io.formats.records import Record, decode
from dicast._io.formats.sources import Document
from dicast._io.logs import inspect_ai, lm_eval, measures, openai_batch, promptfoo
from dicast._io.logs.items import items_of
from dicast._io.logs.runs import UNKNOWN_MEASURE, Log, Run
from dicast._io.logs.table import to_table
from dicast._io.options import Layout
from dicast._io.tables import Batch, RawTable, Table, Warn
from dicast._utils.errors import InputError, counted


class Tool(Protocol):
    TOOL: str
    MARK: str  # a pattern that each of its files holds, which saves decoding the others twice
    NO_SCORES: str  # what to do if it has none

    def recognises(self, record: Record) -> bool: ...

    def read(self, records: list[Record], document: Document) -> Log: ...

    def collect(self, logs: Sequence[Log], warn: Warn) -> list[Run]: ...


_TOOLS: list[Tool] = [inspect_ai, lm_eval, openai_batch, promptfoo]
_INDEXES = ("logs", "listing", "eval-set")  # which Inspect keeps beside its logs
_DATED = re.compile(r"\d{4}-\d\d-\d\dT[\d+-]+_.+_\w{22}")


@dataclass(frozen=True, eq=False, kw_only=True)
class _LogFile(RawTable):
    """A log among the tables of an input. It has no columns."""

    tool: Tool
    log: Log


def select(documents: list[Document], *, rated: bool) -> list[Document]:
    """Drop a folder's .eval files unless they are wanted and zips, as Inspect's are."""
    return [
        each
        for each in documents
        if each.extension != "eval" or (rated and each.load().startswith(b"PK"))
    ] or documents


def is_named_by_tool(document: Document) -> bool:
    """Such a name holds the task's, in which a word such as "gold" says nothing of the file."""
    return any(name.fullmatch(document.stem) for name in (_DATED, lm_eval.FILE_NAME))


def read_file(content: ZipFile | str, document: Document, layout: Layout) -> RawTable | None:
    """The log in an archive or in JSON text, if it is one."""
    as_table = layout.layout or layout.item or layout.rater
    found: tuple[Tool, Log] | None
    if isinstance(content, str):
        found = _read_json(content, document, [inspect_ai] if as_table else _TOOLS)
    else:
        log = inspect_ai.read_archive(content, document)
        found = None if log is None else (inspect_ai, log)
    if found is None:
        return None
    if as_table:
        raise InputError(
            f"{document.source} is {found[0].TOOL}, which names its own items and raters. Leave "
            "out --layout, --item and --rater, and choose scores with --question or --raters."
        )
    rows = pl.Series(dtype=pl.Int64)
    return _LogFile([], lambda _: [], rows, document.source, "line", tool=found[0], log=found[1])


def _read_json(text: str, document: Document, tools: list[Tool]) -> tuple[Tool, Log] | None:
    if not (tools := [tool for tool in tools if re.search(tool.MARK, text)]):
        return None
    values = decode(text, document.source)
    _, first = next(values)
    records = [first] if isinstance(first, dict) else objects(first)
    tool = next((tool for tool in tools if records and tool.recognises(records[0])), None)
    if tool is None:
        return None
    line, cut = 1, []
    try:
        for line, value in values:  # noqa: B007, as the last line that was read is wanted
            records += [value] if isinstance(value, dict) else objects(value)
    except InputError:
        if "\n" in "".join(text.split("\n", line)[line:]).strip():
            raise
        cut = [f"The last line of {document.source} is cut short or damaged, and was left out."]
    log = tool.read(records, document)
    log.warnings += cut
    return tool, log


def read_logs(
    batch: Batch, layout: Layout, classes: Sequence[Name] | None, warn: Warn
) -> Table | None:
    """The scores in the batch's logs, or None if it has no log."""
    if not (files := [raw for raw in batch.raw_tables if isinstance(raw, _LogFile)]):
        return None
    tool, logs = files[0].tool, [file.log for file in files]
    if (other := next((file for file in files if file.tool is not tool), None)) is not None:
        raise InputError(
            f"{files[0].source} is {tool.TOOL}, but {other.source} is {other.tool.TOOL}. Name "
            "only the files of one tool, and add the others in a fit with --start."
        )
    rest = [raw for raw in batch.raw_tables if not isinstance(raw, _LogFile)]
    if rest := [raw for raw in rest if not raw.parts or raw.parts[-1] not in _INDEXES]:
        warn(
            f"Did not read {counted(len(rest), 'file')} beside the logs, the first "
            f"{rest[0].source}. Add any ratings in such files in a fit with --start."
        )
    for message in (message for log in logs for message in log.warnings):
        warn(message)
    items = items_of(tool.collect(logs, warn), warn)
    samples = [item.sample for item in items if not item.sample.failed]
    keys = list({key: None for each in samples for key, score in each.scores.items() if score})
    if not keys:
        raise InputError(
            f"{batch.source}, read as {tool.TOOL}, has no scores in {counted(len(items), 'sample')}"
            f" ({len(items) - len(samples):,} with an error). {tool.NO_SCORES}"
        )
    chosen = measures.choose(keys, layout, batch.source)
    if not layout.raters:  # a rater who never gave a usable score is to be named in a warning
        measured = {UNKNOWN_MEASURE, *(key.measure for key in chosen)}
        every = {key: None for sample in samples for key in sample.scores}
        chosen = [key for key in every if key.measure in measured]
    table = to_table(items, chosen, layout, classes, batch.source, warn)
    return table._replace(description=f"{tool.TOOL}: {table.description}")
