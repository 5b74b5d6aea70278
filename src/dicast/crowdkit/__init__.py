"""crowd-kit's classes for categorical labels, on dicast's models. docs/crowdkit.md is the guide.

from dicast.crowdkit import DawidSkene
labels = DawidSkene().fit_predict(frame)  # with the columns task, worker and label
"""

from dicast.crowdkit.bayesian import Auto, IdBCC
from dicast.crowdkit.dawid_skene import DawidSkene, OneCoinDawidSkene
from dicast.crowdkit.glad import GLAD
from dicast.crowdkit.mace import MACE
from dicast.crowdkit.spectral import KOS, MMSR
from dicast.crowdkit.votes import GoldMajorityVote, MajorityVote, Wawa, ZeroBasedSkill

__all__ = [
    "GLAD",
    "KOS",
    "MACE",
    "MMSR",
    "Auto",
    "DawidSkene",
    "GoldMajorityVote",
    "IdBCC",
    "MajorityVote",
    "OneCoinDawidSkene",
    "Wawa",
    "ZeroBasedSkill",
]
