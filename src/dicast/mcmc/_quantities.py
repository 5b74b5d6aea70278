"""Evaluates a user's derived quantities and pointwise log likelihood at each draw."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from dicast._utils.arrays import Floats
from dicast._utils.errors import InputError, quoted
from dicast.mcmc._parameters import Function
from dicast.mcmc._user_density import jax_float64

Arrays = dict[str, Floats]


class LogLikelihood(NamedTuple):
    """The pointwise log likelihood of a run, which may be too large to compute unasked."""

    compute: Callable[[], Arrays]
    cost: int = 0
    """How many numbers `compute` has yet to make."""


class Quantities:
    """A function of the vector of values that returns arrays by name.

    Args:
        argument: The argument of `Target` that gave the function.
        default_name: The name of an array that it returns alone, if it may do that.
    """

    def __init__(self, function: Function, argument: str, default_name: str | None = None) -> None:
        self._function, self._argument, self._default_name = function, argument, default_name
        self._mapped: Function | None = None  # kept, because it holds what JAX has compiled

    def at(self, draws: Floats) -> Arrays:
        """Each array as chains x draws x its own axes. It is NaN where its arithmetic fails."""
        rows = draws.reshape(-1, draws.shape[-1])
        with np.errstate(all="ignore"), jax_float64():
            arrays = (len(rows) > 1 and self._in_jax(rows)) or self._in_python(rows)
        return {
            key: each.reshape(*draws.shape[:-1], *each.shape[1:]) for key, each in arrays.items()
        }

    def _named(self, values: Any) -> Mapping[str, Any]:
        result = self._function(values)
        if self._default_name is not None and not isinstance(result, Mapping):
            return {self._default_name: result}
        if not (isinstance(result, Mapping) and all(isinstance(key, str) for key in result)):
            raise InputError(
                f"{self._argument} must return a dictionary of arrays whose keys are their names, "
                "such as {'ratio': a / b}."
            )
        return result

    def _in_jax(self, rows: Floats) -> Arrays | None:
        """The arrays from one compiled loop, if the function uses JAX and JAX can follow it."""
        jax = sys.modules.get("jax")
        with suppress(ArithmeticError, LookupError, TypeError, ValueError):  # Python reports these
            first = self._named(rows[0].copy()) if jax else {}
            if jax and any(isinstance(each, jax.Array) for each in first.values()):
                self._mapped = self._mapped or jax.jit(lambda all: jax.lax.map(self._named, all))
                arrays = self._mapped(rows)
                return {key: np.array(arrays[key], float) for key in first}
        return None

    def _in_python(self, rows: Floats) -> Arrays:
        arrays: Arrays | None = None
        failure = None
        for index, row in enumerate(rows):
            try:
                result = self._named(row.copy())
            except InputError:
                raise
            except (ArithmeticError, ValueError) as error:
                failure = error
                continue
            found = {key: self._numbers(key, each) for key, each in result.items()}
            if arrays is None:
                shapes = {key: each.shape for key, each in found.items()}
                arrays = {key: np.full((len(rows), *shapes[key]), np.nan) for key in shapes}
            if (now := {key: each.shape for key, each in found.items()}) != shapes:
                raise InputError(
                    f"{self._argument} must return the same names and shapes at every draw, but "
                    f"returned {shapes} and then {now}."
                )
            for key, each in found.items():
                arrays[key][index] = each
        if arrays is None:
            raise InputError(
                f"{self._argument} raised {type(failure).__name__}: {failure}. Correct it, or have "
                "it return NaN where it is undefined."
            ) from failure
        return arrays

    def _numbers(self, key: str, value: Any) -> Floats:
        with suppress(ValueError):
            if (array := np.asarray(value)).dtype.kind in "biuf":
                return array
        raise InputError(f"{self._argument} must return an array of numbers for {quoted([key])}.")
