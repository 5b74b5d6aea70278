"""The parts of `fit.nc` that fits of classes, scores and comparisons share."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from dicast._data.answers import Answers, Attribute
from dicast._data.columns import UNKNOWN, Columns, ItemColumns, Name, RaterColumns
from dicast._data.posterior import Convergence, Mixing
from dicast._io import netcdf
from dicast._io.options import Repeats
from dicast._io.tables import Kind, restore
from dicast._version import VERSION

FORMAT_VERSION = 5
"""Version 2 adds the items' features, and 3 a digest in place of the ratings. Version 4 has the
present method of the default model, with its raters' differences and confusions. Version 5 adds the
items' further columns, groups, each latent feature's support by chain, fits of other kinds, and a
sharded fit's files.

A fit is written in the lowest version that holds it.
"""
KIND = "kind"
"""The attribute that marks a fit of scores or comparisons."""

_NAME_TYPES: dict[str, Kind] = {"str": str, "int": int, "float": float, "bool": bool}
Group = TypeVar("Group", bound=Columns)
Record = TypeVar("Record", bound=tuple[Any, ...])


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
    positive: Name | None = None  # the class that raters are tests for
    priors: Mapping[str, Sequence[float]] | None = None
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


def write_header(file: Any, kind: str, about: FitInfo) -> None:
    """For a fit of scores or comparisons, which the first version to hold is 5."""
    file.attrs[netcdf.RATERS_VERSION], file.attrs[KIND] = 5, kind
    file.attrs["about"] = json.dumps(about.to_json())


def read_about(file: Any) -> FitInfo:
    return FitInfo.from_json(json.loads(file.attrs["about"]))


def read_convergence(file: Any) -> Convergence:
    judged = json.loads(file.attrs["convergence"])
    quantities = {name: Mixing(*pair) for name, pair in judged["quantities"].items()}
    return Convergence(**judged | {"quantities": quantities})


def check_codes(codes: np.ndarray, end: int, least: int = 0) -> None:
    """Compiled loops do not check their indices, so no code may point outside its names."""
    if codes.min(initial=least) < least or codes.max(initial=least) >= end:
        raise ValueError("The file's parts do not fit together.")


def write_names(file: Any, axis: str, names: Sequence[Name]) -> None:
    netcdf.add_texts(file, axis, axis, names).attrs["python_type"] = type(names[0]).__name__


def read_names(file: Any, axis: str) -> list[Name]:
    return restore(file[axis][...], _NAME_TYPES[file[axis].attrs["python_type"]])


def read_columns(file: Any, group: type[Group], **given: Any) -> Group:
    for name, spec in group.specs().items():
        if spec.stored_as and spec.stored_as in file.variables:
            values = file[spec.stored_as][...]
            values = values.astype(bool) if isinstance(spec.missing, bool) else values
            given[name] = values.tolist() if values.dtype == object else values
    return group(**given)


def write_answers(file: Any, answers: Answers, rows: Columns) -> None:
    """The items, the raters, and the `rows` that hold the answers themselves."""
    write_names(file, "item", answers.items)
    write_names(file, "rater", answers.raters)
    netcdf.add_array(file, "appearance", ("item",), answers.appearance)
    for group in (rows, answers.by_item, answers.by_rater):
        for _, spec, values in group.present():
            if spec.stored_as and isinstance(values, np.ndarray):
                netcdf.add_array(file, spec.stored_as, (group.axis, *spec.axes), values)
            elif spec.stored_as:
                netcdf.add_texts(file, spec.stored_as, group.axis, values)
    if answers.attributes:
        names = [attribute.name for attribute in answers.attributes]
        file.attrs["attributes"] = json.dumps({"names": names, "groups": list(answers.grouped_by)})
    for at, (_, levels) in enumerate(answers.attributes):
        netcdf.add_texts(file, f"attribute_level_{at}", f"attribute_level_{at}", levels)


def read_answers(file: Any) -> dict[str, Any]:
    """The fields of `Answers`."""
    items, appearance = read_names(file, "item"), file["appearance"][...]
    check_codes(appearance, len(items))
    stored = json.loads(file.attrs.get("attributes", '{"names": [], "groups": []}'))
    answers = Answers(
        by_item=read_columns(file, ItemColumns, name=items, position=np.argsort(appearance)),
        by_rater=read_columns(file, RaterColumns, name=read_names(file, "rater")),
        attributes=[
            Attribute(name, file[f"attribute_level_{at}"][...].tolist())
            for at, name in enumerate(stored["names"])
        ],
        grouped_by=stored["groups"],
    )
    for name, (levels, codes) in answers.attribute_codes().items():
        check_codes(codes, len(levels), 0 if name in answers.grouped_by else UNKNOWN)
    return answers.fields()


def write_record(file: Any, record: Any) -> None:
    """A named tuple of arrays, as a netCDF group with its class's name. None is not written.

    The names of such a class and of its fields are therefore part of the format.
    """
    if record is not None:
        group = file.create_group(type(record).__name__)
        for name, values in record._asdict().items():
            axes = [f"{name}_axis_{at}" for at in range(np.ndim(values))]
            netcdf.add_array(group, name, axes, np.asarray(values))


def read_record(file: Any, kind: type[Record]) -> Record | None:
    if kind.__name__ not in file.groups:
        return None
    arrays = {name: each[...] for name, each in file.groups[kind.__name__].variables.items()}
    return kind(**{name: x.astype(bool) if x.dtype == np.int8 else x for name, x in arrays.items()})


def require_record(file: Any, kind: type[Record]) -> Record:
    if (record := read_record(file, kind)) is None:
        raise ValueError("A part of the file is missing.")
    return record
