"""The stored fit, `fit.nc`: a netCDF-4 file of arrays and JSON, which runs no code when opened.

docs/results.md describes the layout. A change that an earlier dicast would misread needs a new
`FORMAT_VERSION`, and `read_fit` must go on opening every earlier one.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dicast import netcdf
from dicast.diagnostics import Convergence, Mixing
from dicast.posterior import Estimate, LabelProbabilities, LatentFeatures, Posterior, Variable
from dicast.ratings import UNKNOWN, Name, Ratings

FORMAT_VERSION = 2
"""Version 2 adds the items' features. A fit without them is still written as version 1."""

_RATINGS = {
    "rating_item": ("item", "rating"),
    "rating_rater": ("rater", "rating"),
    "rating_answer": ("answer", "rating"),
    "gold": ("gold", "item"),
    "appearance": ("appearance", "item"),
}
_OPTIONAL_RATINGS = {
    "gold_selected": ("selected", ("item",)),
    "family": ("family", ("rater",)),
    "rating_probability": ("soft", ("rating", "class")),
    "item_features": ("features", ("item", "column")),
}
_FEATURES = {
    "positive": ("feature",),
    "support": ("feature",),
    "share": ("feature", "estimate"),
    "membership": ("item", "feature"),
    "rater_effect": ("rater", "feature"),
    "confusion": ("feature", "confusion_rank", "true_and_answer"),
    "confusion_effect": ("feature", "confusion_rank"),
}
_NAME_TYPES = {"str": str, "int": int, "float": float, "bool": lambda text: text == "True"}


class StoredFit(NamedTuple):
    ratings: Ratings
    posterior: Posterior
    about: Mapping[str, Any]  # the model, its settings and the like, as JSON can hold them


def write_fit(path: Path, fit: StoredFit) -> None:
    import h5py

    ratings, posterior, about = fit
    with netcdf.writing(path) as file:
        file.attrs[netcdf.RATERS_VERSION] = 1 if ratings.features is None else FORMAT_VERSION
        file.attrs["about"] = json.dumps(about)
        if posterior.convergence is not None:
            file.attrs["convergence"] = json.dumps(posterior.convergence._asdict())
        file.attrs["ordered"] = int(ratings.ordered)
        if ratings.feature_columns is not None:
            file.attrs["feature_columns"] = json.dumps(list(ratings.feature_columns))
        file.attrs["findings"] = json.dumps(posterior.findings)
        file.attrs["reported"] = json.dumps(list(posterior.reported))  # netCDF keeps no order
        axes = {"item": ratings.items, "rater": ratings.raters, "class": ratings.classes}
        for axis, names in axes.items():
            file.dimensions[axis] = len(names)
            texts = np.array([str(name) for name in names], dtype=object)
            variable = file.create_variable(axis, (axis,), h5py.string_dtype(), data=texts)
            variable.attrs["python_type"] = type(names[0]).__name__
        if ratings.texts is not None:
            texts = np.array(ratings.texts, dtype=object)
            file.create_variable("item_text", ("item",), h5py.string_dtype(), data=texts)
        for name, (dimensions, values) in _variables(ratings, posterior).items():
            for axis, size in zip(dimensions, values.shape, strict=True):
                if axis not in file.dimensions:
                    file.dimensions[axis] = size
            data = values.astype(np.int8) if values.dtype == bool else values
            packing = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
            checked = {"fletcher32": True, **(packing if data.dtype.kind == "i" else {})}
            file.create_variable(name, dimensions, data=data, **(checked if data.size else {}))


def _variables(ratings: Ratings, posterior: Posterior) -> dict[str, Variable]:
    variables = {
        name: Variable((axis,), getattr(ratings, field)) for name, (field, axis) in _RATINGS.items()
    }
    for name, (field, dimensions) in _OPTIONAL_RATINGS.items():
        if (values := getattr(ratings, field)) is not None:
            variables[name] = Variable(dimensions, values)
    variables["label"] = Variable(("item", "rank"), posterior.labels.classes)
    variables["label_probability"] = Variable(("item", "rank"), posterior.labels.probabilities)
    variables["accuracy"] = posterior.accuracy.along(("rater",))
    for name, trace in posterior.traces.items():
        variables[f"trace_{name}"] = Variable(("chain", "draw"), trace)
    for name, variable in posterior.parameters.items():
        variables[f"parameter_{name}"] = variable
    for name, variable in posterior.reported.items():
        variables[f"reported_{name}"] = variable
    if posterior.features is not None:
        for name, axes in _FEATURES.items():
            variables[f"feature_{name}"] = Variable(axes, getattr(posterior.features, name))
    return variables


def read_fit(path: Path) -> StoredFit:
    with netcdf.reading(path, netcdf.RATERS_VERSION, FORMAT_VERSION) as file:
        return _checked(_read(file))


def _checked(fit: StoredFit) -> StoredFit:
    """Compiled loops do not check their indices, so no code may point outside its names."""
    ratings, posterior, about = fit
    items, raters, classes = ratings.shape
    ranges = (
        (ratings.item, 0, items),
        (ratings.appearance, 0, items),
        (ratings.rater, 0, raters),
        (ratings.answer, 0, classes),
        (ratings.gold, UNKNOWN, classes),
        (posterior.labels.classes, 0, classes),
    )
    inside = all(least <= codes.min() and codes.max() < end for codes, least, end in ranges)
    if not (inside and {"model", "settings", "seed", "repeats"} <= about.keys()):
        raise ValueError("The file's parts do not fit together.")
    return fit


def _read(file: Any) -> StoredFit:
    def names(axis: str) -> list[Name]:
        convert: Any = _NAME_TYPES[file[axis].attrs["python_type"]]
        return [convert(text) for text in file[axis][...]]

    def prefixed(prefix: str) -> dict[str, Variable]:
        return {
            name.removeprefix(prefix): Variable(variable.dimensions, variable[...])
            for name, variable in file.variables.items()
            if name.startswith(prefix)
        }

    columns = {field: file[name][...] for name, (field, _) in _RATINGS.items()}
    for name, (field, _) in _OPTIONAL_RATINGS.items():
        if name in file.variables:
            columns[field] = (
                file[name][...].astype(bool) if field == "selected" else file[name][...]
            )
    if "item_text" in file.variables:
        columns["texts"] = file["item_text"][...].tolist()
    columns["feature_columns"] = json.loads(file.attrs.get("feature_columns", "null"))
    columns["ordered"] = bool(file.attrs.get("ordered", 0))
    ratings = Ratings(names("item"), names("rater"), names("class"), **columns)
    convergence, features = None, None
    if "convergence" in file.attrs:
        verdict = json.loads(file.attrs["convergence"])
        verdict["quantities"] = {
            name: Mixing(*pair) for name, pair in verdict["quantities"].items()
        }
        convergence = Convergence(**verdict)
    if found := {name: variable.values for name, variable in prefixed("feature_").items()}:
        features = LatentFeatures(**{**found, "positive": found["positive"].astype(bool)})
    reported = prefixed("reported_")
    posterior = Posterior(
        LabelProbabilities(file["label"][...], file["label_probability"][...]),
        Estimate(*file["accuracy"][...]),
        prefixed("parameter_"),
        {name: variable.values for name, variable in prefixed("trace_").items()},
        convergence,
        features,
        {name: reported[name] for name in json.loads(file.attrs.get("reported", "[]"))},
        json.loads(file.attrs.get("findings", "{}")),
    )
    return StoredFit(ratings, posterior, json.loads(file.attrs["about"]))
