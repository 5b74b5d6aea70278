"""A target's parameters: their names, shapes and constraints, and how its functions see them.

Samplers hold the values in one vector. With `Parameters` the user's functions take that vector, and
with `ShapedParameters` they take a dictionary of arrays.
"""

import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dicast._utils.arrays import Floats
from dicast._utils.errors import InputError, counted, quoted, require_whole
from dicast.mcmc._transforms import Bounds, Concatenation, Ordered, Simplex, Transform, slices

Function = Callable[[Any], Any]
Shape = tuple[int, ...]


class Parameters:
    """Parameters that are each one number, with bounds."""

    def __init__(self, names: tuple[str, ...], lower: object, upper: object) -> None:
        self.names = _distinct(names)
        limits = self._limits("lower", lower, -np.inf), self._limits("upper", upper, np.inf)
        self.transform: Transform = Bounds(names, *limits)

    def centre(self) -> Floats:
        """The values at which every unconstrained parameter is zero."""
        return np.asarray(self.transform.constrain(np.zeros(len(self.transform.names)))[0])

    def vector(self, given: Any, name: str, *, partial: bool = False) -> Floats:
        """Values from the user as one vector. If `partial`, some may be left out by name."""
        values = as_floats(name, given).ravel()
        if len(values) != len(self.names):
            raise InputError(
                f"Expected {counted(len(self.names), 'parameter')}, not {len(values)}."
            )
        return values

    def of_vector(self, function: Function, name: str) -> Function:
        """The user's function of that name, as a function of the vector of values."""
        return function

    def by_name(self, draws: Floats) -> dict[str, Floats]:
        """Each parameter's part of `draws`, whose last axis runs over the values."""
        return {name: draws[..., index] for index, name in enumerate(self.names)}

    def _limits(self, name: str, given: Any, none: float) -> Floats:
        if isinstance(given, Mapping):
            _require_known(name, given, self.names)
            given = [given.get(key) for key in self.names]
        each = list(given) if np.ndim(given) else [given] * len(self.names)
        limits = as_floats(name, [none if limit is None else limit for limit in each])
        if limits.shape != (len(self.names),):
            raise InputError(
                f"{name} must be one number, or one for each of the {len(self.names)} parameters "
                "with None for no bound, or a dictionary by name."
            )
        return limits


class ShapedParameters(Parameters):
    """Parameters that are arrays. Their values lie end to end in the vector, row by row."""

    def __init__(
        self, shapes: object, lower: object, upper: object, simplex: object, ordered: object
    ) -> None:
        self._shapes = _read_shapes(shapes)
        self.names = _distinct([each for item in self._shapes.items() for each in entries(*item)])
        runs = slices([math.prod(shape) for shape in self._shapes.values()])
        self._runs = dict(zip(self._shapes, runs, strict=True))
        self._layout = [
            (name, run if shape else run.start, shape if len(shape) > 1 else None)
            for (name, shape), run in zip(self._shapes.items(), runs, strict=True)
        ]
        self._simplex = self._constrained("simplex", simplex)
        self._ordered = self._constrained("ordered", ordered)
        if both := self._simplex & self._ordered:
            raise InputError(f"{quoted(sorted(both))} cannot be both simplex and ordered.")
        limits = self._limits("lower", lower, -np.inf), self._limits("upper", upper, np.inf)
        parts = list(self._transforms(*limits))
        self.transform = parts[0] if len(parts) == 1 else Concatenation(parts)

    def vector(self, given: Any, name: str, *, partial: bool = False) -> Floats:
        if not isinstance(given, Mapping):
            return super().vector(given, name)
        return self._pack({**self._unpack(self.centre()), **given} if partial else given, name)

    def of_vector(self, function: Function, name: str) -> Function:
        _require_one_argument(function, name, next(iter(self._shapes)))

        def call(values: Any) -> Any:
            try:
                result = function(self._unpack(values))
            except LookupError as error:
                raise InputError(
                    f"{name} raised {type(error).__name__}: {error}. It is given a dictionary of "
                    f"arrays with the shapes {self._shapes}."
                ) from error
            return self._pack(result, "The gradient") if name == "gradient" else result

        return call

    def by_name(self, draws: Floats) -> dict[str, Floats]:
        return {
            name: draws[..., self._runs[name]].reshape(*draws.shape[:-1], *shape)
            for name, shape in self._shapes.items()
        }

    def _unpack(self, values: Any) -> dict[str, Any]:
        return {
            name: values[at] if shape is None else values[at].reshape(shape)
            for name, at, shape in self._layout
        }

    def _pack(self, given: Any, subject: str) -> Floats:
        if not isinstance(given, Mapping) or given.keys() != self._shapes.keys():
            found = f"has {quoted(given)}" if isinstance(given, Mapping) else "is no dictionary"
            raise InputError(
                f"{subject} must be a dictionary of {quoted(self._shapes, 20)}, but {found}."
            )
        values = np.empty(len(self.names))
        for name, at, matrix in self._layout:
            part = given[name]
            if getattr(part, "dtype", None) is not values.dtype:
                part = as_floats(subject, part)
            if part.shape != self._shapes[name]:
                raise InputError(
                    f"{subject} needs shape {self._shapes[name]} for {name!r}, not {part.shape}."
                )
            values[at] = part.ravel() if matrix else part
        return values

    def _constrained(self, kind: str, given: Any) -> set[str]:
        names = [given] if isinstance(given, str) else [] if given is None else given
        if not isinstance(names, list | tuple | set) or not all(isinstance(n, str) for n in names):
            raise InputError(f"{kind} must be a parameter's name or a list of them, not {given!r}.")
        _require_known(kind, names, self._shapes)
        if short := [name for name in names if self._shapes[name][-1:] < (2,)]:
            raise InputError(
                f"{kind} constrains a last axis of two or more values. Give {quoted(short)} one."
            )
        return set(names)

    def _limits(self, name: str, given: Any, none: float) -> Floats:
        if not isinstance(given, Mapping):
            if not (given is None or np.isscalar(given)):
                raise InputError(f"With shapes, {name} must be one number or a dictionary by name.")
            given = {key: given for key in self._shapes if key not in self._simplex}
        _require_known(name, given, self._shapes)
        limits = np.full(len(self.names), none)
        for key, limit in given.items():
            if limit is None:
                continue
            if key in self._simplex:
                raise InputError(
                    f"{key!r} is a simplex, which has its bounds. Drop it from {name}."
                )
            each, shape = np.array(limit, object), self._shapes[key]
            if each.ndim and (key in self._ordered or each.shape != shape):
                other = "" if key in self._ordered or not shape else f" or have shape {shape}"
                raise InputError(f"{name} for {key!r} must be one number{other}.")
            numbers = [none if entry is None else entry for entry in each.flat]
            limits[self._runs[key]] = as_floats(name, numbers)
        return limits

    def _transforms(self, lower: Floats, upper: Floats) -> Iterator[Transform]:
        """One for each simplex and ordered parameter, and one for each run of the others."""
        jointly = self._simplex | self._ordered
        for name, group in groupby(self._shapes, lambda name: name if name in jointly else None):
            runs = [self._runs[each] for each in group]
            run = slice(runs[0].start, runs[-1].stop)
            if name is None:
                yield Bounds(self.names[run], lower[run], upper[run])
            elif name in self._simplex:
                yield Simplex(self.names[run], self._shapes[name][-1])
            else:
                length = self._shapes[name][-1]
                yield Ordered(self.names[run], length, lower[run.start], upper[run.start])


