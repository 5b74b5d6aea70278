"""Reads several labels in a cell, and makes a yes-or-no item of each item and tag."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from dicast._data.columns import Name
from dicast._io import matching
from dicast._io.columns import ATTRIBUTE
from dicast._io.formats.literals import parsed
from dicast._io.layouts.missing import MARKERS
from dicast._io.matching import Distinct, label_key
from dicast._io.options import Layout, option
from dicast._io.tables import NESTED, RawTable, Table, Warn, as_text, is_blank, plain
from dicast._utils import limits
from dicast._utils.errors import InputError, counted, quoted

TAG, QUESTION = "tag", "question"
"""The further columns with an item's tag, and with the item that it was made from."""
NO, YES = "no", "yes"
NO_TAGS = ("none", "-")


def cell_texts(raw: RawTable, at: int) -> pl.Series:
    """A column as text, with any lists in it as JSON."""
    if raw.is_nested(at):
        raw = replace(raw, fetch=partial(_as_cells, raw))
    return raw.text(at)


def _as_cells(raw: RawTable, at: int) -> list[Any]:
    return list(map(as_cell, raw.values(at)))


def as_cell(value: Any) -> Any:
    if (
        not isinstance(value, NESTED)
        or isinstance(value, dict)
        or any(isinstance(each, NESTED) for each in value)
    ):
        return value
    return json.dumps([str(tag) for each in value if (tag := plain(each)) is not None])


def split_tags(cell: str, separator: str, declared: Sequence[Name] | None = None) -> list[str]:
    """The tags in a cell, which may also be a list as JSON or Python writes it."""
    cell = cell.strip()
    parts = cell.split(separator)
    if isinstance(listed := parsed(cell), list):
        parts = [str(tag) for tag in listed if tag is not None]
    elif cell.startswith("[") and cell.endswith("]") and "]" not in cell[:-1]:
        parts = cell[1:-1].split(separator)
    elif (key := label_key(cell)) in MARKERS:
        parts = [cell] if key in {label_key(str(name)) for name in declared or ()} else []
    return [tag for part in parts if (tag := part.strip())]


def choose_tags(
    used: Iterable[str], layout: Layout, declared: Sequence[Name] | None, source: str, warn: Warn
) -> tuple[list[str], dict[str, str]]:
    """All the tags, and the one that each of the `used` spellings stands for."""
    if isinstance(declared, str):
        raise InputError(f"classes must be a list, such as {declared.split(',')}.")
    texts = pl.Series(list(used), dtype=pl.String)
    tags = [str(name).strip() for name in layout.keep.tags or ()]
    if declared is not None:
        tags = as_text(list(declared))[0].fill_null("").str.strip_chars().to_list()
    if len(new := texts.filter(matching.find_labels(texts, tags) < 0)):
        if declared is not None:
            raise InputError(
                f"{source} has tags that are not among the classes {quoted(tags, 10)}: "
                f"{quoted(new.unique(maintain_order=True))}. Correct them, or declare them too."
            )
        added, merged = matching.merge_labels(new)
        if len(added) > max(20, 0.6 * len(texts)):
            raise InputError(
                f"{source} has {len(added):,} different tags among {len(texts):,}, such as "
                f"{quoted(added, 3)}. They look like free text. Check the label column and the "
                f"separator of {option('tags')}, or declare the tags as the classes."
            )
        if merged:
            warn(
                "Tags that differ only in case, width, spaces or a full stop count as one: "
                f"{'; '.join(quoted(group) for group in merged[:5])}."
            )
        tags = matching.in_order(tags + added)
    matching.check_lengths(tags, "tag", source)
    if not tags:
        raise InputError(f"{source} has no row with a tag. Check that it is the right one.")
    texts = texts.unique()
    codes = matching.find_labels(texts, tags)
    return tags, {text: tags[code] for text, code in zip(texts, codes, strict=True)}


def check_count(answers: int, ratings: int, source: str) -> None:
    if ratings > limits.ROWS:
        raise InputError(
            f"{source} has {answers:,} multi-select answers, and a rating for each of their "
            f"options would pass the limit of {limits.ROWS:,}. Fit a part of the items at a time."
        )


def with_tags(table: Table, layout: Layout, declared: Sequence[Name] | None, warn: Warn) -> Table:
    """A row for each row and tag, if tags are asked for. An empty label is an answer of none."""
    if layout.tags is None or table.tags:
        return table
    ids = [table.columns[role] for role in table.kinds]
    rows = table.columns.filter(~pl.all_horizontal(*map(is_blank, ids)))
    cells = Distinct.of(rows["label"].fill_null(""))
    given = [split_tags(cell, layout.tags, declared) for cell in cells.texts]
    used = (tag for code in cells.code.tolist() for tag in given[code])
    tags, spelled = choose_tags(used, layout, declared, table.source, warn)
    check_count(len(rows), len(rows) * len(tags), table.source)
    chosen, place = np.zeros((len(given), len(tags)), np.int8), {t: n for n, t in enumerate(tags)}
    for at, cell in enumerate(given):
        chosen[at, [place[spelled[tag]] for tag in cell]] = 1
    tag = pl.Series(tags).gather(np.tile(np.arange(len(tags)), len(rows)))
    label = pl.Series([NO, YES]).gather(chosen[cells.code].ravel())
    answers, rows = len(rows), rows[np.repeat(np.arange(len(rows)), len(tags))]
    question = rows["item"].str.strip_chars().replace("", None)
    rows = rows.with_columns(item=question + ": " + tag, label=label)
    description = table.description and (
        f"{table.description}; {counted(answers, 'answer')} with {counted(len(tags), 'tag')} "
        f"({quoted(tags)}), as a yes-or-no item for each tag"
    )
    table = table._replace(columns=rows, description=description)
    return tagged(table, layout, tags, question, tag)


def tagged(
    table: Table, layout: Layout, tags: Sequence[str], question: pl.Series, tag: pl.Series
) -> Table:
    """Mark a table of yes-or-no items with each row's original item and tag."""
    further = {ATTRIBUTE + TAG: tag, ATTRIBUTE + QUESTION: question}
    if QUESTION in layout.keep.named and ATTRIBUTE + QUESTION in table.columns.columns:
        del further[ATTRIBUTE + QUESTION]  # the input's own, which makes groups
    return table._replace(
        columns=table.columns.with_columns(**further),
        kinds={**table.kinds, "item": str, "label": str},
        groups=(*table.groups, TAG),
        classes=(NO, YES),
        tags=tuple(tags),
    )


def is_by_tag(table: Table, tags: Sequence[str]) -> bool:
    """Whether known labels are already those of yes-or-no items, as in dicast's own tables."""
    rows = table.columns.filter(~is_blank(table.columns["label"]))
    endings = tuple(f": {tag}" for tag in tags)
    answers = {label_key(label) for label in rows["label"].unique()}
    named = all((item or "").strip().endswith(endings) for item in rows["item"])
    return bool(answers) and answers <= {NO, YES} and named
