"""`gematlas export TRACE --format accel-sim-trace`."""

import pytest

from tests.support.cli import gematlas
from tests.support.made_up_sass import copy_kernel, save


@pytest.fixture
def trace(tmp_path):
    kernels = copy_kernel("Gather"), copy_kernel("napper", "NANOSLEEP 0x10"), copy_kernel("new", "UTCHMMA R4")
    return save(tmp_path / "trace.h5", *kernels)


def export(source, folder, *more):
    return gematlas("export", source, "--format", "accel-sim-trace", "-o", folder, *more)


def test_it_says_what_is_approximate_what_was_refused_and_how_to_run_the_rest(trace, tmp_path):
    status, out, err = export(trace, tmp_path / "my traces")

    assert status == 0
    assert (tmp_path / "my traces/kernelslist.g").read_text() == "kernel-1.traceg.xz\nkernel-2.traceg.xz\n"
    assert "kernel-2: Its sleeps take no time." in out
    assert f"cd '{tmp_path / 'my traces'}'" in out and "-trace ../kernelslist.g" in out
    assert "gematlas build-plugin ." in out and "LD_PRELOAD=./gematlas-plugin.so" in out
    assert "UTCHMMA" in err


def test_kernels_are_picked_by_name(trace, tmp_path):
    assert export(trace, tmp_path / "out", "--kernel", "gath", "--uncompressed").status == 0
    assert "-kernel name = Gather" in (tmp_path / "out/kernel-1.traceg").read_text()
    assert (tmp_path / "out/kernelslist.g").read_text() == "kernel-1.traceg\n"
    assert "The first are: Gather, napper" in export(trace, tmp_path / "other", "--kernel", "scatter").err


def test_files_are_replaced_only_with_consent(trace, tmp_path):
    (tmp_path / "NOTES.md").write_text("mine")
    assert "--force" in export(trace, tmp_path).err
    assert (tmp_path / "NOTES.md").read_text() == "mine"
    assert export(trace, tmp_path, "--force").status == 0


@pytest.mark.parametrize(("source", "cause"), [("embedding", "--instructions"), ("h100", "no trace file")])
def test_a_source_without_instructions_is_refused(source, cause, tmp_path):
    status, _, err = export(source, tmp_path / "out")
    assert status and cause in err
    assert not (tmp_path / "out").exists()


def test_a_trace_is_not_exported_as_an_atlas(trace, tmp_path):
    status, _, err = gematlas("export", trace, "--format", "accel-sim-1", "-o", tmp_path / "out")
    assert status and "accel-sim-trace" in err


def test_an_atlas_has_no_kernels_to_pick(tmp_path):
    status, _, err = gematlas("export", "h100", "--format", "json", "-o", tmp_path / "out", "--kernel", "a")
    assert status and "--kernel and --uncompressed are only for" in err
