"""The stored fit, `fit.nc`: a netCDF-4 file of arrays and JSON, which runs no code when opened.

docs/results.md describes the layout. A change that an earlier dicast would misread needs a new
`FORMAT_VERSION`, and `read_fit` must go on opening every earlier one.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dicast._data.answers import Answers, AnyAnswers, Attribute
from dicast._data.columns import UNKNOWN, Columns, ItemColumns, Name, RaterColumns, RatingColumns
from dicast._data.findings import ModelFindings
from dicast._data.posterior import (
    Convergence,
    Estimate,
    GoldCheck,
    LabelProbabilities,
    LatentFeatures,
    Mixing,
    Posterior,
    Variable,
)
from dicast._data.ratings import Counts, Ratings
from dicast._data.sharded import ConfusionCounts, PairCounts, RatingsDigest
from dicast._io import netcdf
from dicast._io.coding.ratings import Repeats
from dicast._io.tables import Kind, restore
from dicast._version import VERSION

FORMAT_VERSION = 5
"""Version 2 adds the items' features, and 3 a digest in place of the ratings. Version 4 has the
present method of the default model, with its raters' differences and confusions. Version 5 adds the
items' further columns, groups, and each latent feature's support by chain.

A fit is written in the lowest version that holds it.
"""

_ESTIMATES = {"difference": ("rater",), "confusions": ("rater", "true_class", "answer")}
_FEATURES = {
    "positive": ("feature",),
    "support": ("feature",),
    "share": ("feature", "estimate"),
    "membership": ("item", "feature"),
    "rater_effect": ("rater", "feature"),
    "confusion": ("feature", "confusion_rank", "true_and_answer"),
    "confusion_effect": ("feature", "confusion_rank"),
    "chain_support": ("feature", "chain"),
}
# The arrays of a `RatingsDigest`. A name that ends in `_code_` and an axis holds that axis's codes.
_DIGEST = {
    "ratings_by_rater": ("rater",),
    "ratings_by_class": ("class",),
    "guessing": ("rater",),
    "overturned_code_item": ("overturned",),
    "compared_code_rater": ("compared",),
    **dict.fromkeys(("shared", "own", "both"), ("compared", "compared_with")),
    **{
        f"confusion_{name}": ("confusion_entry",)
        for name in ("code_rater", "true_code_class", "answer_code_class", "part", "whole", "blur")
    },
}
_NAME_TYPES: dict[str, Kind] = {"str": str, "int": int, "float": float, "bool": bool}
Group = TypeVar("Group", bound=Columns)


@dataclass(frozen=True, kw_only=True)
class FitInfo:
    """How a fit was made. The fields' names and order are those of the keys in summary.json."""

    dicast_version: str = VERSION
    model: str
    settings: Mapping[str, Any]
    seed: int
    sweeps: int | None = None
    repeats: Repeats | None
    input: str | None = None  # how the input was read
    warnings: Sequence[str] = ()
    _stored: Mapping[str, Any] | None = None  # a file may have fewer keys than these, or more

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "FitInfo":
        if not {"model", "settings", "seed", "repeats"} <= stored.keys():
            raise ValueError("The file does not say how it was fitted.")
        known = {key: stored[key] for key in cls.__dataclass_fields__ if key in stored}
        return replace(cls(**known), _stored=stored)

    def to_json(self) -> dict[str, Any]:
        known = {key: value for key, value in vars(self).items() if key != "_stored"}
        return {key: known.get(key, value) for key, value in (self._stored or known).items()}


class StoredFit(NamedTuple):
    ratings: Ratings | RatingsDigest
    posterior: Posterior
    about: FitInfo


def write_fit(path: Path, fit: StoredFit) -> None:
    ratings, posterior, about = fit
    with netcdf.writing(path) as file:
        file.attrs[netcdf.RATERS_VERSION] = _lowest_version(fit)
        file.attrs["about"] = json.dumps(about.to_json())
        if posterior.convergence is not None:
            file.attrs["convergence"] = json.dumps(posterior.convergence._asdict())
        file.attrs["ordered"] = int(ratings.ordered)
        if ratings.feature_columns is not None:
            file.attrs["feature_columns"] = json.dumps(list(ratings.feature_columns))
        file.attrs["findings"] = json.dumps(posterior.findings.to_json())
        file.attrs["reported"] = json.dumps(list(_reported(posterior)))  # netCDF keeps no order
        _write_ratings(file, ratings)
        for name, variable in _variables(posterior).items():
            netcdf.add_array(file, name, *variable)


