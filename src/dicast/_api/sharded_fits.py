"""The two ends of a sharded fit: reading on the workers, and what is kept once they are done."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from dicast._analysis.findings import digest_ratings
from dicast._api.inputs import Inputs, Read
from dicast._api.tables import label_rows
from dicast._data.posterior import LabelProbabilities, Posterior
from dicast._data.ratings import Ratings
from dicast._data.sharded import RatingsDigest, ShardedRatings, all_here
from dicast._data.sharded_column import gathered
from dicast._distributed import joining, sharding
from dicast._distributed.output import write_shards
from dicast._distributed.parquet import UnshardableError
from dicast._distributed.tasks import Cluster
from dicast._io.coding.joining import join
from dicast._io.storage import StoredFit
from dicast._io.tables import Warn
from dicast.models._base.model import Model
from dicast.models.auto.model import Auto


def read_sharded(
    inputs: Inputs,
    model: Model,
    cluster: Cluster,
    earlier: Ratings | ShardedRatings | None,
    warn: Warn,
    *,
    progress: bool,
) -> Read[ShardedRatings] | Read[Ratings] | None:
    """The ratings on the workers, on top of any `earlier` ones. None if they must be read here."""
    partitioned = sharding.is_partitioned(inputs.ratings)
    if not sharding.is_sharded(inputs, model, earlier, partitioned=partitioned):
        return None
    old = earlier if isinstance(earlier, ShardedRatings) else None
    layout, new = inputs.keeping(described=model.finds_features, earlier=old), None
    try:
        files = None if old is None else joining.stored_files(cluster, old)
        if partitioned:
            table, new = sharding.read_on_workers(inputs, layout, cluster, warn)
    except UnshardableError as reason:
        sharding.warn_not_sharded(str(reason))
        return None
    declared = inputs.classes is not None
    if old is None or files is None:
        assert new is not None
        ratings = joining.shard(cluster, table, new, warn)
    else:
        if new is None:
            table, local = inputs.read_ratings(warn, old, described=model.finds_features)
            if local is not None and (local.time_kind or local.by_rating.probabilities is not None):
                sharding.warn_not_sharded("the new ones have times or probabilities")
                joined = join(all_here(old), local, declared=declared)
                return inputs.complete(table, joined, warn, progress=progress, earlier=old)
            new = None if local is None else joining.Unsorted.sent(cluster, local)
        ratings = joining.shard_with_stored(
            cluster, table, new, old, files, warn, declared=declared
        )
    if not isinstance(model, Auto) or inputs.item_table is not None:
        ratings = ratings.with_items_here()
    return inputs.complete(table, ratings, warn, progress=progress, earlier=old)


def keep_sharded(
    cluster: Cluster, ratings: ShardedRatings, posterior: Posterior, near: Path | None
) -> tuple[RatingsDigest, Posterior]:
    """The fit without the cluster: its digest, and files in a temporary folder inside `near`."""
    digest, labels, held = digest_ratings(ratings, posterior), posterior.labels, None
    rows = partial(label_rows, ratings.classes, ratings.ordered)
    shards = write_shards(cluster, ratings, labels, rows, near)
    if ratings.has_sharded_items:
        held = np.unique(np.concatenate([[0], digest.kept_rows.item, ratings.gold_items]))
        digest, labels = replace(digest, by_item=ratings.by_item.take(held)), labels.take(held)
    digest, labels = shards.behind(digest, labels, held)
    return digest, replace(posterior, labels=labels)


def self_contained(fit: StoredFit) -> StoredFit:
    """With every item in this process, and without the files of a sharded fit's ratings."""
    ratings, posterior, about = fit
    if not isinstance(ratings, RatingsDigest):
        return fit
    labels = LabelProbabilities._make(map(gathered, posterior.labels))
    ratings = replace(ratings.with_items_here(), shards=(), shard_edges=())
    return StoredFit(ratings, replace(posterior, labels=labels), about)
