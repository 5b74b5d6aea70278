"""Turns a table of pairs into `Comparisons`, and attaches people's verdicts as gold."""

from dataclasses import replace

import numpy as np
import polars as pl

from dicast._data.answers import Answers
from dicast._data.columns import ItemColumns, RaterColumns
from dicast._data.comparisons import NO_GOLD, Comparisons, Pairs, VerdictColumns
from dicast._io import matching
from dicast._io.coding.ratings import code_answers, complete_rows, distinct_columns
from dicast._io.columns import name_letters
from dicast._io.matching import Distinct
from dicast._io.options import option
from dicast._io.pairs.tables import CONTROL
from dicast._io.tables import Table, Warn, restore
from dicast._utils.arrays import Codes
from dicast._utils.errors import InputError, counted, quoted

_PREFIXES = ("", "model", "response", "output", "answer", "assistant", "option", "system")
_WORDS = {
    **{x + end: 1 for x in _PREFIXES for end in ("a", "left", "first")},
    **{x + end: -1 for x in _PREFIXES for end in ("b", "right", "second")},
    **{x + end: sign for x in _PREFIXES[1:] for end, sign in (("1", 1), ("2", -1))},
    "a>b": 1,
    "a>>b": 1,
    "b>a": -1,
    "b>>a": -1,
    "a=b": 0,
    "[[c]]": 0,
    **dict.fromkeys(["tie", "tied", "draw", "equal", "same", "both", "neither", "nopreference"], 0),
    **dict.fromkeys(["tiebothbad", "tiebothgood", "tieinconsistent", "bothbad", "bothgood"], 0),
}
_ONE_RATER, _SORTED = "all", 10  # so many wins of the left side and no loss show a sorted table


def code_comparisons(table: Table, warn: Warn) -> Comparisons:
    table = _with_verdicts(table, warn)
    left, right, contestants = _code_contestants(table)
    if (same := left == right).any():
        rows = table.columns.filter(same)
        message = (
            f"{table.source} compares a contestant with itself in {counted(len(rows), 'row')}, the "
            f"first being {quoted(rows['left'][:1])} at {table.place(rows['row'][0])}."
        )
        if same.all():
            raise InputError(f"{message} Choose two columns with {option('left')} and --right.")
        warn(f"{message} Such rows say nothing of the ranking, and are skipped.")
        table = table._replace(columns=table.columns.filter(~same))
        left, right, contestants = _code_contestants(table)
    matching.warn_if_alike(contestants, "contestant", table.source, warn)
    rows, outcome = table.columns, _outcomes(table, left, right, contestants)
    shown = np.where(left < right, 1, -1).astype(np.int32)
    side = shown * (rows["label"].is_not_null().to_numpy() if "label" in rows.columns else 0)
    if side.any() and (outcome >= 0).all() and outcome.sum() >= _SORTED:
        warn(
            f"The left contestant never loses in {table.source}, so the table is taken to list "
            "winners first, and to say nothing of position bias."
        )
        side = 0 * side
    answers, item, rater = _code_answers(table, warn)
    first, second, outcome = np.minimum(left, right), np.maximum(left, right), outcome * shown
    keys = [first, second, item, rater, side, outcome]
    coded = pl.DataFrame(keys).with_row_index()
    # Without an item column the order of the rows must not matter, so their numbers come last.
    by = coded.columns[1:] if "item" in rows.columns else [*coded.columns[1:3], *coded.columns[4:]]
    coded = coded.sort(by, maintain_order=True)
    if {"item", "rater"} <= set(rows.columns):
        coded = _without_duplicates(coded, table, warn)
    order, first, second, item, rater, side, outcome = (x.to_numpy(writable=True) for x in coded)
    opens = np.append(True, (np.diff(first) | np.diff(second) | np.diff(item)) != 0)
    pair, starts = (np.cumsum(opens) - 1).astype(np.int32), np.flatnonzero(opens)
    position = np.minimum.reduceat(order, starts).astype(np.int64)
    names = [name for name in rows.columns if name.startswith(CONTROL)]
    controls = np.zeros((len(starts), len(names)))
    for at, name in enumerate(names):
        controls[:, at] = np.bincount(pair, (rows[name].to_numpy() * shown)[order]) / np.bincount(
            pair
        )
    gold = np.full(len(starts), NO_GOLD, np.int32)
    return Comparisons(
        **answers.fields(),
        by_verdict=VerdictColumns(pair, rater, outcome, side),
        pairs=Pairs(
            first[opens], second[opens], item[opens], position, shown[position], controls, gold
        ),
        contestants=restore(contestants, table.kinds["left"]),
        controls=[name.removeprefix(CONTROL) for name in names],
    )


