"""Covariance functions, with priors on their parameters.

The inputs are scaled so that the mean squared distance between two rows is two, whatever their
units. A kernel's `logs` are the logarithms of its amplitude and then of any length scales. Chapter
4 of Rasmussen and Williams (2006), "Gaussian Processes for Machine Learning", has these kernels.

The user's settings are in the units of the data. `_bind` applies them, and gives a kernel whose
parameters are only those that are sampled.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import compress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from dicast._utils.arrays import Flags, Floats
from dicast._utils.errors import InputError, counted, quoted
from dicast.gp._hyperparameters import (
    Hyperparameter,
    Hyperparameters,
    Setting,
    check_setting,
    setting_text,
)
from dicast.gp._model import Normal

_AMPLITUDE = Normal.of(math.log(2.0), 1.25)
_LENGTH_SD, _ARD_LENGTH_SD = 1.25, 1.0
_MAX_LOG = 60.0  # of a setting in scaled units, so that no square overflows


class Pairs:
    """Two sets of rows, with their inner products and squared distances computed once."""

    def __init__(self, first: Floats, second: Floats, whole: "Pairs | None" = None) -> None:
        self.first, self.second, self._whole = first, second, whole

    def head(self, first: int | None, second: int | None) -> "Pairs":
        """The leading rows of each set, or all of them for None."""
        return Pairs(self.first[:first], self.second[:second], self)

    @cached_property
    def products(self) -> Floats:
        if self._whole is not None:
            return self._whole.products[: len(self.first), : len(self.second)]
        return self.first @ self.second.T

    @cached_property
    def squares(self) -> Floats:
        if self._whole is not None:
            return self._whole.squares[: len(self.first), : len(self.second)]
        squares = -2 * self.first @ self.second.T
        squares += np.square(self.first).sum(axis=1)[:, None]
        squares += np.square(self.second).sum(axis=1)
        return np.asarray(np.maximum(squares, 0, out=squares))


class Units(NamedTuple):
    """How the scaled data that a kernel sees relate to the data as they were given."""

    columns: Sequence[str]
    used: Flags  # the columns that vary; the kernel sees only those
    inputs: Floats  # for each of those, one scaled unit in its own units
    output: float = 1.0  # the same for the latent function
    default_length: float | None = 1.0
    """What a length of one is reported as under the default prior. None asks for its column's."""
    relative: bool = False
    """Whether another factor of a product has the amplitude, so that this kernel needs none."""

    def amplitude(self, name: str, setting: Setting, inputs: Sequence[float]) -> Hyperparameter:
        if self.relative and setting is None:
            return Hyperparameter(name, 1.0)
        units = [self.output / each for each in inputs]
        natural = self.default_length is None and len(units) == 1
        return Hyperparameter(name, setting, units, units[0] if natural else self.output)

    def length(self, name: str, setting: Setting, inputs: Sequence[float]) -> Hyperparameter:
        natural = inputs[0] if len(inputs) == 1 else 1.0
        return Hyperparameter(name, setting, inputs, self.default_length or natural)


@dataclass(frozen=True)
class Kernel(ABC):
    @abstractmethod
    def prior(self, columns: int) -> Normal: ...

    @abstractmethod
    def matrix(self, logs: Floats, pairs: Pairs) -> Floats:
        """The covariance of the first rows x the second, in an array that the caller may change."""

    @abstractmethod
    def diagonal(self, logs: Floats, rows: Floats) -> Floats: ...

    @abstractmethod
    def names(self, columns: Sequence[str]) -> list[str]: ...

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel") -> "Kernel":
        return Product(self, other) if isinstance(other, Kernel) else NotImplemented

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name, which an estimator's `set_params` takes after `kernel__`."""
        params = {each.name: getattr(self, each.name) for each in fields(self)}
        for name, part in list(params.items()):
            if deep and isinstance(part, Kernel):
                params |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return params

    def _bind(self, units: Units) -> "Kernel":
        return self

    def _reported(self, draws: Floats, columns: int) -> Floats:
        """From draws x parameters, the values of `names` as the user reads them."""
        return np.exp(draws)

    def _text(self, name: str, *settings: str) -> str:
        given = [each for each in settings if getattr(self, each) is not None]
        listed = ", ".join(f"{each}={setting_text(getattr(self, each))}" for each in given)
        return f"{name}({listed})" if given else name


