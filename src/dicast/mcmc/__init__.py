"""MCMC samplers that tune themselves, and estimates of model evidence, for your own density.

Wrap a log density in a `Target`, and pass that to `sample` or `log_evidence`. Only the names in
`__all__` are public. docs/mcmc.md has the guide, and docs/mcmc-method.md a map of the modules.
"""

from dicast.mcmc._evidence import BayesFactor, Evidence, bayes_factor, log_evidence
from dicast.mcmc._logistic import LogisticRegression
from dicast.mcmc._samples import Samples
from dicast.mcmc._sampling import sample
from dicast.mcmc._target import GradientCheck, Prior, Target, check_gradient

__all__ = [
    "BayesFactor",
    "Evidence",
    "GradientCheck",
    "LogisticRegression",
    "Prior",
    "Samples",
    "Target",
    "bayes_factor",
    "check_gradient",
    "log_evidence",
    "sample",
]
