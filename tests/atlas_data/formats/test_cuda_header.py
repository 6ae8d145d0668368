import ctypes
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data import Atlas, load
from gematlas.atlas_data.formats import ExportError, format_named
from gematlas.atlas_data.model.finding import inconclusive, inferred
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine import map_buffer
from gematlas.engine.devices.cuda.compiler import build
from gematlas.engine.devices.twin import Twin
from gematlas.engine.probes.l2.slices.mapping import BufferMap, map_extent
from tests.support.atlases import CARD
from tests.support.cli import gematlas
from tests.support.planted_hashes import small_card
from tests.support.random_hashes import SLICES, drawn, lists

L2 = ("l2_partition", "l2_fbp", "l2_slice", "l2_set")
L1 = ("l1_slice", "l1_set")


def header(atlas):
    return format_named("cuda-header").files(atlas)["gematlas.cuh"]


def calls(text):
    """Statements that fill `out[function][i]`, with -1 for a function that the header leaves out."""
    arguments = dict.fromkeys(L2, "map, at[i]") | dict.fromkeys(L1, "(const char*)at[i]")
    return "".join(
        f"out[{row} * n + i] = " + (f"gematlas::{name}({given});" if f"int {name}(" in text else "-1;")
        for row, (name, given) in enumerate(arguments.items())
    )


def kernel(text):
    return f"""{text}
    extern "C" __global__ void locate(const long long* map, const long long* at, long long n, int* out) {{
        const long long i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) {{ {calls(text)} }}
    }}"""


