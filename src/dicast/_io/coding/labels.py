"""Finds labels that are not classes: free text, rankings, marks, and several tags in one cell."""

from collections import Counter
from collections.abc import Sequence

from dicast._io.formats.literals import parsed
from dicast._io.options import option
from dicast._io.tables import NESTED, Table, Warn
from dicast._utils.errors import InputError, quoted

_SEPARATORS = ";|,#+"
_SAMPLED = 2_000


def require_classes(table: Table, labels: Sequence[str], count: int, warn: Warn) -> None:
    """Check the different `labels`, of which the user declared none, in `count` ratings."""
    sample, where = labels[:_SAMPLED], table.labels_from and f" in {table.labels_from}"
    lists = [value for label in sample if isinstance(value := parsed(label), list)]
    if 2 * sum(any(isinstance(each, NESTED) for each in cell) for cell in lists) > len(sample):
        raise InputError(
            f"{table.source} has spans, boxes or other structures{where}, such as "
            f"{quoted(sample, 1)}, and those are not classes. Choose another column with "
            f"{option('label')}. Rankings are for 'dicast rank'."
        )
    if any(_are_rankings([_parts(label, mark) for label in sample]) for mark in ">,;"):
        raise InputError(
            f"{table.source} has rankings{where}, such as {quoted(sample, 2)}, which are for "
            "'dicast rank'. To take each order for a class, declare the classes."
        )
    several = ";" if 2 * len(lists) > len(sample) else _separator(sample)
    advice = f"If a cell holds several labels, give --tags {several!r} (tags= in Python)."
    sentences = count > 5 and sum(label.count(" ") for label in sample) >= 4 * len(sample)
    if (len(labels) > 20 and len(labels) > 0.6 * count) or (sentences and len(labels) == count):
        raise InputError(
            f"{table.source} has {len(labels):,} different labels in {count:,} ratings{where}, "
            f"such as {quoted(labels, 3)}. They look like free text or measurements. Group "
            f"them into classes, choose another column with {option('label')}, or declare the "
            f"classes. {advice if several else 'Numbers are for ' + repr('dicast score') + '.'}"
        )
    if several:
        example = quoted((label for label in sample if several in label or label[:1] == "["), 2)
        warn(
            f"{table.source} has labels such as {example}{where}, and each is taken as one class. "
            f"{advice} If not, declare the classes."
        )


def _parts(label: str, separator: str) -> tuple[str, ...]:
    cell = parsed(label)
    parts = map(str, cell) if isinstance(cell, list) else label.split(separator)
    return tuple(part.strip() for part in parts)


def _are_rankings(cells: Sequence[tuple[str, ...]]) -> bool:
    """All are orders of the same things. With two things, the two orders are good classes."""
    things = set(map(frozenset, cells))
    return (
        len(set(cells)) > 1 and len(things) == 1 and all(len(set(x)) == len(x) > 2 for x in cells)
    )


def _separator(labels: Sequence[str]) -> str | None:
    """The mark that joins labels, which also come in other company or in another order."""
    for mark in _SEPARATORS:
        cells = [_parts(label, mark) for label in labels]
        uses = Counter(part for cell in cells for part in set(cell))
        orders, single = Counter(map(frozenset, set(cells))), {x[0] for x in cells if not x[1:]}
        for cell in cells:
            if len(cell) < 2 or not all(cell):
                continue
            # "Yes, mostly" is one class, and 1,5 is a number.
            sure = single.issuperset(cell) or orders[frozenset(cell)] > 1
            again = mark in ";|" and any(uses[part] > 1 for part in cell)
            if again or (sure and not "".join(cell).isdigit()):
                return mark
    return None
