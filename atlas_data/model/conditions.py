"""Warnings about the conditions under which a probe ran."""

from collections.abc import Mapping

from gematlas.atlas_data.model.atlas import EDIT, Atlas
from gematlas.atlas_data.model.record import Record, Scalar


def disturbance(record: Record) -> str:
    """Returns what disturbed the probe, or an empty string if nothing did."""
    return str(record.conditions.get("disturbed", ""))


def cautions(conditions: Mapping[str, Scalar]) -> list[str]:
    """Returns a sentence for each way in which the card was shared, partitioned, throttled or assumed."""
    others, throttled = conditions.get("other_processes"), conditions.get("throttled")
    holders = "1 other process has" if others == 1 else f"{others} other processes have"
    assumed = str(conditions.get("assumed", "")).replace(",", ", ")
    sentences = (
        (others, f"Shared: {holders} the card open."),
        (
            throttled,
            f"Throttled by {throttled}: rates, and latencies beyond L1, may not be the card's usual ones.",
        ),
        (
            conditions.get("mig"),
            "MIG: this is one instance of a card, with a part of its SMs, L2 and memory.",
        ),
        (conditions.get("mps"), "MPS: other processes may run on the same SMs at the same time."),
        (assumed, f"Assumed: the twin's atlas lacks {assumed}, so probes find stand-ins there."),
    )
    return [sentence for applies, sentence in sentences if applies]


def hypothetical_notice(atlas: Atlas) -> str:
    """Says how a hypothetical atlas came about. For any other atlas it is empty."""
    if not atlas.card.hypothetical:
        return ""
    if EDIT not in atlas.records:
        return "HYPOTHETICAL: this is the twin of an edited atlas, whose card does not exist."
    record = atlas.records[EDIT]
    edits = ", ".join(f"{key} = {value}" for key, value in record.parameters.items())
    return f"HYPOTHETICAL: this card does not exist. It is {record.conditions.get('card')} with {edits}."


def cautions_of(atlas: Atlas) -> list[str]:
    """Returns the cautions of all records, each once and with the probes that it concerns."""
    concerned: dict[str, list[str]] = {}
    for name, record in atlas.records.items():
        disturbed = [f"Disturbed: {disturbance(record)}."] if disturbance(record) else []
        for sentence in disturbed + cautions(record.conditions):
            concerned.setdefault(sentence, []).append(name)
    return [
        f"{sentence} ({'all probes' if len(names) == len(atlas.records) else ', '.join(names)})"
        for sentence, names in concerned.items()
    ]
