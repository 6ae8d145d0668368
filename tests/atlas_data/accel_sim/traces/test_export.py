"""The folder of an export, and the manual's table of lowerings."""

import lzma
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gematlas.atlas_data.accel_sim.traces import opcodes
from gematlas.atlas_data.accel_sim.traces.export import write_traces
from gematlas.atlas_data.accel_sim.traces.header import header
from gematlas.atlas_data.accel_sim.traces.report import RefusedKernelError
from gematlas.atlas_data.formats import ExportError
from gematlas.atlas_data.traces import open_trace
from gematlas.atlas_data.traces.kernel import Access
from tests.support.made_up_sass import BASE, assemble, copy_kernel, read_warps

MANUAL = Path(__file__).parents[4] / "docs/reference/accel-sim-traces.md"


def test_the_folder_has_a_list_traces_and_notes(tmp_path):
    kernels = [copy_kernel("first"), copy_kernel("second", "VIADD R4, R4, 0x1")]

    report = write_traces(kernels, tmp_path / "new/folder")

    folder = tmp_path / "new/folder"
    assert [path.name for path in tmp_path.iterdir()] == ["new"]
    assert (folder / "kernelslist.g").read_text().split() == [kernel.file for kernel in report.kernels]
    text = lzma.decompress((folder / "kernel-2.traceg.xz").read_bytes()).decode()
    assert "-kernel name = second\n" in text and "-binary version = 80\n" in text
    assert [warp[1].addresses[0] for warp in read_warps(text)] == [BASE + 128 * warp for warp in range(4)]
    assert "| VIADD | IADD3 | 4 | 4 |" in (folder / "NOTES.md").read_text(encoding="utf-8")


def test_a_refused_kernel_is_left_out_and_named(tmp_path):
    kernels = [
        copy_kernel("newer", "UTCHMMA R4"),
        copy_kernel(),
        replace(copy_kernel("plain"), recording=None),
    ]

    report = write_traces(kernels, tmp_path, compress=False)

    assert {path.name for path in tmp_path.iterdir()} == {"kernel-2.traceg", "kernelslist.g", "NOTES.md"}
    assert "newer" in report.refused[0] and "UTCHMMA" in report.refused[0]
    assert "plain" in report.refused[1] and "--instructions" in report.refused[1]
    assert all(sentence in (tmp_path / "NOTES.md").read_text(encoding="utf-8") for sentence in report.refused)


def test_nothing_is_written_if_every_kernel_is_refused(tmp_path):
    with pytest.raises(RefusedKernelError, match="UTCHMMA"):
        write_traces([copy_kernel(middle="UTCHMMA R4")], tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_cancelled_export_leaves_the_earlier_one_whole(tmp_path):
    write_traces([copy_kernel("earlier")], tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def cancel(fraction):
        if fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_traces([copy_kernel(), copy_kernel()], tmp_path, progress=cancel)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(("target", "cause"), [("file", "is a file"), ("file/below", "Cannot write into")])
def test_a_file_in_the_way_is_named(tmp_path, target, cause):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(ExportError, match=cause):
        write_traces([copy_kernel()], tmp_path / target)
    assert (tmp_path / "file").read_text() == "mine"


def test_a_name_stays_text(tmp_path):
    write_traces([copy_kernel("a`<img src=x>\n-nregs = 1")], tmp_path, compress=False)
    assert len(re.findall("^-nregs", (tmp_path / "kernel-1.traceg").read_text(), re.M)) == 1
    assert "\n`a <img src=x> -nregs = 1`\n" in (tmp_path / "NOTES.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("threads", "registers", "blocks"), [(256, 34, 6), (64, 168, 6), (96, 100, 5), (32, 72, 28)]
)
def test_the_registers_allow_as_many_blocks_as_on_the_card(threads, registers, blocks):
    kernel = replace(copy_kernel(), threads=threads)
    text = header(kernel, replace(kernel.recording, registers=registers), 1)
    assert 65536 // (threads * int(re.search(r"-nregs = (\d+)", text)[1])) == blocks


def test_the_manual_has_every_lowering_as_the_code_makes_it():
    table = MANUAL.read_text(encoding="utf-8").partition("\n## Lowerings\n")[2].partition("\n## ")[0]
    listed = set()
    for sass, written in re.findall(r"^\| (`.*?) \| .*?`(.*?)`", table, re.M):
        for instruction in assemble("\n".join(re.findall("`(.*?)`", sass))):
            choice = opcodes.Opcodes([instruction], 256).choose(instruction)
            assert choice.opcode == written and choice.stands_for, instruction
            listed.add(instruction.mnemonic)
    assert listed >= {*opcodes.RENAMED, *opcodes.RENAMED_ACCESSES, *opcodes.WARPGROUP_MMAS}


def test_our_own_kernels_as_a_card_recorded_them_keep_their_instructions_and_stores(tmp_path):
    with open_trace(Path(__file__).parents[3] / "fixtures/trace_instructions.h5") as trace:
        report = write_traces(trace.kernels, tmp_path, compress=False)

        assert not report.refused
        for kernel, written in zip(trace.kernels, report.kernels, strict=True):
            lines = [line for warp in read_warps((tmp_path / written.file).read_text()) for line in warp]
            assert len(lines) == pytest.approx(kernel.recording.executions.sum(), rel=0.02)
            stored = {at // 128 for line in lines if line.opcode.startswith("STG") for at in line.addresses}
            blocks = np.arange(len(kernel.block_requests))
            requests = kernel.source.read(blocks, 0 * blocks, kernel.block_requests)
            is_store = np.array([each.access is Access.STORE for each in kernel.instructions])
            assert stored == set(requests.line[is_store[requests.instruction]].tolist())
