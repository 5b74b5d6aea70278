"""What ratings, scores and comparisons have in common: their items and their raters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from dicast._data.columns import ItemColumns, Name, RaterColumns
from dicast._utils.arrays import Codes, Integers


class Attribute(NamedTuple):
    """A further column of the input that describes items, such as the system that wrote each."""

    name: str
    levels: Sequence[str]  # the value that each code stands for


@dataclass(frozen=True, eq=False, kw_only=True)
class Answers:
    """All that is known of the items and the raters. Nothing changes it once it is made."""

    by_item: ItemColumns
    by_rater: RaterColumns
    attributes: Sequence[Attribute] = ()  # one for each column of `by_item.attribute`
    grouped_by: Sequence[str] = ()  # the names of those that together make an item's group

    @property
    def items(self) -> Sequence[Name]:
        return self.by_item.name

    @property
    def raters(self) -> Sequence[Name]:
        return self.by_rater.name

    @cached_property
    def appearance(self) -> Integers:
        """The items' codes in the order of the input, which is that of the output too."""
        assert self.by_item.position is not None, "A partition is never written out."
        return np.argsort(self.by_item.position)

    def fields(self) -> dict[str, Any]:
        """The fields that are declared here, from which answers of some kind can be made."""
        return {name: getattr(self, name) for name in Answers.__dataclass_fields__}

    def with_item_columns(self, **columns: Any) -> Self:
        return replace(self, by_item=replace(self.by_item, **columns))

    def attribute_codes(self) -> dict[str, tuple[Sequence[str], Codes]]:
        """Each attribute's levels, and each item's code among them."""
        columns = () if self.by_item.attribute is None else self.by_item.attribute.T
        return {
            name: (levels, codes)
            for (name, levels), codes in zip(self.attributes, columns, strict=True)
        }


AnyAnswers = TypeVar("AnyAnswers", bound=Answers)
