"""Advice finds the known remedies, and each saving is what the changed kernel really gives in the model."""

from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data.analysis.what_if import edit
from gematlas.atlas_data.traces import open_trace
from gematlas.engine.traffic.advice import search
from gematlas.engine.traffic.advice.changes import changes_of, sweep
from gematlas.engine.traffic.advice.search import advise
from gematlas.engine.traffic.model import count_traffic, explain_kernel
from gematlas.engine.traffic.patterns import parse_pattern


def explained(atlas, text, *, as_trace=False):
    """A pattern's kernel stands in for a trace, where nothing but its requests is known."""
    pattern = parse_pattern(text)
    kernel = pattern.kernel(atlas.card)
    traffic = explain_kernel(atlas, kernel)
    return traffic, changes_of(atlas, kernel if as_trace else pattern, traffic)


def only(name, changes):
    return [change for change in changes if change.name == name]


def test_nothing_is_tried_on_a_plain_stream(h100):
    advice = advise(h100, *explained(h100, "passes:size=16MiB:passes=1"))
    assert advice.suggestions == advice.tried_in_vain == ()


def test_suggestions_are_ranked_and_their_figures_are_the_models(h100):
    advice = advise(h100, *explained(h100, "passes:size=40MiB:passes=3"))
    best, second = advice.suggestions[:2]
    assert (best.variant.value, second.variant.value) == ("by home", "alternating")
    assert best.after.dram_read_bytes == 40 << 20 and best.after.far_bytes == 0
    assert best.score > second.score
    again = count_traffic(h100, parse_pattern(second.variant.pattern).kernel(h100.card))
    assert again.dram_read_bytes == second.after.dram_read_bytes < second.before.dram_read_bytes


def test_a_naive_transpose_is_told_to_use_tiles(h100):
    advice = advise(h100, *explained(h100, "transpose:rows=512:columns=1024:tile=1,256"))
    assert advice.suggestions[0].change.name == "tile" and advice.suggestions[0].time_saving > 0.5


def test_the_group_of_a_real_triton_gemm_is_recognised_and_improved(h100):
    with open_trace("triton-gemm") as trace:
        (kernel,) = trace.kernels
        traffic = explain_kernel(h100, kernel)
        (change,) = only("group", changes_of(h100, kernel, traffic))
        assert [variant.value for variant in change.variants] == ["1", "2", "4", "8"] and change.current == 0
        (best,) = advise(h100, traffic, [change]).suggestions
    assert best.variant.value == "8" and best.dram_saving > 0.4


def test_a_dip_does_not_hide_the_best_group_of_a_trace(h100, monkeypatch):
    traffic, changes = explained(h100, "gemm:m=1024:n=768:k=64", as_trace=True)
    before = replace(traffic, dram_read_bytes=100 << 20)
    reads = iter((55, 70, 36))
    monkeypatch.setattr(
        search, "count_traffic", lambda *_: replace(before, dram_read_bytes=next(reads) << 20)
    )
    (best,) = advise(h100, before, only("group", changes)).suggestions
    assert best.variant.value == "8"


def test_an_advised_transpose_fits_in_shared_memory(h100):
    (change,) = only("tile", explained(h100, "transpose:rows=256:columns=256")[1])
    assert len(change.variants) > 2
    for kernel in (variant.kernel() for variant in change.variants):
        assert kernel.resident * kernel.shared_bytes <= h100.card.shared_bytes_per_sm


@pytest.mark.parametrize("b", ["kn", "nk"])
def test_regrouping_a_trace_gives_the_kernel_that_was_written_with_that_group(h100, b):
    text = f"gemm:m=1024:n=768:k=64:b={b}:group="
    (change,) = only("group", explained(h100, text + "3", as_trace=True)[1])
    assert change.variants[change.current].value == "3"
    blocks = np.arange(48)
    for variant in change.variants:
        kernels = variant.kernel(), parse_pattern(text + variant.value).kernel(h100.card)
        first, second = (each.source.read(blocks, 0 * blocks, each.block_requests).line for each in kernels)
        assert first.tolist() == second.tolist()


def test_a_traced_gather_is_told_to_run_sharers_together(h100):
    traffic, changes = explained(h100, "gather:rows=12000:count=24000", as_trace=True)
    (best,) = advise(h100, traffic, only("order", changes)).suggestions
    assert "table" in best.variant.action
    assert best.after.dram_read_bytes < 1.02 * traffic.causes.compulsory_bytes < traffic.dram_read_bytes


@pytest.mark.parametrize("known_pitch", [True, False])
def test_padding_cures_a_stride_that_crowds_the_sets(h100, known_pitch):
    """The real hashes spread every stride, so this takes a card without them."""
    atlas = edit(h100, {"l2.slice_hash": "modulo", "l2.set_index": "modulo"})
    kernel = parse_pattern("passes:size=8MiB:stride=4KiB:passes=3").kernel(atlas.card)
    if not known_pitch:
        kernel = replace(kernel, allocations=(replace(kernel.allocations[0], pitch=0),))
    traffic = explain_kernel(atlas, kernel)
    assert traffic.causes.conflict_bytes > 0.5 * traffic.dram_read_bytes
    (best,) = advise(atlas, traffic, only("pad", changes_of(atlas, kernel, traffic))).suggestions
    assert "row of 4 KiB" in best.variant.action and best.after.dram_read_bytes == 8 << 20


def test_a_sweep_runs_every_possible_value(h100):
    traffic, changes = explained(h100, "attention:batch=4:tokens=256")
    (change,) = only("group", changes)
    points = {variant.value: counts for variant, counts in sweep(h100, change)}
    assert list(points) == ["1", "2", "4", "8"] and points["1"].load_bytes == traffic.load_bytes
    assert points["8"].load_bytes < traffic.load_bytes / 7
