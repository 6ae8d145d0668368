import pytest

from tests.support.campaigns import Lab, fake_simulator


@pytest.fixture(scope="session")
def simulator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulator")
    return folder, fake_simulator(folder)


@pytest.fixture
def lab(tmp_path, simulator, monkeypatch):
    (tmp_path / "runs").touch()
    for name, value in {**simulator[1], "FAKE_RUNS": str(tmp_path / "runs")}.items():
        monkeypatch.setenv(name, value)
    return Lab(tmp_path, simulator[0])
