"""Attaches the items' further columns, from the input's own rows or from an item table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from dicast._data.answers import Answers, AnyAnswers, Attribute
from dicast._data.columns import UNKNOWN
from dicast._io import columns, matching
from dicast._io.columns import ATTRIBUTE
from dicast._io.detect import read_raw_tables
from dicast._io.formats import frames
from dicast._io.layouts import long, tags
from dicast._io.matching import Distinct
from dicast._io.options import Layout, option
from dicast._io.tables import RawTable, Table, Warn, is_blank
from dicast._utils.arrays import Codes, Integers
from dicast._utils.errors import InputError, counted, quoted

Texts = Mapping[str, pl.Series]
"""For each column, a text for each item, or null."""

_TEXT_KEPT = 300  # characters of each item's text, and of each value


def item_texts(rows: pl.DataFrame, item: Codes, items: int) -> list[str] | None:
    """The start of the first text that each item has."""
    return None if (texts := first_texts(rows, item, items)) is None else texts.to_list()


def first_texts(rows: pl.DataFrame, item: Codes, items: int) -> pl.Series | None:
    """As `item_texts`, but as a series."""
    if "text" not in rows.columns:
        return None
    given = pl.DataFrame({"item": item, "text": rows["text"]}).filter(~is_blank(rows["text"]))
    first = given.unique("item", keep="first")
    cut = _shortened(first["text"].str.strip_chars())
    texts = pl.repeat("", items, eager=True)
    return texts.scatter(first["item"], cut) if len(cut) else None


def _shortened(text: pl.Series) -> pl.Series:
    return (text.str.head(_TEXT_KEPT - 3) + "...").zip_with(text.str.len_chars() > _TEXT_KEPT, text)


def with_row_attributes(answers: AnyAnswers, table: Table, item: Codes) -> AnyAnswers:
    """Attach the table's further columns that have one value for each item.

    `item` has the code of each of its rows. A group's column with several values is an error.
    """
    found = {}
    for role in table.columns.columns:
        if not role.startswith(ATTRIBUTE):
            continue
        name = role.removeprefix(ATTRIBUTE)
        levels, code = _coded(table.columns[role])
        value, given = np.full(len(answers.items), UNKNOWN, np.int32), code != UNKNOWN
        value[item[given]] = code[given]
        if not len(other := np.flatnonzero(given & (value[item] != code))):
            found[name] = levels, value
        elif name in table.groups:
            at, own = int(other[0]), table.item_column or "item"
            raise InputError(
                f"{table.source} puts the item {quoted([answers.items[item[at]]])} in two groups: "
                f"its {name!r} is {quoted([levels[code[at]]])} at "
                f"{table.place(table.columns['row'][at])}, and {quoted([levels[value[item[at]]]])} "
                f"elsewhere. Correct it, or if each group has its own answer to a shared "
                f"question, name both columns: --item {own},{name}."
            )
    return _with_codes(answers, found)


def _coded(text: pl.Series) -> tuple[list[str], Codes]:
    """The sorted values of a column, which are matched as ids are, and the code of each row."""
    distinct = Distinct.of(text.fill_null(""))
    given = ~is_blank(distinct.texts).to_numpy()
    codes = np.full(len(given), UNKNOWN, np.int32)
    codes[given], levels = matching.code_distinct_ids(distinct.texts.filter(given))
    levels = _shortened(pl.Series(levels, dtype=pl.String).str.strip_chars()).to_list()
    return levels, codes[distinct.code]


def _with_codes(
    answers: AnyAnswers, found: Mapping[str, tuple[Sequence[str], Codes]]
) -> AnyAnswers:
    """With these attributes, in place of any of the same names."""
    every = answers.attribute_codes() | {name: each for name, each in found.items() if each[0]}
    if not every:
        return answers
    codes = np.column_stack([code for _, code in every.values()])
    attributes = [Attribute(name, levels) for name, (levels, _) in every.items()]
    return replace(answers.with_item_columns(attribute=codes), attributes=attributes)


def attribute_texts(answers: Answers) -> dict[str, pl.Series]:
    return {
        name: pl.Series([*levels, None], dtype=pl.String).gather(codes % (len(levels) + 1))
        for name, (levels, codes) in answers.attribute_codes().items()
    }


def with_attributes(answers: AnyAnswers, texts: Texts, item: Codes) -> AnyAnswers:
    """Give the items with the codes `item` these values. A null leaves what an item has."""
    present, found = attribute_texts(answers), {}
    for name, text in texts.items():
        values = present.get(name, pl.repeat(None, len(answers.items), dtype=pl.String, eager=True))
        given = ~is_blank(text).to_numpy()
        found[name] = _coded(values.scatter(item[given], text.filter(given)))
    return _with_codes(answers, found)


def attach_item_table(
    answers: AnyAnswers, source: Any, layout: Layout, item_column: str | None, warn: Warn
) -> AnyAnswers:
    """Attach the columns of a table with a row for each item, and any text that it has."""
    if isinstance(source, list) and source and isinstance(source[0], dict):
        source = frames.read_record_list(source)
    files = Layout(encoding=layout.encoding)
    batch = read_raw_tables(source, files, lambda raw: len(raw.header) > 1, warn, rated=False)
    for raw in batch.raw_tables:
        key = _key_columns(raw, layout.item or item_column)
        ids = long.joined(raw, key)[0].fill_null("")
        rows, item = _described(ids, answers)
        if not len(rows):
            raise InputError(
                f"{raw.source}: none of its items ({quoted(ids, 3)}) is among the rated ones. "
                f"Spell ids as the ratings do: {quoted(answers.items, 3)}."
            )
        texts = {
            raw.header[at]: raw.text(at).gather(rows)
            for at in long.attribute_columns(raw, {"item": key}, layout.keep.named)
        }
        _refuse_conflicts(raw, answers, texts, item)
        names = list(texts)
        if (at := columns.text_column(names, range(len(names)))) is not None:
            shown = item_texts(texts[names[at]].to_frame("text"), item, len(answers.items))
            answers = answers.with_item_columns(text=answers.by_item.text or shown)
        if layout.tags:
            texts.pop(tags.TAG, None)
        answers = with_attributes(answers, texts, item)
    return answers


def _described(ids: pl.Series, answers: Answers) -> tuple[Integers, Codes]:
    """Pairs of a row and an item that it describes. One row may describe all an item's tags."""
    item = matching.find_ids(ids, answers.items)
    if (item >= 0).any() or (tag := attribute_texts(answers).get(tags.TAG)) is None:
        return np.flatnonzero(item >= 0), item[item >= 0]
    names = pl.Series(map(str, answers.items)).str.strip_suffix(": " + tag)
    rows, items = (
        each.to_frame("id").select(matching.id_key(pl.col("id"))).with_row_index(name)
        for name, each in (("row", ids), ("item", names))
    )
    pairs = rows.join(items, "id", maintain_order="left")
    return pairs["row"].to_numpy().astype(np.int64), pairs["item"].to_numpy().astype(np.int32)


