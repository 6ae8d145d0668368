import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from gematlas.atlas_data import Atlas, AtlasError
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine import map_buffer
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.memory import physical
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.slices import mapping
from gematlas.engine.probes.l2.slices.mapping import MappingError, buffer_pages
from gematlas.engine.run.runner import run_probes
from tests.support.planted_hashes import plain_xor, same_grouping, small_card


class Host(Twin):
    """A twin that holds a user's array: it notes each line of it that is touched."""

    def __init__(self, blueprint):
        super().__init__(blueprint, 5)
        self.memory, self.touched = self.allocate(6 * PAGE), set()

    def latency_map(self, buffer, offsets, *rest):
        offsets = offsets + buffer.address - self.memory.address
        self.touched |= set(offsets.tolist())
        return super().latency_map(self.memory, offsets, *rest)

    def array(self, start, shape, strides=(1,), itemsize=1):
        return SimpleNamespace(
            __cuda_array_interface__={"data": (self.memory.address + start, False)},
            device=SimpleNamespace(id=0),
            shape=shape,
            strides=strides,
            itemsize=itemsize,
            size=np.prod(shape),
        )

    def truth(self, offsets):
        """In the atlas's numbering."""
        return numbering()[self.blueprint.l2.route(physical(self.memory, offsets))]


def numbering():
    blueprint, atlas = small_card()
    buffer, page = Twin(blueprint, 0).allocate(PAGE), np.arange(0, PAGE, LINE)
    names = np.zeros(atlas.value("l2.slices"), int)
    names[blueprint.l2.route(physical(buffer, page))] = atlas.l2.locate(page).slice
    return names


@pytest.fixture
def host(monkeypatch):
    host = Host(small_card()[0])
    monkeypatch.setattr(mapping, "open_device", {"cuda:0": host}.get)
    return host


@pytest.mark.parametrize(
    ("start", "size"),
    [(0, PAGE), (PAGE, 3 * PAGE), (12345, 5 * PAGE), (PAGE - 70_001, 200_000), (5000, 99_999)],
)
def test_an_array_is_located_from_few_lines_of_its_own(host, start, size):
    mapped = map_buffer(host.array(start, (size,)), small_card()[1])
    offsets = np.r_[np.arange(0, size, 101), size - 1]
    assert (mapped.locate(offsets).slice == host.truth(start + offsets)).all()
    assert mapped.locate([-1, size]).slice.tolist() == [-1, -1]
    assert start - LINE < min(host.touched) <= max(host.touched) < start + size
    assert np.bincount(np.array(list(host.touched)) // PAGE).max() <= 64


def test_a_tiny_array_is_located_unless_its_slice_has_a_look_alike(host):
    atlas = small_card()[1]
    classes = atlas.map("slices", "slice_class")
    starts = np.arange(3, 40 * 1024, 1024)
    found = np.array(
        [map_buffer(host.array(start, (2,)), atlas).locate(1).slice for start in starts.tolist()]
    )
    alike = np.bincount(classes)[classes][host.truth(starts)] > 1
    assert alike.any()
    assert (found == np.where(alike, -1, host.truth(starts))).all()


def test_offsets_count_from_the_first_element_of_a_reversed_view(host):
    first, offsets = 3 * PAGE + 40, -4096 * np.arange(1000)[:, None] + 4 * np.arange(8)
    where = map_buffer(host.array(first, (1000, 8), (-4096, 4), 4), small_card()[1]).locate(offsets)
    assert (where.slice == host.truth(first + offsets)).all()
    assert (where.fbp == small_card()[1].map("slices", "slice_fbp")[where.slice]).all()


def test_what_cannot_be_mapped_is_refused_with_the_cause(host):
    atlas, array = small_card()[1], host.array(0, (2 * PAGE,))
    with pytest.raises(MappingError, match=r"not a numpy\.ndarray"):
        map_buffer(np.zeros(4), atlas)
    with pytest.raises(MappingError, match="empty"):
        map_buffer(host.array(0, (0,)), atlas)
    with pytest.raises(AtlasError, match="another card"):
        map_buffer(array, Atlas(replace(atlas.card, identity="other"), atlas.records))
    with pytest.raises(AtlasError, match=r"l2\.slice_hash"):
        map_buffer(array, Atlas(atlas.card))
    assert not host.touched

    host.blueprint = replace(host.blueprint, l2=replace(host.blueprint.l2, route=lambda a: plain_xor(a) % 20))
    with pytest.raises(MappingError, match="No page"):
        map_buffer(array, atlas)


def test_a_new_context_is_mapped_afresh():
    blueprint, atlas = small_card()
    context = ProbeContext(Twin(blueprint, 9), atlas)
    pages, offsets = buffer_pages(context), np.arange(0, context.buffer.size, LINE)
    assert (pages.keys != atlas.l2.pages.keys).any()
    assert same_grouping(pages.slices(offsets), blueprint.l2.route(physical(context.buffer, offsets)))
    assert buffer_pages(context) is pages
    with pytest.raises(InconclusiveError, match="slice hash"):
        buffer_pages(ProbeContext(context.device, Atlas(atlas.card)))


def test_importing_the_engine_stays_light():
    code = "import sys, gematlas.engine; sys.exit(bool({'scipy', 'cupy', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.gpu
def test_a_cupy_array_keeps_its_contents():
    import cupy

    from gematlas.engine.devices.opening import open_device

    atlas = run_probes(open_device("cuda:0"), ["slice_hash"])
    data = np.random.default_rng(0).integers(256, size=5 * PAGE, dtype=np.uint8)
    array = cupy.asarray(data)
    where = map_buffer(array[777:], atlas).locate(np.arange(0, 4 * PAGE, LINE))
    assert set(where.slice.tolist()) == set(range(atlas.value("l2.slices")))
    assert (array.get() == data).all()


def test_a_pytorch_tensors_strides_count_elements():
    def tensor(**changes):
        layout = {"shape": (3, 5), "stride": lambda: (1, 100), "element_size": lambda: 2, "is_cuda": True}
        return SimpleNamespace(data_ptr=lambda: 4096, device="cpu", **layout | changes)

    assert mapping.array_extent(tensor()) == (4096, range(4096, 4096 + 2 * (2 + 400 + 1)))
    with pytest.raises(MappingError, match="Move it to the card"):
        mapping.array_extent(tensor(is_cuda=False))
