"""Lists the cards and twins that can be probed."""

from typing import NamedTuple

from gematlas.atlas_data.store.atlas_files import bundled_names, load
from gematlas.atlas_data.util.errors import GemAtlasError


class Listed(NamedTuple):
    device: str
    """The name that `--device` takes."""
    name: str
    simulated: bool
    sms: int
    l2_bytes: int
    memory_bytes: int
    cautions: list[str]


def list_devices() -> tuple[list[Listed], str]:
    """Returns the cards and the twins of the bundled atlases and, if there is no card, the reason."""
    from gematlas.engine.devices.opening import cuda_cards, cuda_cautions

    try:
        found = [
            (f"cuda:{index}", card, False, cuda_cautions(index)) for index, card in enumerate(cuda_cards())
        ]
        problem = ""
    except GemAtlasError as error:
        found, problem = [], str(error)
    found += [(f"twin:{name}", load(name).card, True, []) for name in bundled_names()]
    return [
        Listed(device, card.name, twin, card.sms, card.l2_bytes, card.memory_bytes, cautions)
        for device, card, twin, cautions in found
    ], problem