def _with_verdicts(table: Table, warn: Warn) -> Table:
    """Without rows that have no verdict. It is an error if another lacks one of its ids."""
    rows, roles = (
        table.columns,
        [x for x in ("item", "rater", "left", "right") if x in table.columns],
    )
    label = pl.col("label") if "label" in rows.columns else pl.lit(None, pl.String)
    mark = label
    if "outcome" in rows.columns:
        mark = (
            pl.when(pl.col("outcome").is_not_null())
            .then(pl.coalesce("left", "right"))
            .otherwise(label)
        )
    marked = rows.with_columns(given=label, label=mark)
    kinds = dict.fromkeys([*roles, "label"], str)
    kept = complete_rows(table._replace(columns=marked, kinds=kinds), warn)
    return table._replace(columns=kept.with_columns(label="given").drop("given"))


def _code_contestants(table: Table) -> tuple[Codes, Codes, list[str]]:
    codes, names = matching.code_ids(pl.concat([table.columns["left"], table.columns["right"]]))
    return codes[: len(table.columns)], codes[len(table.columns) :], names


def _code_answers(table: Table, warn: Warn) -> tuple[Answers, Codes, Codes]:
    rows = table.columns
    if "rater" not in rows.columns:
        rows = rows.with_columns(rater=pl.lit(_ONE_RATER))
    table = table._replace(columns=rows, kinds={"rater": str, **table.kinds})
    if "item" in rows.columns:
        ids, rater_ids = distinct_columns(table, ("item", "rater"))
        return code_answers(table, ids, rater_ids, warn)
    rater, raters = matching.code_raters(Distinct.of(rows["rater"]), table.source, warn)
    by_rater = RaterColumns(restore(raters, table.kinds["rater"]))
    answers = Answers(by_item=ItemColumns.named(range(len(rows))), by_rater=by_rater)
    return answers, np.arange(len(rows), dtype=np.int32), rater


def _without_duplicates(coded: pl.DataFrame, table: Table, warn: Warn) -> pl.DataFrame:
    again = coded.select(
        pl.all_horizontal(pl.exclude("index").diff() == 0).fill_null(False)
    ).to_series()
    if again.any():
        place = table.place(table.columns["row"][coded["index"].filter(again)[0]])
        warn(
            f"{table.source} has {counted(int(again.sum()), 'row')} in which a rater repeats a "
            f"verdict on the same item in the same order, as at {place}. Each counts once."
        )
    return coded.filter(~again)


def _outcomes(
    table: Table, left: Codes, right: Codes, contestants: list[str], sided: np.ndarray | bool = True
) -> Codes:
    """1 where the left contestant won. Only in `sided` rows can a verdict name a side."""
    rows = table.columns
    label = Distinct.of(rows["label"].fill_null(""))
    named = matching.find_ids(label.texts, contestants)
    keys = (text.strip().casefold().replace(" ", "") for text in label.texts)
    words = np.array(
        [
            _WORDS.get(x, _WORDS.get(x.strip("[]"), _WORDS.get(name_letters(x), NO_GOLD)))
            for x in keys
        ]
    )
    winner, word = named[label.code], words[label.code]
    by_name, ours = (winner == left) | (winner == right), rows["label"].is_not_null().to_numpy()
    outcome = np.where(by_name, np.where(winner == left, 1, -1), word)
    if "outcome" in rows.columns:
        outcome = np.where(ours, outcome, rows["outcome"].fill_null(0).to_numpy())
    faults = {
        "that are neither left, right, tie nor one of the row's two contestants": (
            (outcome == NO_GOLD),
            f"Correct them, or declare those that mean no verdict with {option('missing')}.",
        ),
        "that may name a side or a contestant": (
            ours & ~by_name & (winner >= 0) & (word != 0),
            "Write the verdicts as left, right and tie.",
        ),
        "that name a side of a pair that was shown both ways round": (
            ours & ~by_name & (word != 0) & ~np.asarray(sided),
            "Name the winner, or add the columns left and right.",
        ),
    }
    for fault, (wrong, fix) in faults.items():
        if wrong.any():
            bad = rows.filter(wrong)
            raise InputError(
                f"{table.source} has verdicts {fault}: "
                f"{quoted(bad['label'].unique(maintain_order=True))}, "
                f"the first at {table.place(bad['row'][0])}. {fix}"
            )
    return outcome.astype(np.int32)


