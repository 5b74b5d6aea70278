from . import gp as gp
from . import mcmc as mcmc
from . import mixtures as mixtures
from . import models as models
from . import plots as plots
from ._api.comparison import compare as compare
from ._api.fitting import fit as fit
from ._api.loading import load as load
from ._api.rank_result import RankResult as RankResult
from ._api.ranking import rank as rank
from ._api.result import Result as Result
from ._api.score_result import ScoreResult as ScoreResult
from ._api.scoring import score as score
from ._api.simulation import simulate as simulate
from ._utils.errors import DicastWarning as DicastWarning
from ._utils.errors import InputError as InputError

__version__: str
