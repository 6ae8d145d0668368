import numpy as np
import pytest

from gematlas.atlas_data import GemAtlasError, load
from gematlas.atlas_data.formats import format_named
from gematlas.engine.devices.cuda.compiler import build
from gematlas.engine.workloads.attention import GROUPED, Batch, paged_attention
from gematlas.engine.workloads.draws import Draws

placement = pytest.importorskip("examples.placement", reason="needs CuPy", exc_type=ImportError)

SHAPE = (5, 4, 3, 2)
SMS = np.resize([0, 1, 0, 0, 1], 22)


def header(atlas):
    return format_named("cuda-header").files(atlas)["gematlas.cuh"]


def test_near_pages_are_in_their_readers_partition_and_far_ones_are_not():
    pages = np.random.default_rng(0).integers(-1, 2, size=400)
    tables = placement.page_tables(SHAPE, pages, SMS)
    reader = SMS[:20].reshape(5, 4, 1, 1)
    assert (pages[tables["near"]] == reader).all()
    assert (pages[tables["far"]] == 1 - reader).all()
    assert (tables["plain"] == tables["steered"]).all()
    assert all(len(np.unique(table)) == table.size for table in tables.values())


def test_a_pool_that_was_not_located_is_refused():
    with pytest.raises(GemAtlasError, match=r"Only 0 pages.*exported from this atlas"):
        placement.page_tables(SHAPE, np.full(400, -1), SMS)


def test_speed_ups_pair_the_times_of_one_round():
    times = np.array([[10, 10, 5, 20], [20, 10, 10, 40], [30, 10, 15, 60]], float)
    assert placement.summary(times) == ["20.0 ± 5.0", "2.000 ± 0.500", "2.000 ± 0.000", "0.500 ± 0.000"]


def test_the_reference_is_attention_over_the_pages_as_the_kernel_reads_them():
    case = paged_attention(GROUPED, 2, 48, Draws("test"))
    queries, pool, tables, lengths, _ = case.buffers.values()
    key_pages, value_pages = tables.reshape(2, 4, 3, 2)[1, 2].T
    tokens = range(lengths[1])
    keys = np.array([pool[key_pages[t // 16]].reshape(16, 16, 8)[:, t % 16].ravel() for t in tokens], float)
    values = np.array([pool[value_pages[t // 16]].reshape(16, 128)[t % 16] for t in tokens], float)
    weights = np.exp(keys @ queries[1, 2, 5] / np.sqrt(128))
    assert np.allclose(case.expected["out"].values[1, 2, 5], weights @ values / weights.sum(), atol=1e-5)


def test_every_kernel_compiles_with_a_real_header_and_spills_nothing():
    kernels = build(placement.cuda_source(header(load("h200"))), 90).kernels
    assert {GROUPED.name, "steered_attention", "locate_pages", "locate_sms", "flush"} <= set(kernels)
    assert not [each for code in kernels.values() for each in code if each.opcode.startswith("STL")]


@pytest.mark.gpu
def test_on_a_card_every_arm_agrees_with_numpy():
    from gematlas.engine.devices.opening import open_device
    from gematlas.engine.run.runner import run_probes

    atlas = run_probes(open_device("cuda:0"), ["slice_hash"])
    if atlas.value("l2.partitions") != 2:
        pytest.skip("needs an L2 of two partitions")
    pool = placement.Pool(atlas, header(atlas), 16_384)
    assert set(pool.page_partitions) == set(pool.sm_partitions) == {0, 1}
    for blocks in (atlas.card.sms, 2 * atlas.card.sms + 1):  # With more blocks than SMs, some meet on one.
        pool.sm_partitions = np.resize(pool.sm_partitions, blocks)
        times = placement.measure(pool, Batch.drawn(blocks // 4, 160, Draws("test")), 3)
        assert times["cold"].shape == times["warm"].shape == (3, 4)
