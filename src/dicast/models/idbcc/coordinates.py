"""The coordinates in which the Hamiltonian move runs: all of the raters' parameters in one vector.

Each term of the baseline is a standard normal value times its standard deviation, and each effect
is the half-normal quantile of such a value. Two shears, which keep volume, remove the strongest
correlations of the posterior:

- The skill is that on an item which has each feature in proportion to its weight.
- A deviation is partially centred: it includes a share of what the other terms add to the
  same logit. The share nears one where ratings fix the logit, and is zero where there are none.

The raters are the last axis here, so that every loop over them vectorizes.

References:
    Papaspiliopoulos, Roberts and Sköld (2007). A general framework for the parametrization of
    hierarchical models.
"""

import math
from typing import NamedTuple

import numpy as np

from dicast._utils.arrays import Flags, Floats
from dicast.models._base.pooling import (
    ABILITY,
    DEVIATION,
    LEAN,
    TIGHT_POPULATION,
    Baseline,
    expected_skill,
)
from dicast.models.idbcc.effects import free_entries
from dicast.models.idbcc.state import NONE, Features, Parameters

EFFECTS = 3  # the index of their standard deviation, after those of the baseline's terms
POPULATION_SD = math.sqrt(TIGHT_POPULATION)
LOWEST, HIGHEST = -8, 32  # the range of an effect's normal value


class Point(NamedTuple):
    """Views of the parts of one vector. Those from `population` on are in standard normal units."""

    skill: Floats  # one value
    log_sd: Floats  # of ability, lean, deviation and effects
    logit_weight: Floats
    population: Floats  # true x answer
    ability: Floats  # rater
    lean: Floats  # answer x rater
    deviation: Floats  # true x answer x rater
    effects: Floats  # feature x true x answer x rater; zero where the sign allows none

    @property
    def first_normal(self) -> int:
        """Where `population` begins in the vector."""
        return self.skill.size + self.log_sd.size + self.logit_weight.size


class Space(NamedTuple):
    """What fixes the coordinates for the length of a trajectory.

    Each feature also has a `presence`, which scales its effects: one, or zero for a feature that is
    only proposed, or in between while it comes or goes.
    """

    positive: Flags  # of each feature
    centring: Floats  # true x answer x rater: the share by which a deviation is centred
    twin: int = NONE  # the feature whose complement the last one is: an item has one of the two
    mean_effect: float = math.sqrt(2 / math.pi)  # what the shears take a standard effect to be

    @property
    def free(self) -> Flags:
        """Feature x true x answer: the entries that each feature's sign allows."""
        return free_entries(self.positive, len(self.centring))[:, 0]

    def zeros(self) -> tuple[Floats, Point]:
        matrices, features = self.centring.shape, len(self.positive)
        shapes = [(1,), (4,), (features - (self.twin != NONE),), matrices[:2], matrices[2:]]
        shapes += [matrices[1:], matrices, (features, *matrices)]
        vector, views, first = np.zeros(sum(map(math.prod, shapes))), [], 0
        for shape in shapes:
            views.append(vector[first : first + math.prod(shape)].reshape(shape))
            first += math.prod(shape)
        return vector, Point(*views)

    def to_point(self, parameters: Parameters, presence: Floats) -> tuple[Floats, Point]:
        (baseline, features, _), (vector, point) = parameters, self.zeros()
        sd, weight = np.sqrt(parameters.variances()), features.weight[: len(point.logit_weight)]
        point.skill[:] = baseline.skill + self._skill_shear(parameters, presence)
        centred = self._deviation_shear(parameters, presence, point.skill)
        point.log_sd[:] = np.log(sd)
        point.logit_weight[:] = np.log(weight) - np.log1p(-weight)
        point.population[:] = baseline.population / POPULATION_SD
        point.ability[:] = baseline.ability / sd[ABILITY]
        point.lean[:] = baseline.lean.T / sd[LEAN]
        point.deviation[:] = (baseline.deviation + centred).transpose(1, 2, 0) / sd[DEVIATION]
        effects = features.effects.transpose(0, 2, 3, 1)[self.free]
        point.effects[self.free] = _normal(effects / sd[EFFECTS])
        return vector, point

    def from_point(self, point: Point, features: Features, presence: Floats) -> Parameters:
        """The inverse of `to_point`. `features` supplies all that the point does not hold."""
        sd, effects, logits = np.exp(point.log_sd), np.zeros_like(point.effects), point.logit_weight
        effects[self.free] = sd[EFFECTS] * half_normal(point.effects[self.free])
        if self.twin != NONE:
            logits = np.append(logits, -logits[self.twin])
        features = features._replace(
            weight=1 / (1 + np.exp(-logits)), effects=effects.transpose(0, 3, 1, 2).copy()
        )
        sheared = Baseline(
            skill=point.skill,
            population=point.population * POPULATION_SD,
            ability=point.ability * sd[ABILITY],
            lean=point.lean.T.copy() * sd[LEAN],
            deviation=point.deviation.transpose(2, 0, 1).copy() * sd[DEVIATION],
            variances=sd[:EFFECTS] ** 2,
        )
        parameters = Parameters(sheared, features, float(sd[EFFECTS] ** 2))
        sheared.deviation[:] -= self._deviation_shear(parameters, presence, point.skill)
        skill = point.skill - self._skill_shear(parameters, presence)
        return parameters._replace(baseline=sheared._replace(skill=skill))

    def _skill_shear(self, parameters: Parameters, presence: Floats) -> float:
        shares = np.where(self.positive, presence, -presence) * parameters.features.weight
        return float(shares.sum() * math.sqrt(parameters.variance) * self.mean_effect)

    def _deviation_shear(self, parameters: Parameters, presence: Floats, skill: Floats) -> Floats:
        """`skill` is the coordinate. The deviations of `parameters` are not used."""
        baseline, features, variance = parameters
        share, mean = presence * features.weight, math.sqrt(variance) * self.mean_effect
        others = np.einsum("k,kmtj->mtj", share, features.effects)
        others += baseline.lean[:, None, :] - mean * np.einsum("k,ktj->tj", share, self.free)
        classes = len(self.centring)
        right = (skill - expected_skill(classes) + baseline.ability)[:, None, None] * np.eye(
            classes
        )
        return np.asarray(self.centring.transpose(2, 0, 1) * (others + right + baseline.population))


def half_normal(normal: Floats) -> Floats:
    """The standard half-normal value with the same quantile as a standard `normal` one."""
    from scipy.special import ndtr, ndtri

    return np.asarray(-ndtri(ndtr(-normal) / 2))


def _normal(half: Floats) -> Floats:
    from scipy.special import ndtr, ndtri

    return np.asarray(np.clip(-ndtri(2 * ndtr(-half)), LOWEST, HIGHEST))
