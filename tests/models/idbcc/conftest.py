import pytest

from dicast.models.idbcc import jumps
from dicast.models.idbcc.state import NONE


@pytest.fixture
def favoured_complement(monkeypatch):
    """A broken kernel: a feature's complement is accepted only if it is positive."""
    prepare = jumps.prepare

    def broken(*arguments):
        parameters, jump = prepare(*arguments)
        if jump.twin != NONE:
            jump = jump._replace(log_ratio=5.0 if parameters.features.positive[-1] else -5.0)
        return parameters, jump

    monkeypatch.setattr(jumps, "prepare", broken)
    monkeypatch.setattr(jumps, "_CHANCES", jumps._CHANCES * [0.5, 0.5, 6])
