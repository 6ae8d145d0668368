from dataclasses import replace

import pytest

from gematlas.atlas_data import Atlas, AtlasError, load
from gematlas.atlas_data.store import atlas_files
from gematlas.engine.devices.twin import Twin
from gematlas.engine.measure.probe import ParameterError
from gematlas.engine.probes.catalogue import PROBES, providers
from gematlas.engine.run.events import Event, Kind
from gematlas.engine.run.runner import plan, run_probes
from tests.support.planted import planted


def test_every_need_is_found_by_an_earlier_probe():
    earlier = set()
    for probe in PROBES.values():
        for key in probe.needs:
            assert len(providers([key]) & earlier) == 1, (probe.name, key)
        earlier.add(probe.name)


def test_a_plan_brings_what_is_needed_and_no_more():
    empty = Atlas(planted().card)
    assert [probe.name for probe in plan(["Latency"], empty)] == ["topology", "slices", "latency"]
    assert [probe.name for probe in plan([], empty)] == list(PROBES)


def test_a_later_probe_adds_to_the_atlas_of_the_same_card(tmp_path):
    path = tmp_path / "a.h5"
    first = run_probes(Twin(planted()), ["slices"], path)
    run_probes(
        Twin(planted(shuffled_pages=True), seed=1),
        ["latency"],
        path,
        seed=7,
        settings={"latency": {"lines": 20}},
    )
    atlas = load(path)
    assert atlas.records["slices"].run == first.records["slices"].run
    assert atlas.knows("l2.slices", "l2.latency.far")
    assert (atlas.records["latency"].conditions["seed"], atlas.records["latency"].parameters["lines"]) == (
        7,
        20,
    )


def test_the_atlas_of_another_card_is_left_alone(tmp_path):
    path = tmp_path / "a.h5"
    run_probes(Twin(planted(seed=1)), ["topology"], path)
    before = path.read_bytes()
    with pytest.raises(AtlasError, match="another card"):
        run_probes(Twin(planted(seed=2)), ["topology"], path)
    assert path.read_bytes() == before


def test_results_built_on_a_replaced_run_are_withheld_until_they_run_again(tmp_path):
    path = tmp_path / "a.h5"
    atlas = run_probes(Twin(planted()), ["latency"], path)
    atlas = atlas_files.add_record(path, replace(atlas.records["slices"], run="another"), atlas.card)
    assert "run `latency` again" in atlas.findings["l1.latency"].reason
    assert atlas.records["latency"].evidence
    assert run_probes(Twin(planted()), ["latency"], path).knows("l1.latency")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"slices": {"repeats": 0}}, "from 4 to 256"),
        ({"slices": {"x": 1}}, "no parameter x"),
        ({"x": {}}, "no probe x"),
    ],
)
def test_bad_settings_are_refused_before_anything_runs(tmp_path, settings, message):
    with pytest.raises(ParameterError, match=message):
        run_probes(Twin(planted()), ["slices"], tmp_path / "a.h5", settings=settings)
    assert not list(tmp_path.iterdir())


def test_events_survive_json_and_noise_is_not_an_event():
    events = []
    run_probes(Twin(planted()), ["topology"], report=events.append)
    assert [Event.from_json(event.to_json()) for event in events] == events
    assert [events[0].kind, events[-1].kind] == [Kind.PLANNED, Kind.FINISHED]
    for line in ("warning", "[]", '{"kind": "x"}'):
        with pytest.raises(ValueError):
            Event.from_json(line)
