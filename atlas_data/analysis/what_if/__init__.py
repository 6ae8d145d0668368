"""What if: a hypothetical atlas, made from a real one by changing its caches or latencies.

The result is an ordinary atlas. A finding that an edit sets or implies has the status `hypothetical`.
Evidence, scores and curves that no longer hold are left out.
"""

from collections.abc import Mapping

from gematlas.atlas_data.analysis.what_if import l2, latencies, small_caches
from gematlas.atlas_data.analysis.what_if.draft import Draft, EditError
from gematlas.atlas_data.analysis.what_if.settings import Setting, editable, parse_edits
from gematlas.atlas_data.model.atlas import EDIT, Atlas
from gematlas.atlas_data.model.bounds import OutOfBoundsError, check_atlas

__all__ = ["EditError", "Setting", "changes", "edit", "editable"]


def edit(atlas: Atlas, values: Mapping[str, object]) -> Atlas:
    """Returns a hypothetical atlas with these values, given as numbers or as the text that a user typed."""
    draft = Draft(atlas, parse_edits(atlas, values))
    try:
        l2.apply(draft)
        small_caches.apply(draft)
        latencies.apply(draft)
        check_atlas(edited := draft.finish())
    except OutOfBoundsError as error:
        raise EditError(f"The edited atlas would be beyond the limits of any card: {error}.") from error
    return edited


def changes(atlas: Atlas) -> dict[str, str]:
    """Returns the edits that made a hypothetical atlas, by key."""
    record = atlas.records.get(EDIT)
    return {key: str(value) for key, value in record.parameters.items()} if record else {}