@pytest.fixture
def on_host(tmp_path_factory):
    """Compiles an atlas's header into a function from a page map and offsets to L2's and L1's places."""
    compiler = shutil.which("g++") or shutil.which("clang++") or pytest.skip("needs g++ or clang++")

    def compiled(atlas):
        text, library = header(atlas), tmp_path_factory.mktemp("header") / "locate.so"
        source = f"""{text}
        extern "C" void locate(const long long* map, const long long* at, long long n, int* out) {{
            for (long long i = 0; i < n; i++) {{ (void)map; {calls(text)} }}
        }}"""
        strict = ["-std=c++11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
        command = [compiler, *strict, "-shared", "-fPIC", "-o", library, "-x", "c++", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        function = ctypes.CDLL(library).locate

        def locate(page_map, at):
            out = np.empty((len(L2 + L1), len(at)), np.int32)
            function(page_map.ctypes, at.ctypes, ctypes.c_longlong(len(at)), out.ctypes)
            return out[: len(L2)], out[len(L2) :]

        return locate

    return compiled


def changed(atlas, probe, findings=None, **maps):
    record = atlas.records[probe]
    return atlas.with_record(
        replace(
            record, findings={**record.findings, **(findings or {})}, maps={**record.maps, **lists(**maps)}
        )
    )


def awkward_array(atlas):
    """It starts in its middle, ends within pages, and has a run, stray pages and one that is not fixed."""
    rng = np.random.default_rng(1)
    pages = atlas.l2.sets.frames.pages(np.r_[4001:4301, 77, 9, 5000])
    pages.keys[20] = -1
    ends = {page: rng.integers(-1, SLICES, size=1 << 14, dtype=np.int16) for page in (304, 0)}
    origin, extent = 100 * PAGE + 4, range(12_345, 304 * PAGE + 777_777)
    edges = np.add.outer([extent.start, PAGE, 304 * PAGE, extent.stop], [-1, 0, 1]).ravel()
    offsets = np.r_[rng.integers(-PAGE, 306 * PAGE, size=100_000), edges] - origin
    return BufferMap(atlas, origin, extent, 1, pages, ends, None), np.r_[offsets, -(2**63), 2**63 - 1]


@pytest.mark.parametrize("plain", [False, True])
def test_every_function_agrees_with_locate(on_host, plain):
    atlas = drawn(0, plain=plain)
    locate, (mapped, offsets) = on_host(atlas), awkward_array(atlas)
    expected = np.array(mapped.locate(offsets))
    assert set(expected[3].tolist()) == set(range(-1, atlas.l2.sets.index.count))
    assert (locate(mapped.page_map(), offsets)[0] == expected).all()

    pointers = np.r_[np.random.default_rng(0).integers(1 << 48, size=10_000), -1]
    assert (locate(mapped.page_map(), pointers)[1] == atlas.l1.locate(pointers)).all()

    of_another_fit = awkward_array(drawn(1, plain=plain))[0].page_map()
    assert (locate(of_another_fit, offsets)[0] == -1).all()


def test_each_sm_has_its_partition(tmp_path):
    compiler = shutil.which("g++") or shutil.which("clang++") or pytest.skip("needs g++ or clang++")
    source = f"""{header(drawn(0))}#include <cstdio>
    using namespace gematlas;
    int main() {{ for (int sm = -1; sm <= sms; sm++) printf("%d ", partition_of_sm(sm)); }}"""
    subprocess.run([compiler, "-o", tmp_path / "sms", "-x", "c++", "-"], input=source, text=True, check=True)
    assert subprocess.check_output(tmp_path / "sms") == b"-1 1 1 0 1 0 -1 "


def test_a_probed_twin_is_marked_and_its_mapped_arrays_are_located(on_host):
    blueprint, atlas = small_card()
    text, locate, twin = header(atlas), on_host(atlas), Twin(blueprint, 5)
    assert "(simulated)" in text.splitlines()[0]
    assert "constexpr bool simulated = true;" in text
    memory = twin.allocate(3 * PAGE)
    for start, stop in [(0, 2 * PAGE), (999, 3 * PAGE - 50_001), (5000, 99_999)]:
        mapped = map_extent(twin, atlas, replace(memory, size=stop), start, start)
        offsets = np.arange(-303, stop + 303, 101)
        expected = np.array(mapped.locate(offsets))
        assert set(expected[2].tolist()) == set(range(-1, atlas.value("l2.slices")))
        assert (locate(mapped.page_map(), offsets)[0] == expected).all()


def test_the_header_of_a_real_card_compiles_for_the_device(tmp_path):
    pytest.importorskip("cuda.bindings", reason="needs NVRTC")
    assert gematlas("export", "h200", "--format", "cuda-header", "-o", tmp_path).status == 0
    text = (tmp_path / "gematlas.cuh").read_text()
    assert "constexpr bool simulated = false;" in text
    assert f"l2_slices = {load('h200').value('l2.slices')};" in text
    for source in (text, header(drawn(0))):
        assert "POPC" in {instruction.opcode for instruction in build(kernel(source), 90).kernels["locate"]}


def test_only_what_was_concluded_is_emitted():
    doubt = inconclusive("too few lines")
    assert "predicts 99.99% of 100,000 held-out" in header(drawn(0))

    atlas = changed(
        drawn(0), "set_index", {"l2.set_index": doubt, "l2.set_index.xors": inferred(3, "", "", "")}
    )
    assert [name for name in L2 + L1 if f"int {name}(" not in header(atlas)] == ["l2_set"]
    assert "l2.set_index is inconclusive (too few lines)" in header(atlas)

    atlas = changed(drawn(0), "slice_hash", {"l2.slice_hash": doubt})
    assert [name for name in L2 + L1 if f"int {name}(" in header(atlas)] == list(L1)

    with pytest.raises(ExportError, match=r"too few lines.*l1\.index_bits was not probed"):
        header(Atlas(CARD, {"slice_hash": atlas.records["slice_hash"]}))


def test_text_from_an_atlas_stays_in_comments(on_host):
    text = "x\n#error a\r#error b\u2028*/ /* $parts ??/\n\\"
    atlas = changed(drawn(0), "set_index", {"l2.set_index": inconclusive(text)})
    atlas = Atlas(replace(CARD, name=text, identity=text), atlas.records)
    assert header(atlas).isascii()
    assert [line[:2] for line in header(atlas).splitlines() if "error" in line] == ["//"] * 3
    on_host(atlas)


@pytest.mark.parametrize(
    ("probe", "findings", "maps"),
    [
        ("l1_index", {"l1.sets": inferred("1; int x", "", "", "")}, {}),
        ("l1_index", {"l1.index_bits": inferred(64, "", "", "")}, {}),
        ("l1_index", {}, {"set_masks": ["1) + (2"]}),
        ("slices", {}, {"slice_fbp": [0, 1], "slice_partition": [0, 0]}),
        ("slices", {}, {"slice_fbp": [0.5] * SLICES}),
        ("slice_hash", {}, {"rotation": [-1, 1]}),
    ],
)
def test_numbers_that_are_none_are_refused(probe, findings, maps):
    with pytest.raises(ExportError, match="damaged"):
        header(changed(drawn(0), probe, findings, **maps))


@pytest.mark.gpu
def test_a_kernel_agrees_with_locate_on_a_card():
    import cupy

    from gematlas.engine.devices.opening import open_device
    from gematlas.engine.run.runner import run_probes

    atlas = run_probes(open_device("cuda:0"), ["set_index", "l1_index"])
    array = cupy.zeros(256 * PAGE, cupy.uint8)[777:-999]
    mapped, locate = map_buffer(array, atlas), cupy.RawKernel(kernel(header(atlas)), "locate")

    def on_card(at):
        out = cupy.empty((len(L2 + L1), len(at)), cupy.int32)
        locate((len(at) // 256,), (256,), (cupy.asarray(mapped.page_map()), cupy.asarray(at), len(at), out))
        return out.get()

    offsets = np.random.default_rng(0).integers(-PAGE, array.size + PAGE, size=1 << 20)
    expected = np.array(mapped.locate(offsets))
    assert expected[2].max() == atlas.value("l2.slices") - 1
    assert (on_card(offsets)[: len(L2)] == expected).all()
    assert (on_card(offsets + array.data.ptr)[len(L2) :] == atlas.l1.locate(offsets + array.data.ptr)).all()
