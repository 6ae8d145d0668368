import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gematlas.atlas_data.exporters import FORMATS, ExportError
from gematlas.atlas_data.finding import inconclusive, measured
from gematlas.atlas_data.units import KIB, LINE, MIB
from tests.atlas_data.exporters.cards import ATLASES, EIGHTY_SLICES
from tests.atlases import atlas_of


def config(atlas):
    return "".join(FORMATS["accel-sim-1"].files(atlas).values())


def options(text):
    """As the simulator reads them: comments cut off, and the rest split at white space."""
    words = " ".join(line.partition("#")[0] for line in text.split("\n")).split()
    names, values = words[::2], words[1::2]
    assert all(name.startswith("-") for name in names)
    assert len(set(names)) == len(names)
    return dict(zip((name[1:] for name in names), values, strict=True))


def origin(text, name):
    return re.search(rf"^-{name} .*?# (.*)", text, re.MULTILINE)[1]


def limits(text):
    return "\n".join(re.findall(r"Cannot be expressed: (.*)", text.replace("\n#   ", " ")))


def geometry(cache):
    sets, line, ways = map(int, cache.split(",")[0].split(":")[1:])
    return sets, line, ways


@pytest.mark.parametrize("name", ATLASES)
def test_every_option_names_its_origin(name):
    text = config(ATLASES[name])
    settings_lines = [line for line in text.splitlines() if line and not line.startswith("#")]

    assert len(settings_lines) == len(options(text)) > 50
    for line in settings_lines:
        assert re.fullmatch(r"-\S+ \S+ +# (measured|driver|assumed): \S.*", line)
    assert "Latencies are not calibrated against the simulator" in text
    assert "simulated)" not in text


def test_the_options_that_ptx_mode_aborts_on_stand_apart():
    files = FORMATS["accel-sim-1"].files(ATLASES["80 slices"])

    assert {name.startswith("trace_") for name in options(files["gpgpusim.config"])} == {False}
    assert {name.startswith("trace_") for name in options(files["trace.config"])} == {True}


def test_findings_reach_their_options():
    text = config(ATLASES["80 slices"])
    found = options(text)

    expected = {
        "gpgpu_n_clusters": "132",
        "gpgpu_n_mem": "40",
        "gpgpu_unified_l1d_size": "256",
        "gpgpu_l1_banks": "4",
        "gpgpu_smem_latency": "23",
        "gpgpu_l1_latency": "31",
        "gpgpu_l2_rop_latency": str(260 - 31),
        "dram_latency": str(660 - 260),
    }
    for name, value in expected.items():
        assert found[name] == value
        assert origin(text, name).startswith("measured: ")
    assert geometry(found["gpgpu_const_cache:l1"]) == (8, 64, 4)
    assert found["gpgpu_clock_domains"] == "1980:1980:1980:2619"
    assert origin(text, "gpgpu_clock_domains").startswith("driver: ")


def test_a_chained_latency_is_preferred_but_differences_compare_like_with_like():
    found = options(config(atlas_of({"l1.latency": 40, "l1.latency.chained": 32, "l2.latency.near": 280})))

    assert (found["gpgpu_l1_latency"], found["gpgpu_l2_rop_latency"]) == ("32", "240")


def test_what_the_dialect_lacks_is_named_and_its_stand_in_is_not_called_measured():
    text = config(ATLASES["94 slices"])

    for finding in ("94 slices", "l2.sets = 320", "l2.partitions = 2", "l2.fill_bytes = 64", "tree-PLRU"):
        assert finding in limits(text)
    assert geometry(options(text)["gpgpu_cache:dl2"]) == (256, LINE, 20)
    assert origin(text, "gpgpu_cache:dl2").startswith("assumed: 256 sets of 20 ways")


