"""The equations of a hash as the views show them. Every view takes them from here, so that all agree."""

from functools import partial

from gematlas.app.support.formatting import format_share
from gematlas.app.views.explanation import Listing
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.equations.printing import LANGUAGES, NOTATION
from gematlas.atlas_data.cache.equations.steps import Equations


def equation_listing(equations: Equations, *, saved: bool = True) -> Listing:
    """Returns the complete equations, with their range of validity, and the languages to copy them in."""
    lines = [f"# {equations.title}. {equations.scope}", *equations.text(), f"# {NOTATION}"]
    formats = {name: partial(write, equations) for name, write in LANGUAGES.items() if name != "Text"}
    return Listing("Equations", lines, formats, saved)


def held_out_score(atlas: Atlas, key: str, subject: str, observations: str) -> str:
    """Returns a sentence on how well a finding predicted data that it was not fitted to, if that is known."""
    finding = atlas.findings.get(key)
    if finding is None or not finding.conclusive or finding.agreement is None:
        return ""
    count = "the" if finding.held_out is None else f"{finding.held_out:,}"
    return f"{subject} predicted {format_share(finding.agreement)} of {count} held-out {observations}."
