"""`Nuts` and its dual averaging as one JAX program, for a density that is written with JAX.

A call from Python into JAX costs more than the gradient of most small models, so this makes many
transitions in one call. From the same random numbers it makes the same draws as `euclidean.Nuts`.

That kernel's nested loops are here one loop, of a leapfrog step and then `_advance`, which decides
where the next step starts. So the density is compiled once, and all the rest can be compiled as one
function. Importing this module imports JAX.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.flatten_util import ravel_pytree

from dicast.mcmc._kernels.base import DIVERGENT, MAX_ENERGY_ERROR, NO_FAILURE, NOT_FINITE, Info
from dicast.mcmc._kernels.euclidean import MAX_TREE_DEPTH
from dicast.mcmc._kernels.integrators import MAX_STEP_ERROR, EuclideanState

Array: TypeAlias = Any
_Arrays = TypeVar("_Arrays")
# The leapfrog steps that `adaptive_leapfrog` may take, in order.
_WHOLE, _FIRST_HALF, _SECOND_HALF, _BACK = range(4)


class _Point(NamedTuple):
    state: EuclideanState
    momentum: Array
    energy: Array


class _Tree(NamedTuple):
    span: Array  # the three vectors of a `Span`, as rows
    proposal: _Point
    log_weight: Array


class _Transition(NamedTuple):
    """A transition in progress."""

    head: _Point  # where the next leapfrog step starts
    tail: _Point
    step_size: Array  # negative when the head moves back in time
    seed: Array
    initial_energy: Array
    tree: _Tree
    subtree: _Tree
    counter: Array = 0  # of the uniform numbers that it has used
    depth: Array = 0
    subtree_size: Array = 0
    attempt: Array = _WHOLE
    size: Array = 0
    n_steps: Array = 0
    acceptance: Array = 0.0  # a sum over the steps
    failure: Array = NO_FAILURE
    stopped: Array = False


class _Batch(NamedTuple):
    transition: _Transition
    step_size: Array
    adaptation: Array
    done: Array


def transitions(
    log_density: Callable[[Array], Array],
    adapt: Callable[[Array, Array], tuple[Array, Array]],
    state: EuclideanState,
    step_size: Array,
    factor: Array,
    adaptation: Array,
    noise: Array,
    count: Array,
) -> tuple[EuclideanState, Array, Array, Array]:
    """The state, step size and adaptation after `count` transitions, and a row for each of them.

    Args:
        adapt: From `adaptation` and an acceptance probability, the next adaptation and step size.
            A step size that is NaN leaves the present one.
        factor: As in `Tuning`, but always a square matrix.
        noise: A row for each transition: a normal number for each momentum, and one more whose bits
            seed `uniform`. The result has as many rows, each with the position, the log density
            and the fields of `Info`.
    """
    # XLA's runtime calls each operation by itself, and hands many small ones to other threads, at
    # several times the cost of their arithmetic. So the batch is carried as one vector, and the
    # call of `advance` is marked as XLA marks a small loop, to be compiled as one function.
    first = _Batch(_turn(_begin(state, step_size, noise[0])), step_size, adaptation, 0)
    packed, unpack = ravel_pytree(first)

    def advance(
        packed: Array, stack: Array, end: tuple[EuclideanState, Array], noise: Array
    ) -> Any:
        batch, stack, row = _advance(adapt, unpack(packed), stack, end, noise)
        return ravel_pytree(batch)[0], stack, row

    def step(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        packed, stack, rows = carry
        now, _, _, done = unpack(packed)
        share = jnp.where(now.attempt == _WHOLE, 1.0, jnp.where(now.attempt == _BACK, -1.0, 0.5))
        end = _leapfrog(log_density, now.head, share * now.step_size, factor)
        packed, stack, row = jax.jit(advance)(packed, stack, end, noise)
        row = set_xla_metadata(row, xla_cpu_small_call="true", inlineable="false")
        return packed, stack, _put(rows, done, row)

    # The stack has a span for each level of the subtree, and a last one that is never read.
    stack = jnp.zeros((MAX_TREE_DEPTH + 1, 3, len(state.position)))
    rows = jnp.zeros((len(noise), len(state.position) + 1 + len(Info._fields)))
    packed, _, rows = lax.while_loop(
        lambda carry: unpack(carry[0]).done < count, step, (packed, stack, rows)
    )
    last = unpack(packed)
    return last.transition.head.state, last.step_size, last.adaptation, rows


def uniform(seed: Array, index: Array) -> Array:
    """The uniform number at `index` in the SplitMix64 stream that the bits of a float `seed` start.

    It is far quicker on a CPU than JAX's own generator.

    Steele, Lea and Flood (2014). Fast splittable pseudorandom number generators. OOPSLA.
    """
    bits = lax.bitcast_convert_type(seed, jnp.uint64)
    bits += jnp.uint64(index + 1) * jnp.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * jnp.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * jnp.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> 31)) >> 11) * 2.0**-53


def _leapfrog(
    log_density: Callable[[Array], Array], start: _Point, step_size: Array, factor: Array
) -> tuple[EuclideanState, Array]:
    halfway = start.momentum + step_size / 2 * (start.state.gradient @ factor)
    position = start.state.position + step_size * (factor @ halfway)
    state = EuclideanState(position, *jax.value_and_grad(log_density)(position))
    return state, halfway + step_size / 2 * (state.gradient @ factor)


def _advance(
    adapt: Callable[[Array, Array], tuple[Array, Array]],
    batch: _Batch,
    stack: Array,
    end: tuple[EuclideanState, Array],
    noise: Array,
) -> tuple[_Batch, Array, Array]:
    """Take in a leapfrog step. It may complete a step, that a subtree, and that the transition.

    It also returns the stack, and the transition's row, as that stands so far.
    """
    now, stepped, reversible = _take_leapfrog(batch.transition, _point(*end))
    extended, level = _extend_subtree(now, stack, reversible)
    now = _choose(stepped, extended, now)
    stack = _put(stack, jnp.where(stepped, level, MAX_TREE_DEPTH), now.subtree.span)
    complete = ~now.stopped & (now.subtree_size == 1 << now.depth)
    now = _choose(complete, _join_subtree(now), now)

    state, acceptance = now.tree.proposal.state, now.acceptance / now.size
    info = [state.log_density, acceptance, now.n_steps, now.failure, now.tree.proposal.energy]
    info.append(now.n_steps > now.size)
    row = jnp.append(state.position, jnp.array(info, float))
    finished = now.stopped
    adaptation, adapted = adapt(batch.adaptation, acceptance)
    adaptation = jnp.where(finished, adaptation, batch.adaptation)
    step_size = jnp.where(finished & ~jnp.isnan(adapted), adapted, batch.step_size)
    done = batch.done + finished
    now = _choose(finished, _begin(state, step_size, noise[done]), now)
    now = _choose(finished | complete, _turn(now), now)
    return _Batch(now, step_size, adaptation, done), stack, row


def _begin(state: EuclideanState, step_size: Array, noise: Array) -> _Transition:
    start = _point(state, noise[:-1])
    tree = _Tree(_span(start.momentum), start, 0.0)
    return _Transition(start, start, step_size, noise[-1], start.energy, tree, tree)


def _turn(now: _Transition) -> _Transition:
    """Choose the end from which an empty subtree grows."""
    chance, counter = uniform(now.seed, now.counter), now.counter + 1
    first, last, total = now.tree.span
    tree = now.tree._replace(span=jnp.stack([last, first, total]))
    turned = now._replace(head=now.tail, tail=now.head, step_size=-now.step_size, tree=tree)
    empty = now.subtree._replace(log_weight=-jnp.inf)
    return _choose(chance < 0.5, turned, now)._replace(
        counter=counter, subtree=empty, subtree_size=0
    )


def _take_leapfrog(now: _Transition, end: _Point) -> tuple[_Transition, Array, Array]:
    """Also whether that completes a step of `adaptive_leapfrog`, and whether that is reversible."""
    whole, back = now.attempt == _WHOLE, now.attempt == _BACK
    kept = jnp.abs(end.energy - now.head.energy) <= MAX_STEP_ERROR
    stepped = jnp.where(whole, kept, back | ~jnp.isfinite(end.state.log_density))
    reversible = ~(back & kept)
    acceptance = jnp.minimum(jnp.exp(now.initial_energy - end.energy), 1.0)
    counted = whole & kept & (jnp.abs(end.energy - now.initial_energy) < MAX_ENERGY_ERROR)
    now = now._replace(
        head=_choose(back | (whole & ~kept), now.head, end),
        attempt=jnp.where(stepped, _WHOLE, now.attempt + 1),
        n_steps=now.n_steps + 1,
        acceptance=now.acceptance + jnp.where(counted, acceptance, 0.0),
    )
    return now, stepped, reversible


def _extend_subtree(now: _Transition, stack: Array, reversible: Array) -> tuple[_Transition, Array]:
    """Add the head to the subtree. Also the level of the stack at which its span belongs."""
    error, size = now.head.energy - now.initial_energy, now.subtree_size + 1
    failure = jnp.where(jnp.abs(error) < MAX_ENERGY_ERROR, NO_FAILURE, DIVERGENT)
    failure = jnp.where(jnp.isfinite(now.head.state.log_density), failure, NOT_FINITE)
    log_weight = jnp.logaddexp(now.subtree.log_weight, -error)
    chance, counter = uniform(now.seed, now.counter), now.counter + 1
    proposal = _choose(chance < jnp.exp(-error - log_weight), now.head, now.subtree.proposal)
    span, turning, level = lax.while_loop(
        lambda merged: ((size >> merged[2]) & 1 == 0) & ~merged[1],
        lambda merged: (*_merge(stack[merged[2]], merged[0]), merged[2] + 1),
        (_span(now.head.momentum), False, 0),
    )
    now = now._replace(
        subtree=_Tree(span, proposal, log_weight),
        counter=counter,
        subtree_size=size,
        size=now.size + 1,
        failure=failure,
        stopped=(failure != NO_FAILURE) | ~reversible | turning,
    )
    return now, level


def _join_subtree(now: _Transition) -> _Transition:
    old, new, depth = now.tree, now.subtree, now.depth + 1
    chance, counter = uniform(now.seed, now.counter), now.counter + 1
    chosen = chance < jnp.exp(new.log_weight - old.log_weight)
    span, turning = _merge(old.span, new.span)
    log_weight = jnp.logaddexp(old.log_weight, new.log_weight)
    tree = _Tree(span, _choose(chosen, new.proposal, old.proposal), log_weight)
    stopped = turning | (depth == MAX_TREE_DEPTH)
    return now._replace(tree=tree, counter=counter, depth=depth, stopped=stopped)


def _merge(old: Array, new: Array) -> tuple[Array, Array]:
    total, early, late = old[2] + new[2], old[2] + new[0], new[2] + old[1]
    tests = [(old[0], new[1], total), (old[0], new[0], early), (old[1], new[1], late)]
    products = jnp.stack([jnp.sum(end * whole) for *ends, whole in tests for end in ends])
    return jnp.stack([old[0], new[1], total]), products.min() <= 0.0


def _point(state: EuclideanState, momentum: Array) -> _Point:
    finite = jnp.isfinite(jnp.sum(state.gradient**2))
    state = state._replace(log_density=jnp.where(finite, state.log_density, jnp.nan))
    return _Point(state, momentum, jnp.sum(momentum**2) / 2 - state.log_density)


def _span(momentum: Array) -> Array:
    return jnp.broadcast_to(momentum, (3, len(momentum)))


def _put(array: Array, index: Array, row: Array) -> Array:
    return lax.dynamic_update_index_in_dim(array, row, index, 0)


def _choose(condition: Array, first: _Arrays, second: _Arrays) -> _Arrays:
    def either(one: Array, other: Array) -> Array:
        return one if one is other else jnp.where(condition, one, other)

    return jax.tree.map(either, first, second)  # type: ignore[no-any-return]
