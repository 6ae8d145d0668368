"""The traffic model on accesses whose traffic and causes follow from the atlas."""

import numpy as np
import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.model.dram import locate_in_dram
from gematlas.engine import explain
from gematlas.engine.traffic.hierarchy import Hierarchy
from gematlas.engine.traffic.model import explain_kernel, set_history
from gematlas.engine.traffic.options import Control, Options, TrafficError
from gematlas.engine.traffic.patterns import parse_pattern

MIB = 1 << 20


def lines(size):
    return np.arange(0, size, 128)


def sm_in(atlas, partition, number=0):
    return np.flatnonzero(Hierarchy(atlas).sm_partition == partition)[number]


def passes(atlas, addresses, *sms):
    """Each SM in turn reads all of the addresses."""
    return explain(atlas, np.tile(addresses, len(sms)), np.repeat(sms, len(addresses)))


def test_a_first_read_is_compulsory_and_half_of_it_is_far(h100):
    traffic = explain(h100, lines(8 * MIB), sms=0)
    assert traffic.dram_read_bytes == traffic.causes.compulsory_bytes == traffic.l2_read_bytes == 8 * MIB
    assert (traffic.far_bytes, traffic.l1_hit_rate, traffic.l2_hit_rate) == (4 * MIB, 0, 0)
    assert traffic.least_seconds == traffic.limits[0].seconds and "SM 0" in traffic.limits[0].part


def test_l1_serves_its_own_sm_and_l2_the_others(h100):
    own, other = passes(h100, lines(64 << 10), 0, 0), passes(h100, lines(64 << 10), 0, 1)
    assert (own.l1_hit_rate, own.l2_read_bytes) == (0.5, 64 << 10)
    assert (other.l1_hit_rate, other.l2_read_bytes, other.dram_read_bytes) == (0, 128 << 10, 64 << 10)


def test_data_beyond_l2_misses_for_capacity(h100):
    causes = passes(h100, lines(80 * MIB), 0, 1).causes
    assert causes.compulsory_bytes == causes.capacity_bytes == 80 * MIB


def test_copies_take_the_room_of_data_that_both_partitions_read(h100):
    sms = sm_in(h100, 0), sm_in(h100, 1), sm_in(h100, 0, 1), sm_in(h100, 1, 1)
    assert passes(h100, lines(20 * MIB), *sms).dram_read_bytes == 20 * MIB
    causes = passes(h100, lines(40 * MIB), *sms).causes
    assert causes.copy_bytes > 40 * MIB and causes.capacity_bytes == 0


def test_more_lines_than_ways_in_one_set_conflict(h100):
    l2, everything = Hierarchy(h100).l2, lines(128 * MIB)
    one_set = everything[(l2.route(everything) == 3) & (l2.set_index(everything) == 5)]
    sms = [sm_in(h100, l2.slice_partition[3], number) for number in range(3)]
    assert passes(h100, one_set[:16], *sms).causes.conflict_bytes == 0
    traffic = passes(h100, one_set[:17], *sms)
    assert traffic.causes.conflict_bytes == traffic.set_conflict_bytes[3, 5] == 2 * 17 * 128
    assert traffic.busiest_slice == 3


def test_a_small_read_fetches_bytes_that_nobody_uses(h100):
    traffic = explain(h100, lines(MIB), size=4)
    assert traffic.l2_read_bytes == MIB // 4 and traffic.dram_read_bytes == MIB // 2
    assert traffic.causes.unused_bytes == traffic.dram_read_bytes - MIB // 32


def test_every_stored_byte_is_written_back_or_still_dirty(h100):
    traffic = explain(h100, lines(100 * MIB), stores=True)
    assert traffic.l2_write_bytes == traffic.dram_write_bytes + traffic.dirty_bytes == 100 * MIB
    assert traffic.dram_read_bytes == 0 and 0 < traffic.dirty_bytes < traffic.l2_capacity_bytes


def test_reads_of_one_dram_bank_are_counted_there():
    atlas, everything = load("h200"), lines(64 * MIB)
    banks, slices = locate_in_dram(atlas, everything).bank, Hierarchy(atlas).l2.route(everything)
    one_bank = everything[(banks == 7) & (slices == 3)]
    traffic = explain(atlas, one_bank)
    assert traffic.bank_bytes[3, 7] == traffic.dram_read_bytes == 128 * len(one_bank) > 0
    assert traffic.bank_imbalance == pytest.approx(traffic.bank_bytes.size)
    assert explain(atlas, everything).bank_imbalance < 1.2


def test_no_accesses_give_no_traffic(h100):
    assert explain(h100, []).dram_read_bytes == 0


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"addresses": [0.5]}, "whole numbers"),
        ({"addresses": [-128]}, "-128 is not"),
        ({"addresses": [0], "sms": 132}, "132 is not"),
        ({"addresses": [0, 128], "size": [1, 2, 3]}, "one for each address"),
    ],
)
def test_bad_arrays_are_refused(h100, arguments, reason):
    with pytest.raises(TrafficError, match=reason):
        explain(h100, **arguments)


@pytest.fixture(scope="module")
def gather(h100):
    return parse_pattern("gather:rows=12000:count=20000").kernel(h100.card)


def test_shares_and_causes_add_up_with_any_number_of_threads(h100, gather):
    one, many = (explain_kernel(h100, gather, Options(threads=threads)) for threads in (1, 5))
    assert one.to_json() == many.to_json()
    causes = one.causes
    parts = causes.compulsory_bytes, causes.capacity_bytes, causes.copy_bytes, causes.conflict_bytes
    assert sum(parts) == one.dram_read_bytes > causes.compulsory_bytes
    for shares in (one.by_allocation, one.by_instruction):
        assert sum(share.dram_read_bytes for share in shares) == one.dram_read_bytes
    assert one.by_allocation[0].name == "table"


def test_a_plain_cache_has_no_far_traffic_and_says_that_it_is_a_control(h100, gather):
    traffic = explain_kernel(h100, gather, Options(control=Control.PLAIN_CACHE))
    assert traffic.far_bytes == traffic.causes.copy_bytes == 0 and "control" in " ".join(traffic.assumptions)


def test_progress_rises_and_can_cancel(h100, gather):
    seen = []

    def cancel_halfway(fraction):
        seen.append(fraction)
        if fraction > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        explain_kernel(h100, gather, progress=cancel_halfway)
    assert len(seen) > 1 and seen == sorted(seen) and seen[-1] < 1


def test_a_sets_history_holds_what_it_served_and_loses_what_it_evicted(h100, gather):
    history = set_history(h100, gather, 3, 5)
    assert history.total == len(history.addresses) > 16 and (history.evicted >= 0).any()
    for at in range(1, history.total):
        before, after = set(history.contents[at - 1]), set(history.contents[at])
        assert not history.hits[at] or history.addresses[at] in before
        assert history.evicted[at] < 0 or history.evicted[at] in before - after
