"""The hash inspector: an address, step by step through the equations of a hash."""

from functools import partial

from PySide6.QtGui import QColor

from gematlas.app.views.axes import address
from gematlas.app.views.blocks import Swatches
from gematlas.app.views.chain import Link, l2_links
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import HIGHLIGHT
from gematlas.app.views.diagram import fitted_scale, present_fitted
from gematlas.app.views.equations import equation_listing, held_out_score
from gematlas.app.views.figure import Figure
from gematlas.app.views.hashes.sheet import WalkSheet, zero_colour
from gematlas.app.views.hashes.tables import flips_table, steps_table
from gematlas.app.views.hashes.walk import RESULTS, Walk, results_of
from gematlas.app.views.reading import Slices, cache_title, capitalised, missing, number
from gematlas.app.views.selection import Place, Space, selected_place, selected_space
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.equations.steps import AddressKind, Equations
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.hash_equations import equations_of
from gematlas.atlas_data.util.typed_numbers import parse_address

_MIN_WIDTH = 680
_MIN_SCALE = 0.95
_SCORES = {
    "l2-slice": (schema.L2_SLICE_HASH, "lines"),
    "l2-set": (schema.L2_INDEX_CONFLICTS, "conflicts"),
    "dram-bank": (schema.DRAM_BANK_CONFLICTS, "row conflicts"),
    "l1": (schema.L1_INDEX_BITS, "conflict tests"),
} | {
    cache.name: (cache.index_masks, "conflict tests")
    for cache in (schema.CONST_L0, schema.CONST_L1, schema.GCC)
}
"""For each hash, the finding that holds its held-out score, and what was predicted."""


def draw(atlas: Atlas, figure: Figure, choices: Choices) -> None:
    hashes = equations_of(atlas)
    if not hashes:
        raise missing(atlas, schema.L2_SLICE_HASH.probe, "hash")
    space, selected = selected_space(choices), selected_place(atlas, choices)
    titles = {word: equations.title for word, equations in hashes.items()}
    word = choices.pick("Hash", titles, "l1" if space is Space.VIRTUAL else "")
    place = selected or _example(atlas, hashes[word])
    walk = Walk.of(hashes[word], place, parse_address(choices.value("flip") or "0"))
    walks = [walk]
    if walk.equations.address is AddressKind.PHYSICAL:
        others = (each for each in hashes.values() if each is not walk.equations)
        walks += [
            Walk(each, walk.start, walk.flips) for each in others if each.address is AddressKind.PHYSICAL
        ]
    # A printed figure shows the hash alone, unless an address was asked for.
    worked = selected is not None or bool(walk.flips) or not figure.canvas.printed

    is_index = word in schema.CACHES
    figure.heading(f"the {cache_title(word)} index" if is_index else f"the {titles[word]} hash")
    figure.lead(_outcome(word, walks, place) if worked else walk.equations.scope, warning=not walk.is_known)
    _explain(atlas, figure, word, walk, worked=worked)
    figure.panel(steps_table(walks))
    figure.panel(equation_listing(walk.equations, saved=False))
    figure.panel(flips_table(walks))
    slices = None if is_index else Slices.of(atlas)
    sheet = partial(WalkSheet.draw, walk=walk, worked=worked, slices=slices)
    links = _links(walks, place, slices) if worked else []
    # In the window the lead sentence says where the address goes, so the chain gives way to larger text.
    if not figure.canvas.exported and fitted_scale(figure, partial(sheet, links=links)) < _MIN_SCALE:
        links = []
    present_fitted(figure, partial(sheet, links=links), _MIN_WIDTH)


def _example(atlas: Atlas, equations: Equations) -> Place:
    """Returns the address that is shown until one is selected: the start of the probed buffer, if it can."""
    start = Place(atlas, 0)
    if equations.address is AddressKind.PHYSICAL and start.physical not in equations.known:
        return Place(atlas, equations.known.start, Space.PHYSICAL)
    return start


def _outcome(word: str, walks: list[Walk], place: Place) -> str:
    """Returns the lead sentence, which says what kind of address this is and where it goes."""
    walk, kind = walks[0], walks[0].equations.address
    if walk.start < 0:
        unplaced = place.l2["slice"] < 0
        reason = place.why_not_in_l2 if unplaced else "The physical address of its page is not known."
        return f"{place.name} cannot be taken through this hash. {reason}"
    noun, preposition, origin = kind.partition(" in ")
    name = f"{noun} {address(walk.address)}{preposition}{origin}"
    if not walk.is_known:
        known = walk.equations.known
        return f"The {name} is outside the known range, {address(known.start)} to {address(known.stop - 1)}."
    cache = cache_title(word) if word in schema.CACHES else "L2"
    known_results = [(part, each) for part, each in results_of(walks) if each.is_known]
    where = f"{cache} " + ", ".join(f"{RESULTS[part]} {each.change(part)}" for part, each in known_results)
    if walk.flips:
        bits = ", ".join(f"a{bit}" for bit in reversed(walk.bits) if walk.flips >> bit & 1) or "low bits"
        return f"Flipping {bits} gives the {name}: {where}."
    if walk.is_translated_from(place):
        return f"{place.name} in the probed buffer is the {name}, which goes to {where}."
    return f"The {name} goes to {where}."


def _links(walks: list[Walk], place: Place, slices: Slices | None) -> list[Link]:
    walk, kind = walks[0], walks[0].equations.address
    links = [Link(f"{kind.capitalize()}, a", address(walk.address) if walk.start >= 0 else "?")]
    if walk.is_translated_from(place) and not walk.flips:
        links.insert(0, Link("Offset", address(place.address)))
    for part, each in results_of(walks):
        if slices and part == "slice":
            links += l2_links(slices, each.value(part))
        else:
            links.append(Link(capitalised(RESULTS[part]), number(each.value(part))))
    return links


def _explain(atlas: Atlas, figure: Figure, word: str, walk: Walk, *, worked: bool) -> None:
    theme = figure.theme
    entries = {"input of the XOR": QColor(theme.accent)}
    if worked:
        entries = {"input that is 1": QColor(theme.accent), "input that is 0": zero_colour(theme)}
    if walk.flips:
        entries["flipped, or changed by it"] = QColor(HIGHLIGHT)
    figure.legend(Swatches([(name, [colour]) for name, colour in entries.items()]))
    if worked:
        figure.note(walk.equations.scope)
    figure.note("Each row of cells is one XOR. It gives 1 if an odd number of its inputs are 1.")
    if word in _SCORES:
        key, observations = _SCORES[word]
        figure.note(held_out_score(atlas, key, "The equations", observations))
    figure.note("Timing shows which lines belong together. The hardware may use other numbers for them.")
    figure.hint(
        "Type an address in the address bar. Click a bit to flip it, or move to it with the arrow keys and "
        "press Space. Esc clears the flips."
    )
