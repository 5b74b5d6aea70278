"""`dicast.compare`, which ranks models on one set of ratings, and the scoring of a single fit."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, get_args

import narwhals as nw
import polars as pl
from threadpoolctl import threadpool_limits

from dicast._analysis.cross_validation import Evaluation, EvaluationTask, assign_folds
from dicast._analysis.scores import Scores
from dicast._api.inputs import Inputs
from dicast._api.result import Result
from dicast._api.tables import Frame, as_frame
from dicast._data.columns import Name
from dicast._data.ratings import Ratings
from dicast._distributed.connection import connected
from dicast._distributed.sharding import warn_if_partitioned
from dicast._engine.run import Run
from dicast._io.coding.attach import Families
from dicast._io.options import Layout, Repeats
from dicast._io.tables import Warn
from dicast._utils.errors import DeferredWarnings, InputError, require_choice, require_whole
from dicast.models._base.model import Model
from dicast.models._registry import MODELS, describe, make_model

Measure = Literal["accuracy", "log_loss", "calibration_error"]

_FOLD_STREAM, _RESAMPLE_STREAM = 0, 1  # keys of one number, which no chain's stream has


class CompareOptions(NamedTuple):
    """How to compare. `compare` describes the fields."""

    models: Sequence[str | Model] | None
    by: Measure | None
    folds: int
    run: Run
    scheduler: Any


def compare(
    ratings: Any,
    *,
    truth: Any = None,
    models: Sequence[str | Model] | None = None,
    by: Measure | None = None,
    folds: int = 5,
    gold: Any = None,
    selected_gold: Any = None,
    features: Any = None,
    classes: Sequence[Name] | None = None,
    ordinal: bool = False,
    families: Families | None = None,
    repeats: Repeats | None = None,
    seed: int = 0,
    chains: int | None = None,
    sweeps: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
    **layout: Any,
) -> Frame:
    """Rank models on `ratings`, the best first. docs/compare.md describes the table.

    Args:
        ratings: As for `fit`, like `gold` and all that follows it.
        truth: True labels of some items, in any form that `gold` takes. They score the models and
            reach no fit. Without them, models are scored on ratings that are held out.
        models: Names, or models with settings of your own. The default is all of them. One that
            cannot take the ratings is left out, with a warning if that is unexpected.
        by: The score that ranks them: "accuracy", the default with a truth, "log_loss", the default
            without, or "calibration_error".
        folds: Into how many parts the ratings are split when there is no truth.

    Returns:
        A frame with a row for each model: its rank, its scores with their standard errors, its gap
        to the best model, and the seconds of one fit.

    Raises:
        dicast.InputError: The data or a setting cannot be used.

    Example:
        >>> import dicast
        >>> made = dicast.simulate("ibcc", items=100, raters=5, classes=2, per_item=3)
        >>> table = dicast.compare(made.ratings, truth=made.truth, models=["majority", "wawa"])
        >>> table.columns[:4]
        ['rank', 'model', 'accuracy', 'accuracy_se']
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
        truth=truth,
    )
    run = Run(seed=seed, chains=chains, sweeps=sweeps, threads=threads, progress=progress)
    options = CompareOptions(models=models, by=by, folds=folds, run=run, scheduler=scheduler)
    table = run_comparison(inputs, options)
    return as_frame(table, pandas=nw.dependencies.is_pandas_dataframe(ratings))


def run_comparison(inputs: Inputs, options: CompareOptions) -> pl.DataFrame:
    """The work of `compare` and of the command."""
    chosen, run, blind = _choose(options.models), options.run, inputs.truth is None
    by = options.by or ("log_loss" if blind else "accuracy")
    require_choice("by", by, get_args(Measure))
    require_whole("folds", options.folds, 2)
    with connected(options.scheduler, run.workers) as cluster:
        if cluster is not None:
            warn_if_partitioned(inputs.ratings)
        with DeferredWarnings() as warnings:
            ratings, truth, _ = inputs.read(warnings.append, progress=run.progress, unrated=False)
            fold = assign_folds(ratings, options.folds, run.stream(_FOLD_STREAM)) if blind else None
            models = _applicable(chosen, ratings, warnings.append)
        with threadpool_limits(1, "blas"):  # as on a worker, for the same rounding
            task = EvaluationTask(ratings, truth, fold)
            results = task.evaluate(models, replace(run, cluster=cluster))
    return _table(zip(models, results, strict=True), by, run, "held_out_" if blind else "")


def _choose(models: Sequence[str | Model] | None) -> dict[Model, bool]:
    """Each model, with whether to warn if it has to be left out."""
    if isinstance(models, str | Model):
        raise InputError(f"models must be a list, such as {str(models).split(',')}.")
    chosen = {
        model: models is not None or not model.specialised
        for model in map(make_model, MODELS if models is None else models)
    }
    if not chosen:
        raise InputError("No model was named. Name some, or leave models out to compare them all.")
    return chosen


def _applicable(models: dict[Model, bool], ratings: Ratings, warn: Warn) -> list[Model]:
    """The models that can take the ratings."""
    refusals = {}
    for model in models:
        try:
            model.check(ratings)
        except InputError as error:
            refusals[model] = error
    if len(refusals) == len(models):
        raise next(iter(refusals.values()))
    for model, refusal in refusals.items():
        if models[model]:
            warn(f"Left out {describe(model)}. {refusal}")
    return [model for model in models if model not in refusals]


def _table(
    results: Iterable[tuple[Model, Evaluation]], by: Measure, run: Run, prefix: str
) -> pl.DataFrame:
    column, sign = Scores._fields.index(by), -1 if by == "accuracy" else 1
    scored = [(result.pointwise.scores(), model, result) for model, result in results]
    scored.sort(key=lambda each: (sign * each[0][column], each[0].log_loss))
    resamples = [result.pointwise.resampled(run.stream(_RESAMPLE_STREAM)) for *_, result in scored]
    rows: list[dict[str, Any]] = []
    for (scores, model, result), resampled in zip(scored, resamples, strict=True):
        row: dict[str, Any] = {"rank": len(rows) + 1, "model": describe(model)}
        for name, value, error in zip(Scores._fields, scores, resampled.std(axis=0), strict=True):
            row |= {prefix + name: value, f"{prefix}{name}_se": float(error)}
        row["behind"] = abs(scores[column] - scored[0][0][column])
        row["behind_se"] = float((resampled - resamples[0])[:, column].std())
        rows.append(row | {"seconds": result.seconds, "converged": result.converged})
    return pl.DataFrame(rows)


def score_result(result: Result, truth: Any) -> Scores:
    """Scores over the items that have a truth and were not given to the fit as gold."""
    return result._score(truth).scores()