def test_what_the_dialect_has_is_taken_as_it_is():
    text = config(atlas_of({"l2.sets": 512, "l2.ways": 16, "l2.policy": "FIFO", "l2.partitions": 1}))

    assert options(text)["gpgpu_cache:dl2"].startswith("S:512:128:16,F:")
    assert origin(text, "gpgpu_cache:dl2").startswith(
        "measured: l2.sets = 512, l2.ways = 16, l2.policy = FIFO"
    )
    assert limits(text) == ""


def test_without_findings_no_option_is_called_measured():
    text = config(atlas_of({"l2.slices": inconclusive("too noisy")}))

    assert "measured:" not in text
    assert "l2.slices is inconclusive" in origin(text, "gpgpu_n_mem")
    assert "l1.latency is not probed" in origin(text, "gpgpu_l1_latency")
    sets, line, ways = geometry(options(text)["gpgpu_cache:dl2"])
    assert 2 * int(options(text)["gpgpu_n_mem"]) * sets * line * ways == 50 * MIB


def test_a_twins_export_is_marked_on_every_line_that_cites_it():
    text = config(atlas_of(EIGHTY_SLICES, simulated=True))

    assert text.startswith("# Test card (simulated)")
    assert text.count("# SIMULATED") == 2
    assert "measured (simulated): l2.slices = 80" in text
    assert not re.search("(measured|driver):", text)


@pytest.mark.parametrize("separator", ["\n", "\r", "\r\n", "\x0b", "\x85", "\u2028", "\x00", "\x1b"])
def test_atlas_text_stays_inside_comments(separator):
    words = f"two{separator}-gpgpu_max_cycle 1{separator}" * 10
    findings = {**EIGHTY_SLICES, "l2.policy": words, "l2.ways": measured(16, words, words, "samples")}

    text = config(atlas_of(findings | {"l1.latency": measured(31, words, "", "")}, name=words))

    assert options(text) == options(config(ATLASES["80 slices"]))
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("value", [0, -4, 2.5, True, "80", [40, 40]])
def test_a_count_that_makes_no_sense_is_refused(value):
    with pytest.raises(ExportError, match=r"l2\.slices is"):
        config(atlas_of({"l2.slices": value}))


@settings(max_examples=60, deadline=None)
@given(
    slices=st.integers(1, 200),
    l2=st.tuples(st.integers(1, 1100), st.integers(1, 32)),
    l1=st.tuples(st.integers(1, 8), st.integers(1, 256), st.integers(1, 8)),
    shared_kib=st.integers(16, 300),
    latencies=st.lists(st.floats(0.1, 900), min_size=3, max_size=3),
)
def test_no_geometry_gives_values_known_to_break_the_simulator(slices, l2, l1, shared_kib, latencies):
    keys = ("l2.sets", "l2.ways", "l1.slices", "l1.sets", "l1.ways")
    keys += ("l1.latency", "l2.latency.near", "dram.latency.near")
    findings = {"l2.slices": slices, **dict(zip(keys, (*l2, *l1, *latencies), strict=True))}

    found = options(config(atlas_of(findings, shared_bytes_per_sm=shared_kib * KIB)))

    assert int(found["gpgpu_n_mem"]) * int(found["gpgpu_n_sub_partition_per_mchannel"]) == slices
    assert found["gpgpu_memory_partition_indexing"] == ("2" if slices in (16, 32, 64) else "4")
    sets, _, ways = geometry(found["gpgpu_cache:dl2"])
    assert sets.bit_count() == 1
    assert abs(sets * ways - l2[0] * l2[1]) <= sets / 2
    sets, line, ways = geometry(found["gpgpu_cache:dl1"])
    unified = int(found["gpgpu_unified_l1d_size"]) * KIB
    assert sets * line * ways == unified
    assert unified - int(found["gpgpu_shmem_option"].split(",")[-1]) * KIB >= sets * line
    assert min(int(found[name]) for name in ("gpgpu_l1_latency", "gpgpu_l2_rop_latency", "dram_latency")) > 1
