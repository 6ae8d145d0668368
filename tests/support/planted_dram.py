"""Twins whose DRAM banks and rows are a known function of a slice-local address."""

from dataclasses import replace

import numpy as np

from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.blueprint import DramBlueprint
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.runner import run_probe, run_probes
from tests.support.planted import random_masks, xor_bits
from tests.support.planted_sets import QUICK, divided
from tests.support.shared import shared

SMALL = {"slices": 3, "lines": 640, "trials": 1000}


def local_line(addresses):
    """The line's number within its slice, on the card that `divided()` gives."""
    chunk_masks = random_masks(np.random.default_rng([0, 2]), [12, 8, 10, 11], 14, 34)[1:]
    chunk = (addresses >> 14 << 3) + xor_bits(addresses, chunk_masks)
    return chunk // 5 << 3 | xor_bits(addresses, [1 << 7, 1 << 9, 1 << 13])


def planted_dram(*, xors=4, modulus=1, column_bits=3, **changes):
    """Each block of a slice's lines holds one row of every bank, in an order hashed from its number."""
    row_bits = xors + column_bits
    masks = random_masks(np.random.default_rng(7), range(1, 1 + xors), row_bits, 24)

    def bank(addresses):
        local = local_line(addresses)
        return (local >> row_bits) % modulus << xors | xor_bits(local, masks)

    dram = DramBlueprint(bank, lambda addresses: local_line(addresses) >> row_bits, 80, 3900, 260)
    return replace(dram, **changes)


@shared
def without_dram():
    return run_probes(Twin(divided()), ["set_index"], settings=QUICK)


def probe_dram(dram, known=None, settings=SMALL, **changes):
    """Runs the `dram` probe on the card that `divided()` gives, with this DRAM behind it."""
    probe, known = PROBES["dram"], known or without_dram()
    context = ProbeContext(Twin(divided(dram=dram, **changes)), known)
    return known.with_record(run_probe(context, probe, probe.configure(settings), 0, lambda event: None))


@shared
def with_dram():
    return probe_dram(planted_dram())
