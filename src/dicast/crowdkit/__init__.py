"""crowd-kit's classes for labels and comparisons. docs/crowdkit.md is the guide.

Each takes a pandas frame with a row for each answer: task, worker and label, or for comparisons
worker, left, right and label.
"""

from dicast.crowdkit._bayesian import Auto, IdBCC
from dicast.crowdkit._em import GLAD, MACE, DawidSkene, OneCoinDawidSkene
from dicast.crowdkit._pairs import BradleyTerry, NoisyBradleyTerry
from dicast.crowdkit._votes import KOS, MMSR, GoldMajorityVote, MajorityVote, Wawa, ZeroBasedSkill

__all__ = [
    "GLAD",
    "KOS",
    "MACE",
    "MMSR",
    "Auto",
    "BradleyTerry",
    "DawidSkene",
    "GoldMajorityVote",
    "IdBCC",
    "MajorityVote",
    "NoisyBradleyTerry",
    "OneCoinDawidSkene",
    "Wawa",
    "ZeroBasedSkill",
]
