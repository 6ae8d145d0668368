import re

import pytest

from gematlas.atlas_data.accel_sim.check import Dialect, check_files, check_text
from gematlas.atlas_data.accel_sim.check.catalogue import OPTIONS
from gematlas.atlas_data.accel_sim.check.spelling import likely_meant
from gematlas.atlas_data.accel_sim.check.versions import RENAMED
from gematlas.atlas_data.accel_sim.export.overlay import lay_over
from gematlas.atlas_data.formats import FORMATS, ExportError, write_files
from tests.atlas_data.accel_sim.check.tiny import TINY
from tests.atlas_data.accel_sim.export.cards import ATLASES

FORK = "-my_prefetcher_depth 4\n-gpgpu_num_ray_units 2\n"
WIDE_HASH = "-gpgpu_cache:dl2 S:128:128:16,L:B:m:L:P,A:256:8,32:0,32\n"
VERSION_3 = """\
-gpgpu_n_clusters 4
-gpgpu_shader_core_pipeline 1536:32
-gpgpu_shader_registers 32768
-gpgpu_pipeline_widths 3,1,2,3,1,2,4
-gpgpu_num_sp_units 3
-gpgpu_cache:dl1 32:128:4,L:L:m:N:H,A:32:8,8
-gpgpu_cache:dl2 64:128:8,L:B:m:W,A:32:4,4:0,32
-gpgpu_cache:il1 4:128:4,L:R:f:N:L,A:2:32,4
-gpgpu_tex_cache:l1 4:128:24,L:R:m:N:L,F:128:4,128:2
-gpgpu_const_cache:l1 64:64:2,L:R:f:N:L,A:2:32,4
-gpgpu_cache:dl2_texture_only 0
-gpgpu_frfcfs_dram_sched_queue_size 16
-network_mode 2
-rop_latency 120
-gpuwattch_xml_file power.xml
"""
VERSION_4_0 = re.sub(
    "-gpgpu_(l2_)?(rop_latency|l1_latency|sub_core_model|enable_spec)", r"-\2", TINY
).replace("-gpgpu_adaptive_cache", "-adpative_volta_cache")
EXPORT = FORMATS["accel-sim-1"].files(ATLASES["80 slices"])


def after_an_export(folder, text):
    """Returns the paths of an export's config, and of a file with more lines to read after it."""
    write_files(EXPORT, folder)
    (folder / "more.config").write_text(text)
    return [folder / "gpgpusim.config", folder / "more.config"]


def problems_after_an_export(folder, text):
    return check_files(after_an_export(folder, text)).problems


def laid_over(folder, text):
    (folder / "base.config").write_text(text)
    return lay_over(EXPORT, Dialect.ONE, [folder / "base.config"])


def test_a_forks_options_give_one_warning_that_names_them(tmp_path):
    (problem,) = problems_after_an_export(tmp_path, FORK)

    assert (problem.severity, problem.rule, problem.line) == ("warning", "fork", 1)
    assert "`-my_prefetcher_depth`, `-gpgpu_num_ray_units`" in problem.message
    assert "Is it" not in problem.message


def test_a_hundred_options_of_a_fork_give_one_short_warning():
    report = check_text(TINY + "".join(f"-remodelled_stage_{n} {n}\n" for n in range(100)))

    (problem,) = report.problems
    assert "and 92 more" in problem.message
    assert len(report.fork_options) == 100


def test_a_limit_of_the_stock_simulator_is_an_error_there_and_a_warning_in_a_fork(tmp_path):
    (stock,) = problems_after_an_export(tmp_path / "stock", WIDE_HASH)
    in_fork, _ = problems_after_an_export(tmp_path / "fork", WIDE_HASH + FORK)

    assert (stock.severity, stock.rule) == ("error", "set-index")
    assert (in_fork.severity, in_fork.rule) == ("warning", "set-index")
    assert "Stock 1.x would abort" in in_fork.message


@pytest.mark.parametrize(
    "fault",
    [
        "-gpgpu_n_mem 0",
        "-dram_latency 0100",
        "-gpgpu_cache:dl2 none -gpgpu_perfect_inst_const_cache 1",
        "-my_option 1 2",
        "-my_option=1",
    ],
)
def test_a_true_fault_stays_an_error_in_a_fork(fault):
    assert [error.line for error in check_text(f"{TINY}{fault}\n{FORK}").errors] == [TINY.count("\n") + 1]


def test_a_choice_that_a_fork_may_have_added_is_a_warning():
    assert check_text(f"{TINY}-gpgpu_dram_scheduler 2\n").errors
    assert not check_text(f"{TINY}-gpgpu_dram_scheduler 2\n{FORK}").errors


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("dram_latncy", "dram_latency"),
        ("gpgpu_n_mme", "gpgpu_n_mem"),
        ("gpgpu_num_clusters", "gpgpu_n_clusters"),
        ("gpgpu-n-clusters", "gpgpu_n_clusters"),
        ("gpgu_shedular", None),
        ("gpgpu_shedular", "gpgpu_scheduler"),
        ("gpgpu_dram_latency", "dram_latency"),
        ("gpgpu_l2_latency", "gpgpu_l2_rop_latency"),
        ("ptx_opcode_latency_tensor", "ptx_opcode_latency_tesnor"),
        ("gpgpu_num_ray_units", None),
        ("gpgpu_num_rt_units", None),
        ("gpgpu_cache:il0", None),
        ("tlb_latency", None),
    ],
)
def test_a_name_is_suggested_only_if_it_is_likely(typed, meant):
    assert likely_meant(typed) == meant


