"""The parts of fit.nc that a sharded fit has in place of its ratings.

If the fit's items are sharded too, the file's dimension `item` has only those that are held: the
ones with gold, and the ones that the report shows. `held_code_item` has their codes.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dicast._data.findings import Interval
from dicast._data.label_summary import LabelSummary, Shortlist
from dicast._data.posterior import LabelProbabilities
from dicast._data.ratings import Counts, Ratings
from dicast._data.sharded import ConfusionCounts, PairCounts, RatingsDigest
from dicast._data.sharded_column import ShardedColumn
from dicast._io import netcdf
from dicast._io.stored_parts import check_codes
from dicast._io.stored_shards import FOLDER, ShardFiles, StoredShards

_HELD = "held_code_item"
# A name that ends in `_code_` and an axis holds that axis's codes.
_ARRAYS = {
    "ratings_by_rater": ("rater",),
    "ratings_by_class": ("class",),
    "guessing": ("rater",),
    "compared_code_rater": ("compared",),
    **dict.fromkeys(("shared", "own", "both"), ("compared", "compared_with")),
    **{
        f"confusion_{name}": ("confusion_entry",)
        for name in ("code_rater", "true_code_class", "answer_code_class", "part", "whole", "blur")
    },
}
_SUMMARY = {
    "histogram": ("settled", "confidence_bin"),
    "wrong": ("settled", "cumulant"),
    "labels_by_class": ("class",),
    "overturned_count": ("total",),
    **{
        f"{name}_{part}": (name,)
        for name in ("least_sure", "surest_overturned")
        for part in ("code_item", "value", "tie")
    },
}


def write_digest(
    file: Any, digest: RatingsDigest, labels: LabelProbabilities
) -> tuple[RatingsDigest, LabelProbabilities]:
    """Returns the items and the labels that the file is to list."""
    notes: dict[str, Any] = {"unchecked": digest.uninformative, "alpha": digest.alpha}
    notes["agreement"] = digest.agreement
    if isinstance(digest.shards, StoredShards):
        notes |= {"edges": digest.shards.files.edges, "sha256": digest.shards.files.checksums}
    file.attrs["digest"] = json.dumps(notes)
    arrays: list[Any] = [*digest.rating_counts, digest.chance_accuracy, *digest.pairs]
    arrays += [*digest.confusions, *digest.labels[:4]]
    arrays += [*digest.labels.least_sure, *digest.labels.surest_overturned]
    for (name, axes), values in zip((_ARRAYS | _SUMMARY).items(), arrays, strict=True):
        netcdf.add_array(file, f"digest_{name}", axes, values)
    names: Any = digest.items
    if not isinstance(names, ShardedColumn) or names.held is None:
        return digest, labels
    netcdf.add_array(file, f"digest_{_HELD}", ("item",), held := names.held.rows)
    return replace(digest, by_item=digest.by_item.take(held)), labels.take(held)


def read_digest(
    file: Any, folder: Path, listed: Ratings, labels: LabelProbabilities
) -> tuple[RatingsDigest, LabelProbabilities]:
    """From the items, ratings and `labels` that the `file` in the `folder` has `listed`."""
    notes, (items, raters, classes) = json.loads(file.attrs["digest"]), listed.shape
    edges = list(map(int, notes.get("edges", ())))
    sizes = {"item": edges[-1] if edges else items, "rater": raters, "class": classes}

    def read(name: str) -> Any:
        values = file[f"digest_{name}"][...]
        if (axis := name.partition("_code_")[2]) in sizes:
            check_codes(values, sizes[axis])
        return values

    if "digest_overturned_code_item" in file.variables:  # formats 3 and 4 have no summary
        per_class = np.bincount(labels.classes[:, 0], minlength=classes)
        position = np.argsort(listed.appearance)
        summary = LabelSummary.of(labels, position, per_class, read("overturned_code_item"))
    else:
        histogram, wrong, per_class, overturned, *lists = map(read, _SUMMARY)
        shortlists = Shortlist(*lists[:3]), Shortlist(*lists[3:])
        summary = LabelSummary(histogram, wrong, per_class, overturned, *shortlists)
    per_rater, per_answer, chance_accuracy, *rest = map(read, _ARRAYS)
    digest = listed.convert(
        RatingsDigest,
        kept_rows=listed.by_rating,
        rating_counts=Counts(per_rater, per_answer),
        uninformative=notes["unchecked"],
        alpha=notes["alpha"],
        agreement={k: Interval(*x) for k, x in (notes.get("agreement") or {}).items()} or None,
        pairs=PairCounts(*rest[:4]),
        confusions=ConfusionCounts(*rest[4:]),
        labels=summary,
        chance_accuracy=chance_accuracy,
    )
    held = read(_HELD) if f"digest_{_HELD}" in file.variables else None
    if not edges or (held is None and not (folder / FOLDER).is_dir()):
        return digest, labels
    files = ShardFiles((folder / FOLDER).absolute(), edges, notes["sha256"], raters, classes)
    return StoredShards(files).behind(digest, labels, held)
