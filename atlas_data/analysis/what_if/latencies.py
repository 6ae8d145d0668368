"""Edits latencies, and moves those that are the same delay under another name."""

from gematlas.atlas_data.analysis.what_if.draft import Draft, EditError
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.schema import Key

_NEAR, _COPY, _FAR = schema.L2_LATENCY_NEAR, schema.L2_LATENCY_COPY, schema.L2_LATENCY_FAR
_FOLLOWERS: dict[Key[float], tuple[Key[float], ...]] = {
    schema.SHARED_LATENCY: (schema.SHARED_LATENCY_CHAINED,),
    schema.L1_LATENCY: (schema.L1_LATENCY_CHAINED,),
    _NEAR: (_COPY, schema.GCC.miss_latency),
    _COPY: (),
    _FAR: (),
    schema.DRAM_LATENCY_NEAR: (),
    schema.DRAM_LATENCY_FAR: (),
    schema.CONST_L0.latency: (schema.CONST_PATH_LATENCY("immediate"), schema.CONST_PATH_LATENCY("uniform")),
    schema.CONST_L1.latency: (schema.CONST_PATH_LATENCY("indexed"),),
    schema.GCC.latency: (schema.CONST_L0.miss_latency, schema.CONST_L1.miss_latency),
}
"""Each latency that can be edited, with those that change by the same number of cycles."""
EDITABLE = tuple(_FOLLOWERS)
_ORDER = (
    (schema.L1_LATENCY, _NEAR),
    (schema.L1_LATENCY, _COPY),
    (_NEAR, _FAR),
    (_COPY, _FAR),
    (_NEAR, schema.DRAM_LATENCY_NEAR),
    (_FAR, schema.DRAM_LATENCY_FAR),
    (schema.DRAM_LATENCY_NEAR, schema.DRAM_LATENCY_FAR),
    *((keys.latency, keys.miss_latency) for keys in (schema.CONST_L0, schema.CONST_L1, schema.GCC)),
)
"""Pairs in which the first access cannot take longer, because it does only part of the second's work."""


def apply(draft: Draft) -> None:
    atlas = draft.original
    shifts: dict[Key[float], float] = {}
    for key, followers in _FOLLOWERS.items():
        if key in draft.edits:
            shifts[key] = draft.wanted(key) - atlas.value(key)
            draft.set(key, draft.wanted(key))
            for follower in followers:
                if atlas.knows(follower) and follower not in draft.edits:
                    shifts[follower] = shifts[key]
                    moved = round(atlas.value(follower) + shifts[key], 1)
                    draft.derive(follower, moved, f"Changes by as many cycles as the {key.label}.")
    if not draft.has_copies and atlas.knows(_COPY, _FAR):
        if _COPY in draft.edits:
            raise EditError(f"{_COPY} cannot be set, because copies are turned off.")
        # Without copies, a repeated far load is as slow as the first.
        shifts[_COPY] = draft.wanted(_FAR) - atlas.value(_COPY)
        draft.remove(_COPY)
    if shifts:
        _check_order(draft, shifts)
        _shift_l2(draft, *(shifts.get(key, 0.0) for key in (_NEAR, _COPY, _FAR)))
        draft.remove_probe(schema.LATENCY_CURVE.probe)
        draft.remove(schema.GCC_FOOTPRINTS, schema.GCC_CURVE)


def _check_order(draft: Draft, shifts: dict[Key[float], float]) -> None:
    for pair in _ORDER:
        if draft.original.knows(*pair) and not shifts.keys().isdisjoint(pair):
            first, second = (round(draft.original.value(key) + shifts.get(key, 0), 1) for key in pair)
            if first > second:
                raise EditError(
                    f"{pair[0]} would be {first:g} cycles, which is more than {pair[1]} at {second:g}. "
                    "An access that goes further cannot be faster."
                )


def _shift_l2(draft: Draft, near: float, copy: float, far: float) -> None:
    """Moves the latency of every pair of SM and slice. Far loads hit a copy, and far atomics do not."""
    atlas = draft.original
    if not (near or copy or far) or not atlas.has_map(schema.LOAD_LATENCY):
        return
    is_far = atlas.map(schema.SM_PARTITION)[:, None] != draft.map(schema.SLICE_PARTITION)
    for key, far_shift in ((schema.LOAD_LATENCY, copy), (schema.SLICE_LATENCY, far)):
        cycles = draft.map(key) + near + is_far * (far_shift - near)
        if cycles.min() <= atlas.value_or(schema.TIMING_OVERHEAD, 0):
            raise EditError(
                "L2's latency is a mean over slices at different distances. At this value, the nearest "
                "slices would answer in no time."
            )
        draft.set_map(key, cycles)
    if draft.has_copies:
        cost = round(max(atlas.value_or(schema.L2_INVALIDATION_CYCLES, 0) + far - near, 0), 1)
        method = "Changes with the time that crossing to the other partition takes."
        draft.derive(schema.L2_INVALIDATION_CYCLES, cost, method)
