"""Reads a long table, which has a row for each rating or known label, and unnests ratings."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from dicast._io import columns
from dicast._io.columns import ATTRIBUTE, PROBABILITY, Roles
from dicast._io.formats.records import Record, is_records, records_to_table
from dicast._io.layouts.doubts import require_whole_ids
from dicast._io.layouts.tags import TAG, cell_texts
from dicast._io.options import SAME_COLUMN, Layout, option
from dicast._io.tables import NESTED, Kind, RawTable, Table, integer_or_text, is_blank
from dicast._utils.errors import InputError, quoted

Places = dict[str, list[int]]

JOINER = " | "
"""Between the parts of an id that is made of several values."""
_MOST_ATTRIBUTES = 50
_QUESTION = "question aspect criterion criteria dimension"
_NO_RATINGS = "draft suggestion prediction review history comment"
_OWN = (
    "status",
    "time",
    "timestamp",
    "date",
    "created_at",
    "updated_at",
)  # a rating's, if it has any


def locate(raw: RawTable, roles: Roles, layout: Layout) -> Places:
    """The columns that the user or the header names for each role. A role may have several."""
    asked = {role: getattr(layout, role) for role in roles}
    if layout.keep.numbers:
        roles = {**roles, "label": (*columns.SCORE, *roles["label"])}
    if asked["label"] is None and layout.question and _names_a_column(raw, layout.question):
        asked["label"] = layout.question
    given = {
        role: columns.require(raw.header, name, role, raw.source)
        for role, name in asked.items()
        if name is not None
    }
    if len(set(map(tuple, given.values()))) < len(given):
        raise InputError(f"In {raw.source}, {SAME_COLUMN}")
    taken = {at for places in (*given.values(), reserved_columns(raw, layout)) for at in places}
    rest = ["" if at in taken else name for at, name in enumerate(raw.header)]
    return columns.candidates(rest, roles) | given


def read_long(raw: RawTable, roles: Roles, layout: Layout, *, rated: bool = True) -> Table:
    """If `rated`, the rows are ratings, which may be probabilities and may have an item's text."""
    places = locate(raw, roles, layout)
    soft = columns.probabilities(raw.header) if rated and not layout.tags else {}
    first = raw.header[places["label"][0]] if "label" in places and not layout.label else ""
    if soft and columns.is_called(first, columns.VAGUE_LABEL):  # such as an LLM's own words
        del places["label"]
    for role, found in places.items():
        if len(found) > 1 and getattr(layout, role) is None:
            raise InputError(
                f"{raw.source} has several columns that could hold the {role}: "
                f"{_names(raw, found)}. Choose one with {_option(role, rated=rated)}."
            )
    places |= {role: [at] for role, at in soft.items()}
    _guess_the_rest(
        raw, roles, places, reserved_columns(raw, layout), needs_label=not soft, rated=rated
    )
    typed = {
        role: (cell_texts(raw, found[0]), str)
        if role == "label" and layout.tags
        else joined(raw, found)
        for role, found in places.items()
    }
    frame = pl.DataFrame({"row": raw.rows, **{role: text for role, (text, _) in typed.items()}})
    kinds = {role: typed[role][1] if role in typed else str for role in roles}
    if "label" not in places:
        frame = frame.with_columns(label=pl.lit(None, pl.String))
    if soft and not raw.parts and frame["label"].is_null().all():
        kinds["label"] = integer_or_text(role.removeprefix(PROBABILITY) for role in soft)
    phrases = [f"{role}s in {_names(raw, places[role])}" for role in roles if role in places]
    if soft:
        phrases.append(f"probabilities in {_names(raw, list(soft.values()))}")
    if rated:
        frame = with_item_columns(with_time_column(frame, raw, layout), raw, places, layout)
        frame = _of_one_question(raw, frame, places, layout)
        spare = spare_columns(raw, places | {"reserved": reserved_columns(raw, layout)})
        own = (
            raw
            if len(frame) == len(raw)
            else raw.take(raw.rows.is_in(frame["row"].implode()).arg_true().to_numpy())
        )
        require_whole_ids(own, places["item"], places.get("rater", []), spare, layout)
    item = raw.header[places["item"][0]] if len(places["item"]) == 1 else None
    description = f"a long table: {', '.join(phrases)}"
    return Table(
        frame,
        kinds,
        raw.source,
        raw.place,
        description,
        {},
        item,
        labels_from=_names(raw, places.get("label", [])),
        rater_column=raw.header[places["rater"][0]]
        if "rater" in places and not layout.rater
        else None,
    )


def joined(raw: RawTable, places: Sequence[int]) -> tuple[pl.Series, Kind]:
    if len(places) == 1:
        return raw.typed(places[0])
    parts = pl.DataFrame({str(at): raw.text(at).replace("", None) for at in places})
    text = parts.select(pl.concat_str(pl.all(), separator=JOINER, ignore_nulls=True))
    return text.to_series(), str


