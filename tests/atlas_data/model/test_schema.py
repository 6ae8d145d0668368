"""Every finding and map is declared once, and everything else refers to that declaration."""

import ast
import pickle
from functools import cache
from pathlib import Path

import pytest

from docs.generate_from_schema import current_pages
from gematlas.atlas_data import AtlasError, load
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import STUDIES, Atlas
from gematlas.atlas_data.model.glossary import GLOSSARY, define

ROOT = Path(__file__).parents[3]
# The plug-in's parameter file has names of its own, two of which equal a finding's key.
MAY_SPELL_KEYS = ("atlas_data/model/schema/", "atlas_data/accel_sim/export/plugin/sm_parts.py")
bundled = cache(load)


def test_no_source_spells_out_a_key():
    sources = [file for layer in ("app", "engine", "atlas_data") for file in (ROOT / layer).rglob("*.py")]
    spelled = [
        f"{name}:{node.lineno}: {node.value}"
        for file in sources
        if not (name := file.relative_to(ROOT).as_posix()).startswith(MAY_SPELL_KEYS)
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Constant) and node.value in schema.KEYS
    ]
    assert sources and spelled == []


@pytest.mark.parametrize("page", current_pages(), ids=lambda page: page.name)
def test_the_generated_pages_are_current(page):
    assert page.read_text("utf-8") == current_pages()[page], "Run: python docs/generate_from_schema.py"


@pytest.mark.parametrize("card", ["h100", "h200"])
def test_the_schema_describes_all_that_a_real_card_gave(card):
    for probe, record in bundled(card).records.items():
        for name, finding in record.findings.items():
            key = schema.key_named(name)
            assert key.probe == probe, name
            assert not finding.conclusive or finding.unit == key.unit, name
        for name, array in record.maps.items():
            if probe not in STUDIES:
                key = schema.MAPS[probe, name]
                assert (key.axes, key.unit) == (array.axes, array.unit), name


def test_a_mistyped_key_fails_and_an_absent_finding_does_not():
    atlas = Atlas(bundled("h100").card)
    for read in (atlas.value, atlas.knows, lambda key: atlas.value_or(key, "lru")):
        with pytest.raises(schema.UnknownKeyError, match=r"Did you mean l2\.policy"):
            read("l2.polcy")
    with pytest.raises(schema.UnknownKeyError):
        schema.L2_OUTLIVES("prefetch")
    assert atlas.value_or(schema.L2_POLICY, "fifo") == "fifo"
    with pytest.raises(AtlasError, match="the `replacement` probe has not been run"):
        atlas.value(schema.L2_POLICY)


def test_the_keys_of_an_extension_may_be_absent():
    schema.allow_extension_keys(["mine.depth"])
    assert not bundled("h100").knows("mine.depth") and bundled("h100").value_or("mine.depth.max", 3) == 3


def test_one_type_serves_all_five_caches():
    caches = bundled("h100").caches
    assert [cache.ways for cache in caches.values()] == [4, 16, 4, 4, 8]
    for one in caches.values():
        assert one.replay([0, 1, 0]).tolist() == [False, False, True]
        assert one.bytes <= one.slices * one.sets * one.ways * one.line_bytes


def test_keys_survive_being_sent_to_another_process():
    for key in (schema.L2_WAYS, schema.TLB_REACH(2), schema.SM_GPC):
        assert pickle.loads(pickle.dumps(key)).label == key.label


def test_titles_tell_findings_apart():
    labels = [key.label for key in schema.KEYS.values()]
    assert len(set(labels)) == len(labels)


def test_the_glossary_is_in_order_and_ignores_case():
    names = [term.name.lower() for term in GLOSSARY]
    assert names == sorted(names) and define("fbp").startswith("Frame buffer partition")
