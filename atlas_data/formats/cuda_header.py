"""Exports an atlas's hashes as C++ functions, for kernels and for the host.

An atlas may be untrusted, so every value from it goes through `_number`, `_mask` or `_comment`.
"""

import hashlib
import math
import operator
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from importlib import resources
from string import Template
from typing import Any

from gematlas.atlas_data.cache.set_index import Parity, SetIndex
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.formats.cuda_page_map import atlas_tag
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.export_files import ExportError
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.atlas_data.util.version import installed_version

_MAX_INT16 = 2**15 - 1
_MAX_INDEX_BITS = 15
_ROW = "\n" + " " * 8


def cuda_header_files(atlas: Atlas) -> dict[str, str]:
    hash, index = atlas.l2.hash, atlas.l2.sets.index
    if hash is None and not atlas.knows(schema.L1_INDEX_BITS):
        raise ExportError(
            "This atlas has no hash to put in a header: "
            f"{_why_not(atlas, schema.L2_SLICE_HASH)}; {_why_not(atlas, schema.L1_INDEX_BITS)}. "
            "The probes `slice_hash` and `l1_index` find them."
        )
    parts: list[tuple[str, str, Callable[[], str] | None]] = [
        ("L2 slices", schema.L2_SLICE_HASH, (lambda: _l2_slices(atlas, hash)) if hash else None),
        ("L2 sets", schema.L2_SET_INDEX, (lambda: _l2_sets(atlas, index)) if hash and index else None),
        ("L1", schema.L1_INDEX_BITS, (lambda: _l1(atlas)) if atlas.knows(schema.L1_INDEX_BITS) else None),
    ]
    try:
        texts = [
            write() if write else f"// {title}: left out, because {_comment(_why_not(atlas, key))}.\n"
            for title, key, write in parts
        ]
    except (TypeError, ValueError) as error:
        raise ExportError(f"This atlas's hashes are damaged: {error}.") from error
    header = _filled(
        "frame",
        card=_comment(atlas.card.title),
        version=_comment(installed_version()),
        identity=_comment(atlas.card.identity),
        validity=_validity(atlas),
        simulated="true" if atlas.card.simulated else "false",
        digest=hashlib.sha256("".join(texts).encode()).hexdigest()[:8],
        parts="\n".join(texts),
    )
    return {"gematlas.cuh": header}


def _validity(atlas: Atlas) -> str:
    if atlas.card.hypothetical:
        return "HYPOTHETICAL: it describes a card that does not exist."
    if atlas.card.simulated:
        return "SIMULATED: it describes a twin, not hardware."
    return "Other cards need their own."


def _l2_slices(atlas: Atlas, hash: SliceHash) -> str:
    partitions, fbps = atlas.map(schema.SLICE_PARTITION).tolist(), atlas.map(schema.SLICE_FBP).tolist()
    sm_partitions = atlas.map(schema.SM_PARTITION).tolist()
    if len(partitions) != len(fbps):
        raise ValueError("its slices have more or fewer FBPs than partitions")
    rows = [f"{{{_numbers(ring, -1, len(fbps) - 1)}}}," for ring in hash.table.tolist()]
    terms = [
        f"{_number(weight % hash.period)} * parity(a & {_mask(mask)})"
        for weight, mask in zip(hash.weights, hash.term_masks, strict=True)
    ]
    return _filled(
        "l2_slices",
        trust=_trust(atlas, schema.L2_SLICE_HASH),
        sms=_number(len(sm_partitions), low=1),
        sm_partition=_numbers(sm_partitions, -1),
        partitions=_number(max(partitions) + 1),
        fbps=_number(max(fbps) + 1),
        slices=_number(len(fbps)),
        page_bytes=_number(PAGE, high=PAGE),
        line_bytes=_number(LINE),
        tag=_number(atlas_tag(atlas), high=2**63 - 1) + "LL",
        period=_number(hash.period, low=1),
        step=_number(hash.step % hash.period),
        window_bits=_number(hash.window_bits, high=63),
        table=_ROW.join(rows),
        shifts=_numbers((hash.shifts % hash.period).tolist()),
        r=_address_bits(hash.row_masks),
        x=f"{_ROW}+ ".join(terms) or "0",
        y=_address_bits(hash.shift_masks),
        slice_partition=_numbers(partitions, -1),
        slice_fbp=_numbers(fbps, -1),
    )


