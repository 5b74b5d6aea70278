"""Whether raters can be compared with each other at all."""

from dicast._data.ratings import PartitionedRatings, Ratings
from dicast._utils.partitions import map_partitions


def has_overlap(ratings: PartitionedRatings) -> bool:
    """Whether some item has more than one rater."""
    return any(map_partitions(_has_overlap, ratings.partitions))


def are_unchecked(ratings: PartitionedRatings) -> bool:
    """Whether no rating can be checked against another: all are the same, or none overlap."""
    return bool(ratings.per_class.max() == len(ratings)) or not has_overlap(ratings)


def _has_overlap(part: Ratings) -> bool:
    return bool(((part.item[1:] == part.item[:-1]) & (part.rater[1:] != part.rater[:-1])).any())
