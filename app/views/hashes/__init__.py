"""The hash inspector: an address, step by step through the equations of a hash."""

from functools import partial

from PySide6.QtGui import QColor

from gematlas.app.views.axes import address
from gematlas.app.views.blocks import Swatches
from gematlas.app.views.chain import Link, l2_links
from gematlas.app.views.choices import Choices
from gematlas.app.views.colours import HIGHLIGHT
from gematlas.app.views.diagram import present_fitted
from gematlas.app.views.equations import equation_listing, held_out_score
from gematlas.app.views.figure import Figure
from gematlas.app.views.hashes.sheet import WalkSheet, zero_colour
from gematlas.app.views.hashes.tables import flips_table, steps_table
from gematlas.app.views.hashes.walk import Walk
from gematlas.app.views.reading import Slices, cache_title, missing, number
from gematlas.app.views.selection import Place, Space, selected_place, selected_space
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.equations.steps import AddressKind
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.hash_equations import equations_of
from gematlas.atlas_data.util.typed_numbers import parse_address

_MIN_WIDTH = 680
_SCORES = {
    "l2-slice": (schema.L2_SLICE_HASH, "lines"),
    "l2-set": (schema.L2_INDEX_CONFLICTS, "conflicts"),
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
    place = selected or _example(atlas, hashes[word].address, hashes[word].known.start)
    walk = Walk.of(hashes[word], place, parse_address(choices.value("flip") or "0"))
    walks = [walk]
    if word == "l2-slice" and "l2-set" in hashes and walk.equations.address is AddressKind.PHYSICAL:
        walks.append(Walk(hashes["l2-set"], walk.start, walk.flips))
    # A printed figure shows the hash alone, unless an address was asked for.
    worked = selected is not None or bool(walk.flips) or not figure.canvas.printed

    figure.heading(f"the {titles[word]} hash" if word.startswith("l2") else f"the {cache_title(word)} index")
    figure.lead(_outcome(word, walks, place) if worked else walk.equations.scope, warning=not walk.is_known)
    _explain(atlas, figure, word, walk, worked=worked)
    figure.panel(steps_table(walks))
    figure.panel(equation_listing(walk.equations, saved=False))
    figure.panel(flips_table(walks))
    slices = Slices.of(atlas) if word.startswith("l2") else None
    links = _links(atlas, walks, place, slices) if worked else []
    present_fitted(figure, partial(WalkSheet.draw, walk=walk, links=links, slices=slices), _MIN_WIDTH)


def _example(atlas: Atlas, kind: AddressKind, first: int) -> Place:
    """Returns the address that is shown until one is selected: the start of the probed buffer, if it can."""
    start = Place(atlas, 0)
    return (
        Place(atlas, first, Space.PHYSICAL) if kind is AddressKind.PHYSICAL and start.physical < 0 else start
    )


def _outcome(word: str, walks: list[Walk], place: Place) -> str:
    """Returns the lead sentence, which says what kind of address this is and where it goes."""
    walk, kind = walks[0], walks[0].equations.address
    if walk.start < 0:
        unplaced = place.l2["slice"] < 0
        reason = place.why_not_in_l2 if unplaced else "The physical address of its page is not known."
        return f"{place.name} cannot be taken through this hash. {reason}"
    name = f"{kind} {address(walk.address)}".removeprefix("offset in the ")
    if kind in (AddressKind.OFFSET, AddressKind.CONSTANT):
        name = f"offset {address(walk.address)} {kind.removeprefix('offset ')}"
    if not walk.is_known:
        known = walk.equations.known
        return f"The {name} is outside the known range, {address(known.start)} to {address(known.stop - 1)}."
    results = [(part, each) for each in walks for part in ("slice", "set") if part in each.equations.results]
    cache = "L2" if word.startswith("l2") else cache_title(word)
    where = f"{cache} " + ", ".join(f"{part} {number(each.value(part))}" for part, each in results)
    if walk.flips:
        bits = ", ".join(f"a{bit}" for bit in reversed(walk.bits) if walk.flips >> bit & 1) or "low bits"
        moves = ", ".join(f"{part} {each.change(part)}" for part, each in results)
        return f"Flipping {bits} gives the {name}: {cache} {moves}."
    if walk.is_translated_from(place):
        return f"{place.name} in the probed buffer is the {name}, which goes to {where}."
    return f"The {name} goes to {where}."


def _links(atlas: Atlas, walks: list[Walk], place: Place, slices: Slices | None) -> list[Link]:
    walk, kind = walks[0], walks[0].equations.address
    links = [Link(f"{kind.capitalize()}, a", address(walk.address) if walk.start >= 0 else "?")]
    if walk.is_translated_from(place) and not walk.flips:
        links.insert(0, Link("Offset", address(place.address)))
    if slices is None:
        return links + [Link(name.capitalize(), number(walk.value(name))) for name in walk.equations.results]
    if "slice" in walk.equations.results:
        links += l2_links(slices, walk.value("slice"))
    else:
        links += l2_links(slices, Place(atlas, walk.address, Space.PHYSICAL).l2["slice"])
    return links + [Link("Set", number(each.value("set"))) for each in walks if "set" in each.after]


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
    key, observations = _SCORES[word]
    figure.note(held_out_score(atlas, key, "The equations", observations))
    figure.note("Timing shows which lines share a slice or a set. The hardware may number them differently.")
    figure.hint(
        "Type an address in the address bar. Click a bit to flip it, or move to it with the arrow keys and "
        "press Space. Esc clears the flips."
    )
