"""Makes a `Table` of the items of some logs, and warns of what it leaves out."""

from collections import Counter
from collections.abc import Mapping, Sequence

import polars as pl

from dicast._data.columns import Name
from dicast._io import columns
from dicast._io.columns import ATTRIBUTE
from dicast._io.layouts.missing import declared_missing
from dicast._io.logs import labels
from dicast._io.logs.items import Item
from dicast._io.logs.runs import Key
from dicast._io.options import Layout, option
from dicast._io.tables import Table, Warn
from dicast._utils.errors import InputError, counted, quoted

Rating = tuple[int, str, str]
"""The place of an item, a rater and a label."""

_MOST_ATTRIBUTES, _LONGEST_ATTRIBUTE = 30, 100

_VERDICTS = ("fail", "pass")


def to_table(
    items: Sequence[Item],
    keys: Sequence[Key],
    layout: Layout,
    classes: Sequence[Name] | None,
    source: str,
    warn: Warn,
) -> Table:
    """The scores with these `keys`. A `row` is the place of its item."""
    ratings = _ratings(items, keys, layout, source)
    values: dict[str, set[str]] = {}
    for _, rater, label in ratings:
        values.setdefault(rater, set()).add(label)
    systems = dict.fromkeys(items[at].system for at, _, _ in ratings)
    if layout.keep.numbers:
        spelled = labels.as_numbers(values, source)
    else:
        spelled = labels.as_classes(values, classes, source, verdicts=bool(items[0].run.about))
    _warn_of_losses(items, keys, warn)
    schema = {"row": pl.Int64, "rater": pl.String, "label": pl.String}
    rows = pl.DataFrame(ratings, schema, orient="row")
    rows = rows.with_columns(pl.col("label").replace(spelled)) if spelled else rows
    described = _item_columns(items, layout, source)
    grouped = bool(systems) and all(systems)
    description = f"{counted(len(systems), 'system')} ({quoted(systems)}); " if grouped else ""
    description += f"{counted(len(values), 'rater')} ({quoted(values)}) of the question "
    description += quoted(dict.fromkeys(key.measure for key in keys if key.measure))
    if ratings:
        description += f"; items named like {items[ratings[0][0]].id!r}"
    return Table(
        rows.hstack(described[rows["row"]]),
        dict.fromkeys(("item", "rater", "label"), str),
        source,
        lambda row: f"sample {items[row].sample.id!r} of {items[row].run.source}",
        description,
        item_column=None if items[0].run.about else "custom_id",
        groups=("system",) if grouped else (),
        classes=_VERDICTS if set(rows["label"]) <= {*_VERDICTS} else (),
    )


def _ratings(
    items: Sequence[Item], keys: Sequence[Key], layout: Layout, source: str
) -> list[Rating]:
    ratings, chosen = [], set(keys)
    for at, item in enumerate(items):
        given: dict[str, str] = {}
        for key, score in item.sample.scores.items():
            if score is None or key not in chosen or item.sample.failed:
                continue
            if (other := given.setdefault(key.rater, key.measure)) != key.measure:
                raise InputError(
                    f"In {source}, {key.rater!r} scores both {other!r} and {key.measure!r}. "
                    f"Choose one with {option('question')}."
                )
            ratings.append((at, key.rater, (layout.keep.numbers and score.number) or score.label))
    missing = set(declared_missing({label for _, _, label in ratings}, layout))
    return [rating for rating in ratings if rating[2] not in missing]


def _item_columns(items: Sequence[Item], layout: Layout, source: str) -> pl.DataFrame:
    """A row for each item. Metadata named like one of the log's own columns gets a prefix."""
    own: list[Mapping[str, str]] = [
        {"system": item.system, "question": item.question, **item.run.about}
        if item.run.about
        else {}
        for item in items
    ]
    found = {
        name: [each.get(name) or None for each in own]
        for name in dict.fromkeys(name for each in own for name in each)
    }
    spare = {
        f"metadata.{name}" if name in found else name: name
        for item in items
        for name in item.sample.metadata
    }
    names = list(spare)
    named = {names[at] for name in layout.keep.named for at in columns.find(names, name)}
    texts = [item.sample.text for item in items]
    if layout.text is not None:
        (at,) = columns.require(names, layout.text, "text", source)
        texts = [item.sample.metadata.get(spare[names[at]], "") for item in items]
    for name in dict.fromkeys([*names[:_MOST_ATTRIBUTES], *sorted(named)]):
        cells = [item.sample.metadata.get(spare[name]) for item in items]
        if name in named or all(len(cell or "") <= _LONGEST_ATTRIBUTE for cell in cells):
            found[name] = cells
    attributes = {ATTRIBUTE + name: cells for name, cells in found.items() if any(cells)}
    every = {"item": [item.id for item in items], "text": texts, **attributes}
    return pl.DataFrame(every, dict.fromkeys(every, pl.String))


def _warn_of_losses(items: Sequence[Item], keys: Sequence[Key], warn: Warn) -> None:
    totals = Counter(item.system for item in items)
    lost: dict[str, Counter[str]] = {}
    chosen, raters, silent = set(keys), {key.rater for key in keys}, set()
    for item in items:
        scores = item.sample.scores
        scored = {key.rater for key, score in scores.items() if score and key in chosen}
        if item.sample.failed or not scored:
            reason = "with an error" if item.sample.failed else "without a score"
            lost.setdefault(f"Left out {{count}} {reason}", Counter())[item.system] += 1
        elif others := raters.intersection(key.rater for key in scores) - scored:
            silent |= others
            reason = "In {count}, only some raters count, as {raters} gave no usable score"
            lost.setdefault(reason, Counter())[item.system] += 1
    for message, counts in lost.items():
        each = [
            f"{count:,} of {totals[system]:,}" + (f" for {system!r}" if system else "")
            for system, count in counts.most_common(10)
        ]
        start = message.format(
            count=counted(counts.total(), "sample"), raters=quoted(sorted(silent))
        )
        warn(
            f"{start}: {', '.join(each)}"
            f"{', ...' if len(counts) > len(each) else ''}. A missing score is not a fail, and "
            "the results describe what was scored."
        )
