"""The rater models. Pass one to `dicast.fit` to change its settings."""

from dicast.models.auto.model import Auto
from dicast.models.bwa import BWA
from dicast.models.cbcc import CBCC
from dicast.models.dawid_skene import DawidSkene
from dicast.models.dependent_bcc import DependentBCC
from dicast.models.ebcc import EBCC
from dicast.models.glad import GLAD
from dicast.models.gold_majority import GoldMajority
from dicast.models.hcbcc import HCBCC
from dicast.models.ibcc import IBCC
from dicast.models.idbcc.model import IdBCC
from dicast.models.irt import IRT1, IRT2, IRT3
from dicast.models.kos import KOS
from dicast.models.mace import MACE
from dicast.models.majority import Majority
from dicast.models.mmsr import MMSR
from dicast.models.neural.crowdlayer import CrowdLayer
from dicast.models.neural.idnt import IDNT
from dicast.models.neural.taidtm import TAIDTM
from dicast.models.one_coin import OneCoin
from dicast.models.pooled import Pooled
from dicast.models.wawa import Wawa
from dicast.models.zero_based_skill import ZeroBasedSkill

__all__ = [
    "BWA",
    "CBCC",
    "EBCC",
    "GLAD",
    "HCBCC",
    "IBCC",
    "IDNT",
    "IRT1",
    "IRT2",
    "IRT3",
    "KOS",
    "MACE",
    "MMSR",
    "TAIDTM",
    "Auto",
    "CrowdLayer",
    "DawidSkene",
    "DependentBCC",
    "GoldMajority",
    "IdBCC",
    "Majority",
    "OneCoin",
    "Pooled",
    "Wawa",
    "ZeroBasedSkill",
]
