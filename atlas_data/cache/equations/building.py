"""Derives the complete equations of each hash from its fitted form.

The numbers come from an atlas, which anyone may have written, and they end up in generated code. Each one is
therefore converted to an integer and checked here. A number that cannot be right raises ValueError.
"""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from gematlas.atlas_data.cache.bank_function import BankFunction
from gematlas.atlas_data.cache.equations.steps import (
    ADDRESS,
    UNKNOWN,
    AddressKind,
    Division,
    Equations,
    Lookup,
    Numbers,
    Shift,
    Step,
    Sum,
    Xor,
)
from gematlas.atlas_data.cache.frames import Frames
from gematlas.atlas_data.cache.page_map import PAGE_BITS, PageMap
from gematlas.atlas_data.cache.set_index import Parity, SetIndex
from gematlas.atlas_data.cache.slice_hash import SliceHash, xor_bits
from gematlas.atlas_data.util.units import KIB, PAGE, format_bytes

CONSTANT_BANK_BYTES = 64 * KIB
_MAX_ADDRESS_BITS = 63
"""Addresses are held in signed 64-bit integers."""
_MAX_LABEL = 2**15 - 1
"""Slices and sets are held in signed 16-bit integers."""


def physical_slice_equations(frames: Frames, partitions: ArrayLike, fbps: ArrayLike) -> Equations:
    """Returns the L2 slice of a physical address. `partitions` and `fbps` have one entry for each slice."""
    slice_hash = frames.hash
    extended = map(frames.extended, slice_hash.masks)
    xors = [_xor({ADDRESS: mask}, inverted) for mask, inverted in extended]
    constant = operator.index(slice_hash.step * frames.phase % slice_hash.period)
    steps = _slice_steps(slice_hash, xors, Sum({}, constant), partitions, fbps)
    results = {name: f"l2_{name}" for name in ("slice", "fbp", "partition")}
    known, scope = _physical_scope(frames)
    return Equations("L2 slice", AddressKind.PHYSICAL, known, scope, tuple(steps), results)


