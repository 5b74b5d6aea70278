"""The samplers by name, with what each needs and aims at."""

import math
from typing import NamedTuple

from dicast.mcmc.kernels.base import Kernel
from dicast.mcmc.kernels.hmc import Hmc
from dicast.mcmc.kernels.mala import Mala
from dicast.mcmc.kernels.mmala import Mmala, SimplifiedMmala
from dicast.mcmc.kernels.nuts import Nuts
from dicast.mcmc.kernels.random_walk import RandomWalk
from dicast.mcmc.kernels.rmhmc import Rmhmc


class Method(NamedTuple):
    kernel: Kernel
    acceptance: float
    """What the step size is adapted to."""
    slowness: float = 0.0
    """The power of the dimension by which the transitions for one independent draw grow."""
    uses_gradient: bool = True
    uses_metric: bool = False

    def thinning(self, dimension: int) -> int:
        """Transitions for each kept draw, so that all samplers' draws are worth about the same."""
        return max(4, math.ceil(2 * dimension**self.slowness)) if self.slowness else 1


METHODS = {
    "random-walk": Method(RandomWalk(), 0.25, slowness=1.0, uses_gradient=False),
    "mala": Method(Mala(), 0.574, slowness=1 / 3),
    "hmc": Method(Hmc(), 0.8),
    "nuts": Method(Nuts(), 0.8),
    "mmala": Method(Mmala(), 0.574, slowness=1 / 3, uses_metric=True),
    "simplified-mmala": Method(SimplifiedMmala(), 0.574, slowness=1 / 3, uses_metric=True),
    "rmhmc": Method(Rmhmc(), 0.9, uses_metric=True),
}