def with_params(kernel: Kernel, params: Mapping[str, Any]) -> Kernel:
    """A copy of the kernel with other settings, named as in `get_params`."""
    own = kernel.get_params(deep=False)
    for key, value in sorted(params.items()):  # a part comes before its own settings
        name, _, inner = key.partition("__")
        if name not in own or (inner and not isinstance(own[name], Kernel)):
            raise InputError(
                f"The kernel {kernel} has no setting {key!r}. It has "
                f"{quoted(kernel.get_params(), 20)}."
            )
        own[name] = with_params(own[name], {inner: value}) if inner else value
    return replace(kernel, **own)


@dataclass(frozen=True)
class Bound(Kernel):
    """A kernel with its settings applied. Its parameters are those of the `hyperparameters`."""

    kernel: Kernel
    hyperparameters: Hyperparameters

    def prior(self, columns: int) -> Normal:
        return self.hyperparameters.prior

    def matrix(self, logs: Floats, pairs: Pairs) -> Floats:
        return self.kernel.matrix(self._logs(logs), pairs)

    def diagonal(self, logs: Floats, rows: Floats) -> Floats:
        return self.kernel.diagonal(self._logs(logs), rows)

    def names(self, columns: Sequence[str]) -> list[str]:
        return list(self.hyperparameters.names)

    def _logs(self, params: Floats) -> Floats:
        return self.hyperparameters.logs(params).clip(-_MAX_LOG, _MAX_LOG)

    def _reported(self, draws: Floats, columns: int) -> Floats:
        return self.hyperparameters.reported(draws)


@dataclass(frozen=True, kw_only=True)
class Stationary(Kernel):
    ard: bool = False
    amplitude: Setting = None
    length: Setting = None

    def __post_init__(self) -> None:
        check_setting("amplitude", self.amplitude)
        for each in self.length if self.ard and self._lists_lengths() else [self.length]:
            check_setting("length", each)

    def _lists_lengths(self) -> bool:
        return isinstance(self.length, list | tuple | np.ndarray)

    def _bind(self, units: Units) -> Kernel:
        inputs, count = units.inputs.tolist(), len(units.columns)
        settings = list(self.length) if self._lists_lengths() else [self.length] * count
        if len(settings) != count:
            raise InputError(
                f"The kernel has {counted(len(settings), 'length')} for "
                f"{counted(count, 'column')}. Give one for each column, or one for them all."
            )
        names = self.names(list(compress(units.columns, units.used)))[1:]
        groups = [[each] for each in inputs] if self.ard else [inputs]
        lengths = map(units.length, names, compress(settings, units.used), groups)
        members = [units.amplitude("amplitude", self.amplitude, [1.0]), *lengths]
        return Bound(self, Hyperparameters(members, self.prior(len(inputs))))

    @abstractmethod
    def correlation(self, squares: Floats, length: float) -> Floats:
        """The correlation at these squared distances."""

    def prior(self, columns: int) -> Normal:
        if not self.ard:
            return Normal.product(_AMPLITUDE, Normal.of(0.0, _LENGTH_SD))
        return Normal.product(_AMPLITUDE, Normal.of(np.zeros(columns), _ARD_LENGTH_SD, _LENGTH_SD))

    def matrix(self, logs: Floats, pairs: Pairs) -> Floats:
        amplitude, lengths = math.exp(logs[0]), np.exp(logs[1:])
        if len(lengths) > 1:
            pairs = Pairs(pairs.first / lengths, pairs.second / lengths)
        matrix = self.correlation(pairs.squares, 1 if len(lengths) > 1 else lengths[0])
        matrix *= amplitude**2
        return matrix

    def diagonal(self, logs: Floats, rows: Floats) -> Floats:
        return np.full(len(rows), math.exp(2 * logs[0]))

    def names(self, columns: Sequence[str]) -> list[str]:
        return ["amplitude", *([f"length_{name}" for name in columns] if self.ard else ["length"])]


