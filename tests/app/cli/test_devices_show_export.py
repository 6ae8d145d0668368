import json

import pytest

from gematlas.atlas_data.model.finding import inconclusive, measured
from gematlas.atlas_data.store import atlas_files
from gematlas.engine.devices import opening
from gematlas.engine.devices.device import DeviceError
from tests.support.atlases import CARD, atlas_of
from tests.support.cli import gematlas

FINDINGS = {
    "l2.partition_mask": 0xB3000,
    "l1.latency": measured(31.0, "cycles", "Timed.", "samples", uncertainty=0.5),
    "l2.policy": inconclusive("no policy of the library fits"),
}


@pytest.fixture
def saved(tmp_path):
    def save(*findings, **card):
        atlas_files.save(atlas_of(*findings, **card), tmp_path / "card.h5")
        return tmp_path / "card.h5"

    return save


def row(text, key):
    (line,) = (line for line in text.splitlines() if line.startswith(f"{key} "))
    return " ".join(line.split()[1:])


def test_devices_lists_cards_and_then_twins(saved, monkeypatch):
    monkeypatch.setattr(atlas_files, "_BUNDLED", saved(name="Bundled card").parent)
    monkeypatch.setattr(opening, "cuda_cards", lambda: [CARD])
    monkeypatch.setattr(opening, "cuda_cautions", lambda index: ["Shared."])

    assert json.loads(gematlas("devices", "--json").out) == {
        "devices": [
            {"device": "cuda:0", "name": "Test card", "simulated": False, "cautions": ["Shared."]},
            {"device": "twin:card", "name": "Bundled card", "simulated": True, "cautions": []},
        ],
        "problem": "",
    }
    table = gematlas("devices").out
    assert row(table, "cuda:0") == "Test card 132 50 MiB 80 GiB"
    assert row(table, "cuda:0:") == "Shared."
    assert row(table, "twin:card").startswith("Bundled card (simulated)")


def test_devices_says_why_there_is_no_card(saved, monkeypatch):
    def no_driver():
        raise DeviceError("No driver. Install one.")

    monkeypatch.setattr(atlas_files, "_BUNDLED", saved().parent)
    monkeypatch.setattr(opening, "cuda_cards", no_driver)

    listing = json.loads(gematlas("devices", "--json").out)
    assert listing["problem"] == "No driver. Install one."
    assert [item["device"] for item in listing["devices"]] == ["twin:card"]
    outcome = gematlas("devices")
    assert outcome.status == 0
    assert "No driver. Install one." in outcome.out


def test_show_gives_each_finding_one_row(saved):
    text = gematlas("show", saved(FINDINGS)).out

    assert row(text, "card.l2_bytes") == "50 MiB driver"
    assert row(text, "l2.partition_mask") == "0xB3000 measured"
    assert row(text, "l1.latency") == "31 cycles measured ± 0.5 cycles"
    assert row(text, "l2.policy") == "– inconclusive no policy of the library fits"
    assert "simulated" not in text


def test_show_marks_a_twin_on_the_atlas_and_on_each_finding(saved):
    path = saved(FINDINGS, simulated=True)

    text, document = gematlas("show", path).out, json.loads(gematlas("show", path, "--json").out)

    assert text.startswith("Test card (simulated)\n")
    assert document["simulated"] is True
    assert document["findings"]["l2.partition_mask"]["value"] == 0xB3000
    for key, finding in document["findings"].items():
        assert finding["simulated"] is True
        assert "(simulated)" in row(text, key)


def test_show_prints_atlas_text_as_it_stands_but_for_control_characters(saved):
    words = "[bold]a[/red] :smile: \\[x]"
    findings = {"[i]key": words, "other": inconclusive(f"{words}\x1b[2J\nl2.ways 99")}

    text = gematlas("show", saved(findings, name=words)).out

    assert text.count(words) == 3
    assert row(text, "[i]key") == f"{words} measured"
    assert "\x1b" not in text
    assert "\nl2.ways" not in text


def test_export_replaces_a_file_only_with_force(saved, tmp_path):
    config = tmp_path / "out" / "gpgpusim.config"
    command = ("export", saved(FINDINGS), "--format", "accel-sim-1", "-o", config.parent)
    names = ("gpgpusim.config", "trace.config", "gematlas.params", "NOTES.md")
    done = gematlas(*command)
    assert (done.status, done.err) == (0, "")
    assert done.out.startswith("".join(f"Wrote {config.with_name(name)}\n" for name in names))
    config.write_text("edited by hand")

    refused = gematlas(*command)
    assert (refused.status, config.read_text()) == (1, "edited by hand")
    assert "--force" in refused.err

    assert gematlas(*command, "--force").status == 0
    assert "-gpgpu_l1_latency " in config.read_text()


def test_the_json_export_holds_what_show_prints(saved, tmp_path):
    path = saved(FINDINGS)

    gematlas("export", path, "--format", "json", "-o", tmp_path)

    assert (tmp_path / "atlas.json").read_text() == gematlas("show", path, "--json").out