def _lowest_version(fit: StoredFit) -> int:
    ratings, posterior, _ = fit
    by_chain = posterior.features is not None and posterior.features.chain_support is not None
    needs = {
        5: bool(ratings.attributes) or by_chain,
        4: posterior.difference is not None,
        3: isinstance(ratings, RatingsDigest),
        2: ratings.by_item.features is not None,
    }
    return max((version for version, needed in needs.items() if needed), default=1)


def _write_ratings(file: Any, ratings: Ratings | RatingsDigest) -> None:
    axes = {"item": ratings.items, "rater": ratings.raters, "class": ratings.classes}
    for axis, names in axes.items():
        netcdf.add_texts(file, axis, axis, names).attrs["python_type"] = type(names[0]).__name__
    netcdf.add_array(file, "appearance", ("item",), ratings.appearance)
    rows = ratings.by_rating if isinstance(ratings, Ratings) else ratings.kept_rows
    for group in (rows, ratings.by_item, ratings.by_rater):
        for _, spec, values in group.present():
            if spec.stored_as and isinstance(values, np.ndarray):
                netcdf.add_array(file, spec.stored_as, (group.axis, *spec.axes), values)
            elif spec.stored_as:
                netcdf.add_texts(file, spec.stored_as, group.axis, values)
    write_attributes(file, ratings)
    if isinstance(ratings, RatingsDigest):
        notes = {"unchecked": ratings.uninformative, "alpha": ratings.alpha}
        file.attrs["digest"] = json.dumps(notes)
        arrays: list[Any] = [*ratings.rating_counts, ratings.chance_accuracy, ratings.overturned]
        arrays += [*ratings.pairs, *ratings.confusions]
        for name, values in zip(_DIGEST, arrays, strict=True):
            netcdf.add_array(file, f"digest_{name}", _DIGEST[name], values)


def write_attributes(file: Any, answers: Answers) -> None:
    if answers.attributes:
        names = [attribute.name for attribute in answers.attributes]
        file.attrs["attributes"] = json.dumps({"names": names, "groups": list(answers.grouped_by)})
    for at, (_, levels) in enumerate(answers.attributes):
        netcdf.add_texts(file, f"attribute_level_{at}", f"attribute_level_{at}", levels)


def read_attributes(file: Any, answers: AnyAnswers) -> AnyAnswers:
    stored = json.loads(file.attrs.get("attributes", '{"names": [], "groups": []}'))
    attributes = [
        Attribute(name, file[f"attribute_level_{at}"][...].tolist())
        for at, name in enumerate(stored["names"])
    ]
    answers = replace(answers, attributes=attributes, grouped_by=stored["groups"])
    for levels, codes in answers.attribute_codes().values():
        _check_codes(codes, len(levels), UNKNOWN)
    return answers


def _reported(posterior: Posterior) -> dict[str, Variable]:
    shares = posterior.class_shares
    return {**({} if shares is None else {"share": shares.along(("class",))}), **posterior.reported}


def _variables(posterior: Posterior) -> dict[str, Variable]:
    variables = {}
    variables["label"] = Variable(("item", "rank"), posterior.labels.classes)
    variables["label_probability"] = Variable(("item", "rank"), posterior.labels.probabilities)
    variables["accuracy"] = posterior.accuracy.along(("rater",))
    for name, axes in _ESTIMATES.items():
        if (estimate := getattr(posterior, name)) is not None:
            variables[name] = estimate.along(axes)
    for name, trace in posterior.traces.items():
        variables[f"trace_{name}"] = Variable(("chain", "draw"), trace)
    for name, variable in posterior.parameters.items():
        variables[f"parameter_{name}"] = variable
    for name, variable in _reported(posterior).items():
        variables[f"reported_{name}"] = variable
    if (check := posterior.gold_check) is not None:
        for name, values in check._asdict().items():
            variables[f"parameter_gold_{name}"] = Variable(("checked",), values)
    if posterior.features is not None:
        for name, axes in _FEATURES.items():
            if (values := getattr(posterior.features, name)) is not None:
                variables[f"feature_{name}"] = Variable(axes, values)
    return variables


def read_fit(path: Path) -> StoredFit:
    with netcdf.reading(path, netcdf.RATERS_VERSION, FORMAT_VERSION) as file:
        return _read_contents(file)


def _check_codes(codes: np.ndarray, end: int, least: int = 0) -> None:
    """Compiled loops do not check their indices, so no code may point outside its names."""
    if codes.min(initial=least) < least or codes.max(initial=least) >= end:
        raise ValueError("The file's parts do not fit together.")