@dataclass(frozen=True, kw_only=True)
class SquaredExponential(Stationary):
    """The kernel amplitude² exp(-distance² / (2 length²)), for very smooth functions.

    Args:
        ard: Give each column a length scale of its own (automatic relevance determination).
        amplitude: In the units of the latent function. A number fixes it, and a distribution of
            `scipy.stats` is its prior. None leaves the default prior.
        length: Set in the same way, in the units of the columns. With `ard` it may be a list.

    Example:
        >>> from scipy import stats
        >>> from dicast.gp import SquaredExponential
        >>> print(SquaredExponential(ard=True))
        squared-exponential-ard
        >>> print(SquaredExponential(amplitude=2, length=stats.gamma(25, scale=0.25)))
        squared-exponential(amplitude=2, length=gamma(25, scale=0.25))
    """

    def correlation(self, squares: Floats, length: float) -> Floats:
        # Far smaller values would give denormal products, which are very slow.
        exponent = squares * (-0.5 / length**2)
        return np.asarray(np.exp(np.maximum(exponent, -100.0, out=exponent), out=exponent))

    def __str__(self) -> str:
        return self._text("squared-exponential" + "-ard" * self.ard, "amplitude", "length")


@dataclass(frozen=True)
class Matern(Stationary):
    """The Matern kernel, for rougher functions.

    Args:
        smoothness: 0.5, 1.5 or 2.5, for functions with no, one or two derivatives.
        ard, amplitude, length: As for `SquaredExponential`.

    Example:
        >>> from dicast.gp import Matern
        >>> print(Matern(1.5))
        matern32
    """

    smoothness: float = 2.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.smoothness not in (0.5, 1.5, 2.5):
            raise InputError(f"smoothness must be 0.5, 1.5 or 2.5, not {self.smoothness!r}.")

    def correlation(self, squares: Floats, length: float) -> Floats:
        scaled = np.minimum(np.sqrt(squares * (2 * self.smoothness / length**2)), 100.0)
        correlation = np.exp(-scaled)
        if self.smoothness > 1:
            correlation *= 1 + scaled * (1 + scaled / 3 if self.smoothness > 2 else 1)
        return np.asarray(correlation)

    def __str__(self) -> str:
        name = f"matern{2 * self.smoothness:.0f}2" + "-ard" * self.ard
        return self._text(name, "amplitude", "length")


@dataclass(frozen=True)
class Periodic(Kernel):
    """The kernel amplitude² exp(-2 sin²(π distance / period) / length²), for cycles in one column.

    Times a kernel with a long length scale, it gives cycles that slowly change their shape.

    Args:
        period: In the units of the column. A number fixes it, and a distribution of `scipy.stats`
            is its prior. Keep that narrow, since multiples of a period fit too.
        amplitude: As for `SquaredExponential`.
        length: Set in the same way, and without units. The shorter, the more detail in a cycle.
        column: The column's name or index, if there are several.

    Example:
        >>> from dicast.gp import Matern, Periodic
        >>> print(Periodic(12, column="month") * Matern())
        periodic(period=12, column='month')*matern52
    """

    period: Setting
    amplitude: Setting = field(default=None, kw_only=True)
    length: Setting = field(default=None, kw_only=True)
    column: str | int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.period is None:
            raise InputError("A periodic kernel needs its period, as a number or a narrow prior.")
        for name in self.names([]):
            check_setting(name, getattr(self, name))

    def _bind(self, units: Units) -> Kernel:
        varying, name = list(compress(units.columns, units.used)), self.column
        if name is None and len(varying) == 1:
            name = varying[0]
        elif isinstance(name, Integral) and name in range(len(units.columns)):
            name = units.columns[int(name)]
        if name not in varying:
            raise InputError(
                f"A periodic kernel needs one column that varies, not {self.column!r}. Set its "
                f"column to one of {quoted(varying, 30)}."
            )
        at = varying.index(str(name))
        members = [
            units.amplitude("amplitude", self.amplitude, [1.0]),
            Hyperparameter("length", self.length),
            Hyperparameter("period", self.period, [units.inputs[at]]),
        ]
        return Bound(replace(self, column=at), Hyperparameters(members, self.prior(1)))

    def prior(self, columns: int) -> Normal:
        return Normal.product(_AMPLITUDE, Normal.of([0.0, 0.0], _LENGTH_SD))

    def matrix(self, logs: Floats, pairs: Pairs) -> Floats:
        def on_circle(rows: Floats) -> Floats:
            angles = rows[:, int(self.column or 0)] * (2 * math.pi * math.exp(-logs[2]))
            return np.column_stack([np.cos(angles), np.sin(angles)])

        circle = Pairs(on_circle(pairs.first), on_circle(pairs.second))
        return SquaredExponential().matrix(logs[:2], circle)

    def diagonal(self, logs: Floats, rows: Floats) -> Floats:
        return np.full(len(rows), math.exp(2 * logs[0]))

    def names(self, columns: Sequence[str]) -> list[str]:
        return ["amplitude", "length", "period"]

    def __str__(self) -> str:
        return self._text("periodic", "period", "amplitude", "length", "column")


