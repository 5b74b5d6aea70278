"""`dicast.fit`: reads the inputs, runs a model, and looks after the checkpoint."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

import narwhals as nw
from threadpoolctl import threadpool_limits

from dicast._api.base_result import BaseResult
from dicast._api.claims import find_class
from dicast._api.folders import ResultFolder
from dicast._api.groups import check_groups
from dicast._api.inputs import Inputs, Read, unused_input_warnings
from dicast._api.loading import load, of_classes
from dicast._api.result import Result
from dicast._api.sharded_fits import keep_sharded, read_sharded
from dicast._data.columns import Name
from dicast._data.ratings import BaseRatings, Ratings
from dicast._data.sharded import RatingsDigest, ShardedRatings, all_here, require_all
from dicast._distributed.connection import connected
from dicast._distributed.tasks import Cluster
from dicast._engine.checkpoint import Checkpoint, checkpoint_at
from dicast._engine.run import Run
from dicast._io.coding.attach import Families
from dicast._io.options import Layout, Priors, Repeats, option
from dicast._io.storage import StoredFit
from dicast._io.stored_parts import FitInfo
from dicast._io.tables import Warn
from dicast._io.writers.tables import stream_csv
from dicast._utils.errors import DeferredWarnings, InputError, warn
from dicast.models._base.model import Model
from dicast.models._fitting import fit_model, nothing_to_compare
from dicast.models._registry import make_model
from dicast.models.auto.model import Auto


class FitOptions(NamedTuple):
    """How to fit. `fit` describes the fields."""

    model: Model
    run: Run
    scheduler: Any = None
    start: Result | str | os.PathLike[str] | None = None
    checkpoint: str | os.PathLike[str] | None = None
    resume: bool = False
    positive: Name | None = None
    priors: Priors | None = None


def fit(
    ratings: Any = None,
    *,
    model: str | Model = "auto",
    gold: Any = None,
    selected_gold: Any = None,
    features: Any = None,
    group: str | Sequence[str] | None = None,
    item_table: Any = None,
    classes: Sequence[Name] | None = None,
    ordinal: bool = False,
    positive: Name | None = None,
    priors: Priors | None = None,
    families: Families | None = None,
    start: Result | str | os.PathLike[str] | None = None,
    repeats: Repeats | None = None,
    seed: int = 0,
    chains: int | None = None,
    sweeps: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: bool = False,
    progress: bool = True,
    **layout: Any,
) -> Result:
    """Infer each item's label and each rater's accuracy.

    Args:
        ratings: A long or wide table or a labelling tool's export, as a path, a list of paths, a
            folder, an open file, or a pandas or Polars frame; or an items x raters array, in which
            NaN, None or a mask means no rating, or its .npy file. For a Snorkel label matrix add
            `missing=-1`. Raters may give probabilities: in columns such as `p_cat`, or as an
            items x raters x classes array. With `start` they may be left out.
        model: A model's name, or one of `dicast.models` with settings of your own.
        gold: The true labels of a random sample of the items: a path or a frame with an item column
            and a label column, or a mapping from item to label.
        selected_gold: The same for items that were picked, such as control tasks or disputed items.
            They are taken as true, but say nothing of how often the raters are right on the rest.
        features: Measurements or embeddings of the items, so that similar items share evidence and
            unrated ones get labels: a path or a frame with an item column and columns of numbers,
            or an array whose row n is for the item n. See docs/features.md.
        group: The column, or several, whose values divide the items into groups, such as the
            system that wrote each. It is in the ratings or in the item table. The result then has
            a leaderboard. An evaluation log is grouped by its systems. See docs/groups.md.
        item_table: Further columns that describe the items, as a path or a frame with an item
            column. The model idbcc says which of them go with each latent feature.
        classes: All the classes, unused ones too, in the order that the output is to have.
        ordinal: Whether the classes are grades, in numeric order or that of `classes`.
        positive: The class that the raters are to find, as in a diagnostic study. Each then gets a
            sensitivity, a specificity and predictive values. See docs/studies.md.
        priors: What is known beforehand, as 90% intervals: {"prevalence": (0.1, 0.3),
            "sensitivity:ann": (0.8, 0.95)}. They need `positive`, and are fitted with `ibcc`.
        families: Groups of raters who count as one, such as one model under several prompts. Each
            is a list of names, or a pattern such as "gpt*".
        start: An earlier result, or its path, to go on from. Its ratings, gold and families are
            kept, except where the new ones replace them, and the fit starts at its labels.
        repeats: What a rater's repeated ratings of an item mean. "dedupe" counts each different
            answer once, "keep" counts them all, and "first" and "last" count that one only. The
            default is "dedupe" with a warning.
        seed: The same seed gives the same result, on any number of threads.
        chains: The number of chains, or of restarts. The default is the model's.
        sweeps: The length of each chain, warm-up included, or the most iterations. The default is
            the model's.
        threads: The most threads to use. The default is one for each core.
        scheduler: A Dask cluster to work on: its scheduler's address, a `Client`, or "local" to
            start one here with a worker for each thread. The result is the same as without. Its
            workers read partitioned Parquet themselves. See docs/cluster.md.
        checkpoint: A folder in which a long fit keeps its progress. It is removed after success.
        resume: Whether to go on from the `checkpoint` of the same fit, which was cut short.
        progress: Whether to say on standard error how the input was read, and how far work is.
        **layout: Where the ratings are, in place of what is detected: the columns `item`, `rater`,
            `label`, `raters`, `text`, `time` and `gold_label`, and `question`, `sheet`, `missing`,
            `tags`, `header`, `encoding` and `layout`. docs/input.md explains them.

    Returns:
        A `Result`. Its tables are pandas frames if `ratings` is one, and Polars frames otherwise.

    Raises:
        dicast.InputError: The data or a setting cannot be used.

    Example:
        >>> import dicast
        >>> answers = [["cat", "cat", "dog"], ["dog", None, "dog"]]  # 2 items x 3 raters
        >>> dicast.fit(answers, model="majority").labels["label"].to_list()
        ['cat', 'dog']
    """
    inputs = Inputs(
        ratings,
        layout=Layout.of(layout),
        classes=classes,
        repeats=repeats,
        gold=gold,
        selected_gold=selected_gold,
        ordinal=ordinal,
        families=families,
        features=features,
        item_table=item_table,
        group=group,
    )
    run = Run(seed=seed, chains=chains, sweeps=sweeps, threads=threads, progress=progress)
    options = FitOptions(
        make_model(model), run, scheduler, start, checkpoint, resume, positive, priors
    )
    return run_fit(inputs, options)


def run_fit(
    inputs: Inputs, options: FitOptions, out: ResultFolder | BinaryIO | None = None
) -> Result:
    """Fit, and write the result to a folder or the labels to a stream.

    The checkpoint is removed only after that. A fit to a folder has one by default. A sharded
    fit that was written keeps no temporary files, so its result has only what the report needs.
    """
    results = out if isinstance(out, ResultFolder) else None
    default = None if results is None else results.checkpoint()
    folder = default if options.checkpoint is None else options.checkpoint
    checkpoint = checkpoint_at(folder, resume=options.resume)
    with connected(options.scheduler, options.run.workers) as cluster:
        fitted = _fit(inputs, options, cluster, checkpoint, results)
    pandas = nw.dependencies.is_pandas_dataframe(inputs.ratings)
    result = Result(fitted, pandas=pandas, threads=options.run.threads)
    try:
        if isinstance(out, ResultFolder):
            result._write(out, warn)
        elif out is not None:
            stream_csv(result._labels_table(), out)
    finally:
        if out is not None and (shards := result._shards) and shards.scratch is not None:
            shards.scratch.remove()
    if checkpoint is not None:
        checkpoint.remove()
    return result


def _fit(
    inputs: Inputs,
    options: FitOptions,
    cluster: Cluster | None,
    checkpoint: Checkpoint | None,
    out: ResultFolder | None,
) -> StoredFit:
    run, options = (
        replace(options.run, cluster=cluster, checkpoint=checkpoint),
        _with_start(options),
    )
    with DeferredWarnings() as warnings:
        ratings, _, description = _read(inputs, options, cluster, warnings.append)
        positive, near = None, None
        if isinstance(ratings, ShardedRatings) and out is not None:
            near = out.place_for_shards()
        if options.positive is not None:
            positive = find_class(ratings.classes, options.positive, "positive")
        model = _with_priors(options, ratings, positive, warnings.append)
        priors = {str(k): list(map(float, x)) for k, x in (options.priors or {}).items()} or None
        warnings += unused_input_warnings(model, ratings)
        if uninformative := nothing_to_compare(ratings, model):
            warnings.append(uninformative)
        warnings += check_groups(ratings, len(ratings.classes), ratings.random_gold)
    if checkpoint is not None:
        effort = [run.chains and int(run.chains), run.sweeps and int(run.sweeps)]
        settings = model.settings() | ({"priors": [priors, positive]} if priors else {})
        checkpoint.begin(ratings, model.name, settings, int(run.seed), effort)
    with warnings, threadpool_limits(1, "blas"):  # as on a worker, for the same rounding
        posterior = fit_model(model, ratings, run)
        if ratings.grouped_by and posterior.groups is None:  # only auto learns a bias by group
            default = Auto().fit(ratings, replace(run, chains=None, sweeps=None))
            posterior = replace(posterior, groups=default.groups, rater_groups=default.rater_groups)
        if options.start is not None:
            ratings = ratings.starting_at(None)
        kept: Ratings | RatingsDigest
        if isinstance(ratings, Ratings):
            kept = ratings
        else:
            assert cluster is not None
            kept, posterior = keep_sharded(cluster, ratings, posterior, near)
        warnings += posterior.warnings
        if posterior.convergence is not None:
            warnings += posterior.convergence.warnings
    about = FitInfo(
        model=model.name,
        settings=model.settings(),
        seed=int(run.seed),
        sweeps=model.sweeps(run),
        repeats=inputs.repeats,
        input=description,
        warnings=list(warnings),
        positive=None if positive is None else ratings.classes[positive],
        priors=priors,
    )
    return StoredFit(kept, posterior, about)


def _with_start(options: FitOptions) -> FitOptions:
    """With the fit to go on from opened, and its positive class unless another is named."""
    if (start := options.start) is None:
        return options
    if not isinstance(start, BaseResult | str | os.PathLike):
        raise InputError(f"start must be a result or its path, not a {type(start).__name__}.")
    start = of_classes(
        start if isinstance(start, BaseResult) else load(start), "Going on from a fit"
    )
    positive = start._fit.about.positive if options.positive is None else options.positive
    return options._replace(start=start, positive=positive)


def _with_priors(
    options: FitOptions, ratings: BaseRatings, positive: int | None, warn: Warn
) -> Model:
    if not options.priors:
        return options.model
    from dicast.models._stated_priors import with_priors
    from dicast.models.ibcc import IBCC

    model = IBCC() if isinstance(options.model, Auto) else options.model
    if positive is None or type(model) is not IBCC or not isinstance(options.priors, Mapping):
        raise InputError(
            f"Priors are intervals by name, and need {option('positive')} and the model ibcc."
        )
    if model is not options.model:
        warn("The priors are fitted with the model ibcc, which takes raters to err independently.")
    return with_priors(model, ratings, positive, options.priors)


def _read(
    inputs: Inputs, options: FitOptions, cluster: Cluster | None, warn: Warn
) -> Read[Ratings] | Read[ShardedRatings]:
    """Read on the workers if possible, and otherwise here, on top of the fit to start from."""
    model, progress = options.model, options.run.progress
    start = options.start if isinstance(options.start, Result) else None
    earlier = None if start is None else require_all(start._fit.ratings, "Going on from a fit")
    if inputs.ratings is None and start is None:
        raise InputError("There is nothing to fit. Give ratings, or a stored fit to start from.")
    read: Any = None
    if cluster is not None:
        read = read_sharded(inputs, model, cluster, earlier, warn, progress=progress)
    if read is None:
        unrated, described = "features" in model.takes, model.finds_features
        earlier = None if earlier is None else all_here(earlier)
        read = inputs.read(
            warn, progress=progress, earlier=earlier, unrated=unrated, described=described
        )
    if start is not None and list(read.ratings.classes) == list(start._fit.ratings.classes):
        with suppress(InputError):  # if the earlier fit cannot label them, the start is the vote
            guess = start._predict(read.ratings, progress=progress)
            read = read._replace(ratings=read.ratings.starting_at(guess))
    return read  # type: ignore[no-any-return]