def _prefixed(file: Any, prefix: str) -> dict[str, Variable]:
    return {
        name.removeprefix(prefix): Variable(variable.dimensions, variable[...])
        for name, variable in file.variables.items()
        if name.startswith(prefix)
    }


def _read_names(file: Any, axis: str) -> list[Name]:
    return restore(file[axis][...], _NAME_TYPES[file[axis].attrs["python_type"]])


def _read_columns(file: Any, group: type[Group], **given: Any) -> Group:
    for name, spec in group.specs().items():
        if spec.stored_as and spec.stored_as in file.variables:
            values = file[spec.stored_as][...]
            values = values.astype(bool) if isinstance(spec.missing, bool) else values
            given[name] = values.tolist() if values.dtype == object else values
    return group(**given)


def _read_ratings(file: Any) -> Ratings | RatingsDigest:
    items, raters, classes = (_read_names(file, axis) for axis in ("item", "rater", "class"))
    rows, appearance = _read_columns(file, RatingColumns), file["appearance"][...]
    ratings = Ratings(
        by_rating=rows,
        by_item=_read_columns(file, ItemColumns, name=items, position=np.argsort(appearance)),
        by_rater=_read_columns(file, RaterColumns, name=raters),
        classes=classes,
        ordered=bool(file.attrs.get("ordered", 0)),
        feature_columns=json.loads(file.attrs.get("feature_columns", "null")),
    )
    ratings = read_attributes(file, ratings)
    sizes = dict(zip(("item", "rater", "class"), ratings.shape, strict=True))
    for codes, size in zip((rows.item, rows.rater, rows.answer), ratings.shape, strict=True):
        _check_codes(codes, size)
    _check_codes(appearance, len(items))
    _check_codes(ratings.gold, len(classes), UNKNOWN)
    if "digest" not in file.attrs:
        return ratings
    arrays = [file[f"digest_{name}"][...] for name in _DIGEST]
    for name, values in zip(_DIGEST, arrays, strict=True):
        if (axis := name.partition("_code_")[2]) in sizes:
            _check_codes(values, sizes[axis])
    per_rater, per_class, chance_accuracy, overturned, *rest = arrays
    notes = json.loads(file.attrs["digest"])
    return ratings.convert(
        RatingsDigest,
        kept_rows=rows,
        rating_counts=Counts(per_rater, per_class),
        uninformative=notes["unchecked"],
        alpha=notes["alpha"],
        pairs=PairCounts(*rest[:4]),
        confusions=ConfusionCounts(*rest[4:]),
        overturned=overturned,
        chance_accuracy=chance_accuracy,
    )


def _read_contents(file: Any) -> StoredFit:
    ratings, about = _read_ratings(file), FitInfo.from_json(json.loads(file.attrs["about"]))
    convergence, features, gold_check = None, None, None
    if "convergence" in file.attrs:
        judged = json.loads(file.attrs["convergence"])
        judged["quantities"] = {name: Mixing(*pair) for name, pair in judged["quantities"].items()}
        convergence = Convergence(**judged)
    if found := {name: variable.values for name, variable in _prefixed(file, "feature_").items()}:
        features = LatentFeatures(**{**found, "positive": found["positive"].astype(bool)})
    stored, parameters = _prefixed(file, "reported_"), _prefixed(file, "parameter_")
    reported = {name: stored[name] for name in json.loads(file.attrs.get("reported", "[]"))}
    shares = Estimate(*reported.pop("share").values) if "share" in reported else None
    if "gold_right" in parameters:
        confidence, right = (parameters.pop(f"gold_{name}").values for name in GoldCheck._fields)
        gold_check = GoldCheck(confidence, right > 0)
    estimates = {name: Estimate(*file[name][...]) for name in _ESTIMATES if name in file.variables}
    posterior = Posterior(
        LabelProbabilities(file["label"][...], file["label_probability"][...]),
        Estimate(*file["accuracy"][...]),
        parameters,
        {name: variable.values for name, variable in _prefixed(file, "trace_").items()},
        convergence,
        features,
        reported,
        ModelFindings.from_json(json.loads(file.attrs.get("findings", "{}"))),
        shares,
        gold_check,
        estimates.get("difference"),
        estimates.get("confusions"),
    )
    _check_codes(posterior.labels.classes, len(ratings.classes))
    return StoredFit(ratings, posterior, about)
