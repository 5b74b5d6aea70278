"""The changes to the set of features that a Hamiltonian trajectory can make on its way.

A *birth* or a *death* scales one feature's effects from nothing to their full size, or back. A
*complement* does both at once: a feature gives way to one of the other sign on all the other items.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._engine.chain import Sweep
from dicast._utils.arrays import Floats
from dicast._utils.compile import compiled
from dicast.models.idbcc import buffet
from dicast.models.idbcc.state import NONE, Features, Parameters

Kind = Literal["birth", "death", "complement", "forced birth"]
_KINDS: tuple[Kind | None, ...] = ("birth", "death", "complement", None)
_CHANCES = np.array([0.2, 0.4, 0.1])  # of the first three; few births are accepted anyway
_SEARCH: tuple[Kind | None, ...] = ("forced birth", None, None, None, "complement", "death")
_SEARCH_SHARE = 0.65  # of the warm-up
# What a forced birth adds to its log ratio. With much more, it cuts a strong feature into pieces
# that no later move joins.
_FORCE = 30.0
_HOPELESS = -10.0  # a log ratio: no chain is long enough to make such a jump
# A new feature's weight has a logit from Student's t distribution, whose tail reaches rare ones.
_CENTRE, _SCALE, _DEGREES = -0.4, 0.6, 3
_LOG_CONSTANT = math.log(2 / (math.pi * math.sqrt(_DEGREES) * _SCALE))


class Jump(NamedTuple):
    """The feature that comes, which is then the last, and the one that goes. Either may be NONE."""

    born: int = NONE
    dying: int = NONE
    log_ratio: float = 0.0  # of the concentrations, and of the chances of choosing this and back

    @property
    def twin(self) -> int:
        """The feature that is replaced by its complement, or NONE."""
        return NONE if self.born == NONE else self.dying

    def presence(self, features: int, steps: int) -> Floats:
        """The factor of each feature's effects at the start, and after each of the `steps`."""
        presence, power = np.ones((steps + 1, features)), 1 if self.twin == NONE else 2
        rising = np.sin(np.linspace(0, np.pi / 2, steps + 1)) ** power
        for feature, schedule in ((self.born, rising), (self.dying, rising[::-1])):
            if feature != NONE:
                presence[:, feature] = schedule
        return presence


def choose(
    rng: Generator, features: Features, sweep: Sweep, best: float
) -> tuple[Kind | None, int]:
    """The kind of a sweep's jump, if it has one, and the feature that may go.

    Early in the warm-up this is a search, and no exact move. A birth is *forced*, since a feature
    may need several trajectories to find its items, and then it must survive being removed.
    Later, jumps are tried less often where even the `best` of the warm-up was hopeless.
    """
    count = len(features.serial)
    if is_search(sweep):
        return _SEARCH[sweep.number % len(_SEARCH)], count - 1
    hopeless = sweep.number >= sweep.warmup and best < _HOPELESS
    kind = _KINDS[int(np.searchsorted(_CHANCES.cumsum() / (10 if hopeless else 1), rng.random()))]
    return kind, int(rng.integers(max(count, 1)))


def is_search(sweep: Sweep) -> bool:
    return sweep.number < _SEARCH_SHARE * sweep.warmup


def prepare(
    rng: Generator,
    current: Parameters,
    choice: tuple[Kind | None, int],
    concentration: buffet.Concentration,
    most: int,
    serial: int,
) -> tuple[Parameters, Jump]:
    """The parameters with any new feature, and the jump. It is none if it cannot be made.

    There are at `most` so many features afterwards. A new one has `serial`, or one more.
    """
    (kind, dying), features = choice, current.features
    count = len(features.serial)
    if kind in ("birth", "forced birth"):
        positive = bool(rng.random() < 0.5)
        if count < most and (rate := concentration.of(positive)):
            weight = 1 / (1 + math.exp(min(-_CENTRE - _SCALE * rng.standard_t(_DEGREES), 600)))
            log_ratio = log_birth_ratio(rate, count + 1) if kind == "birth" else _FORCE
            return _with_new(rng, current, serial + positive, weight), Jump(count, NONE, log_ratio)
    elif kind is not None and count:
        positive = bool(features.positive[dying])
        if kind == "death":
            return current, Jump(NONE, dying, -log_birth_ratio(concentration.of(positive), count))
        if rate := concentration.of(not positive):
            jump = Jump(count, dying, math.log(rate / concentration.of(positive)))
            return _with_new(
                rng, current, serial + (not positive), 1 - features.weight[dying]
            ), jump
    return current, Jump()


def log_birth_ratio(concentration: float, features: int) -> float:
    """A birth chooses one of two signs, and the death that undoes it one of the `features`."""
    return math.log(2 * concentration / features * _CHANCES[1] / _CHANCES[0])


def _with_new(rng: Generator, current: Parameters, serial: int, weight: float) -> Parameters:
    shape = current.features.effects.shape[1:]
    new = buffet.new_features(rng, np.array([serial]), shape, current.variance)
    new = new._replace(weight=buffet.clip_weight(np.array([weight])))
    return current._replace(features=current.features.joined(new))


@compiled
def add_weight_prior(logits: Floats, presence: Floats, twin: int, gradient: Floats) -> float:
    """The log density of the weights' `logits`. Its gradient is added to `gradient`.

    A feature that is present has the buffet process's density, less the concentration. As it goes,
    that gives way to the density from which it would be proposed, or to that of its complement.
    """
    total = 0.0
    for feature in range(logits.size):
        logit, absent = logits[feature], 1.0 - presence[feature]
        total -= (1 - absent) * math.log1p(math.exp(logit))
        gradient[feature] -= (1 - absent) / (1 + math.exp(-logit))
        if feature == twin:
            total -= absent * math.log1p(math.exp(-logit))
            gradient[feature] += absent / (1 + math.exp(logit))
        else:
            score = (logit - _CENTRE) / _SCALE
            total += absent * (_LOG_CONSTANT - (_DEGREES + 1) / 2 * math.log1p(score**2 / _DEGREES))
            gradient[feature] -= absent * (_DEGREES + 1) * score / (_DEGREES + score**2) / _SCALE
    return total
