"""Edits L2: its size, its policy and its copies. l2_slices.py and l2_mapping.py do the rest."""

from dataclasses import replace

from gematlas.atlas_data.analysis.what_if import l2_mapping, l2_slices, policies
from gematlas.atlas_data.analysis.what_if.draft import Draft, EditError
from gematlas.atlas_data.cache.cache_rules import Case, Effect
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.bounds import MAX_L2_LINES
from gematlas.atlas_data.util.units import LINE, format_bytes

MAX_L2_SETS = 1 << 19
"""Over all slices. It bounds the time to check a new hash, and is twenty times what today's cards have."""
_GEOMETRY = (schema.L2_SLICES, schema.L2_SETS, schema.L2_WAYS)
_COPIES = (schema.L2_COPY_WAYS, schema.L2_COPY_NEEDS_HOME)
_SETTINGS = (*_GEOMETRY, *_COPIES, *l2_mapping.SETTINGS, schema.L2_POLICY)
_SCALED = "Scaled with the number of ways."


def apply(draft: Draft) -> None:
    if draft.edits.keys().isdisjoint(_SETTINGS):
        return
    for key in (*_GEOMETRY, *_COPIES):
        if key in draft.edits:
            draft.set(key, draft.wanted(key))
    _resize(draft)
    _scale_ways(draft)
    _limit_copies(draft)
    policies.apply(draft, schema.L2_CACHE)
    l2_mapping.apply(draft, l2_slices.apply(draft))
    draft.remove(*schema.L2_TWIN_AGREEMENT.members())
    draft.remove_probe(schema.LATENCY_CURVE.probe)
    if draft.differs(schema.L2_WAYS, schema.L2_POLICY):
        draft.remove(*schema.L2_OUTLIVES.members())


def _resize(draft: Draft) -> None:
    if not draft.differs(*_GEOMETRY):
        return
    slices, sets, ways = map(draft.wanted, _GEOMETRY)
    size, limit = slices * sets * ways * draft.wanted(schema.L2_LINE_BYTES), MAX_L2_LINES * LINE
    if size > limit:
        raise EditError(f"L2 would hold {format_bytes(size)}, and the limit is {format_bytes(limit)}.")
    if slices * sets > MAX_L2_SETS:
        raise EditError(f"L2 would have {slices * sets:,} sets in all, and the limit is {MAX_L2_SETS:,}.")
    draft.derive(schema.L2_BYTES, size, "Slices × sets × ways × line size.")
    card = draft.card
    draft.card = replace(
        card, l2_bytes=size, persisting_l2_bytes=card.persisting_l2_bytes * size // card.l2_bytes
    )
    set_asides = [
        old * size // card.l2_bytes for old in draft.original.value_or(schema.L2_SET_ASIDE_BYTES, [])
    ]
    draft.derive(schema.L2_SET_ASIDE_BYTES, set_asides, "Scaled with the size of L2.")


def _scale_ways(draft: Draft) -> None:
    """Every limit on the lines of one kind in a set keeps its share of the ways."""
    atlas, ways = draft.original, draft.wanted(schema.L2_WAYS)

    def scaled(count: int) -> int:
        return max(count * ways // atlas.value(schema.L2_WAYS), min(count, 1))

    for key in (schema.L2_COPY_WAYS, schema.L2_DIRTY_WAYS, schema.L2_EVICT_LAST_WAYS):
        draft.derive(key, scaled(atlas.value_or(key, 0)), _SCALED)
    persisting = [min(scaled(count), ways) for count in atlas.value_or(schema.L2_SET_ASIDE_WAYS, [])]
    draft.derive(schema.L2_SET_ASIDE_WAYS, persisting, _SCALED)


def _limit_copies(draft: Draft) -> None:
    if schema.L2_COPY_WAYS not in draft.edits:
        return
    copy_ways, ways = draft.wanted(schema.L2_COPY_WAYS), draft.wanted(schema.L2_WAYS)
    if copy_ways > ways:
        raise EditError(
            f"{schema.L2_COPY_WAYS}: copies cannot take {copy_ways} ways of a set that has {ways}."
        )
    if copy_ways and not draft.original.value(schema.L2_COPY_WAYS):
        raise EditError("This atlas has no copies, and so no rules for them. Edit an atlas that has copies.")
    if copy_ways:
        return
    if draft.original.has_map(schema.COHERENCE_TABLE):
        table = draft.original.map(schema.COHERENCE_TABLE).copy()
        table[:, 1] = Effect.NONE
        draft.set_map(schema.COHERENCE_TABLE, table)
    for case in Case:
        draft.derive(
            schema.L2_COHERENCE(case.name.lower(), "copy"), Effect.NONE.title, "There are no copies."
        )
    draft.derive(schema.L2_INVALIDATION_CYCLES, 0.0, "There are no copies.")
    draft.remove(schema.L2_COPY_SLICES, schema.L2_COPY_SETS, schema.L2_COPY_IN_MIRROR_FBP)
    draft.remove(schema.L2_COPY_INDEPENDENT_ORDER)
    draft.remove_probe(schema.COPY_SET.probe)
