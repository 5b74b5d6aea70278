"""Applies a fit to ratings a block of items at a time, so that items x classes are never held."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

from dicast._data.posterior import NO_LABELS, LabelProbabilities, Posterior
from dicast._data.ratings import Ratings
from dicast._data.sharded import ShardedRatings
from dicast._engine.run import Run
from dicast._engine.threads import Tick, run_jobs
from dicast._utils.arrays import Codes, Integers
from dicast._utils.partitions import map_partitions
from dicast.models._base.model import Model, Query

ENTRIES_AT_ONCE = 2**20  # items x classes


def predict_labels(
    model: Model, posterior: Posterior, query: Query, popularity: Integers, run: Run
) -> LabelProbabilities:
    """The labels of the `query`'s items. A tie goes by the classes' `popularity`."""
    return _in_blocks(model, posterior, query, query.ratings.edges, popularity, run)


def _in_blocks(
    model: Model,
    posterior: Posterior,
    query: Query,
    edges: list[int],
    popularity: Integers,
    run: Run,
) -> LabelProbabilities:
    """No block crosses the partitions' `edges`, so that sharded ratings have the same blocks."""
    step = max(ENTRIES_AT_ONCE // len(popularity), 1)
    firsts = [at for ends in pairwise(edges) for at in range(*ends, step)]

    def label(query: Query, run: Run) -> LabelProbabilities:
        return LabelProbabilities.of(model.predict(posterior, query, run).labels, popularity)

    def job(first: int, last: int, tick: Tick) -> LabelProbabilities:
        found = label(_within(query, first, last), replace(run, threads=1, progress=False))
        tick()
        return found

    if len(firsts) == 1:
        return label(query, run)
    jobs = [partial(job, *ends) for ends in pairwise([*firsts, edges[-1]])]
    return LabelProbabilities.joined(run_jobs(jobs, run, "Predicting", len(jobs)))


def _within(query: Query, first: int, last: int) -> Query:
    ratings, items = query.ratings, slice(first, last)
    rows = ratings.partition(first, last).by_rating
    block = replace(ratings, by_rating=rows, by_item=ratings.by_item.take(items))
    return Query(block, query.known, prior=None if query.prior is None else query.prior[items])


def predict_sharded(
    model: Model,
    posterior: Posterior,
    ratings: ShardedRatings,
    known: Codes,
    popularity: Integers,
    seed: int,
) -> LabelProbabilities:
    """As `predict_labels`, where the partitions are. `known` is that of a `Query`."""
    posterior = replace(posterior, labels=NO_LABELS)  # no prediction needs them
    predict = partial(_predict_partition, model, posterior, known, popularity, seed)
    return ratings.join_labels(map_partitions(predict, ratings.partitions))


def _predict_partition(
    model: Model, posterior: Posterior, known: Codes, popularity: Integers, seed: int, part: Ratings
) -> LabelProbabilities:
    query, edges = Query(replace(part, first=0), known), [0, len(part.items)]
    return _in_blocks(model, posterior, query, edges, popularity, Run(seed, threads=1))
