"""Relates a study to the atlas that holds it, which may have been probed again since."""

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.study.model import PTX, Mode
from gematlas.atlas_data.study.stored import modes_of, read_study
from gematlas.atlas_data.util.errors import AtlasError


def origin(atlas: Atlas, mode: Mode = PTX) -> str:
    """Says where and when the atlas's study was made. The text is empty if there is no study."""
    try:
        study = read_study(atlas, mode)
    except AtlasError as error:
        return str(error)
    if study is None:
        return ""
    text = f"The {mode.title} was made on {study.made[:10]} on {study.card}"
    runs = {name: record.run for name, record in atlas.records.items()}
    if atlas.is_foreign(mode.record):
        text += ", which is another card than this atlas's. It keeps that card's findings and cycles."
    elif any(runs.get(name) != record.run for name, record in study.basis.records.items()):
        text += ". This card has been measured again since; the study keeps the earlier results."
    else:
        text += ", this atlas's card."
    if others := [one.other_card for one in study.workloads if one.other_card and study.attempted(one)]:
        were = "was" if len(others) == 1 else "were"
        text += f" {len(others)} of its traces {were} made on another card: {', '.join(sorted(set(others)))}."
    return text


def studies_for(atlas: Atlas, source: Atlas) -> dict[Mode, Record]:
    """Returns the studies of `source` for copying into `atlas`, which must be of the same model of card."""
    studies = [study for mode in modes_of(source) if (study := read_study(source, mode))]
    if not studies:
        raise AtlasError("The first atlas has no study to copy.")
    for study in studies:
        if study.basis.card.title != atlas.card.title:
            raise AtlasError(
                f"The study is of {study.basis.card.title}, and says nothing about {atlas.card.title}. "
                "It can be copied only to a card of the same model."
            )
    return {study.mode: source.records[study.mode.record] for study in studies}