def offset_slice_equations(pages: PageMap, partitions: ArrayLike, fbps: ArrayLike) -> Equations:
    """Returns the L2 slice of an offset in a buffer. Two tables replace the pages' physical addresses."""
    slice_hash = pages.hash
    page_xors = np.where(pages.keys >= 0, xor_bits(pages.keys, slice_hash.masks), UNKNOWN)
    steps = [
        Step("page", Shift(ADDRESS, PAGE_BITS), f"Number of the {format_bytes(PAGE)} page in the buffer"),
        Step("k", Lookup("page_xors", page_xors, ("page",)), "XORs of the page's physical address bits"),
    ]
    rotation = Sum({})
    if slice_hash.period > 1:
        windows_before = np.arange(len(pages.keys)) * (PAGE // slice_hash.window)
        rotations = _table(slice_hash.step * (pages.phases - windows_before) % slice_hash.period)
        steps.append(Step("t", Lookup("page_rotation", rotations, ("page",)), "Rotation of the page"))
        rotation = Sum({"t": 1})
    xors = [_xor({ADDRESS: mask % PAGE, "k": 1 << bit}) for bit, mask in enumerate(slice_hash.masks)]
    steps += _slice_steps(slice_hash, xors, rotation, partitions, fbps)
    scope = (
        f"a is a byte offset in the {format_bytes(pages.size)} buffer that was probed. Its bits 0 to "
        f"{PAGE_BITS - 1} are those of the physical address. The effect of the higher physical bits was "
        "measured page by page, so the page tables hold for that buffer only."
    )
    results = {name: f"l2_{name}_at_offset" for name in ("slice", "fbp", "partition")}
    return Equations("L2 slice", AddressKind.OFFSET, range(pages.size), scope, tuple(steps), results)


def set_equations(index: SetIndex, frames: Frames) -> Equations:
    """Returns the set, within its L2 slice, of a physical address."""
    steps = _local_index_steps(index, "set", "Set within the slice")
    known, scope = _physical_scope(frames)
    return Equations("L2 set", AddressKind.PHYSICAL, known, scope, tuple(steps), {"set": "l2_set"})


def bank_equations(function: BankFunction, frames: Frames) -> Equations:
    """Returns the DRAM bank of a physical address, and its row if the rows are known."""
    steps = _local_index_steps(function.index, "bank", "Bank behind the slice")
    title, results = "DRAM bank", {"bank": "dram_bank"}
    if function.row_shift is not None:
        steps.append(
            Step("row", Shift("q", _checked(function.row_shift, _MAX_ADDRESS_BITS)), "Row within the bank")
        )
        title, results = "DRAM bank and row", results | {"row": "dram_row"}
    whole_memory = frames.whole_memory and function.frames == frames.known
    known, scope = _physical_scope(replace(frames, known=function.frames, whole_memory=whole_memory))
    return Equations(title, AddressKind.PHYSICAL, known, scope, tuple(steps), results)


def l1_equations(slice_masks: Sequence[int], set_masks: Sequence[int], address_bits: int) -> Equations:
    """Returns the L1 slice and set of a virtual address."""
    steps = _index_steps("slice", slice_masks, "Slice of L1")
    steps += _index_steps("set", set_masks, "Set within the slice")
    bits = _checked(address_bits, _MAX_ADDRESS_BITS)
    scope = f"a is a virtual address. The equations hold for addresses of up to {bits} bits."
    results = {"slice": "l1_slice", "set": "l1_set"}
    return Equations("L1 slice and set", AddressKind.VIRTUAL, range(1 << bits), scope, tuple(steps), results)


def constant_equations(title: str, function: str, masks: Sequence[int]) -> Equations:
    """Returns the set of a constant cache for an offset in a constant bank."""
    scope = f"a is a byte offset in a constant bank, which holds {format_bytes(CONSTANT_BANK_BYTES)}."
    steps = tuple(_index_steps("set", masks, "Set"))
    return Equations(title, AddressKind.CONSTANT, range(CONSTANT_BANK_BYTES), scope, steps, {"set": function})


def _local_index_steps(index: SetIndex, name: str, meaning: str) -> list[Step]:
    """Returns the steps to the slice-local address q, and from there to the set or the bank."""
    local, of_q = index.local, "Address within the slice"
    c = _bit_steps("c", [Parity(0, mask) for mask in local.masks], local.inverted, "the dividend")
    if c or local.period > 1:
        steps = [
            _window_step(local.window_bits),
            *c,
            Step("n", Sum({"w": 1 << len(c)} | _binary(c)), "Dividend"),
            Step("q", Division("n", _checked(local.period), remainder=False), f"{of_q}: the quotient"),
        ]
    else:
        steps = [Step("q", Shift(ADDRESS, _checked(local.window_bits, _MAX_ADDRESS_BITS)), of_q)]
    bits = _bit_steps(name[0], index.bits, 0, f"the {name}")
    weights = _binary(bits)
    if _checked(index.modulus) > 1:
        z = _bit_steps("z", index.digit_bits, index.digit_inverted, "the second dividend")
        steps += [
            Step("h", Shift("q", _checked(index.shift, _MAX_ADDRESS_BITS)), "High bits of q"),
            *z,
            Step("m", Sum({"h": 1 << len(z)} | _binary(z)), "Second dividend"),
            Step("d", Division("m", int(index.modulus), remainder=True), f"Group of {name}s: the remainder"),
        ]
        weights = {"d": 1 << len(bits)} | weights
    return [*steps, *bits, Step(name, Sum(weights), meaning)]


def _slice_steps(
    slice_hash: SliceHash, xors: Sequence[Xor], rotation: Sum, partitions: ArrayLike, fbps: ArrayLike
) -> list[Step]:
    """`xors` has one entry for each mask of the hash, and `rotation` is added to the dividend."""
    remaining, period = iter(xors), slice_hash.period
    r = [Step(f"r{i}", next(remaining), f"Bit {i} of the row") for i in range(len(slice_hash.row_masks))]
    x = [Step(f"x{i}", next(remaining), "Term of the dividend") for i in range(len(slice_hash.term_masks))]
    y = [Step(f"y{i}", xor, f"Bit {i} of y") for i, xor in enumerate(remaining)]
    slice_partition, slice_fbp = _table(partitions), _table(fbps)
    table = _table(slice_hash.table, min(len(slice_partition), len(slice_fbp)) - 1)
    steps = [*r, Step("r", Sum(_binary(r)), "Row of the table")]
    if period == 1:
        cell = Lookup("table", table[:, 0], ("r",))
    else:
        steps += [*x, _window_step(slice_hash.window_bits)]
        weights = {"w": _weight(slice_hash.step, period)}
        weights |= {s.name: _weight(weight, period) for s, weight in zip(x, slice_hash.weights, strict=True)}
        shifts = _table(slice_hash.shifts % period)
        if y:
            steps += [*y, Step("y", Sum(_binary(y)), "Index into the shifts")]
            steps.append(Step("u", Lookup("shift", shifts, ("y",)), "Term of the dividend"))
            weights["u"] = 1
        # The constant term differs between atlases of one model. Rotating the table in its place gives them
        # all the same dividend.
        table = np.roll(table, -(rotation.constant + (0 if y else int(shifts[0]))), axis=1)
        steps += [
            Step("n", Sum({**weights, **rotation.weights}), "Dividend"),
            Step("j", Division("n", period, remainder=True), "Column of the table: the remainder"),
        ]
        cell = Lookup("table", table, ("r", "j"))
    return [
        *steps,
        Step("slice", cell, "Slice, counted over the whole L2"),
        Step("fbp", Lookup("fbp_of", slice_fbp, ("slice",)), "FBP of the slice"),
        Step("partition", Lookup("partition_of", slice_partition, ("slice",)), "Partition of the slice"),
    ]


def _physical_scope(frames: Frames) -> tuple[range, str]:
    first, stop = (_checked(frame, 1 << 40) for frame in (frames.known.start, frames.known.stop))
    known = range(first * PAGE, stop * PAGE)
    span = f"from 0x{known.start:X} to 0x{max(known.stop - 1, 0):X}"
    if frames.whole_memory:
        return known, f"a is a physical address. The equations hold {span}, which covers the card's memory."
    return known, (
        f"a is a physical address. The equations hold {span}, the part of memory that the probe reached. "
        "Where that part begins is inferred, and the card's own addresses may differ in their high bits."
    )


def _window_step(bits: int) -> Step:
    shift = Shift(ADDRESS, _checked(bits, _MAX_ADDRESS_BITS))
    return Step("w", shift, f"Number of the {format_bytes(1 << shift.bits)} window")


def _index_steps(name: str, masks: Sequence[int], meaning: str) -> list[Step]:
    bits = _bit_steps(name, [Parity(0, mask) for mask in masks], 0, f"the {name}")
    return [*bits, Step(name, Sum(_binary(bits)), meaning)]


def _bit_steps(prefix: str, parities: Sequence[Parity], inverted: int, number: str) -> list[Step]:
    _checked(len(parities), _MAX_LABEL.bit_length())
    return [
        Step(
            f"{prefix}{i}",
            _xor({"q": p.local, ADDRESS: p.physical}, inverted >> i & 1),
            f"Bit {i} of {number}",
        )
        for i, p in enumerate(parities)
    ]


def _binary(bits: Sequence[Step]) -> dict[str, int]:
    """Returns the weights that make a number of these bits, lowest first."""
    return {step.name: 1 << place for place, step in enumerate(bits)}


def _xor(masks: Mapping[str, int], inverted: int = 0) -> Xor:
    highest = (1 << _MAX_ADDRESS_BITS) - 1
    return Xor({name: _checked(mask, highest) for name, mask in masks.items() if mask}, bool(inverted))


def _weight(weight: int, period: int) -> int:
    """Keeps a weight as it was fitted, unless it is negative or large enough to overflow."""
    return operator.index(weight if 0 <= weight <= _MAX_LABEL else weight % period)


def _checked(value: int, highest: int = _MAX_LABEL) -> int:
    if not 0 <= operator.index(value) <= highest:
        raise ValueError(f"{value} is not from 0 to {highest}")
    return int(value)


def _table(values: ArrayLike, highest: int = _MAX_LABEL) -> Numbers:
    table = np.asarray(values)
    if table.dtype.kind not in "iu" or not table.size or table.min() < UNKNOWN or table.max() > highest:
        raise ValueError(f"a table must hold whole numbers from {UNKNOWN} to {highest}")
    return table.astype(np.int64)
