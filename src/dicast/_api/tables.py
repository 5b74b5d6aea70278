"""Turns a fit into its tables and its summary. docs/results.md describes every column and key."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from dicast._analysis.associations import associations
from dicast._analysis.findings import Findings
from dicast._data.answers import Answers
from dicast._data.columns import Name
from dicast._data.posterior import (
    ENDS,
    MANY_CLASSES,
    Convergence,
    LabelProbabilities,
    LatentFeatures,
    Posterior,
    feature_name,
)
from dicast._data.ratings import BaseRatings
from dicast._io.matching import in_order
from dicast._io.stored_parts import FitInfo
from dicast._utils.arrays import Floats
from dicast.models._base.grades import grade_values
from dicast.models._base.rater_statistics import class_shares

_RUNNERS_UP = range(2, 6)
_RATERS_NAMED = 5

Frame = Any
"""A pandas frame where the ratings came as one, and a Polars frame otherwise."""


def as_frame(table: pl.DataFrame | None, *, pandas: bool) -> Frame:
    if table is None or not pandas:
        return table
    # Polars' own conversion would need pyarrow.
    return nw.dependencies.get_pandas().DataFrame(
        {column.name: column.to_numpy(writable=True) for column in table}
    )


def names_column(names: Sequence[Name] | pl.Series) -> pl.Series:
    if isinstance(names, pl.Series):  # as a sharded partition has them
        return names.alias("")
    try:
        return pl.Series(list(names))
    except (OverflowError, TypeError):  # whole numbers that no integer type holds
        return pl.Series([str(name) for name in names])


def estimate_columns(name: str, parts: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """An estimate and the ends of its interval, as three columns."""
    return {name + end: part for end, part in zip(ENDS, parts, strict=True)}


def _feature_names(features: LatentFeatures) -> list[str]:
    return [feature_name(index) for index in range(len(features.positive))]


def labels_table(ratings: BaseRatings, labels: LabelProbabilities) -> pl.DataFrame:
    rows = label_rows(ratings.classes, ratings.ordered, ratings.items, labels)
    return rows[ratings.appearance]


def label_rows(
    class_names: Sequence[Name], ordered: bool, items: Sequence[Name], labels: LabelProbabilities
) -> pl.DataFrame:
    """The rows of some `items` in the table of labels, in their own order."""
    classes = names_column(class_names)
    columns: dict[str, Any] = {
        "item": names_column(items),
        "label": classes.gather(labels.classes[:, 0]),
        "confidence": labels.probabilities[:, 0],
    }
    if len(classes) > MANY_CLASSES:
        for rank in _RUNNERS_UP:
            columns[f"label_{rank}"] = classes.gather(labels.classes[:, rank - 1])
            columns[f"confidence_{rank}"] = labels.probabilities[:, rank - 1]
    else:
        names = (f"p_{name}" for name in class_names)
        columns.update(zip(names, labels.dense(len(classes)).T, strict=True))
    if ordered:
        columns["expected_grade"] = _expected_grade(labels, grade_values(class_names))
    return pl.DataFrame(columns)


def _expected_grade(labels: LabelProbabilities, grades: Floats) -> Floats:
    kept = grades[labels.classes]
    others = labels.rest(len(grades)) * (grades.sum() - kept.sum(axis=1))
    return np.asarray((labels.probabilities * kept).sum(axis=1) + others)


def raters_table(found: Findings) -> pl.DataFrame:
    ratings, posterior = found.ratings, found.posterior
    columns: dict[str, Any] = {"rater": names_column(ratings.raters), "ratings": ratings.per_rater}
    columns |= estimate_columns("accuracy", posterior.accuracy)
    if (features := posterior.features) is not None:
        effects = (f"{name}_effect" for name in _feature_names(features))
        columns.update(zip(effects, features.rater_effect.T, strict=True))
    if posterior.findings.flagged_raters is not None:
        flagged = {entry.rater: entry for entry in posterior.findings.flagged_raters}
        for name, kind in (("flag", pl.String()), ("copy_of", columns["rater"].dtype)):
            values = [getattr(flagged.get(rater), name, None) for rater in ratings.raters]
            columns[name] = pl.Series(values, dtype=kind, strict=False)
    columns.update(_model_columns(ratings, posterior, "rater"))
    columns |= estimate_columns("difference", found.difference)
    for name, estimate in found.grades._asdict().items() if found.grades else ():
        columns |= estimate_columns(name, np.asarray(estimate))
    return pl.DataFrame(columns)[raters_by_name(ratings)]


def raters_by_name(ratings: Answers) -> list[int]:
    codes = {str(name): code for code, name in enumerate(ratings.raters)}
    return [codes[name] for name in in_order(codes)]


def confusions_table(found: Findings) -> pl.DataFrame:
    ratings, (rater, true, answer, estimate) = found.ratings, found.confusion_estimates()
    classes = names_column(ratings.classes)
    columns = {
        "rater": names_column(ratings.raters).gather(rater),
        "true": classes.gather(true),
        "answer": classes.gather(answer),
        **estimate_columns("probability", estimate),
    }
    place = np.argsort(raters_by_name(ratings))
    if (np.diff(place) > 0).all():
        return pl.DataFrame(columns)
    return pl.DataFrame(columns)[place[rater].argsort(kind="stable")]


def shares_table(ratings: BaseRatings, posterior: Posterior) -> pl.DataFrame:
    shares = posterior.class_shares or class_shares(posterior.labels, len(ratings.classes))
    parts = estimate_columns("share", shares)
    return pl.DataFrame({"class": names_column(ratings.classes), **parts})


def items_table(ratings: BaseRatings, posterior: Posterior) -> pl.DataFrame | None:
    if not (columns := _model_columns(ratings, posterior, "item")):
        return None
    return pl.DataFrame({"item": names_column(ratings.items), **columns})[ratings.appearance]


def _model_columns(ratings: BaseRatings, posterior: Posterior, axis: str) -> dict[str, np.ndarray]:
    """The model's own columns for each rater or each item."""
    columns = {}
    for name, (axes, values) in posterior.reported.items():
        if axis not in axes:
            continue
        parts = dict(zip(ENDS, values, strict=True)) if "estimate" in axes else {"": values}
        if "class" not in axes:
            columns.update({name + end: part for end, part in parts.items()})
            continue
        # The class comes last, so that one named "low" cannot be taken for an interval's end.
        for code, label in enumerate(ratings.classes):
            columns.update(
                {f"{name}{end}_on_{label}": part[:, code] for end, part in parts.items()}
            )
    return columns