def entries(name: str, shape: Shape) -> list[str]:
    """The names of an array's values, such as "z[0]" and "rates[1, 2]"."""
    return [f"{name}{list(index)}" if shape else name for index in np.ndindex(shape)]


def vector_names(
    dimension: int | None, names: Sequence[str] | None, initial: Any
) -> tuple[str, ...]:
    """The names of parameters without shapes, from whichever of these arguments were given."""
    if isinstance(names, str):
        names = [names]
    start = None if initial is None else as_floats("initial", initial).ravel()
    given = {"names": names, "initial": start}
    sizes = {name: len(each) for name, each in given.items() if each is not None}
    if dimension is not None:
        require_whole("dimension", dimension, 1)
        sizes["dimension"] = dimension
    if not sizes or 0 in sizes.values():
        raise InputError(
            "Say how many parameters there are, by `dimension`, `names`, `initial` or `shapes`."
        )
    if len(set(sizes.values())) > 1:
        found = ", ".join(f"{size} by {name}" for name, size in sizes.items())
        raise InputError(f"The numbers of parameters differ: {found}.")
    return tuple(entries("x", (max(sizes.values()),)) if names is None else map(str, names))


def as_floats(name: str, values: ArrayLike) -> Floats:
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold only numbers: {error}.") from None


def _read_shapes(given: object) -> dict[str, Shape]:
    if not (isinstance(given, Mapping) and given and all(isinstance(key, str) for key in given)):
        raise InputError("shapes must be a dictionary by name, such as {'mu': (), 'theta': 8}.")
    shapes = {}
    for name, shape in given.items():
        lengths = shape if isinstance(shape, tuple | list) else [shape]
        for length in lengths:
            require_whole(f"Each length in the shape of {name!r} (() for a number)", length, 1)
        shapes[name] = tuple(map(int, lengths))
    return shapes


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    if repeated := sorted(name for name, count in Counter(names).items() if count > 1):
        raise InputError(f"Each parameter needs a name of its own. Repeated: {quoted(repeated)}.")
    return tuple(names)


def _require_known(argument: str, given: Any, names: Any) -> None:
    if unknown := [key for key in given if key not in names]:
        raise InputError(
            f"{argument} names {quoted(unknown)}, but the parameters are {quoted(names)}."
        )


def _require_one_argument(function: Function, name: str, example: str) -> None:
    try:
        inspect.signature(function).bind({})
    except ValueError:  # a built-in function need not have a signature
        pass
    except TypeError:
        raise InputError(
            f"{name} must take one argument, a dictionary p of the parameters, such as "
            f"p[{example!r}]."
        ) from None
