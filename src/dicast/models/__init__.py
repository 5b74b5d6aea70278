"""The rater models. Pass one to `dicast.fit` to change its settings."""

from dicast.models.idbcc.model import IdBCC
from dicast.models.majority import Majority

__all__ = ["IdBCC", "Majority"]
