import pytest
from support import RATINGS_CSV, fit_quietly

import dicast


@pytest.fixture
def ratings_file(tmp_path):
    path = tmp_path / "ratings.csv"
    path.write_text(RATINGS_CSV)
    return path


@pytest.fixture(scope="session")
def simulated():
    return dicast.simulate(
        items=400, raters=12, classes=3, per_item=10, latent_features=1, strength=2
    )


@pytest.fixture(scope="session")
def fitted(simulated):
    return fit_quietly(simulated.ratings, chains=2, sweeps=300)
