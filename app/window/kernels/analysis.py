"""One kernel's results on one atlas, and the tasks that compute them. The tabs observe it."""

from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QObject, Signal

from gematlas.app.window.state.work import Progress, Task
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.traces.kernel import Kernel
from gematlas.engine.traffic.advice.change import Change, Variant
from gematlas.engine.traffic.advice.changes import changes_of, sweep
from gematlas.engine.traffic.advice.search import Advice, advise
from gematlas.engine.traffic.model import explain_kernel, set_history
from gematlas.engine.traffic.patterns.pattern import Pattern
from gematlas.engine.traffic.results import Counts, SetHistory, Traffic

Subject = Pattern | Kernel
Points = list[tuple[Variant, Counts]]

HISTORY_ACCESSES = 8192
"""How many accesses to a set are kept. To see others, the kernel is replayed again."""


@dataclass(frozen=True)
class Explained:
    atlas: Atlas
    subject: Subject
    kernel: Kernel
    traffic: Traffic
    changes: list[Change]

    @property
    def title(self) -> str:
        return title_of(self.subject)


def title_of(subject: Subject) -> str:
    return subject.title if isinstance(subject, Pattern) else subject.name


def _explain(atlas: Atlas, subject: Subject, progress: Progress) -> Explained:
    kernel = subject.kernel(atlas.card) if isinstance(subject, Pattern) else subject
    traffic = explain_kernel(
        atlas, kernel, progress=lambda fraction: progress(fraction, "Running the kernel through the caches…")
    )
    return Explained(atlas, subject, kernel, traffic, changes_of(atlas, subject, traffic))


class KernelAnalysis(QObject):
    """The traffic comes first, and then the advice. Sweeps and a set's history are computed on request."""

    changed = Signal()
    """`result` was cleared or replaced."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.result: Explained | None = None
        self.advice: Advice | None = None
        self.sweeps: dict[Change, Points] = {}
        self.history: SetHistory | None = None
        self.explaining, self.advising, self.sweeping, self.following = (Task(self) for _ in range(4))
        self.explaining.succeeded.connect(self._on_explained)
        self.advising.succeeded.connect(self._on_advised)
        self.sweeping.succeeded.connect(self._on_swept)
        self.following.succeeded.connect(self._on_followed)

    def clear(self) -> None:
        self.result, self.advice, self.sweeps, self.history = None, None, {}, None
        for task in (self.explaining, self.advising, self.sweeping, self.following):
            task.discard()
        self.changed.emit()

    def explain(self, atlas: Atlas, subject: Subject) -> None:
        self.clear()
        self.explaining.start(
            partial(_explain, atlas, subject),
            "Preparing the cache model, which is compiled on its first use…",
        )

    def advise(self) -> None:
        if (result := self.result) is not None:
            self.advising.start(
                lambda progress: advise(result.atlas, result.traffic, result.changes, progress=progress),
                "Running each promising change through the model…",
            )

    def sweep(self, change: Change) -> None:
        if (result := self.result) is not None:
            self.sweeping.start(
                lambda progress: (change, list(sweep(result.atlas, change, progress=progress))),
                f"Running {len(change.variants)} values through the model…",
            )

    def follow(self, slice_: int, set_: int, start: int) -> None:
        """Replays the kernel to get the accesses to one L2 set, from number `start`."""
        if (result := self.result) is not None:
            self.history = None
            where = slice_, set_, start, HISTORY_ACCESSES
            self.following.start(
                lambda progress: set_history(result.atlas, result.kernel, *where, progress=progress),
                f"Replaying the kernel to follow set {set_} of slice {slice_}…",
            )

    def _on_explained(self, result: Explained) -> None:
        self.result = result
        self.advise()
        self.changed.emit()

    def _on_advised(self, advice: Advice) -> None:
        self.advice = advice

    def _on_swept(self, swept: tuple[Change, Points]) -> None:
        self.sweeps[swept[0]] = swept[1]

    def _on_followed(self, history: SetHistory) -> None:
        self.history = history
