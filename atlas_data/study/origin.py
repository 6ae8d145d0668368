"""Relates a study to the atlas that holds it, which may have been probed again since."""

from gematlas.atlas_data.model.atlas import STUDY, Atlas
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.study.stored import read_study
from gematlas.atlas_data.util.errors import AtlasError


def origin(atlas: Atlas) -> str:
    """Says in a sentence where and when the atlas's study was made.

    The text is empty if there is no study.
    """
    try:
        study = read_study(atlas)
    except AtlasError as error:
        return str(error)
    if study is None:
        return ""
    made = f"The study was made on {study.made[:10]} on {study.card}"
    if atlas.is_foreign(STUDY):
        return f"{made}, which is another card than this atlas's. It keeps that card's findings and cycles."
    runs = {name: record.run for name, record in atlas.records.items()}
    if any(runs.get(name) != record.run for name, record in study.basis.records.items()):
        return f"{made}. This card has been measured again since; the study keeps the earlier results."
    return f"{made}, this atlas's card."


def study_for(atlas: Atlas, source: Atlas) -> Record:
    """Returns the study of `source` for copying into `atlas`, which must be of the same model of card."""
    study = read_study(source)
    if study is None:
        raise AtlasError("The first atlas has no study to copy.")
    if study.basis.card.title != atlas.card.title:
        raise AtlasError(
            f"The study is of {study.basis.card.title}, and says nothing about {atlas.card.title}. "
            "It can be copied only to a card of the same model."
        )
    return source.records[STUDY]
