"""The tables beside the hash inspector's diagram."""

from collections.abc import Sequence

from gematlas.app.views.axes import address
from gematlas.app.views.explanation import DetailTable
from gematlas.app.views.hashes.walk import Walk, results_of
from gematlas.app.views.reading import number
from gematlas.atlas_data.cache.equations.steps import ADDRESS, Step, Xor


def steps_table(walks: Sequence[Walk]) -> DetailTable:
    """Returns every step with numbers in place of names, so that it can be checked by hand."""
    rows: list[tuple[str, str, str]] = []
    tips, changed = [], set()
    for walk in walks:
        given = address(walk.address) if walk.start >= 0 else "?"
        rows.append((ADDRESS, f"{walk.equations.title} of {given}", ""))
        tips.append(walk.equations.scope)
        for name, (step, _, working) in walk.after.items():
            if walk.before[name].value != walk.after[name].value:
                changed.add((len(rows), 2))
            rows.append((name, _in_short(step, working), walk.change(name)))
            tips.append(f"{step.meaning}.\n{step.text()}" + f"\n= {working}" * bool(working))
    return DetailTable("Steps", ("Name", "Working", "Value"), rows, highlighted=changed, tips=tips)


def _in_short(step: Step, working: str) -> str:
    """Counts the ones among an XOR's inputs, because a long row of bits would not fit the table."""
    if working and isinstance(step.operation, Xor):
        inputs = working.split(" ^ ")
        ones = inputs.count("1")
        return f"{ones} of {len(inputs)} inputs {'is' if ones == 1 else 'are'} 1"
    return working or step.operation.text()


def flips_table(walks: Sequence[Walk]) -> DetailTable:
    """Returns, for each address bit, where the address would go with that bit flipped."""
    first = walks[0]
    results = results_of(walks)
    rows = [
        [
            f"{ADDRESS}{bit}",
            str(first.address >> bit & 1) if first.start >= 0 else "?",
            " ".join(first.fed_by(ADDRESS, bit)) or "nothing",
            *(number(walk.single_flips.get(bit, {}).get(name, -1)) for name, walk in results),
        ]
        for bit in first.bits
    ]
    return DetailTable(
        "Bit flips",
        ["Bit", "Value", "Feeds", *(name.capitalize() for name, _ in results)],
        rows,
        "Where the address goes if one more bit is flipped. Click a row to flip it.",
        [first.flip(bit) for bit in first.bits],
        {(row, 1) for row, bit in enumerate(first.bits) if first.flips >> bit & 1},
    )
