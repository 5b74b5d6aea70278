"""Matches ids and labels that are written in different ways, and gives them integer codes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import polars as pl

from dicast._data.sharded_column import ShardedColumn
from dicast._io.tables import Warn
from dicast._utils import limits
from dicast._utils.arrays import Codes, Integers
from dicast._utils.errors import InputError, quoted

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)", re.ASCII)
_SCIENTIFIC = re.compile(r"-?\d(\.\d+)?e[+-]\d\d", re.ASCII)  # as spreadsheets and NumPy write
_WHOLE = re.compile(r"([+-]?\d+)[.,]0{1,2}|([+-]?\d+)\.0*", re.ASCII)
_AT_ONCE = 2**18


class Distinct(NamedTuple):
    """The distinct texts of a column, so that further work on text is done once for each."""

    texts: pl.Series  # in order of first appearance
    code: Codes  # row: the place of its text among them

    @classmethod
    def of(cls, column: pl.Series) -> "Distinct":
        """Rows are grouped by sorting their hashes, which is many times quicker than a join."""
        first, code = _by_hash(column)
        texts = column.gather(first).rechunk()
        same = [
            texts.gather(code[at : at + _AT_ONCE]).eq_missing(column.slice(at, _AT_ONCE)).to_numpy()
            for at in range(0, len(column), _AT_ONCE)
        ]
        if all(part.all() for part in same):
            return cls(texts, code)
        # Some texts have the hash of an earlier one. The first row of each gets a new code.
        rows = np.flatnonzero(~np.concatenate(same))
        seen: dict[str, int] = {}
        own = [seen.setdefault(column[row], row) for row in rows.tolist()]
        every = np.sort(np.append(first, list(seen.values())))
        code = np.searchsorted(every, first).astype(np.int32)[code]
        code[rows] = np.searchsorted(every, own)
        return cls(column.gather(every).rechunk(), code)

    def counts(self) -> Integers:
        return np.bincount(self.code, minlength=len(self.texts))


def _by_hash(column: pl.Series) -> tuple[Integers, Codes]:
    """The first row with each hash, in ascending order, and each row's place among those."""
    count, bits = len(column), len(column).bit_length()
    key = _hashes(column)  # its low bits give way to the row's number
    key <<= np.uint64(bits)
    key |= np.arange(count, dtype=np.uint32)
    key.sort()
    row = key.astype(np.int32) & np.int32((1 << bits) - 1)
    key >>= np.uint64(bits)
    starts = np.flatnonzero(np.append(count > 0, key[1:] != key[:-1]))
    del key
    first, code = np.sort(row[starts]), np.empty(count, np.int32)
    code[first] = np.arange(len(first))
    code[row] = np.repeat(code[row[starts]], np.diff(starts, append=count))
    return first.astype(np.int64), code


def _hashes(column: pl.Series) -> np.ndarray:
    return column.hash().to_numpy(writable=True)


def check_lengths(names: Iterable[str], role: str, source: str) -> None:
    """Refuse a name that is too long for the output, which repeats it in many rows."""
    if len(longest := max(names, key=len, default="")) > limits.NAME_LENGTH:
        raise InputError(
            f"{source} has a {role} of {len(longest):,} characters, {quoted([longest])}. The limit "
            f"is {limits.NAME_LENGTH:,}. Shorten it, or check that the right column is taken."
        )


def warn_if_alike(names: Sequence[str], role: str, source: str, warn: Warn) -> None:
    """Names that differ as "Ann" does from "ann." may be a slip, or two people, so both stay."""
    name = pl.col("name")
    key = name.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    frame = pl.DataFrame({"name": names}, {"name": pl.String}).with_columns(key=key)
    if len(alike := frame.filter(pl.col("key").is_duplicated()).sort("key", "name")):
        warn(
            f"{source} has {role}s whose names differ only in letter case, width or a final full "
            f"stop: {quoted(alike['name'])}. They are kept apart. If they are the same {role}, "
            "spell the name one way."
        )


def id_key(text: pl.Expr) -> pl.Expr:
    """Ids are the same if they differ only in outer spaces or in how accents are encoded."""
    return text.str.strip_chars().str.normalize("NFC")


def code_ids(texts: pl.Series) -> tuple[Codes, list[str]]:
    """A code for each row, in sorted order of the ids, and the shortest variant of each id."""
    found = Distinct.of(texts)
    codes, names = code_distinct_ids(found.texts)
    return codes[found.code], names


def code_distinct_ids(texts: pl.Series) -> tuple[Codes, list[str]]:
    """As `code_ids`, for texts without duplicates."""
    codes, names = rank_ids(texts)
    return codes, names.to_list()


def code_raters(ids: Distinct, source: str, warn: Warn) -> tuple[Codes, list[str]]:
    """As `code_ids`, with the checks of raters' names."""
    codes, names = code_distinct_ids(ids.texts)
    check_lengths(names, "rater", source)
    warn_if_alike(names, "rater", source, warn)
    return codes[ids.code], names


def are_keys(texts: pl.Series) -> bool:
    """Whether each id is plainly its own key, which is far quicker to see than to make the keys."""
    return not texts.str.contains("^[^!-~]|[^ -~]| $").any()


