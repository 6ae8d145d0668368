"""Writes an atlas's hashes as a Python module that needs only the standard library."""

from gematlas.atlas_data.cache.equations.printing import as_python
from gematlas.atlas_data.cache.equations.steps import AddressKind
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.hash_equations import equations_of
from gematlas.atlas_data.util.export_files import ExportError
from gematlas.atlas_data.util.version import installed_version

_NO_PHYSICAL_ADDRESSES = """
# This atlas does not know physical addresses, so there is no l2_slice or l2_set: they need the `set_index`
# probe. The functions that end in _at_offset take offsets in the buffer that was probed.
"""
_NO_SET_INDEX = "\n# There is no l2_set, because the `set_index` probe did not find the whole set index.\n"
_NO_SLICE_HASH = "\n# There is no l2_slice or l2_set: they need the `slice_hash` and `set_index` probes.\n"


def python_files(atlas: Atlas) -> dict[str, str]:
    hashes, card = equations_of(atlas), atlas.card
    if not hashes:
        raise ExportError(
            "This atlas has no hash to export. The probes `slice_hash`, `set_index` and `l1_index` find them."
        )
    if "l2-slice" not in hashes:
        missing = _NO_SLICE_HASH
    elif hashes["l2-slice"].address is AddressKind.OFFSET:
        missing = _NO_PHYSICAL_ADDRESSES
    else:
        missing = "" if "l2-set" in hashes else _NO_SET_INDEX
    # Text from the atlas appears only in string literals, which `ascii` escapes.
    heading = f'''"""The address hashes of one GPU's caches, exported by GemAtlas {installed_version()}.

Timing shows which lines share a slice or a set. The hardware may number them differently.
"""

CARD = {card.title!a}
SIMULATED = {bool(card.simulated)}  # Whether the hashes are those of a software twin, and not of a card.
HYPOTHETICAL = {bool(card.hypothetical)}  # Whether they come from an edited atlas.
{missing}
'''
    return {"hashes.py": heading + as_python(*hashes.values())}
