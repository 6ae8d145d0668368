import re
from functools import cache

import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.accel_sim.check import Dialect, check_files
from gematlas.atlas_data.accel_sim.check.catalogue import OPTIONS
from gematlas.atlas_data.accel_sim.check.reading import read_files
from gematlas.atlas_data.accel_sim.export.overlay import lay_over
from gematlas.atlas_data.formats import FORMATS, ExportError, write_files
from gematlas.atlas_data.store.atlas_files import bundled_names
from gematlas.engine.devices.twin import Twin
from gematlas.engine.run.runner import run_probes
from tests.atlas_data.accel_sim.check.tiny import TINY
from tests.atlas_data.accel_sim.export.cards import ATLASES, EIGHTY_SLICES
from tests.support.atlases import atlas_of
from tests.support.planted import a800_like, planted, random_geometry, rtx4090_like
from tests.support.planted_policies import plain_atlas

PLANTED = {
    "planted": planted,
    "a800": a800_like,
    "rtx4090": rtx4090_like,
    "random": lambda: random_geometry(5),
}


@cache
def atlas_named(name):
    if name in PLANTED:
        return run_probes(Twin(PLANTED[name]()), ["latency", "bandwidth"])
    return plain_atlas() if name == "planted to the sets" else ATLASES.get(name) or load(name)


def options(files):
    return dict(re.findall(r"(?m)^-(\S+) (.*?) +#", files["gpgpusim.config"] + files["trace.config"]))


def second(findings, **card):
    return FORMATS["accel-sim-2"].files(atlas_of(findings, **card))


def over(folder, text, dialect=Dialect.ONE, atlas=ATLASES["80 slices"]):
    base = folder / "theirs" / "gpgpusim.config"
    base.parent.mkdir(exist_ok=True)
    base.write_bytes(text if isinstance(text, bytes) else text.encode())
    return lay_over(FORMATS[dialect].files(atlas), dialect, [base]).files


@pytest.mark.parametrize("dialect", Dialect)
@pytest.mark.parametrize("name", [*ATLASES, *bundled_names(), *PLANTED, "planted to the sets"])
def test_every_export_passes_the_check_alone_and_over_a_base(name, dialect, tmp_path):
    atlas = atlas_named(name)
    for files in (FORMATS[dialect].files(atlas), over(tmp_path, TINY, dialect, atlas)):
        write_files(files, tmp_path, overwrite=True)
        report = check_files([tmp_path], None, atlas)

        assert report.dialect is dialect
        assert [str(problem) for problem in report.problems if problem.severity != "note"] == []
        for line in re.findall(r"(?m)^-.*", files["gpgpusim.config"] + files["trace.config"]):
            assert re.fullmatch(r"-\S+ .+? # (measured|driver|assumed|base)( \(simulated\))?: \S.*", line)