def _l2_sets(atlas: Atlas, index: SetIndex) -> str:
    local = index.local
    return _filled(
        "l2_sets",
        trust=_trust(atlas, schema.L2_SET_INDEX),
        sets=_number(index.count),
        window_bits=_number(local.window_bits, high=63),
        period=_number(local.period, low=1),
        c=_address_bits(local.masks),
        c_bits=_number(len(local.masks)),
        c_inverted=_number(local.inverted),
        z=_bits(index.digit_bits),
        z_bits=_number(len(index.digit_bits)),
        z_inverted=_number(index.digit_inverted),
        s=_bits(index.bits),
        s_bits=_number(len(index.bits)),
        shift=_number(index.shift, high=63),
        modulus=_number(index.modulus, low=1),
    )


def _l1(atlas: Atlas) -> str:
    sets = _number(atlas.value(schema.L1_SETS), low=1)
    return _filled(
        "l1",
        trust=_trust(atlas, schema.L1_INDEX_BITS),
        slices=_number(len(atlas.l1.index) // int(sets), low=1),
        sets=sets,
        index_bits=_number(atlas.value(schema.L1_INDEX_BITS), high=63),
        index=_address_bits(atlas.l1.index.masks),
    )


def _filled(name: str, **fields: str) -> str:
    path = resources.files("gematlas.resources") / "cuda_header" / f"{name}.cuh"
    return Template(path.read_text("utf-8")).substitute(fields)


def _why_not(atlas: Atlas, key: str) -> str:
    if key not in atlas.findings:
        return f"{key} was not probed"
    if atlas.knows(key):
        return f"{key} needs {schema.L2_SLICE_HASH}"
    return f"{key} is inconclusive ({atlas.findings[key].reason})"


def _trust(atlas: Atlas, key: str) -> str:
    finding = atlas.findings[key]
    text = f"{key}, {finding.status}" + (" on a twin" if atlas.card.simulated else "")
    if finding.agreement is not None and finding.held_out:
        share = math.floor(finding.agreement * 10_000 + 1e-6) / 100
        text += f"; it predicts {share:g}% of {finding.held_out:,} held-out observations"
    return _comment(f"{text}.")


def _address_bits(masks: Sequence[int]) -> str:
    return _bits([Parity(0, mask) for mask in masks])


def _bits(parities: Sequence[Parity]) -> str:
    """Returns the C++ expression for a number with these bits, lowest first."""
    if len(parities) > _MAX_INDEX_BITS:
        raise ValueError(f"an index of {len(parities)} bits is too long")
    terms = []
    for place, parity in enumerate(parities):
        sources = [
            f"{name} & {_mask(mask)}" for name, mask in (("q", parity.local), ("a", parity.physical)) if mask
        ]
        chosen = " ^ ".join(f"({source})" for source in sources) if len(sources) > 1 else "".join(sources)
        terms.append(f"parity({chosen or 0}) << {place}")
    return f"{_ROW}| ".join(terms) or "0"


def _numbers(values: Iterable[Any], low: int = 0, high: int = _MAX_INT16) -> str:
    return _ROW.join(textwrap.wrap(", ".join(_number(value, low, high) for value in values), 96))


def _number(value: Any, low: int = 0, high: int = _MAX_INT16) -> str:
    if not low <= operator.index(value) <= high:
        raise ValueError(f"{value} is not from {low} to {high}")
    return str(int(value))


def _mask(value: Any) -> str:
    return f"0x{int(_number(value, high=2**63 - 1)):X}ULL"


def _comment(text: str) -> str:
    """Replaces every character that could end a comment's line, or join the next line to it."""
    return re.sub(r"[^A-Za-z0-9 ()%+,.:;=_'`-]", "_", text)