def spare_columns(raw: RawTable, places: Places) -> list[int]:
    used = {at for found in places.values() for at in found}
    return [at for at, name in enumerate(raw.header) if name.strip() and at not in used]


def group_columns(raw: RawTable, layout: Layout) -> list[int]:
    """Those that this table has. The others may be in an item table."""
    named = [name for name in layout.keep.named if not (layout.tags and name == TAG)]
    return [at for name in named for at in columns.find(raw.header, name)]


def time_column(raw: RawTable, layout: Layout) -> list[int]:
    return (
        [] if layout.time is None else columns.require(raw.header, layout.time, "time", raw.source)
    )


def reserved_columns(raw: RawTable, layout: Layout) -> list[int]:
    """Those of groups and times, which are never taken for anything else."""
    return group_columns(raw, layout) + time_column(raw, layout)


def with_time_column(frame: pl.DataFrame, raw: RawTable, layout: Layout) -> pl.DataFrame:
    return frame.with_columns(raw.text(at).alias("time") for at in time_column(raw, layout))


def attribute_columns(raw: RawTable, places: Places, named: Sequence[str]) -> list[int]:
    """The `named` columns, the parts of the items' ids, and the first spare ones."""
    wanted = [at for name in named for at in columns.find(raw.header, name)]
    parts = places["item"] if len(places.get("item", ())) > 1 else []
    spare = [at for at in spare_columns(raw, places)[:_MOST_ATTRIBUTES] if not raw.is_nested(at)]
    return list(dict.fromkeys([*wanted, *parts, *spare]))


def with_item_columns(
    frame: pl.DataFrame, raw: RawTable, places: Places, layout: Layout
) -> pl.DataFrame:
    """With the items' text, and with the further columns that are to be kept."""
    if layout.keep.others:
        for at in attribute_columns(raw, places, layout.keep.named):
            frame = frame.with_columns(raw.text(at).alias(ATTRIBUTE + raw.header[at]))
    if layout.text is not None:
        (at,) = columns.require(raw.header, layout.text, "text", raw.source)
        return frame.with_columns(text=raw.text(at))
    if (found := columns.text_column(raw.header, spare_columns(raw, places))) is not None:
        with suppress(InputError):  # nobody asked for it, so it may not spoil the rest
            return frame.with_columns(text=raw.text(found))
    return frame


def _guess_the_rest(
    raw: RawTable,
    roles: Roles,
    places: Places,
    reserved: list[int],
    *,
    needs_label: bool,
    rated: bool,
) -> None:
    missing = [role for role in roles if role not in places and (needs_label or role != "label")]
    spare = spare_columns(raw, places | {"reserved": reserved})
    # Items go by many names, such as tweet or file, and pandas gives its index none. Where there
    # are raters, a spare column is no safe guess at the rest.
    if missing == ["item"] and not spare and raw.header[0] == "":
        spare = [0]
    if len(missing) == len(spare) and (missing == ["item"] or ("rater" not in roles and places)):
        places.update({role: [at] for role, at in zip(missing, spare, strict=True)})
    elif missing:
        options = " and ".join(_option(role, rated=rated) for role in missing)
        fix = f"Choose among {_names(raw, spare, 30)} with {options}" if spare else ""
        if not places or not spare:
            fix += f"{'. ' if fix else ''}Give it a header with the names {', '.join(roles)}"
        if not places and raw.parts and rated:
            fix += f", or name its columns with {option('header')}"
        if not spare:
            fix += f"; it has only {quoted(filter(None, raw.header))}"
        if "rater" in missing:
            fix += f". If each rater has a column, name those with {option('raters')}"
        raise InputError(f"{raw.source} has no {' or '.join(missing)} column. {fix}.")


def _question_column(raw: RawTable, places: Places) -> int | None:
    spare = spare_columns(raw, places)
    return next((at for at in spare if columns.is_called(raw.header[at], _QUESTION)), None)


def _names_a_column(raw: RawTable, question: str) -> bool:
    """Whether the `question` is to be found in the header, and not in a column of questions."""
    if (at := _question_column(raw, {})) is None or raw.is_nested(at):
        return True
    return bool(columns.find(raw.header, question)) and question not in raw.text(at)