def rank_ids(texts: pl.Series) -> tuple[Codes, pl.Series]:
    """As `code_distinct_ids`, with the names as a series."""
    text = pl.col("text")
    frame = texts.to_frame("text").with_row_index()
    if are_keys(texts):
        frame = frame.sort("text")
        ranks, names = np.arange(len(frame)), frame["text"]
    else:
        frame = frame.with_columns(key=id_key(text)).sort("key", text.str.len_bytes(), "text")
        opens = frame["key"].ne_missing(frame["key"].shift())
        ranks, names = opens.cum_sum().to_numpy() - 1, frame["text"].filter(opens)
    codes = np.empty(len(texts), np.int32)
    codes[frame["index"].to_numpy()] = ranks
    return codes, names


def find_ids(texts: Iterable[str], known: Iterable[object]) -> Codes:
    """The index of each of the `texts` in `known`, or -1."""
    keys = id_keys(texts)
    if isinstance(known, ShardedColumn):
        return _find_in_shards(keys, known)
    places = id_keys(known).to_frame().with_row_index()
    places = keys.to_frame().join(places, "key", "left", maintain_order="left")
    return places["index"].cast(pl.Int32).fill_null(-1).to_numpy().astype(np.int32)


def id_keys(names: Iterable[object]) -> pl.Series:
    frame = pl.DataFrame({"key": map(str, names)}, {"key": pl.String})
    return frame.select(id_key(pl.col("key"))).to_series()


def _find_in_shards(keys: pl.Series, known: ShardedColumn) -> Codes:
    """Names are in the order of their keys, so each is looked for in only one partition."""
    firsts = np.array(known.edges[:-1])
    part = id_keys(known[firsts[1:]]).search_sorted(keys, "right").to_numpy().astype(np.int64)
    order = np.argsort(part, kind="stable")
    rows = np.split(order, np.searchsorted(part[order], np.arange(1, len(firsts))))
    found = known.parts.map(_find_keys, [keys.gather(own) for own in rows], known.parts)
    codes = np.empty(len(keys), np.int32)
    codes[order] = np.concatenate(list(found))
    return np.where(codes < 0, codes, codes + firsts[part]).astype(np.int32)


def _find_keys(keys: pl.Series, names: Iterable[object]) -> Codes:
    return find_ids(keys, names if len(keys) else ())


def label_key(text: str) -> str:
    """Labels are also the same if they differ only as "Yes." does from "yes", or 1.0 from 1."""
    key = unicodedata.normalize("NFKC", " ".join(text.split())).casefold()
    key = re.sub(r"(?<=[^\W\d])\.$", "", key)
    if _SCIENTIFIC.fullmatch(key):
        key = f"{Decimal(key):f}"
    whole = _WHOLE.fullmatch(key)
    if whole:
        return whole[1] or whole[2]
    return key.rstrip("0") if "." in key and _NUMBER.fullmatch(key) else key


def in_order(classes: Iterable[str]) -> list[str]:
    """Sorted by value where all are numbers, and as text otherwise."""
    names = sorted(classes)
    if all(_NUMBER.fullmatch(name) for name in names):
        names.sort(key=Decimal)
    return names


def add_classes(classes: list[str], added: list[str]) -> list[str]:
    """Sorted classes stay sorted. In any other order, which was declared, new ones come last."""
    return in_order(classes + added) if classes == in_order(classes) else classes + added


def as_numbers(classes: Iterable[object]) -> list[float] | None:
    """The classes' values, if all are numbers."""
    names = [str(name) for name in classes]
    return [float(name) for name in names] if all(map(_NUMBER.fullmatch, names)) else None


def merge_labels(
    texts: pl.Series, times: Integers | None = None
) -> tuple[list[str], list[list[str]]]:
    """The sorted classes, each named by its commonest variant, and the groups of merged variants.

    `times` says how often each of the `texts` occurs. The default is once.
    """
    times = np.ones(len(texts), int) if times is None else times
    given = pl.DataFrame({"text": texts, "times": times})
    counts = given.group_by("text").sum().group_by(id_key(pl.col("text"))).sum()
    variants: dict[str, list[str]] = defaultdict(list)
    for text, _ in sorted(counts.rows(), key=lambda row: (-row[1], len(row[0]), row[0])):
        variants[label_key(text)].append(text)
    merged = []
    for key, group in variants.items():
        if len(group) > 1 and _NUMBER.fullmatch(key) and "".join(group).isascii():
            group.sort(key=len)
        elif len(group) > 1:
            merged.append(group)
    return in_order(group[0] for group in variants.values()), sorted(merged)


def find_labels(texts: pl.Series, classes: Sequence[str]) -> Codes:
    """The index of each label in `classes`, or -1. An exact match wins over a loose one."""
    exact = {name.strip(): code for code, name in enumerate(classes)}
    if len(exact) < len(classes) or "" in exact:
        raise InputError(f"The classes {quoted(classes)} hold a blank or a repeat. List each once.")
    loose = {label_key(name): code for code, name in reversed(list(enumerate(classes)))}
    codes = {
        text: exact.get(text.strip(), loose.get(label_key(text), -1)) for text in texts.unique()
    }
    return texts.replace_strict(codes, return_dtype=pl.Int32).to_numpy().astype(np.int32)