def test_a_typo_is_an_error_in_a_stock_config_and_a_warning_in_a_forks():
    (error,) = check_text(f"{TINY}-dram_latncy 50").problems
    _, warning = check_text(f"{TINY}-dram_latncy 50\n{FORK}").problems

    assert (error.severity, warning.severity) == ("error", "warning")
    assert "Is it -dram_latency?" in error.message
    assert "-dram_latency" in warning.message


def test_every_old_name_is_translated_to_an_option_of_today():
    assert set(RENAMED.values()) <= set(OPTIONS[Dialect.ONE])
    assert not set(RENAMED) & set(OPTIONS[Dialect.ONE])


def test_an_old_name_among_new_ones_is_an_error_that_gives_the_new_name(tmp_path):
    (problem,) = problems_after_an_export(tmp_path, "-rop_latency 150\n")

    assert problem.severity == "error"
    assert "Write -gpgpu_l2_rop_latency" in problem.message


def test_a_3x_cache_among_new_ones_is_an_error_that_gives_the_new_form(tmp_path):
    problem, *_ = problems_after_an_export(tmp_path, "-gpgpu_cache:dl2 128:128:8,L:B:m:W,A:64:4,8:0,32\n")

    assert problem.severity == "error"
    assert (
        "is the 3.x form of a cache. The 4.x form is `N:128:128:8,L:B:m:W:L,A:64:4,8:0,32`" in problem.message
    )


@pytest.mark.parametrize(("text", "version"), [(VERSION_3, "3.x"), (VERSION_4_0, "4.0")], ids=["3.x", "4.0"])
def test_an_older_version_is_named_once_and_checked_as_translated(text, version):
    report = check_text(text)

    (warning,) = [problem for problem in report.problems if problem.rule == "older-version"]
    assert report.errors == []
    assert (warning.severity, report.older_version) == ("warning", version)
    assert "-rop_latency is -gpgpu_l2_rop_latency" in warning.message
    assert [error.rule for error in check_text(f"{text}-smem_latency 1\n").errors] == ["range"]


def test_an_export_keeps_and_lists_a_forks_options_even_those_that_sound_like_ours(tmp_path):
    own = {"my_prefetcher_depth": "4", "dram_cache_policy": "lru", "tlb_offset": "-1", "tlb_sizes": '"16 32"'}
    overlay = laid_over(tmp_path, TINY + "".join(f"-{name} {value}\n" for name, value in own.items()))

    for name, value in own.items():
        assert re.search(
            rf"(?m)^-{name} {value} +# base: base.config line \d+$", overlay.files["gpgpusim.config"]
        )
        assert f"`-{name} " in overlay.files["NOTES.md"].partition("## The fork's own options")[2]
        assert f"`-{name}`" in overlay.remarks[0]


def test_a_forks_options_for_traces_stay_in_trace_config(tmp_path):
    (tmp_path / "gpgpusim.config").write_text(TINY)
    (tmp_path / "trace.config").write_text("-branch_unit_latency 3\n")

    files = lay_over(EXPORT, Dialect.ONE, [tmp_path]).files

    assert "\n-branch_unit_latency 3 " in files["trace.config"]
    assert "\n-branch_unit_latency" not in files["gpgpusim.config"]


def test_an_export_drops_an_old_name_that_it_replaces(tmp_path):
    files = lay_over(EXPORT, Dialect.ONE, after_an_export(tmp_path, "-rop_latency 150\n")).files

    assert re.findall(r"(?m)^-\S*rop_latency", files["gpgpusim.config"]) == ["-gpgpu_l2_rop_latency"]
    assert "`-rop_latency`" in files["NOTES.md"].partition("## Dropped")[2]


@pytest.mark.parametrize(
    ("text", "line"),
    [(VERSION_3, "-gpgpu_pipeline_widths 3,3,3,1,2,3,3,3,1,2,4 "), (VERSION_4_0, "-gpgpu_sub_core_model 1 ")],
    ids=["3.x", "4.0"],
)
def test_an_export_over_an_older_version_is_a_stock_config(text, line, tmp_path):
    overlay = laid_over(tmp_path, text)
    write_files(overlay.files, tmp_path / "out")
    report = check_files([tmp_path / "out"])

    assert f"\n{line}" in overlay.files["gpgpusim.config"]
    assert (report.errors, report.older_version, report.fork_options) == ([], "", ())
    assert "translated to 4.2" in overlay.remarks[0]


def test_a_true_fault_in_a_forks_core_is_still_refused(tmp_path):
    with pytest.raises(ExportError, match="gpgpu_num_sp_units must be at least 1"):
        laid_over(tmp_path, f"{TINY}{FORK}-gpgpu_num_sp_units 0\n")


@pytest.mark.parametrize(("options", "enabled"), [("", "0"), (FORK, "1")], ids=["stock", "fork"])
def test_an_old_power_model_is_turned_off_unless_a_fork_may_still_have_it(options, enabled, tmp_path):
    overlay = laid_over(tmp_path, f"{VERSION_3}-power_simulation_enabled 1\n{options}")

    assert f"\n-power_simulation_enabled {enabled} " in overlay.files["gpgpusim.config"]
    assert any("power simulation is turned off" in remark for remark in overlay.remarks) == (enabled == "0")