def test_2_0_has_the_partitions_and_says_in_every_file_that_it_was_not_run():
    files, first = second(EIGHTY_SLICES), options(FORMATS["accel-sim-1"].files(atlas_of(EIGHTY_SLICES)))
    found = options(files)

    assert set(files) == {"gpgpusim.config", "trace.config", "NOTES.md"}
    assert all("NOT TESTED BY RUNNING" in text for text in files.values())
    assert (found["gpgpu_n_chiplet_partition"], found["gpgpu_memory_partition_indexing"]) == ("2", "6")
    assert found["inter_chiplet_queue_latency"] == str((450 - 240) // 2)
    # The way to the other partition is no longer averaged into DRAM's latency.
    assert int(first["dram_latency"]) - int(found["dram_latency"]) == (780 - 540) // 2
    assert found["specialized_unit_5"].endswith("GMMA")
    assert "l2.partition_mask = 0xB3000" in files["NOTES.md"]
    assert "no partitions" not in files["NOTES.md"]
    assert "random" not in files["NOTES.md"]
    assert all("in 1.x" in clause for clause in re.findall(r"calibrated: [^;\n]*", files["gpgpusim.config"]))


def test_a_slice_count_near_one_that_2_0_hashes_is_rounded_and_keeps_its_bandwidth():
    findings = EIGHTY_SLICES | {"l2.bandwidth.read": 8000.0, "dram.bandwidth.read": 4500.0}
    files, exact = (second(findings | {"l2.slices": slices}) for slices in (94, 96))

    assert re.search(r"-gpgpu_n_mem 48 +# assumed: 96 slices.*l2.slices = 94", files["gpgpusim.config"])
    assert "96 stand in" in files["NOTES.md"]
    assert "47 equal" not in files["NOTES.md"]
    clocks = [[int(mhz) for mhz in options(f)["gpgpu_clock_domains"].split(":")[2:]] for f in (files, exact)]
    assert clocks[0] == pytest.approx(clocks[1], abs=1)


def test_a_slice_count_far_from_any_is_kept_at_the_cost_of_the_partitions():
    files = second(EIGHTY_SLICES | {"l2.slices": 40})

    assert (options(files)["gpgpu_n_mem"], options(files)["gpgpu_n_chiplet_partition"]) == ("20", "1")
    assert "The slice count is kept instead" in files["NOTES.md"]


def test_a_twins_2_0_export_is_marked_in_every_file():
    assert all("SIMULATED" in text for text in second(EIGHTY_SLICES, simulated=True).values())


@pytest.mark.parametrize("dialect", Dialect)
def test_their_core_stays_and_our_hierarchy_replaces_theirs(dialect, tmp_path):
    theirs = f"{TINY}-gpgpu_simple_dram_model 1\n-gpgpu_flush_l1_cache 0\n-gpgpu_scheduler lrr\n"
    ours, files = options(FORMATS[dialect].files(ATLASES["80 slices"])), over(tmp_path, theirs, dialect)
    found = options(files)

    kept = {"gpgpu_num_sched_per_core": "2", "gpgpu_scheduler": "lrr", "gpgpu_flush_l1_cache": "0"}
    assert kept.items() <= found.items()
    for name in (
        "gpgpu_n_clusters",
        "gpgpu_clock_domains",
        "gpgpu_cache:dl2",
        "gpgpu_shmem_size",
        "dram_latency",
    ):
        assert found[name] == ours[name]
    # What they left to the simulator's default stays so, and what would undo our hierarchy goes.
    assert not {"gpgpu_reg_file_port_throughput", "gpgpu_simple_dram_model"} & set(found)
    assert re.search(
        r"-gpgpu_num_sched_per_core 2 +# base: gpgpusim.config line 11\n", files["gpgpusim.config"]
    )
    assert "- `-gpgpu_n_mem`: `2` became `40`" in files["NOTES.md"]
    assert "- `-gpgpu_simple_dram_model 1`" in files["NOTES.md"]


@pytest.mark.parametrize("dialect", Dialect)
def test_an_export_over_itself_changes_no_value(dialect, tmp_path):
    files = FORMATS[dialect].files(ATLASES["80 slices"])
    write_files(files, tmp_path)

    assert options(lay_over(files, dialect, [tmp_path / "gpgpusim.config"]).files) == options(files)


def test_every_option_of_a_base_is_kept_replaced_or_listed_as_dropped(tmp_path):
    given = {name: known.default for name, known in OPTIONS[Dialect.TWO].items() if known.default}
    files = over(tmp_path, "".join(f"-{name} {value}\n" for name, value in given.items()) + TINY, Dialect.TWO)

    dropped = set(re.findall(r"`-([^\s`]+)", files["NOTES.md"].partition("## Dropped")[2].partition("##")[0]))
    assert set(given) - set(options(files)) == dropped
    assert not [
        name for name in dropped if re.search("opcode|power|accelwattch|sched_per|ptx|collector", name)
    ]


def test_their_trace_options_are_kept_apart_and_missing_ones_follow_their_pipelines(tmp_path):
    own = over(tmp_path, f"{TINY}-trace_opcode_latency_initiation_sp 3,2\n")
    derived = options(
        over(tmp_path, re.sub("-specialized.*", "", TINY) + "-ptx_opcode_latency_dp 9,9,9,9,200")
    )

    assert "trace_opcode" not in own["gpgpusim.config"]
    assert options(own)["trace_opcode_latency_initiation_sp"] == "3,2"
    assert derived["trace_opcode_latency_initiation_dp"] == "9,8"
    assert derived["specialized_unit_4"] == "1,2,4,2,2,UDP"


def test_faults_of_the_saved_file_and_of_their_hierarchy_are_left_behind(tmp_path):
    spoilt = f'{TINY}-gpgpu_memory_partition_indexing 2\n-dram_latency XXX\n-ptx_line_stats_filename "a b"\n'
    write_files(over(tmp_path, spoilt.replace("\n", "\r\n").encode("utf-16")), tmp_path)

    assert check_files([tmp_path]).problems == []
    assert read_files([tmp_path], None).text("ptx_line_stats_filename") == "a b"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"-gpgpu_num_sched_pre_core 4\n{TINY}", r"gpgpusim.config:1: .*no option"),
        (f"{TINY}-gpgpu_num_sp_units 1\n", "each scheduler needs its own unit"),
        (f"{TINY}-gpgpu_opndcoll_model 1\n", "option of 2.0"),
        (f"{TINY}-gpgpu_n_clusters 200\n-gpgpu_warp_issue_shader 150\n", "does not run with this memory"),
        ("-trace_opcode_latency_initiation_sp 4,2\n", "has no core model"),
    ],
    ids=["misspelled", "hangs", "other dialect", "more SMs", "fragment"],
)
def test_a_base_whose_core_cannot_be_kept_is_refused(text, message, tmp_path):
    with pytest.raises(ExportError, match=message):
        over(tmp_path, text)
