import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gematlas.atlas_data import load
from gematlas.atlas_data.accel_sim.check import check_text
from gematlas.atlas_data.accel_sim.export.calibration import PATHS, Calibration, shipped_calibration
from gematlas.atlas_data.accel_sim.export.config import accel_sim_1_files
from gematlas.atlas_data.formats import FORMATS, ExportError
from gematlas.atlas_data.model.finding import inconclusive, measured
from gematlas.atlas_data.store.atlas_files import bundled_names
from gematlas.atlas_data.util.units import KIB, LINE, MIB
from tests.atlas_data.accel_sim.export.cards import ATLASES, EIGHTY_SLICES
from tests.support.atlases import atlas_of


def config(atlas):
    files = FORMATS["accel-sim-1"].files(atlas)
    return files["gpgpusim.config"] + files["trace.config"]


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
    assert "simulated)" not in text


@pytest.mark.parametrize("name", [*ATLASES, *bundled_names()])
def test_an_export_passes_check_config(name):
    assert not check_text(config(ATLASES.get(name) or load(name))).errors


def test_the_options_that_ptx_mode_aborts_on_stand_apart():
    files = FORMATS["accel-sim-1"].files(ATLASES["80 slices"])

    assert {name.startswith("trace_") for name in options(files["gpgpusim.config"])} == {False}
    assert {name.startswith("trace_") for name in options(files["trace.config"])} == {True}


def test_findings_reach_their_options():
    text = accel_sim_1_files(ATLASES["80 slices"], Calibration())["gpgpusim.config"]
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
    assert found["gpgpu_clock_domains"] == "1980:7920:1980:2619"
    assert origin(text, "gpgpu_clock_domains").startswith("driver: ")


def test_the_calibration_corrects_latencies_and_clocks():
    findings = {"l1.latency": 40, "l1.latency.chained": 32, "l2.latency.near": 280, "dram.latency.near": 600}
    findings |= {"l2.slices": 50, "l2.bandwidth.read": 1600, "dram.bandwidth.read": 360}
    calibration = Calibration({"l1": [4], "l2": [3, 0, 10], "dram": [0, 0, 5]}, {"l2": 0.5, "dram": 0.9})

    text = accel_sim_1_files(atlas_of(findings, sm_clock_mhz=1000), calibration)["gpgpusim.config"]

    found = options(text)
    assert found["gpgpu_clock_domains"] == "1000:8000:2000:500"
    latencies = [int(found[name]) for name in ("gpgpu_l1_latency", "gpgpu_l2_rop_latency", "dram_latency")]
    assert latencies == [32 - 4, 280 - 32 - 3 - 10 / 2, 600 - 280 - 5 * 2]
    assert "calibrated: less 4 cycles" in origin(text, "gpgpu_l1_latency")


def test_the_shipped_calibration_covers_every_path():
    shipped = shipped_calibration()

    assert {path: len(counts) for path, counts in shipped.cycles.items()} == {
        path: len(domains) for path, domains in PATHS.items()
    }
    assert all(sum(counts) > 0 for counts in shipped.cycles.values())
    assert all(0.5 < shipped.efficiency[level] <= 1 for level in ("l2", "dram"))


def test_the_notes_list_stand_ins_limits_and_missing_parts():
    atlas = atlas_of({**EIGHTY_SLICES, "l1.latency": inconclusive("noisy")}, simulated=True)

    notes = FORMATS["accel-sim-1"].files(atlas)["NOTES.md"]

    assert "**SIMULATED" in notes
    assert "- `gpgpu_l1_latency`: 30 cycles (l1.latency is inconclusive)." in notes
    assert "- L2: l2.sets = 320" in notes
    assert "- `l1`: l1.index_bits is not probed." in notes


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