@dataclass(frozen=True)
class Linear(Kernel):
    """The kernel slope² x·x', for linear functions. Like any kernel, it can be added to others.

    The columns are centred, so the function pivots on their means.

    Args:
        slope: The standard deviation of a slope, in units of the function for one of a column. It
            is set as the amplitude of a `SquaredExponential` is.

    Example:
        >>> from dicast.gp import Linear, Matern
        >>> print(Linear() + Matern())
        linear+matern52
    """

    slope: Setting = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        check_setting("slope", self.slope)

    def _bind(self, units: Units) -> Kernel:
        slope = units.amplitude("slope", self.slope, units.inputs.tolist())
        return Bound(self, Hyperparameters([slope], _AMPLITUDE))

    def prior(self, columns: int) -> Normal:
        return _AMPLITUDE

    def matrix(self, logs: Floats, pairs: Pairs) -> Floats:
        if len(logs) > 1:  # one for each column
            return np.asarray((pairs.first * np.exp(2 * logs)) @ pairs.second.T)
        return math.exp(2 * logs[0]) * pairs.products

    def diagonal(self, logs: Floats, rows: Floats) -> Floats:
        return np.asarray(np.square(rows * np.exp(logs)).sum(axis=1))

    def names(self, columns: Sequence[str]) -> list[str]:
        return ["slope"]

    def __str__(self) -> str:
        return self._text("linear", "slope")


@dataclass(frozen=True)
class Combination(Kernel):
    first: Kernel
    second: Kernel

    def __post_init__(self) -> None:
        for part in (self.first, self.second):
            if not isinstance(part, Kernel):
                raise InputError(f"A part of a kernel must be one, such as Matern(), not {part!r}.")

    @abstractmethod
    def _combine(self, first: Floats, second: Floats) -> Floats: ...

    def prior(self, columns: int) -> Normal:
        return Normal.product(self.first.prior(columns), self.second.prior(columns))

    def matrix(self, logs: Floats, pairs: Pairs) -> Floats:
        first, second = self._split(logs, pairs.first.shape[1])
        return self._combine(self.first.matrix(first, pairs), self.second.matrix(second, pairs))

    def diagonal(self, logs: Floats, rows: Floats) -> Floats:
        first, second = self._split(logs, rows.shape[1])
        return self._combine(self.first.diagonal(first, rows), self.second.diagonal(second, rows))

    def names(self, columns: Sequence[str]) -> list[str]:
        names = self.first.names(columns)
        for name in self.second.names(columns):
            while name in names:
                name += "'"
            names.append(name)
        return names

    def _reported(self, draws: Floats, columns: int) -> Floats:
        first, second = self._split(draws, columns)
        parts = self.first._reported(first, columns), self.second._reported(second, columns)
        return np.hstack(parts)

    def _split(self, logs: Floats, columns: int) -> tuple[Floats, Floats]:
        count = len(self.first.names(list(map(str, range(columns)))))
        return logs[..., :count], logs[..., count:]


class Sum(Combination):
    def _combine(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def _bind(self, units: Units) -> Kernel:
        return Sum(self.first._bind(units), self.second._bind(units._replace(relative=False)))

    def __str__(self) -> str:
        second = f"({self.second})" if isinstance(self.second, Sum) else self.second
        return f"{self.first}+{second}"


class Product(Combination):
    """Only the product of the amplitudes matters, so the second's is one unless it is set."""

    def _combine(self, first: Floats, second: Floats) -> Floats:
        return first * second

    def _bind(self, units: Units) -> Kernel:
        relative = units._replace(output=1.0, relative=True)
        return Product(self.first._bind(units), self.second._bind(relative))

    def __str__(self) -> str:
        first = f"({self.first})" if isinstance(self.first, Sum) else self.first
        second = f"({self.second})" if isinstance(self.second, Combination) else self.second
        return f"{first}*{second}"
