"""Hamiltonian Monte Carlo (HMC) with the items summed out, during which a feature may come or go.

Gibbs steps move the raters' parameters little, because the items' features were drawn to fit them.
For the same reason they reject nearly every birth or death of a common feature. This move has
neither fault. A jump is spread over the whole trajectory, so that all other parameters have time to
make room. The dynamics stay reversible and keep volume, and one Metropolis test on the whole change
in energy makes the move exact.

The masses are the diagonal of the Fisher information plus that of the prior, as learned during the
warm-up. The standard normal priors are integrated exactly, as rotations, so that the many
parameters which no rating informs add no error.

References:
    Karagiannis and Andrieu (2013). Annealed importance sampling reversible jump MCMC algorithms.
    Shahbaba, Lan, Johnson and Neal (2014). Split Hamiltonian Monte Carlo.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._utils.arrays import Floats
from dicast._utils.compile import compiled
from dicast._utils.numerics.variates import VariancePrior
from dicast.models._base.pooling import ABILITY, DEVIATION, LEAN, SKILL_VARIANCE, VARIANCE_PRIORS
from dicast.models.idbcc.coordinates import EFFECTS, POPULATION_SD, Space
from dicast.models.idbcc.density import Density
from dicast.models.idbcc.jumps import Jump, add_weight_prior
from dicast.models.idbcc.marginal import Mixture, SortedBlock
from dicast.models.idbcc.state import Parameters, Tuning

_MOST_STATES, _MOST_ENTRIES = 256, 2**23  # of an item, and in the table of probabilities
_DURATION, _JUMP_DURATION = 4.0, 12.0  # of a trajectory; a typical period is 2 pi
_MOST_STEPS = 60
_FIRST_STEP_SIZE, _LARGEST_STEP_SIZE, _TARGET_ACCEPTANCE = 0.2, 0.7, 0.75
# Memberships are uncertain, so effects and weights get only a share of the information.
_EFFECT_SHARE, _CENTRED_SHARE, _WEIGHT_SHARE = 0.02, 0.06, 0.03


def most_features(raters: int, classes: int) -> int:
    """The most features that can be summed out at a bearable cost. It is negative if none can."""
    states = min(_MOST_STATES, _MOST_ENTRIES / (raters * classes))
    return math.floor(math.log2(states / classes))


def first_tuning(raters: int, classes: int) -> Tuning:
    return Tuning(_FIRST_STEP_SIZE, np.zeros((classes, classes, raters)), np.zeros(4))


class Target(NamedTuple):
    """The data and the prior."""

    blocks: Sequence[SortedBlock]
    items: int
    variance_prior: VariancePrior

    def mixture(self, parameters: Parameters) -> Mixture:
        raters, classes, _ = parameters.baseline.deviation.shape
        space = Space(parameters.features.positive, np.zeros((classes, classes, raters)))
        presence = np.ones(len(space.positive))
        _, point = space.to_point(parameters, presence)
        return Density(space, point, self.variance_prior, ()).mixture(presence)


def propose(
    rng: Generator, target: Target, start: Parameters, jump: Jump, tuning: Tuning, rate: float
) -> tuple[Parameters, float, Tuning]:
    """The end of one trajectory, its log Metropolis ratio, and the tuning adapted at `rate`."""
    features, duration = start.features, _DURATION if jump == Jump() else _JUMP_DURATION
    steps = min(math.ceil(duration / tuning.step_size), _MOST_STEPS)
    schedule = jump.presence(len(features.serial), steps)
    informed = tuning.variances[DEVIATION] * tuning.information
    space = Space(features.positive, informed / (1 + informed), jump.twin)
    position, point = space.to_point(start, schedule[0])
    density = Density(space, point, target.variance_prior, target.blocks)

    def log_density(presence: Floats) -> float:
        value, gradient = density.evaluate(presence), density.gradient.logit_weight
        return value + add_weight_prior(point.logit_weight, presence, space.twin, gradient)

    def gaussian_energy() -> float:
        normal = position[point.first_normal :]
        return float(np.square(momentum).sum() + np.square(normal).sum()) / 2

    before = after = log_density(schedule[0])
    adapted = tuning
    if rate:
        adapted = tuning._replace(
            information=(1 - rate) * tuning.information + rate * density.information(),
            variances=(1 - rate) * tuning.variances + rate * start.variances(),
        )
    if rate == 1:  # there were no masses yet
        return start, -math.inf, adapted
    angle = tuning.step_size * rng.uniform(0.8, 1.1) / np.sqrt(masses(target, space, tuning))
    momentum = _draw_momentum(rng, space)
    before -= gaussian_energy()
    with np.errstate(all="ignore"):  # a trajectory that diverges is rejected
        for step in range(steps):
            kick = 1.0 if step else 0.5
            _leapfrog(position, momentum, density.vector, angle, point.first_normal, kick)
            if not math.isfinite(after := log_density(schedule[step + 1])):
                break
        momentum += angle * density.vector / 2
        log_ratio = after - gaussian_energy() - before + jump.log_ratio
        end = space.from_point(point, features, schedule[-1])
    end = end._replace(features=end.features.take(schedule[-1] > 0.5))
    allowed = end.baseline.skill[0] > 0 and end.variances().max() <= target.variance_prior.ceiling
    if not (allowed and math.isfinite(log_ratio)):
        log_ratio = -math.inf
    if rate and jump == Jump():
        excess = math.exp(min(log_ratio, 0.0)) - _TARGET_ACCEPTANCE
        step_size = tuning.step_size * math.exp(2 * rate * excess)
        adapted = adapted._replace(step_size=min(step_size, _LARGEST_STEP_SIZE))
    return end, log_ratio, adapted


def masses(target: Target, space: Space, tuning: Tuning) -> Floats:
    """They depend on nothing that a trajectory changes, or the move would not be reversible."""
    (vector, mass), (_, information, variances, _) = space.zeros(), tuning
    right, centred = np.einsum("ttr->r", information), information * (1 - space.centring)
    mass.skill[:] = np.einsum("ttr->", centred) + 1 / SKILL_VARIANCE
    mass.population[:] = POPULATION_SD**2 * centred.sum(axis=2)
    mass.ability[:] = variances[ABILITY] * np.einsum("ttr->r", centred)
    mass.lean[:] = variances[LEAN] * centred.sum(axis=0)
    mass.deviation[:] = variances[DEVIATION] * information
    mass.effects[:] = variances[EFFECTS] * (_EFFECT_SHARE * information + _CENTRED_SHARE * centred)
    terms = (mass.ability, mass.lean, mass.deviation, mass.effects)
    priors = (*VARIANCE_PRIORS, target.variance_prior)
    mass.log_sd[:] = [
        1 + 4 * one.shape + term.sum() for one, term in zip(priors, terms, strict=True)
    ]
    per_item = _WEIGHT_SHARE * variances[EFFECTS] * right.sum() / target.items
    mass.logit_weight[:] = 1 + target.items / 4 * per_item / (1 + per_item)
    vector[mass.first_normal :] += 1
    return vector


def _draw_momentum(rng: Generator, space: Space) -> Floats:
    """In units of the root of each mass. An effect that the sign rules out stays at rest."""
    vector, momentum = space.zeros()
    rng.standard_normal(out=vector[: vector.size - momentum.effects.size])
    moving = np.count_nonzero(space.free), len(momentum.ability)
    momentum.effects[space.free] = rng.standard_normal(moving)
    return vector


@compiled
def _leapfrog(
    position: Floats, momentum: Floats, gradient: Floats, angle: Floats, normal: int, kick: float
) -> None:
    """A `kick`, then a drift. From the index `normal` on, the drift is a rotation."""
    for index in range(normal):
        momentum[index] += kick * angle[index] * gradient[index]
        position[index] += angle[index] * momentum[index]
    for index in range(np.uint64(normal), np.uint64(position.size)):
        turn = angle[index]
        speed, scale = momentum[index] + kick * turn * gradient[index], 1 / (1 + turn * turn / 4)
        cosine, sine = 2 * scale - 1, turn * scale  # Cayley's form needs no trigonometry
        momentum[index] = cosine * speed - sine * position[index]
        position[index] = cosine * position[index] + sine * speed
