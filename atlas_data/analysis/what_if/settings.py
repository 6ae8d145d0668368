"""What can be edited in an atlas, and how typed values are read."""

import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from gematlas.atlas_data.analysis.what_if import latencies
from gematlas.atlas_data.analysis.what_if.draft import Edit, EditError
from gematlas.atlas_data.analysis.what_if.hashes import Scheme, SliceScheme, physical_masks
from gematlas.atlas_data.cache.policies import library
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.schema import CacheKeys, Key
from gematlas.atlas_data.model.schema.domains import OutOfBoundsError
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.atlas_data.util.text import as_typed, one_line
from gematlas.atlas_data.util.typed_numbers import parse_count, parse_counts, parse_real, parse_size
from gematlas.atlas_data.util.units import LINE, PAGE, format_bytes

MAX_LATENCY_CYCLES = 20_000
"""A twin reports cycles in 16 bits, and adds overheads and TLB misses to a latency."""
_YES, _NO = ("yes", "true", "on", "1"), ("no", "false", "off", "0")
_UNCHANGED = "unchanged"
"""The choice that leaves a hash alone."""


@dataclass(frozen=True)
class Setting:
    """One thing that can be edited, with what a form needs to show it."""

    key: str
    label: str
    group: str
    unit: str
    current: str
    choices: tuple[str, ...]
    """The usual values, if the setting is not a free number."""
    help: str
    read: Callable[[str], Edit] = field(repr=False, compare=False)


class _Form(NamedTuple):
    read: Callable[[str], Edit]
    choices: tuple[str, ...] = ()


def index_setting(keys: CacheKeys) -> str:
    """Returns the name under which the set index of L1 or a constant cache is edited."""
    return f"{keys.name}.index"


def editable(atlas: Atlas) -> list[Setting]:
    """Returns the settings that this atlas knows enough to edit."""
    settings = [*_l2_settings(atlas)]
    for keys in schema.CACHES.values():
        if keys is not schema.L2_CACHE and atlas.knows(keys.sets, keys.ways, keys.line_bytes):
            settings += _cache_settings(atlas, keys)
            settings.append(_hash_setting(index_setting(keys), f"{keys.label} set index", keys.label))
    known = (key for key in latencies.EDITABLE if atlas.knows(key))
    return settings + [_finding(atlas, key, "Latency", _Form(_latency)) for key in known]


def parse_edits(atlas: Atlas, values: Mapping[str, object]) -> dict[str, Edit]:
    settings, edits = {setting.key: setting for setting in editable(atlas)}, {}
    for typed_key, value in values.items():
        key, text = as_typed(typed_key).lower().replace("-", "_"), as_typed(str(value)).lower()
        if key not in settings:
            raise EditError(_why_not_editable(atlas, key, settings))
        if key in edits:
            raise EditError(f"{key} is given twice.")
        try:
            if text != _UNCHANGED:
                edits[key] = settings[key].read(text)
        except (GemAtlasError, OutOfBoundsError) as error:
            raise EditError(f"{key}: {str(error).removesuffix('.')}.") from error
    if not edits:
        raise EditError("No edit is given. Write one as KEY=VALUE, such as l2.ways=8.")
    return edits


def _why_not_editable(atlas: Atlas, name: str, settings: Mapping[str, Setting]) -> str:
    key = schema.find_key(name)
    if key in (schema.CARD_L2_BYTES, *(keys.bytes for keys in schema.CACHES.values())):
        return f"{key} follows from the cache's slices, sets and ways. Edit one of those."
    if key and not atlas.knows(key):
        return f"{key} cannot be edited, because this atlas has no value for it. Run `{key.probe}` first."
    if key:
        return f"{key} cannot be edited in this atlas. These can: {', '.join(settings) or 'none'}."
    similar = "".join(f" Did you mean {other}?" for other in difflib.get_close_matches(name, settings, 1))
    return f"There is no setting {one_line(name)}." + (
        similar or f" There are: {', '.join(settings) or 'none'}."
    )


