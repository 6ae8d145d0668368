"""Programs that were written from the manual of release 0.1 keep working. They are in fixtures/released."""

import importlib.util
import subprocess
import sys
import warnings
from pathlib import Path
from types import ModuleType

import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.util.moved import MOVED_FILES, MOVED_MODULES, current_place

ROOT = Path(__file__).parents[1]
RELEASED = ROOT / "tests" / "fixtures" / "released"
pytestmark = pytest.mark.filterwarnings("ignore:gematlas.* has moved:DeprecationWarning")


@pytest.mark.parametrize("line", (RELEASED / "imports.txt").read_text("utf-8").splitlines())
def test_a_released_import_works_and_warns_exactly_if_it_has_moved(line):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        exec(line, {})
    moved = line.split()[1].removeprefix("gematlas.") in MOVED_MODULES
    assert any("has moved to gematlas." in str(warning.message) for warning in caught) == moved


@pytest.mark.parametrize("module", MOVED_MODULES)
def test_every_moved_module_leads_to_one_that_exists(module):
    assert importlib.import_module(f"gematlas.{module}").__all__


def test_a_script_sees_the_warning_at_its_own_line():
    script = "from gematlas.engine.harness import Bench; print(Bench.__name__)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "ProbeContext\n"
    assert done.stderr.startswith("<string>:1: DeprecationWarning: gematlas.engine.harness.Bench has moved")


def test_a_name_that_never_existed_is_an_import_error():
    with pytest.raises(ImportError):
        exec("from gematlas.atlas_data.units import FURLONG", {})


def test_a_policy_has_its_released_constructor_and_attributes():
    from gematlas.atlas_data.policies import Family, Policy, policy_named

    nru = policy_named("nru", 4)
    assert Policy("nru", 4, Family.RRIP, (1, 0, 1), nru.summary) == nru
    assert (nru.name, nru.ways, nru.family, nru.parameters) == ("nru", 4, Family.RRIP, (1, 0, 1))
    assert nru.trace([0, 1, 0, 2])[0].tolist() == [False, False, True, False]


def test_the_scripts_and_modules_that_the_manual_runs_exist():
    for script in ("longest_launch", "model_speed", "probes", "repeatability", "under_load", "window"):
        assert (ROOT / "benchmarks" / f"{script}.py").is_file()
    assert (ROOT / "examples" / "placement.py").is_file()
    assert importlib.util.find_spec("gematlas.engine.simulator.calibrate")


@pytest.mark.parametrize("old", MOVED_FILES)
def test_a_released_path_leads_to_the_file_that_is_read_today(old):
    with pytest.warns(DeprecationWarning, match="has moved"):
        assert current_place(ROOT / old).is_file()
    assert current_place(Path("calibration.json")) == Path("calibration.json")


def released_module(monkeypatch, file, name):
    monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
    exec((RELEASED / file).read_text("utf-8"), vars(module))
    return module


def test_a_released_workload_makes_its_case(monkeypatch):
    module = released_module(monkeypatch, "workload.txt", "saxpy")
    assert module.WORKLOAD.name == "saxpy"
    assert isinstance(module.WORKLOAD.recipe(module.Draws("saxpy")), module.Case)


def test_a_released_probe_stores_keys_of_its_own_and_a_released_view_draws_them(monkeypatch, tmp_path, qapp):
    from gematlas.app.cli import main
    from gematlas.app.views.names import VIEWS, ViewEntry
    from gematlas.engine.probes.catalogue import PROBES

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["gematlas", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            sys.exit(main())
        assert not ended.value.code

    file, picture = tmp_path / "twin.h5", tmp_path / "distance.svg"
    monkeypatch.setitem(PROBES, "distance", released_module(monkeypatch, "probe.txt", "distance").PROBE)
    run("probe", "distance", "--set", "distance.lines=64", "--device", "twin:h100", "-o", file)
    atlas = load(file)
    assert 5 < atlas.value("l2.distance") == atlas.value_or("l2.distance", None) < 100
    assert atlas.map("distance", "sm_latency").shape == (132,)

    released_module(monkeypatch, "view.txt", "gematlas.app.views.distance")
    monkeypatch.setitem(VIEWS, "distance", ViewEntry("distance", "Distance", "Each SM's latency to L2"))
    run("render", file, "--view", "distance:latency", "-o", picture)
    assert "by latency" in picture.read_text("utf-8")
