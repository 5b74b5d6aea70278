"""Reads a wide table: a row for each item and a column for each rater, or the other way round."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from dicast._data.columns import Name
from dicast._io import columns
from dicast._io.layouts import long, tags
from dicast._io.layouts.doubts import require_whole_ids
from dicast._io.layouts.missing import MARKERS, without_markers
from dicast._io.layouts.numbers import score_columns
from dicast._io.matching import label_key
from dicast._io.options import Layout, option
from dicast._io.tables import RawTable, Table, Warn, as_text, common_kind, integer_or_text, is_blank
from dicast._utils.errors import InputError, counted, quoted

# Such a column is made from the ratings or is their truth, and would count as a very good rater.
_DERIVED = f"{columns.TRUTH} ytrue target actual expected correct reference majority majorityvote"
_DERIVED += " consensus final finallabel adjudicated label answer class"
_METADATA = "batch round split fold set group order row index no count total sum mean average"
_METADATA += " median mode min max agreement agree confidence difficulty note comment time seconds"
_METADATA += " duration"
_NOT_RATERS = f"{_DERIVED} {_METADATA}"
_TOTAL = r"(?i)^(grand )?(totals?|sum|mean|average)\b"
_ITEMS = {"item": columns.RATINGS["item"]}
_SAMPLED_CELLS = 2_000
_COMMON = 0.1  # of a column's cells: a rarer value does not link it to another column

LabelCounts = Counter[str]


def read_wide(
    raw: RawTable, layout: Layout, classes: Sequence[Name] | None, warn: Warn
) -> Table | None:
    """Returns None if the table does not look wide and the user did not say that it is."""
    forced = layout.layout == "wide" or layout.raters is not None
    named = long.locate(raw, columns.RATINGS, layout)
    keys = named.get("item", [])[: None if layout.item else 1]
    if layout.raters is not None:
        raters = columns.require(raw.header, layout.raters, "raters", raw.source)
        raters = [at for at in raters if layout.item is None or at not in keys]
        keys = [at for at in keys if at not in raters]
    elif layout.keep.numbers:
        raters = score_columns(raw, _eligible(raw, keys, layout), has_key=bool(keys))
    else:
        raters = _rater_columns(raw, keys, layout, forced=forced)
    others = [at for at in named.get("rater", []) if at not in raters]
    transposed = not keys and len(others) == 1 and layout.raters is None
    if not raters or (others and not (transposed or forced)):
        return None
    keys = others if transposed else keys or _key_column(raw, raters, layout)
    if keys:
        ids, kind = long.joined(raw, keys)
    elif raw.index is not None:
        ids, kind = as_text(raw.index)
    else:
        ids, kind = pl.int_range(1, len(raw) + 1, eager=True).cast(pl.String), str
    filled = ids.filter(~is_blank(ids))
    if not transposed:
        taken = {"used": [*keys, *raters, *long.reserved_columns(raw, layout)]}
        require_whole_ids(raw, keys, [], long.spare_columns(raw, taken), layout)
    if not forced and filled.n_unique() < 0.6 * len(filled):
        return None
    _require_header(raw, keys, raters, layout)
    if not (forced or transposed or layout.item):
        _warn_if_survey(raw, raters, warn)
    frame = long.with_time_column(pl.DataFrame({"row": raw.rows, "item": ids}), raw, layout)
    if not transposed:
        frame = long.with_item_columns(frame, raw, {"item": keys, "rater": raters}, layout)
    names = [raw.header[at] for at in raters]
    name_kind = str if raw.parts else integer_or_text(names)
    labels = [tags.cell_texts(raw, at) if layout.tags else raw.text(at) for at in raters]
    cells = pl.concat(
        frame.with_columns(rater=pl.lit(name), label=label).filter(~is_blank(label))
        for label, name in zip(labels, names, strict=True)
    ).sort("row", maintain_order=True)
    cells = _without_totals(cells, raw, warn)
    if keys:
        listed = frame.filter(~is_blank(ids) & ~ids.str.contains(_TOTAL))
    else:  # a row without an id counts as an item if it holds a label that is declared missing
        listed = (
            cells.select("row").unique(maintain_order=True) if layout.missing else frame.clear()
        )
    if layout.tags:
        cells, missing = _without_unrated(cells, classes, len(listed) * len(raters), raw, warn)
    else:
        cells, missing = without_markers(cells, layout, classes, warn)
    if len(unrated := listed.filter(~pl.col("row").is_in(cells["row"].implode()))):
        warn(
            f"{raw.source} has {counted(len(unrated), 'row')} without any rating, the first at "
            f"{raw.place(unrated['row'][0])}. Such rows are skipped."
        )
    used = {raw.typed(at)[1] for at in raters if not (layout.tags or is_blank(raw.text(at)).all())}
    kinds = {"item": kind, "rater": name_kind, "label": common_kind(used)}
    roles = ["item", "rater"]
    if transposed:
        roles.reverse()
        cells = cells.rename({"item": "rater", "rater": "item"})
        kinds |= {"item": name_kind, "rater": kind}
    where = f"in {quoted(raw.header[at] for at in keys)}" if keys else "by their row"
    description = (
        f"a wide table: {roles[0]}s {where}, {counted(len(names), roles[1])} in {quoted(names, 8)}"
    )
    description += missing + _ignored(raw, keys, raters, warn if layout.raters is None else None)
    item = raw.header[keys[0]] if len(keys) == 1 and not transposed else None
    return Table(
        cells, kinds, raw.source, raw.place, description, {}, item, labels_from=quoted(names)
    )


def _warn_if_survey(raw: RawTable, raters: list[int], warn: Warn) -> None:
    formed = raw.header[0].casefold() in columns.FORM_TIMES and not columns.candidates(
        raw.header, _ITEMS
    )
    recorded = any(re.search("^redcap_|_complete$", name) for name in raw.header)
    stems = [_stem(raw.header[at]) for at in raters]
    if (formed or recorded) and "rater" not in columns.candidates(stems, columns.RATINGS):
        warn(
            f"{raw.source} may be from a survey tool, and each column is taken as a rater. If a "
            "row is a respondent, give --layout survey (layout= in Python), and if not, "
            "--layout wide."
        )


def _without_unrated(
    cells: pl.DataFrame, classes: Sequence[Name] | None, size: int, raw: RawTable, warn: Warn
) -> tuple[pl.DataFrame, str]:
    """Among tags, an empty cell or a marker such as NA is no rating, and "none" is an answer."""
    keys = {label: label_key(label) for label in cells["label"].unique()}
    markers = MARKERS - {*tags.NO_TAGS, *(label_key(str(name)) for name in classes or ())}
    cells = cells.filter(~pl.col("label").is_in([each for each in keys if keys[each] in markers]))
    if len(cells) < size and {*tags.NO_TAGS, "[]"}.isdisjoint(keys.values()):
        warn(
            f"{raw.source} has {counted(size - len(cells), 'empty cell')}. In a wide table such "
            "a cell is no rating. Write 'none' where a rater found that no tag applies."
        )
    return cells, "; an empty cell as no rating, and 'none' as no tags"


def looks_wide(raw: RawTable, found: long.Places) -> bool:
    """Whether columns such as `expert` and `prediction` are two raters, and not a long table."""
    if "label" not in found or any(raw.header[at] == "rater" for at in found["rater"]):
        return False
    ids = raw.text(found["item"][0]) if "item" in found else None
    if ids is None or len(ids) < 20 or ids.n_unique() < len(ids):
        return False
    sampled = list(_label_counts(raw, [found["rater"][0], found["label"][0]]).values())
    return len(sampled) == 2 and sampled[0].keys() == sampled[1].keys()


def _eligible(raw: RawTable, keys: list[int], layout: Layout) -> list[int]:
    """The columns whose names do not rule out that they are raters."""
    return [
        at
        for at in long.spare_columns(
            raw, {"item": keys, "kept": long.reserved_columns(raw, layout)}
        )
        if not columns.is_called(raw.header[at], _NOT_RATERS)
        and not columns.is_bookkeeping(raw.header[at])
        and not re.fullmatch(r"Unnamed: \d+", raw.header[at])
    ]


def _rater_columns(raw: RawTable, keys: list[int], layout: Layout, *, forced: bool) -> list[int]:
    """The columns that share their values, as raters of one question do."""
    sampled = _label_counts(raw, _eligible(raw, keys, layout), layout.tags)
    if not keys and sampled.get(0) and len(sampled) > 2:
        # In a short table, ids such as 1, 2, 3 pass for grades. No rater's are all different.
        first, *others = sampled.values()
        if first.total() == len(first) > max(map(len, others)):
            del sampled[0]
    sets = _group_by_shared_labels(sampled, len(raw))
    if len(sets) > 1:
        described = (quoted((raw.header[at] for at in each), 6) for each in sets[:6])
        raise InputError(
            f"{raw.source} has several groups of columns that could be raters: "
            f"{'; or '.join(described)}. Choose them with {option('raters')}, or if it has a row "
            "for each rating, name its columns with --item, --rater and --label."
        )
    if not sets and forced:
        raise InputError(
            f"No two columns of {raw.source} share their labels. Choose the raters among "
            f"{quoted(filter(None, raw.header), 30)} with {option('raters')}."
        )
    return sets[0] if sets else []


def _key_column(raw: RawTable, raters: list[int], layout: Layout) -> list[int]:
    """The first column that tells the rows apart, preferably a named one, or else a full one."""
    taken = raters + long.time_column(raw, layout)
    rest = [at for at in range(len(raw.header)) if at not in taken and not raw.is_nested(at)]
    texts = {at: raw.text(at).filter(~is_blank(raw.text(at))) for at in rest}
    rows = max(len(raw) - int(is_blank(tags.cell_texts(raw, at)).sum()) for at in raters)
    full = [at for at in rest if len(texts[at]) >= 0.9 * rows and len(texts[at])]
    unique = [at for at in full if texts[at].n_unique() >= 0.9 * len(texts[at])]
    before = [at for at in unique if at < raters[0]]
    leading = [at for at in before if raw.header[at]]
    shown = columns.text_column(raw.header, leading)
    best = [at for at in leading if at != shown] or before or unique
    return best[:1] or [at for at in full[:1] if not columns.is_called(raw.header[at], _NOT_RATERS)]


def _require_header(raw: RawTable, keys: list[int], raters: list[int], layout: Layout) -> None:
    names = [raw.header[at] for at in raters]
    counting = any(names == [str(start + n) for n in range(len(names))] for start in (0, 1))
    titled = any(columns.candidates([raw.header[at]], columns.RATINGS) for at in keys)
    if raw.parts and not (counting or titled or layout.header):
        labels = set(pl.concat([tags.cell_texts(raw, at).head(1000) for at in raters]))
        if all(name in labels for name in names):
            raise InputError(
                f"{raw.source} starts with the labels {quoted(names)}, and not with the raters' "
                f"names. Give it a header, or name its columns with {option('header')}."
            )
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{raw.source} has more than one column named {quoted(twice)}. Give each rater's "
            "column a name of its own."
        )


def _without_totals(cells: pl.DataFrame, raw: RawTable, warn: Warn) -> pl.DataFrame:
    """Drop a closing row of sums, known by its name and by values that are no labels."""
    last = cells.filter(pl.col("row") == pl.col("row").max())
    rest = cells.filter(pl.col("row") < pl.col("row").max())
    if not len(rest) or not last["item"].str.contains(_TOTAL).any():
        return cells
    if last["label"].is_in(rest["label"].implode()).all():
        return cells
    warn(f"Skipped {raw.place(last['row'][0])} of {raw.source}, which holds totals.")
    return rest


def _ignored(raw: RawTable, keys: list[int], raters: list[int], warn: Warn | None) -> str:
    """Describe the columns that were ignored, and warn of any that may be a rater."""
    spare = long.spare_columns(raw, {"used": [*keys, *raters]})
    names = [raw.header[at] for at, sampled in _label_counts(raw, spare).items() if sampled]
    stems = {_stem(raw.header[at]) for at in raters}
    suspect = [
        name
        for name in names
        if _stem(name) in stems or columns.is_called(name, "label answer class reference")
    ]
    if suspect and warn:
        warn(
            f"{raw.source}: did not take {quoted(suspect)} for a rater. To count such a "
            f"column, list all the raters with {option('raters')}."
        )
    return f"; no rater in {quoted(names, 8)}" if names else ""


def _stem(name: str) -> str:
    return re.sub(r"[\W_]*\d+$|[\W_]+\w$", "", name.casefold())


def _label_counts(
    raw: RawTable, places: Iterable[int], separator: str | None = None
) -> dict[int, LabelCounts]:
    """How often each label comes in a sample of each column that holds plain values."""
    found = {}
    for at in places:
        try:
            text = tags.cell_texts(raw, at) if separator else raw.text(at)
        except InputError:
            continue
        text = text.filter(~is_blank(text))
        counts: LabelCounts = Counter()
        for value, count in Counter(text.gather_every(len(text) // _SAMPLED_CELLS + 1)).items():
            for key in map(label_key, tags.split_tags(value, separator) if separator else [value]):
                if key not in MARKERS:
                    counts[key] += count
        # A column with nothing else may be a rater who finds "None" every time.
        found[at] = counts or Counter({"": len(text)} if len(text) else {})
    return found


def _group_by_shared_labels(sampled: Mapping[int, LabelCounts], rows: int) -> list[list[int]]:
    """Groups of two or more columns, in each of which most cells hold a value that others use."""
    users = Counter(value for counts in sampled.values() for value in counts)
    sharing = {
        at: counts
        for at, counts in sampled.items()
        if counts and "" not in counts
        if 2 * sum(count for value, count in counts.items() if users[value] > 1) >= counts.total()
    }
    groups: list[tuple[set[str], list[int]]] = []
    for at, counts in sharing.items():
        least = min(_COMMON * counts.total(), max(counts.values()))
        common = {value for value, count in counts.items() if count >= least}
        linked = [group for group in groups if not group[0].isdisjoint(common)]
        groups = [group for group in groups if group[0].isdisjoint(common)]
        members = [at, *(member for _, others in linked for member in others)]
        groups.append((common.union(*(values for values, _ in linked)), members))
    found = sorted(sorted(members) for _, members in groups if len(members) > 1)
    # Sparse raters of many classes fall into groups by chance, with the same labels in each.
    words = [{value for at in members for value in sharing[at]} for members in found]
    apart = sum(map(len, words)) == len(set().union(*words))
    full = all(sharing[at].total() > min(rows, _SAMPLED_CELLS) / 4 for each in found for at in each)
    if len(found) > 1 and apart and full:
        return found
    markers_only = [at for at, counts in sampled.items() if "" in counts]
    return [sorted([*sharing, *markers_only])] if len(sharing) > 1 else []
