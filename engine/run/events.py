"""A run reports its progress as one JSON object a line, for the window and for scripts."""

import json
from dataclasses import asdict, dataclass, field
from enum import StrEnum


class Kind(StrEnum):
    PLANNED = "planned"
    """`probes` will run in this order on the card that `message` names. A resumed run has `kept` others."""
    STARTED = "started"
    PROGRESS = "progress"
    FINISHED = "finished"
    """The probe's record is in the file; `message` says what stayed inconclusive."""
    POSTPONED = "postponed"
    """The probe was disturbed, as `message` says, and the file keeps what it had."""
    CAUTION = "caution"
    """`message` says that the card is shared, throttled or a MIG instance."""
    FAILED = "failed"
    CANCELLED = "cancelled"
    DONE = "done"


@dataclass(frozen=True)
class Event:
    kind: Kind
    probe: str = ""
    message: str = ""
    fraction: float = 0.0
    seconds: float = 0.0
    probes: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_json(line: str) -> "Event":
        """Raises ValueError for a line that is not an event."""
        try:
            values = json.loads(line)
            return Event(**{**values, "kind": Kind(values["kind"])})
        except (KeyError, TypeError) as error:
            raise ValueError(f"not an event: {line}") from error
