"""Finds the tables of an input, detects their layout, and returns them as one `Table`."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dicast._data.columns import Name
from dicast._io import columns, exports, formats, logs
from dicast._io.columns import ATTRIBUTE
from dicast._io.exports import sagemaker
from dicast._io.exports.answers import Export
from dicast._io.exports.questions import to_table
from dicast._io.formats import frames, records, sources
from dicast._io.formats.sources import Document
from dicast._io.layouts import doubts, long, sides, tags, wide
from dicast._io.layouts.missing import declared_missing, without_missing
from dicast._io.options import Keep, Layout, option
from dicast._io.tables import Batch, RawTable, Table, Warn, is_blank
from dicast._io.times import with_times
from dicast._utils.errors import InputError, counted, quoted

_OF_ONE_RATER = {role: names for role, names in columns.RATINGS.items() if role != "rater"}
_EXACTLY_ITEM = {"item": ["item"]}
# Beside ratings, these would count as raters, and the truth would reach the fit.
_GOLD_NAME = re.compile(r"(?i)(?<![a-z])(truths?|gold(en)?|groundtruth|answer[\W_]?key)(?![a-z])")
_NOT_RATINGS = re.compile(r"(?i)(.*_)?features?|readme|licen[sc]e|source|metadata")


def read_rating_table(
    source: Any, layout: Layout, classes: Sequence[Name] | None, warn: Warn
) -> Table:
    """Read ratings from files, a frame, a list of records or an array."""
    for name in ("tags", "time"):
        if layout.keep.numbers and getattr(layout, name) is not None:
            raise InputError(f"{option(name)} is for 'dicast fit'. Leave it out for scores.")
    table = with_times(_read_ratings(source, layout, classes, warn), layout)
    return tags.with_tags(table, layout, classes, warn)


def _read_ratings(source: Any, layout: Layout, classes: Sequence[Name] | None, warn: Warn) -> Table:
    missing = partial(declared_missing, layout=layout)
    if isinstance(source, dict) and source:
        source = records.from_object({str(key): source[key] for key in source}, layout, "The dict")
    if isinstance(source, np.ndarray | list | tuple) and not sources.is_file(source):
        if not (isinstance(source, list) and source and isinstance(source[0], dict)):
            return frames.read_array(source, missing, classes, warn)
        source = frames.read_record_list(source)

    def interpret(raw: RawTable) -> Table:
        return _long_or_wide(raw, layout, classes, lambda _: None)

    is_usable, read_log = partial(_is_usable, interpret), partial(logs.read_file, layout=layout)
    batch = read_raw_tables(source, layout, is_usable, warn, rated=True, first=read_log)
    if len(batch.raw_tables) == 1 and (array := batch.raw_tables[0].array) is not None:
        table = frames.read_array(array, missing, classes, warn)
        description = "an array: items by their row and raters by their column, both from 0"
        return table._replace(source=batch.source, description=description)
    _refuse_arrays(batch, "An array is read only on its own. Stack the arrays into one.")
    with _pointing_to_rank(batch, warn):
        table = (
            logs.read_logs(batch, layout, classes, warn)
            or _read_export(batch, layout, classes, warn)
            or _interpret_batch(batch, layout, classes, warn)
        )
    rated = without_missing(table.columns, layout)
    if len(rated) < len(table.columns):
        lost = table.columns.join(rated, "item", "anti", maintain_order="left")["item"].drop_nulls()
        if len(lost := lost.unique(maintain_order=True)):
            warn(
                f"{counted(len(lost), 'item')} had only labels that mean no rating, and so got no "
                f"label: {quoted(lost, 3)}."
            )
    return with_named_groups(table._replace(columns=rated), layout)


def with_named_groups(table: Table, layout: Layout) -> Table:
    """With the further columns that the `layout` names marked as those that make groups."""
    kept = [x.removeprefix(ATTRIBUTE) for x in table.columns.columns if x.startswith(ATTRIBUTE)]
    groups = (kept[at] for name in layout.keep.named for at in columns.find(kept, name))
    return table._replace(groups=(*table.groups, *groups))


@contextmanager
def _pointing_to_rank(batch: Batch, warn: Warn) -> Iterator[None]:
    """Comparisons can be read as classes, but then the answer is about the sides."""
    if not sides.are_comparisons(batch.raw_tables[0].header):
        yield
        return
    advice = f"{batch.source} holds comparisons of two contestants, which are for 'dicast rank'."
    try:
        yield
    except InputError as error:
        raise InputError(f"{advice} As classes it cannot be read: {error}") from None
    warn(f"{advice} Taken as classes, the verdicts say which side won, and not who.")


def _refuse_arrays(batch: Batch, advice: str) -> None:
    for raw in batch.raw_tables:
        if raw.array is not None:
            raise InputError(f"{raw.source} is a NumPy array. {advice}")


def read_label_table(source: Any, layout: Layout, item_column: str | None, warn: Warn) -> Table:
    """Read gold or truth. `item_column` is that of the ratings, which it is likely to share."""

    def read(raw: RawTable) -> Table:
        if layout.gold_label is None and raw.has("item", "votes", "decision"):
            return _decisions(raw)
        shared = layout.item or item_column
        item = shared if shared and columns.find(raw.header, shared) else None
        if item and not layout.item and "item" in columns.candidates(raw.header, _EXACTLY_ITEM):
            item = None
        asked, named = (
            Layout(item=item, label=layout.gold_label, tags=layout.tags),
            layout.label or layout.question,
        )
        unnamed = asked.label is None and "label" not in long.locate(raw, columns.GOLD, asked)
        if unnamed and named and columns.find(raw.header, named):
            asked = replace(asked, label=named)
        return long.read_long(raw, columns.GOLD, asked, rated=False)

    files = Layout(encoding=layout.encoding)  # the other options describe the ratings
    batch = read_raw_tables(source, files, partial(_is_usable, read), warn, rated=False)
    _refuse_arrays(batch, "Give known labels as a table with an item column and a label column.")
    asked = Layout(question=layout.gold_label or layout.question or layout.label, tags=layout.tags)
    asked = asked.keeping(Keep(tags=layout.keep.tags))
    has_truth = columns.candidates(batch.raw_tables[0].header, {"label": [columns.TRUTH]})
    if not has_truth and (table := _read_export(batch, asked, None, warn)):
        return table._replace(kinds={"item": str, "label": str})
    return _concatenate(batch, [read(raw) for raw in batch.raw_tables])


def _decisions(raw: RawTable) -> Table:
    """A review table's filled rows. Its column `label` is the fit's own guess."""
    table = long.read_long(raw, columns.GOLD, Layout(item="item", label="decision"), rated=False)
    if (blank := is_blank(table.columns["label"])).all():
        raise InputError(f"{raw.source} has nothing in its column 'decision'. Fill in some rows.")
    return table._replace(columns=table.columns.filter(~blank))


def _is_usable(read: Callable[[RawTable], Table], raw: RawTable) -> bool:
    try:
        return exports.tool_of(raw) is not None or len(read(raw).columns) > 0
    except InputError:
        return False


def _read_export(
    batch: Batch, layout: Layout, classes: Sequence[Name] | None, warn: Warn
) -> Table | None:
    if (tool := exports.tool_for(batch, layout)) is None:
        return None
    tool.collect(export := Export(batch, layout))
    return to_table(export, tool.TOOL, classes, warn)


def _interpret_batch(
    batch: Batch, layout: Layout, classes: Sequence[Name] | None, warn: Warn
) -> Table:
    several = len(batch.raw_tables) > 1
    found = [
        interpret_table(raw, name, layout, classes, warn, several=several)
        for raw, name in zip(batch.raw_tables, batch.names, strict=True)
    ]
    table = _concatenate(batch, [table for table, _ in found])
    by_file = [name for name, (_, own) in zip(batch.names, found, strict=True) if own]
    if several and not by_file and layout.layout is None:
        doubts.require_own_raters(table, table.columns["row"] // batch.first_row(1))
    description = describe_file_raters(table.description, by_file, len(found), warn)
    return table._replace(description=description)


def interpret_table(
    raw: RawTable,
    name: str,
    layout: Layout,
    classes: Sequence[Name] | None,
    warn: Warn,
    *,
    several: bool,
) -> tuple[Table, bool]:
    """Interpret one table, and say whether it was taken as the work of the one rater `name`."""
    if layout.layout == "files" or (several and _is_single_rater(raw, layout)):
        table = long.read_long(raw, _OF_ONE_RATER, layout)
        frame = table.columns.with_columns(rater=pl.lit(name))
        return table._replace(columns=frame, kinds={**table.kinds, "rater": str}), True
    return _long_or_wide(raw, layout, classes, warn), False


def describe_file_raters(description: str, by_file: Sequence[str], files: int, warn: Warn) -> str:
    """Extend the `description` by the files that were each taken as a rater, or warn of them."""
    if 0 < len(by_file) < files:
        warn(f"Some files have no rater column, and each is taken as a rater: {quoted(by_file)}.")
    elif by_file:
        description += f"; each of {counted(len(by_file), 'file')} is a rater: {quoted(by_file)}"
    return description


def join_descriptions(descriptions: Iterable[str]) -> str:
    """Combine the descriptions of how several tables were read."""
    ways = dict.fromkeys(descriptions)
    return "; and ".join([*ways][:3]) + ("; and more" if len(ways) > 3 else "")


def _is_single_rater(raw: RawTable, layout: Layout) -> bool:
    if layout.layout is not None or layout.raters is not None:
        return False
    raw = long.unnest(raw, layout.question)
    found = long.locate(raw, columns.RATINGS, layout)
    labelled = "label" in found or bool(columns.probabilities(raw.header))
    spare = long.spare_columns(raw, found | {"time": long.time_column(raw, layout)})
    return "rater" not in found and (labelled or len(spare) < 2)


def _long_or_wide(
    raw: RawTable, layout: Layout, classes: Sequence[Name] | None, warn: Warn
) -> Table:
    raw = doubts.without_drafts(long.unnest(raw, layout.question), warn)
    if not len(raw) and len(long.locate(raw, columns.RATINGS, layout)) < len(columns.RATINGS):
        raise InputError(f"{raw.source} has no row with a label. Check that it is the right one.")
    if layout.layout != "long" and not (layout.rater or layout.label or layout.question):
        found = columns.candidates(raw.header, columns.RATINGS)
        if layout.keep.numbers:
            found |= columns.candidates(raw.header, {"label": columns.SCORE})
        labelled = "label" in found or bool(columns.probabilities(raw.header))
        forced = layout.layout == "wide" or layout.raters is not None
        if (forced or not (labelled and "rater" in found) or wide.looks_wide(raw, found)) and (
            table := wide.read_wide(raw, layout, classes, warn)
        ):
            return table
    table = long.read_long(raw, columns.RATINGS, layout)
    return table if raw.parts else table._replace(description="")  # the caller knows their frame


def _concatenate(batch: Batch, tables: list[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    parts = [
        table.columns.with_columns(pl.col("row") + batch.first_row(number))
        for number, table in enumerate(tables)
    ]
    return tables[0]._replace(
        columns=pl.concat(parts, how="diagonal"),
        source=batch.source,
        place=batch.place,
        description=join_descriptions(table.description for table in tables),
    )


def read_raw_tables(
    source: Any,
    layout: Layout,
    is_usable: Callable[[RawTable], bool],
    warn: Warn,
    *,
    rated: bool,
    first: formats.Reader | None = None,
) -> Batch:
    """Read the files of ratings if `rated`, or else those of known labels.

    `is_usable` chooses among the worksheets of a workbook, and `first` is offered each file.
    """
    if not sources.is_file(source):
        raw = source if isinstance(source, RawTable) else frames.read_frame(source)
        return Batch([raw], raw.source)
    documents, whole = find_documents(source, warn, rated=rated)
    empty: list[str] = []

    def read_all(found: list[Document], *, alone: bool = False) -> Iterator[RawTable]:
        for document in found:
            try:
                inside: list[Any] = formats.read(document, layout, first)
            except formats.EmptyError:
                if alone:
                    raise
                empty.append(document.source)
                continue
            if isinstance(inside[0], Document):
                yield from read_all(_select_files(inside, warn, rated=rated))
            else:
                yield from _worksheets(inside, document, layout, is_usable, rated=rated)

    raw_tables = list(read_all(documents, alone=len(documents) == 1))
    if not raw_tables:
        raise InputError(f"Every file in {whole} is empty. Check the path.")
    if empty:
        warn(f"Skipped {counted(len(empty), 'empty file')}, the first {empty[0]}.")
    return Batch(raw_tables, raw_tables[0].source if len(raw_tables) == 1 else whole)


def find_documents(source: Any, warn: Warn, *, rated: bool) -> tuple[list[Document], str]:
    """The files behind some paths or a stream, still unread, and a name for them in messages."""
    listed = source if isinstance(source, list | tuple) else [source]
    given = [sources.named(each) for each in listed]
    documents: dict[tuple[str, ...], Document] = {}
    for each in given:
        found = [each] if isinstance(each, Document) else sources.in_folder(each)
        found = found if isinstance(each, Document) else _select_files(found, warn, rated=rated)
        documents |= {document.parts: document for document in found}
    names = [repr(str(each)) if isinstance(each, Path) else each.source for each in given]
    whole = names[0] + (f" with {counted(len(names) - 1, 'other file')}" if names[1:] else "")
    return list(documents.values()), whole


def _select_files(documents: list[Document], warn: Warn, *, rated: bool) -> list[Document]:
    """Drop the files of a folder or an archive whose names say that they hold something else."""
    documents = sagemaker.select(documents)
    documents = logs.select(documents, rated=rated)
    by_users = [document for document in documents if not logs.is_named_by_tool(document)]
    known = [document for document in by_users if _GOLD_NAME.search(document.stem)]
    if not rated:
        return known or documents
    rest = [
        each for each in documents if each not in known and not _NOT_RATINGS.fullmatch(each.stem)
    ]
    if known and rest:
        warn(
            f"Did not read {quoted(document.parts[-1] for document in known)} as ratings. Give "
            "such a file as gold, or name all the raters' files one by one."
        )
    return rest or documents


def _worksheets(
    sheets: list[RawTable],
    document: Document,
    layout: Layout,
    is_usable: Callable[[RawTable], bool],
    *,
    rated: bool,
) -> list[RawTable]:
    """The one worksheet that holds a complete table, or else all that may each be a rater."""
    if len(sheets) == 1:
        return sheets
    sheets = [each for each in sheets if bool(_GOLD_NAME.search(each.parts[-1])) != rated] or sheets
    usable = [] if rated and layout.layout == "files" else list(filter(is_usable, sheets))
    if len(usable) > 1:
        fix = f"Choose one with {option('sheet')}" if rated else "Name the right one 'gold'"
        raise InputError(
            f"{document.source} has labels in several sheets: "
            f"{quoted((raw.parts[-1] for raw in usable), 20)}. {fix}."
        )
    return usable or [raw for raw in sheets if len(raw.header) > 1] or sheets
