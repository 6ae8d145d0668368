"""`gematlas devices`: what can be probed."""

from gematlas.app.cli.options import JsonOption
from gematlas.app.cli.terminal import print_json, print_table, say
from gematlas.atlas_data import GemAtlasError, load
from gematlas.atlas_data.card import Card
from gematlas.atlas_data.store import bundled_names
from gematlas.atlas_data.units import format_bytes


def devices(as_json: JsonOption = False) -> None:
    """List this machine's cards, and the twins of the bundled atlases."""
    cards, problem = _cards()
    found = [(f"cuda:{index}", card, False) for index, card in enumerate(cards)]
    found += [(f"twin:{name}", load(name).card, True) for name in bundled_names()]
    if as_json:
        listed = [{"device": device, "name": card.name, "simulated": twin} for device, card, twin in found]
        print_json({"devices": listed, "problem": problem})
        return
    print_table(
        ("Device", "Name", "SMs", "L2", "Memory"),
        [
            (
                device,
                f"{card.name} (simulated)" if twin else card.name,
                str(card.sms),
                format_bytes(card.l2_bytes),
                format_bytes(card.memory_bytes),
            )
            for device, card, twin in found
        ],
    )
    if problem:
        say(f"\n{problem}", "yellow")


def _cards() -> tuple[list[Card], str]:
    """The cards, or why there is none."""
    from gematlas.engine.devices.opening import cuda_cards

    try:
        return cuda_cards(), ""
    except GemAtlasError as error:
        return [], str(error)
