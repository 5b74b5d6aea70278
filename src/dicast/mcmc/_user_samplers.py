"""Runs NUTS compiled on a user's density, where its bookkeeping would take longer than a gradient.

A density that is written with JAX is compiled into the sampler. Any other is called back from the
compiled kernel.
"""

import ctypes
import threading
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.random import Generator

from dicast._utils.arrays import Floats
from dicast._utils.compile import with_loops
from dicast._utils.numerics.linear import put, scaled
from dicast.mcmc._density import Density
from dicast.mcmc._initialization import DENSE_LIMIT
from dicast.mcmc._kernels.euclidean import Nuts
from dicast.mcmc._kernels.integrators import EuclideanState, euclidean_state
from dicast.mcmc._sampler import AdaptiveSampler, Method, Trace, next_dual_averaging
from dicast.mcmc._user_density import FunctionDensity, JaxDensity, jax_float64

_JAX_VERSION = (0, 10)  # the first that is known to compile the bookkeeping as one function
_TRANSITIONS_A_CALL = 128
_compiling = threading.Lock()
_Procedure = ctypes.CFUNCTYPE(None)


def sampler_class(method: Method, density: Density) -> type[AdaptiveSampler]:
    """The quickest way to run a chain of `method` on `density`."""
    if not (isinstance(method.kernel, Nuts) and isinstance(density, FunctionDensity)):
        return AdaptiveSampler
    small = len(density.scales) <= DENSE_LIMIT  # past that, a call costs little beside a step
    return JaxSampler if isinstance(density, JaxDensity) and small else CallbackSampler


class CallbackSampler(AdaptiveSampler):
    """Runs the compiled kernel on a density that is a Python object."""

    def fill(
        self, trace: Trace, density: Density, origins: Floats, thin: int, rng: Generator
    ) -> None:
        exchange = np.empty((3, origins.shape[1]))
        errors: list[BaseException] = []

        def evaluate() -> None:
            # An exception cannot pass through compiled code. NaN ends each trajectory at once.
            try:
                if not errors:
                    exchange[2, 0], exchange[1] = density.value_and_gradient(exchange[0])
                    return
            except BaseException as error:
                errors.append(error)
            exchange[1:] = np.nan

        procedure = _Procedure(evaluate)
        address = ctypes.cast(procedure, ctypes.c_void_p).value or 0
        with jax_float64():  # once here, so that each call finds it set
            super().fill(trace, Callback(address, exchange), origins, thin, rng)
        if errors:
            raise errors[0]


class Callback(NamedTuple):
    """A density that is computed by the C function at `address`, which takes no arguments."""

    address: int
    exchange: Floats
    """It reads the position from row 0, and writes the gradient to row 1 and the value to row 2."""

    def value_and_gradient(self, position: Floats) -> tuple[float, Floats]:
        put(self.exchange, 0, position)
        _call(self.address)
        return self.exchange[2, 0], scaled(1.0, self.exchange[1])


@intrinsic  # type: ignore[untyped-decorator]
def _call_instruction(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = ir.FunctionType(ir.VoidType(), []).as_pointer()
        builder.call(builder.inttoptr(arguments[0], pointer), [])
        return context.get_dummy_value()

    return types.void(types.intp), generate


@with_loops(lambda address: _call_instruction(address))
def _call(address: int) -> None:
    _Procedure(address)()


class JaxSampler(CallbackSampler):
    """Runs one chain of NUTS in JAX, or by callbacks if this JAX cannot compile it well."""

    _state: EuclideanState | None = None

    def fill(
        self, trace: Trace, density: Density, origins: Floats, thin: int, rng: Generator
    ) -> None:
        dimension, total = origins.shape[1], len(trace.positions) * thin
        # A gradient computed afresh could differ in its last bit, and the draws with the batches.
        if self._state is None or not np.array_equal(self._state.position, origins[0]):
            position, log_density, gradient = euclidean_state(density, origins[0])
            self._state = EuclideanState(position, np.float64(log_density), gradient)
        adaptation = self._adaptation if len(self._adaptation) else np.full(5, np.nan)
        noise, batches = np.zeros((_TRANSITIONS_A_CALL, dimension + 1)), []
        with jax_float64():
            for done in range(0, total, len(noise)):
                count = min(len(noise), total - done)
                tuning = np.float64(self.step_size), self.factor, adaptation
                arguments = self._state, *tuning, noise, np.int64(count)
                program = _program(density, arguments)
                if program is None:
                    return super().fill(trace, density, origins, thin, rng)
                rng.standard_normal(out=noise[:count])
                self._state, step_size, adapted, rows = program(*arguments)
                self.step_size = float(step_size)
                adaptation[:] = adapted
                batches.append(np.asarray(rows)[:count])
        rows = np.concatenate(batches).reshape(len(trace.positions), thin, -1)
        return trace.record(rows[..., :dimension], *np.moveaxis(rows[..., dimension:], -1, 0))


def _program(density: JaxDensity, arguments: tuple[Any, ...]) -> Any:
    """`jax_nuts.transitions` for this density, compiled only once, or None if it cannot be."""
    with _compiling:
        if "nuts" not in density.programs:
            density.programs["nuts"] = _compile(density, arguments)
    return density.programs["nuts"]


def _compile(density: JaxDensity, arguments: tuple[Any, ...]) -> Any:
    import jax

    if jax.__version_info__ < _JAX_VERSION or jax.default_backend() != "cpu":
        return None
    from dicast.mcmc._kernels.jax_nuts import transitions

    adapt = partial(next_dual_averaging, xp=jax.numpy)
    try:
        return jax.jit(partial(transitions, density.traced, adapt)).lower(*arguments).compile()
    except jax.errors.JaxRuntimeError:
        return None