def _l2_settings(atlas: Atlas) -> Iterator[Setting]:
    keys = schema.L2_CACHE
    if not atlas.knows(schema.L2_SLICES, keys.sets, keys.ways, keys.line_bytes) or not atlas.l2.hash:
        return
    yield from _cache_settings(atlas, keys)
    yield Setting(
        schema.L2_SLICE_HASH,
        schema.L2_SLICE_HASH.label,
        keys.label,
        "",
        _UNCHANGED,
        (_UNCHANGED, *Scheme, *(f"{scheme}:4KiB" for scheme in Scheme)),
        "modulo gives blocks of addresses to the slices in turn, and xor first folds the higher bits into "
        "the low ones. A block is one line, unless a size follows the colon.",
        _slice_scheme,
    )
    masks = schema.L2_HASH_MASKS
    current = _masks_text(physical_masks(atlas.l2.hash, atlas.l2.sets.frames))
    yield Setting(masks, masks.label, keys.label, "", current, (), masks.meaning, _masks)
    yield _hash_setting(schema.L2_SET_INDEX, schema.L2_SET_INDEX.label, keys.label)
    if atlas.knows(key := schema.L2_COPY_WAYS):
        yield _finding(atlas, key, keys.label, _Form(partial(_count, key)), " 0 turns copies off.")
    if atlas.knows(schema.L2_COPY_NEEDS_HOME):
        yield _finding(atlas, schema.L2_COPY_NEEDS_HOME, keys.label, _Form(_flag, ("yes", "no")))


def _cache_settings(atlas: Atlas, keys: CacheKeys) -> Iterator[Setting]:
    for key in (keys.slices, keys.sets, keys.ways):
        if key and atlas.knows(key):
            yield _finding(atlas, key, keys.label, _Form(partial(_count, key)))
    policies = tuple(policy.name for policy in library(atlas.value(keys.ways)))
    yield _finding(atlas, keys.policy, keys.label, _Form(lambda text: Edit(text, text), policies))


def _finding(atlas: Atlas, key: Key[Any], group: str, form: _Form, note: str = "") -> Setting:
    value = atlas.value_or(key, "")
    current = ("yes" if value else "no") if isinstance(value, bool) else str(value)
    return Setting(key, key.label, group, key.unit, current, form.choices, key.meaning + note, form.read)


def _hash_setting(key: str, label: str, group: str) -> Setting:
    meaning = "modulo takes the low bits of the line's number, and xor folds the higher bits into them."
    return Setting(key, label, group, "", _UNCHANGED, (_UNCHANGED, *Scheme), meaning, _scheme)


def _count(key: Key[Any], text: str) -> Edit:
    count = parse_count(text)
    if not key.domain.low <= count <= key.domain.high:
        raise EditError(f"it must be from {key.domain.low:,} to {key.domain.high:,}, not {count:,}")
    return Edit(count, str(count))


def _latency(text: str) -> Edit:
    cycles = parse_real(re.sub(r"\s*cycles?$", "", text))
    if not 1 <= cycles <= MAX_LATENCY_CYCLES:
        raise EditError(f"it must be from 1 to {MAX_LATENCY_CYCLES:,} cycles, not {cycles:g}")
    return Edit(cycles, f"{cycles:g}")


def _flag(text: str) -> Edit:
    if text not in _YES + _NO:
        raise EditError(f"it must be yes or no, not '{one_line(text)}'")
    return Edit(text in _YES, "yes" if text in _YES else "no")


def _scheme(text: str) -> Edit:
    if text not in tuple(Scheme):
        raise EditError(f"it must be {' or '.join(Scheme)}, not '{one_line(text)}'")
    return Edit(Scheme(text), text)


def _slice_scheme(text: str) -> Edit:
    name, colon, size = text.partition(":")
    scheme, block = _scheme(name.strip()).value, parse_size(size) if colon else LINE
    if block.bit_count() != 1 or not LINE <= block <= PAGE:
        raise EditError(f"a block must be a power of two from {LINE} B to {format_bytes(PAGE)}")
    return Edit(SliceScheme(scheme, block), scheme + f":{format_bytes(block)}".replace(" ", "") * bool(colon))


def _masks(text: str) -> Edit:
    masks = list(parse_counts(text))
    if not all(0 < mask <= schema.L2_HASH_MASKS.domain.high for mask in masks):
        raise EditError("a mask must be a positive number of up to 63 bits")
    return Edit(masks, _masks_text(masks))


def _masks_text(masks: list[int]) -> str:
    return ",".join(f"0x{mask:X}" for mask in masks)
