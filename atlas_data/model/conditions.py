"""What a record's conditions say against it."""

from collections.abc import Mapping

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.record import Record, Scalar


def disturbance(record: Record) -> str:
    """Why the probe could not run undisturbed; empty if it did."""
    return str(record.conditions.get("disturbed", ""))


def cautions(conditions: Mapping[str, Scalar]) -> list[str]:
    """A sentence for each way in which the card was not whole, alone and at full speed."""
    others, throttled = conditions.get("other_processes"), conditions.get("throttled")
    holders = "1 other process has" if others == 1 else f"{others} other processes have"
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
    )
    return [sentence for applies, sentence in sentences if applies]


def cautions_of(atlas: Atlas) -> list[str]:
    """The cautions of all records, each once and with the probes that it concerns."""
    concerned: dict[str, list[str]] = {}
    for name, record in atlas.records.items():
        disturbed = [f"Disturbed: {disturbance(record)}."] if disturbance(record) else []
        for sentence in disturbed + cautions(record.conditions):
            concerned.setdefault(sentence, []).append(name)
    return [
        f"{sentence} ({'all probes' if len(names) == len(atlas.records) else ', '.join(names)})"
        for sentence, names in concerned.items()
    ]
