"""Trace files give back what was written, and damaged ones are refused with a message."""

import json
from dataclasses import fields
from pathlib import Path

import h5py
import numpy as np
import pytest

from gematlas.atlas_data.cache.operations import Operator
from gematlas.atlas_data.traces import TraceError, bundled_traces, is_trace, open_trace, writing
from gematlas.atlas_data.traces.kernel import Access, Allocation, Instruction, Launch, Requests
from gematlas.atlas_data.traces.writing import Segments, TraceWriter, pack_batch

FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "trace_format_1.h5"
LAUNCH = Launch(
    name="größe<1>",
    grid=(5, 2, 1),
    threads=256,
    resident=3,
    shared_bytes=4096,
    instructions=(
        Instruction(16, "LDG.E", Access.LOAD, Operator.LD_CG, source="k.py:7"),
        Instruction(64, "UTMASTG.3D", Access.TMA_STORE, estimated=True),
    ),
    allocations=(Allocation("x", 1 << 40, 1 << 20, 512),),
    notes=("A note.",),
    missing=("A gap.",),
)


def write(path, count):
    """Writes random requests in two batches. Block 9 makes none."""
    random = np.random.default_rng(1)
    ranges = ((0, 1 << 42, "i8"), (1, 16, "u1"), (1, 129, "u1"), (0, 2, "u2"), (0, 8, "u1"), (0, 99, "i4"))
    requests = Requests(*(random.integers(low, high, count).astype(kind) for low, high, kind in ranges))
    blocks, writer, segments = random.integers(0, 9, count), TraceWriter(path), Segments()
    for part in (slice(0, count // 3), slice(count // 3, count)):
        batch = Requests._make(column[part] for column in requests)
        writer.add_batch(segments, pack_batch(batch, blocks[part], blocks[part] + 100))
    writer.add_kernel(LAUNCH, segments)
    writer.close({"card": "A card", "command": ["python", "a b.py"], "notes": ["It crashed."]})
    return requests, blocks


def everything(path):
    with open_trace(path) as trace:
        (kernel,) = trace.kernels
        blocks = np.arange(len(kernel.block_requests))
        requests = kernel.source.read(blocks, 0 * blocks, kernel.block_requests)
        launch = {field.name: getattr(kernel, field.name) for field in fields(Launch)}
        return (trace.card, trace.command, trace.notes), launch, [column.tolist() for column in requests]


def test_any_range_of_any_block_comes_back_in_order(tmp_path):
    requests, blocks = write(path := tmp_path / "t.h5", 60_000)
    assert everything(path)[:2] == (("A card", ("python", "a b.py"), ("It crashed.",)), vars(LAUNCH))
    with open_trace(path) as trace:
        (kernel,) = trace.kernels
        assert kernel.block_sm.tolist() == [*range(100, 109), -1]
        found = kernel.source.read(np.array([7, 9, 2]), np.array([1000, 0, 0]), np.array([5000, 0, 3]))
    for got, column in zip(found, requests, strict=True):
        assert got.tolist() == [*column[blocks == 7][1000:5000], *column[blocks == 2][:3]]


def test_a_flipped_bit_is_refused_or_harmless(tmp_path):
    write(path := tmp_path / "t.h5", 60)
    whole, content, refused = everything(path), path.read_bytes(), 0
    for at in range(0, len(content), 41):
        path.write_bytes(content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :])
        try:
            assert everything(path) == whole
        except TraceError:
            refused += 1
    assert refused > 20


def test_other_files_are_named_for_what_they_are(tmp_path, monkeypatch):
    write(cut := tmp_path / "cut.h5", 60)
    cut.write_bytes(cut.read_bytes()[:3000])
    (text := tmp_path / "text.h5").write_text("0x100")
    with h5py.File(atlas := tmp_path / "atlas.h5", "w") as file:
        file.create_group("card")
    monkeypatch.setattr(writing, "FORMAT_VERSION", 2)
    write(later := tmp_path / "later.h5", 60)
    reasons = {
        cut: "cut short",
        text: "not an HDF5",
        atlas: "is an atlas",
        later: "Update it",
        "none": "bundled",
    }
    for path, reason in reasons.items():
        with pytest.raises(TraceError, match=reason):
            everything(path)
    assert [is_trace(path) for path in reasons] == [False, False, False, True, False]


def test_a_link_to_another_file_is_not_followed(tmp_path):
    write(path := tmp_path / "t.h5", 60)
    write(tmp_path / "other.h5", 60)
    with h5py.File(path, "a") as file:
        del file["requests"]
        file["requests"] = h5py.ExternalLink(tmp_path / "other.h5", "requests")
    with pytest.raises(TraceError, match="link to somewhere else"):
        everything(path)


def test_a_trace_of_format_1_opens_whole():
    """The file is from an H200: three passes over 8 MiB, in lines that are 4 KiB apart."""
    (card, command, _), launch, (lines, sectors, used, instruction, *_) = everything(FORMAT_1)
    assert (card, command[-1], launch["grid"]) == ("NVIDIA H200", "strided-sum", (6144, 1, 1))
    loads = np.array([each.access is Access.LOAD for each in launch["instructions"]])[instruction]
    distinct, visits = np.unique(np.array(lines)[loads], return_counts=True)
    assert len(distinct) == 65536 and set(np.diff(distinct)) == {32} and set(visits) == {3}
    assert set(np.array(sectors)[loads]) == {15} and set(np.array(used)[~loads]) == {4}
    assert all(each.source.startswith("triton_kernels.py:") for each in launch["instructions"][:1])


def test_every_bundled_trace_is_complete_and_has_counters():
    assert set(bundled_traces()) == set(json.loads(FORMAT_1.with_name("trace_counters.json").read_text()))
    for name in bundled_traces():
        with open_trace(name) as trace:
            assert trace.notes == () and [kernel.missing for kernel in trace.kernels] == [()]