def _key_columns(raw: RawTable, asked: str | None) -> list[int]:
    surest = columns.candidates(raw.header, {"item": ["item"]}).get("item")
    likely = columns.candidates(raw.header, {"item": columns.RATINGS["item"]}).get("item", [])
    if found := (asked and columns.find(raw.header, asked)) or (surest or likely)[:1]:
        return list(found)
    raise InputError(
        f"{raw.source}, which {option('item_table')} names, has no column of item ids among "
        f"{quoted(raw.header, 30)}. Add one named 'item', with the ids that the ratings have."
    )


def _refuse_conflicts(raw: RawTable, answers: Answers, texts: Texts, item: Codes) -> None:
    rows = pl.DataFrame({f"column {at}": text for at, text in enumerate(texts.values())})
    distinct = rows.with_columns(item=item).unique(maintain_order=True)["item"]
    if len(twice := distinct.filter(distinct.is_duplicated()).unique(maintain_order=True)):
        raise InputError(
            f"{raw.source} has differing rows for {counted(len(twice), 'item')} "
            f"({quoted(answers.items[at] for at in twice)}), and an item cannot be in two groups. "
            "Keep one row for each item."
        )


def attach_groups(answers: AnyAnswers, names: Sequence[str], source: str) -> AnyAnswers:
    """Group the items by the attributes that the `names` select. Every item needs a value."""
    attributes, chosen = answers.attribute_codes(), []
    known = list(attributes)
    for name in names:
        if not (places := columns.find(known, name)):
            others = f" The further columns are {quoted(known, 30)}." if known else ""
            raise InputError(
                f"Neither {source} nor an item table has a column {name!r} with a value for each "
                f"item, which {option('group')} asks for.{others} Add it, or give a table that has "
                f"it with {option('item_table')}."
            )
        chosen += [known[at] for at in places]
    for name in chosen:
        if len(lacking := np.flatnonzero(attributes[name][1] == UNKNOWN)):
            raise InputError(
                f"{counted(len(lacking), 'item')} of {len(answers.items):,} "
                f"({quoted((answers.items[int(at)] for at in lacking), 3)}) "
                f"{'has' if len(lacking) == 1 else 'have'} no {name!r}. Give every item a group, "
                "if only one called 'other'."
            )
    return replace(answers, grouped_by=list(dict.fromkeys(chosen)))
