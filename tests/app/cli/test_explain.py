"""`gematlas explain` on patterns, traces and files of addresses."""

import json

import numpy as np
import pytest

from tests.support.cli import gematlas

FIELDS = {
    "name",
    *("dram_read_bytes", "dram_write_bytes", "l2_read_bytes", "l2_write_bytes", "far_bytes"),
    *("l1_hit_rate", "l2_hit_rate"),
}
PASSES = "passes:size=40MiB:passes=2"


def kernel_of(*arguments):
    outcome = gematlas("explain", *arguments, "--json")
    assert outcome.status == 0, outcome.err
    (kernel,) = json.loads(outcome.out)["kernels"]
    return kernel


def test_a_pattern_gets_its_traffic_causes_and_advice():
    status, out, _ = gematlas("explain", "h100", PASSES)
    assert status == 0
    for text in ("40 MiB is compulsory", "dram__sectors_read.sum", "Copies", "at least", "1. ", "model"):
        assert text in out
    assert "Nothing helps" in gematlas("explain", "h100", "passes:size=8MiB:passes=1").out


def test_json_has_advice_and_a_sweep_only_when_asked():
    plain, full = kernel_of("h100", PASSES), kernel_of("h100", PASSES, "--advice", "--sweep", "order")
    assert plain.keys() >= FIELDS and full.keys() - plain.keys() == {"advice", "sweep"}
    assert [point["value"] for point in full["sweep"]] == ["forward", "alternating"]
    assert full["sweep"][0]["dram_read_bytes"] == plain["dram_read_bytes"]
    assert full["advice"][0]["dram_read_bytes"] < plain["dram_read_bytes"]


def test_a_trace_is_explained_by_source_line_and_on_another_card():
    status, out, _ = gematlas("explain", "h100", "strided-sum", "--no-advice")
    assert status == 0 and "triton_kernels.py:" in out and "recorded on NVIDIA H200" in out


def test_a_hypothetical_card_changes_the_result_and_is_marked(tmp_path):
    larger = tmp_path / "larger.h5"
    assert gematlas("edit", "h100", "l2.ways=32", "-o", larger).status == 0
    kernel = kernel_of(larger, PASSES)
    assert kernel["hypothetical"]
    assert kernel["dram_read_bytes"] == 40 << 20 < kernel_of("h100", PASSES)["dram_read_bytes"]


def test_addresses_give_one_result_as_text_and_as_an_array(tmp_path):
    addresses = np.arange(0, 1 << 16, 128)
    np.save(tmp_path / "a.npy", addresses)
    (tmp_path / "a.txt").write_text("\r\n".join(map(hex, addresses)), encoding="utf-16")
    array, text = (kernel_of("h100", tmp_path / name) | {"name": ""} for name in ("a.npy", "a.txt"))
    assert array == text and array["dram_read_bytes"] == 1 << 16


def test_columns_of_an_array_are_not_taken_for_addresses(tmp_path):
    np.save(tmp_path / "a.npy", [[4096, 1], [8192, 2]])
    outcome = gematlas("explain", "h100", tmp_path / "a.npy")
    assert outcome.status != 0 and "(2, 2)" in " ".join(outcome.err.split())


def test_evenly_loaded_slices_are_not_blamed_by_number():
    out = gematlas("explain", "h200", "strided-sum", "--no-advice").out
    assert "evenly loaded" in out and "limited by L2 slice " not in out and "\nDRAM  " in out


def test_unused_bytes_and_a_tile_that_no_sm_holds_are_pointed_out():
    out = gematlas("explain", "h100", "gather:rows=1000000:row=8:count=1000", "--no-advice").out
    assert "of these bytes are never used" in " ".join(out.split())
    assert "shared memory" in kernel_of("h100", "gemm:m=64:n=64:k=64:tile=1024,1024,64")["notes"][-1]
    assert len(kernel_of("h100", "gemm:m=64:n=64:k=64")["notes"]) == 1


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["gemm:q=1"], "no parameter 'q'"),
        (["conv:m=1"], "no pattern 'conv'"),
        (["absent.h5"], "no trace file"),
        (["matmul"], "the patterns are gemm"),
        (["gemm:m=64,n=64"], "with colons"),
        (["train.py"], "gematlas trace"),
        (["passes:size=1MiB", "--kernel", "flash"], "kernels of a trace"),
        (["strided-sum", "--kernel", "flash"], "repeated_sum"),
        (["passes:size=1MiB", "--sweep", "colour"], "placement"),
        (["passes:size=1MiB", "--order", "traced"], "Only a trace"),
    ],
)
def test_bad_requests_are_refused_with_the_reason(arguments, reason):
    outcome = gematlas("explain", "h100", *arguments)
    assert outcome.status != 0 and reason in " ".join(outcome.err.split())
