"""A stored fit of classes: a netCDF-4 file of arrays and JSON, which runs no code when opened.

docs/results.md describes the layout. A change that an earlier dicast would misread needs a new
`FORMAT_VERSION`, and `read_contents` must go on opening every earlier one.
"""

import json
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from dicast._data.columns import UNKNOWN, RatingColumns
from dicast._data.findings import ModelFindings
from dicast._data.groups import GroupEstimates, RaterGroups
from dicast._data.posterior import (
    Estimate,
    GoldCheck,
    GradeErrors,
    LabelProbabilities,
    LatentFeatures,
    Posterior,
    Variable,
)
from dicast._data.ratings import Ratings
from dicast._data.sharded import RatingsDigest
from dicast._io import netcdf
from dicast._io.stored_digest import read_digest, write_digest
from dicast._io.stored_parts import (
    FORMAT_VERSION,
    FitInfo,
    check_codes,
    read_about,
    read_answers,
    read_columns,
    read_convergence,
    read_names,
    read_record,
    write_answers,
    write_names,
    write_record,
)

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


class StoredFit(NamedTuple):
    ratings: Ratings | RatingsDigest
    posterior: Posterior
    about: FitInfo


def write_fit(path: Path, fit: StoredFit) -> None:
    ratings, posterior, about = fit
    with netcdf.writing(path) as file:
        if isinstance(ratings, RatingsDigest):
            ratings, labels = write_digest(file, ratings, posterior.labels)
            posterior = replace(posterior, labels=labels)
        file.attrs[netcdf.RATERS_VERSION] = _lowest_version(fit)
        file.attrs["about"] = json.dumps(about.to_json())
        if posterior.convergence is not None:
            file.attrs["convergence"] = json.dumps(posterior.convergence._asdict())
        file.attrs["ordered"] = int(ratings.ordered)
        if ratings.feature_columns is not None:
            file.attrs["feature_columns"] = json.dumps(list(ratings.feature_columns))
        if ratings.time_kind is not None:
            file.attrs["time_kind"] = ratings.time_kind
        file.attrs["findings"] = json.dumps(posterior.findings.to_json())
        file.attrs["reported"] = json.dumps(list(_reported(posterior)))  # netCDF keeps no order
        _write_ratings(file, ratings)
        for name, variable in _variables(posterior).items():
            netcdf.add_array(file, name, *variable)
        for record in (posterior.groups, posterior.rater_groups, posterior.grades):
            write_record(file, record)


def _lowest_version(fit: StoredFit) -> int:
    ratings, posterior, _ = fit
    by_chain = posterior.features is not None and posterior.features.chain_support is not None
    needs = {
        5: bool(ratings.attributes)
        or by_chain
        or ratings.time_kind is not None
        or isinstance(ratings, RatingsDigest),
        4: posterior.difference is not None,
        2: ratings.by_item.features is not None,
    }
    return max((version for version, needed in needs.items() if needed), default=1)


def _write_ratings(file: Any, ratings: Ratings | RatingsDigest) -> None:
    rows = ratings.by_rating if isinstance(ratings, Ratings) else ratings.kept_rows
    write_answers(file, ratings, rows)
    write_names(file, "class", ratings.classes)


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
    for name, variable in posterior.draws.items():
        variables[f"drawn_{name}"] = variable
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


def opened(path: Path) -> AbstractContextManager[Any]:
    """The file of a fit of any kind."""
    return netcdf.reading(path, netcdf.RATERS_VERSION, FORMAT_VERSION)


def check_stored(path: Path) -> None:
    """Refuse a file that is not a fit of classes, scores or comparisons."""
    with opened(path) as file:
        read_about(file)


def _prefixed(file: Any, prefix: str) -> dict[str, Variable]:
    return {
        name.removeprefix(prefix): Variable(variable.dimensions, variable[...])
        for name, variable in file.variables.items()
        if name.startswith(prefix)
    }


def _read_ratings(file: Any) -> Ratings:
    classes, rows = read_names(file, "class"), read_columns(file, RatingColumns)
    ratings = Ratings(
        **read_answers(file),
        by_rating=rows,
        classes=classes,
        ordered=bool(file.attrs.get("ordered", 0)),
        feature_columns=json.loads(file.attrs.get("feature_columns", "null")),
        time_kind=file.attrs.get("time_kind"),
    )
    check_codes(rows.rater, len(ratings.raters))
    check_codes(rows.answer, len(classes))
    check_codes(ratings.gold, len(classes), UNKNOWN)
    return ratings


def read_contents(file: Any, folder: Path) -> StoredFit:
    """The fit in a `file`, which is in the `folder`."""
    listed, about = _read_ratings(file), read_about(file)
    labels = LabelProbabilities(file["label"][...], file["label_probability"][...])
    check_codes(labels.classes, len(listed.classes))
    ratings: Ratings | RatingsDigest = listed
    if "digest" in file.attrs:
        ratings, labels = read_digest(file, folder, listed, labels)
    check_codes(listed.item, len(ratings.items))
    convergence, features, gold_check = None, None, None
    if "convergence" in file.attrs:
        convergence = read_convergence(file)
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
        labels,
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
        groups=read_record(file, GroupEstimates),
        rater_groups=read_record(file, RaterGroups),
        grades=read_record(file, GradeErrors),
        draws=_prefixed(file, "drawn_"),
    )
    return StoredFit(ratings, posterior, about)
