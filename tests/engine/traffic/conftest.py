import pytest

from gematlas.atlas_data import load


@pytest.fixture(scope="package")
def h100():
    return load("h100")