def attach_gold_verdicts(data: Comparisons, table: Table, warn: Warn) -> Comparisons:
    """Where a pair has several people's verdicts, the commonest counts."""
    table, pairs = _with_verdicts(table, warn), data.pairs
    names = [str(name) for name in data.contestants]
    pair = _gold_pairs(data, table, names, warn)
    table, pair = table._replace(columns=table.columns.filter(pair >= 0)), pair[pair >= 0]
    sided: np.ndarray | bool = True
    if "left" in table.columns.columns:
        left = matching.find_ids(table.columns["left"], names)
    else:
        left = np.where(pairs.shown[pair] > 0, pairs.first[pair], pairs.second[pair])
        verdicts = data.by_verdict
        sided = np.bincount(verdicts.pair, verdicts.side != pairs.shown[verdicts.pair])[pair] == 0
    outcome = _outcomes(table, left, pairs.first[pair] + pairs.second[pair] - left, names, sided)
    known, place = np.unique(pair, return_inverse=True)
    votes = np.zeros((len(known), 3), int)
    np.add.at(votes, (place, 1 + outcome * np.where(left == pairs.first[pair], 1, -1)), 1)
    clear = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) == 1
    if differing := int(((votes > 0).sum(axis=1) > 1).sum()):
        warn(
            f"{table.source} has differing verdicts on {counted(differing, 'item')}. The commonest "
            f"counts, and {int((~clear).sum()):,} without one are not taken as gold."
        )
    gold = pairs.gold.copy()
    gold[known[clear]] = votes.argmax(axis=1)[clear] - 1
    return replace(data, pairs=pairs._replace(gold=gold))


def _gold_pairs(data: Comparisons, table: Table, names: list[str], warn: Warn) -> Codes:
    """The pair of each row, or -1."""
    rows, keys = table.columns, {}
    if "item" in rows.columns:
        keys["item"] = matching.find_ids(rows["item"], data.items)
    if "left" in rows.columns:
        both = [matching.find_ids(rows[side], names) for side in ("left", "right")]
        keys |= {"first": np.minimum(*both), "second": np.maximum(*both)}
    if not keys:
        raise InputError(f"{table.source} has no item column. Add one, with the verdicts' ids.")
    ours = pl.DataFrame({name: getattr(data.pairs, name) for name in keys}).with_row_index("pair")
    ours = ours.group_by(*keys).agg(pl.first("pair"), count=pl.len())
    found = pl.DataFrame(keys).join(ours, list(keys), "left", maintain_order="left")
    if len(several := rows.filter((found["count"] > 1).fill_null(False))):
        needed = "the columns left and right" if "item" in keys else "an item column to both tables"
        raise InputError(
            f"{table.source} has gold that fits several comparisons, the first at "
            f"{table.place(several['row'][0])}. Add {needed}."
        )
    if len(lost := rows.filter(found["pair"].is_null())):
        place = table.place(lost["row"][0])
        fix = f"Spell ids as the verdicts do: {quoted(data.items, 3)}."
        if len(lost) == len(rows):
            raise InputError(f"{table.source}: no gold item is among the compared ones. {fix}")
        warn(
            f"Ignored {counted(len(lost), 'gold verdict')} on what nobody compared, "
            f"as at {place}. {fix}"
        )
    return found["pair"].cast(pl.Int32).fill_null(-1).to_numpy()
