"""Hands draws to ArviZ, in the form that its installed version uses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dicast._utils.errors import InputError, quoted

Arrays = Mapping[str, ArrayLike]


def inference_data(
    posterior: Arrays,
    *,
    dims: Mapping[str, Sequence[str]] | None = None,
    coords: Mapping[str, Any] | None = None,
    sample_stats: Arrays | None = None,
    log_likelihood: Arrays | None = None,
    observed_data: Arrays | None = None,
) -> Any:
    """An `InferenceData` before ArviZ 1, and a `DataTree` from then on. Empty groups are left out.

    Args:
        posterior, sample_stats, log_likelihood: Arrays by name, each chains x draws x its own axes.
        dims: For an array's name, in any group, the names of its own axes.
        coords: For an axis's name, a label for each position along it.
        observed_data: Arrays by name, which have only their own axes.
    """
    try:
        import arviz
    except ImportError:
        raise InputError("to_arviz needs ArviZ. Install it with: pip install arviz") from None
    given = {
        "posterior": posterior,
        "sample_stats": sample_stats,
        "log_likelihood": log_likelihood,
        "observed_data": observed_data,
    }
    groups = {
        group: {name: np.asarray(values) for name, values in arrays.items()}
        for group, arrays in given.items()
        if arrays
    }
    axes = {
        name: [each] if isinstance(each, str) else [*each] for name, each in (dims or {}).items()
    }
    labels = {axis: np.asarray(each) for axis, each in (coords or {}).items()}
    _require_matching_axes(groups, axes, labels)
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, dims=axes, coords=labels)
    return arviz.from_dict(groups, dims=axes, coords=labels)


def _require_matching_axes(
    groups: Mapping[str, Mapping[str, Any]],
    dims: Mapping[str, list[str]],
    coords: Mapping[str, Any],
) -> None:
    """Refuse names and labels that do not fit the arrays, which xarray would pad or misreport."""
    shapes = [
        (name, values.shape if group == "observed_data" else values.shape[2:])
        for group, arrays in groups.items()
        for name, values in arrays.items()
    ]
    known = dict(shapes)
    if unknown := [name for name in dims if name not in known]:
        raise InputError(f"dims names {quoted(unknown)}, but the arrays are {quoted(known)}.")
    lengths = {axis: labels.size for axis, labels in coords.items()}
    for name, shape in shapes:
        if name not in dims:
            continue
        if len(dims[name]) != len(shape):
            raise InputError(
                f"dims gives {name!r} the axes {dims[name]}, but its shape is {shape}. Name each "
                "of its axes, apart from chain and draw."
            )
        for axis, length in zip(dims[name], shape, strict=True):
            if axis in known or axis in ("chain", "draw"):
                raise InputError(f"The name {axis!r} is taken. Give that axis of {name!r} another.")
            if lengths.setdefault(axis, length) != length:
                raise InputError(
                    f"The axis {axis!r} has length {length} in {name!r}, but {lengths[axis]} in "
                    "coords or in another array. Correct coords or dims."
                )