def membership_table(ratings: BaseRatings, posterior: Posterior) -> pl.DataFrame | None:
    if (features := posterior.features) is None:
        return None
    columns = dict(zip(_feature_names(features), features.membership.T, strict=True))
    return pl.DataFrame({"item": names_column(ratings.items), **columns})[ratings.appearance]


def summary(found: Findings, about: FitInfo) -> dict[str, Any]:
    """The content of summary.json."""
    ratings, posterior = found.ratings, found.posterior
    items, raters, classes = ratings.shape
    counts = {"ratings": len(ratings), "items": items, "raters": raters, "classes": classes}
    content = about.to_json() | {
        "counts": counts | {"gold": len(ratings.gold_items)},
        "classes": list(ratings.classes),
        "ordinal": ratings.ordered,
        "class_shares": shares_table(ratings, posterior).to_dicts(),
        "krippendorff_alpha": found.digest.alpha,
        "convergence": None,
    }
    if posterior.convergence is not None:
        content["convergence"] = convergence_summary(posterior.convergence, posterior.traces)
    if posterior.features is not None:
        content["latent_features"] = _describe_features(ratings, posterior.features)
    return content | posterior.findings.to_json()


def convergence_summary(convergence: Convergence, traces: Mapping[str, Floats]) -> dict[str, Any]:
    chains, draws = next(iter(traces.values())).shape
    return {
        "converged": convergence.converged,
        "chains": chains,
        "draws": draws,
        "disputed_share": convergence.disputed_share,
        "quantities": {name: pair._asdict() for name, pair in convergence.quantities.items()},
    }


def _describe_features(ratings: BaseRatings, features: LatentFeatures) -> list[dict[str, Any]]:
    """Each feature in a form that JSON can hold."""
    described, by_chain = [], features.chain_support
    for index, name in enumerate(_feature_names(features)):
        effects = features.rater_effect[:, index]
        strongest = np.argsort(-np.abs(effects), kind="stable")[:_RATERS_NAMED]
        confusions = zip(features.confusion[index], features.confusion_effect[index], strict=True)
        share, low, high = features.share[index].tolist()
        found = associations(ratings, features.membership[:, index])
        described.append(
            {
                "name": name,
                "sign": "positive" if features.positive[index] else "negative",
                "share": share,
                "share_low": low,
                "share_high": high,
                "items": int(np.count_nonzero(features.membership[:, index] > 0.5)),
                "support": float(features.support[index]),
                "support_by_chain": None if by_chain is None else by_chain[index].tolist(),
                "effect": float(np.average(effects, weights=ratings.per_rater)),
                "raters": [
                    {"rater": ratings.raters[rater], "effect": float(effects[rater])}
                    for rater in strongest
                ],
                "confusions": [
                    {
                        "true": ratings.classes[true],
                        "answer": ratings.classes[answer],
                        "effect": float(effect),
                    }
                    for (true, answer), effect in confusions
                ],
                "goes_with": None if found is None else [each._asdict() for each in found],
            }
        )
    return described