def _of_one_question(
    raw: RawTable, frame: pl.DataFrame, places: Places, layout: Layout
) -> pl.DataFrame:
    """The rows of the chosen question, where a column says which question each row answers."""
    at = _question_column(raw, places | {"group": reserved_columns(raw, layout)})
    by_name = layout.question is None or columns.find(raw.header, layout.question)
    if at is None or raw.is_nested(at):
        if not (by_name or layout.label):
            columns.require(raw.header, layout.question or "", "question", raw.source)
        return frame
    asked = raw.text(at)
    questions = asked.filter(~is_blank(asked)).unique(maintain_order=True)
    if layout.question in questions.to_list():
        return frame.filter(asked == layout.question)
    who = frame.select(role for role in ("item", "rater") if role in places)
    # Most pairs of an item and a rater come once for each question. A few may be edits of its text.
    several = who.with_columns(asked=asked).n_unique() >= 1.5 * max(who.n_unique(), 1)
    if by_name and not several:
        return frame
    raise InputError(
        f"{raw.source} holds the questions {quoted(questions, 20)} in {_names(raw, [at])}. "
        f"Choose one with {option('question')}, or make each a separate item with --item "
        f"{raw.header[places['item'][0]]},{raw.header[at]}."
    )


def _option(role: str, *, rated: bool) -> str:
    return option("gold_label" if role == "label" and not rated else role)


def _names(raw: RawTable, places: Sequence[int], most: int = 8) -> str:
    return quoted((raw.header[at] for at in places), most)


def unnest(raw: RawTable, question: str | None = None) -> RawTable:
    """Expand ratings that are nested in an item's row to a row each. Other tables are unchanged."""
    nested = [at for at in range(len(raw.header)) if may_hold_ratings(raw, at)]
    names = [raw.header[at] for at in nested]
    found = _nested_ratings(names, [[_as_list(cell) for cell in raw.values(at)] for at in nested])
    if not found:
        return raw
    likely = [name for name in found if not columns.is_called(name, _NO_RATINGS)] or list(found)
    likely = [name for name in likely if columns.candidates([name], columns.RATINGS)] or likely
    if len(likely) > 1 and question not in found:
        raise InputError(
            f"{raw.source} has ratings in several columns: {quoted(likely, 20)}. Choose one with "
            f"{option('question')}."
        )
    inside = found[question if question in found else likely[0]]
    keys = {str(key): None for ratings in inside for rating in ratings for key in rating}
    # The item's own label or user must not stand in for those of its ratings.
    own = {
        x: columns.RATINGS[x] for x in columns.candidates([*keys], columns.RATINGS) if x != "item"
    }
    rest = {
        f"item.{name}"
        if columns.candidates([name], own) or (name in keys and name in _OWN)
        else name: raw.values(at)
        for at, name in enumerate(raw.header)
        if at not in nested and not name.startswith(tuple(f"{each}." for each in names))
    }
    asked = {"aspect": question} if question in found else {}
    records = [
        {**asked, **rating, **{name: values[row] for name, values in rest.items()}}
        for row, ratings in enumerate(inside)
        for rating in ratings
    ]
    rows = pl.Series(np.repeat(raw.rows.to_numpy(), list(map(len, inside))))
    return records_to_table(records, rows, raw.source, raw.unit, raw.parts)


def _nested_ratings(names: list[str], cells: list[list[Any]]) -> dict[str, list[list[Record]]]:
    """Each row's ratings, for each of the nested columns that holds some."""
    roles = columns.candidates(names, columns.RATINGS)
    if "rater" in roles and "label" in roles:  # two lists, side by side
        pairs = zip(cells[roles["rater"][0]], cells[roles["label"][0]], strict=True)
        return {names[roles["label"][0]]: [_paired(raters, labels) for raters, labels in pairs]}
    found: dict[str, list[list[Record]]] = {}
    for place, (name, column) in enumerate(zip(names, cells, strict=True)):
        first: Any = next(filter(None, column), None)
        keys = list(map(str, first[0])) if is_records(first) else []
        if "rater" in columns.candidates(keys, columns.RATINGS):
            found[name] = [cell if is_records(cell) else [] for cell in column]
        elif _is_keyed_by_rater(first) and place in roles.get("label", []):
            found[name] = [_keyed_ratings(cell) for cell in column]
    return found


def may_hold_ratings(raw: RawTable, at: int) -> bool:
    name = raw.header[at]
    likely = columns.candidates([name], columns.RATINGS) or raw.unit in ("record", "line")
    return bool(likely) and raw.is_nested(at)


def _as_list(cell: Any) -> Any:
    return cell.tolist() if isinstance(cell, np.ndarray) else cell


def _is_keyed_by_rater(cell: Any) -> bool:
    return isinstance(cell, dict) and not any(isinstance(value, NESTED) for value in cell.values())


def _keyed_ratings(cell: Any) -> list[Record]:
    pairs = cell.items() if isinstance(cell, dict) else ()
    return [{"rater": rater, "label": label} for rater, label in pairs if label is not None]


def _paired(raters: Any, labels: Any) -> list[Record]:
    """Pair two parallel lists. A label without a rater is kept, so that it is reported."""
    if not (isinstance(raters, list) and isinstance(labels, list)):
        return []
    pairs = zip_longest(raters[: len(labels)], labels)
    return [{"rater": rater, "label": label} for rater, label in pairs]
