"""The access sequences from which a cache's replacement policy was inferred, as an atlas stores them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.errors import AtlasError

_DESCRIPTIONS = {
    "ways": ((), "", "Ways of the set"),
    "settle": ((), "accesses", "How many accesses of a sequence are not scored; 0 if the set starts empty"),
    "threshold": ((), "cycles", "An access that takes longer is a miss"),
    "sequences": (("sequence", "access"), "", "Lines of one set, loaded in this order to rule out policies"),
    "cycles": (("sequence", "access"), "cycles", "Latency of each load used to choose the policy"),
    "again_cycles": (("sequence", "access"), "cycles", "The first sequences, run a second time"),
    "fresh_sequences": (("sequence", "access"), "", "Held-out sequences, which play no part in the choice"),
    "fresh_cycles": (("sequence", "access"), "cycles", "Latency of each load of the held-out sequences"),
    "losers": (("loser",), "", "Policies that a short sequence distinguishes from the best one"),
    "counterexamples": (("loser", "access"), "", "The sequence that refutes each policy, padded with -1"),
    "counterexample_cycles": (
        ("repeat", "loser", "access"),
        "cycles",
        "Latencies of each refuting sequence, if the set starts empty",
    ),
}


@dataclass(frozen=True, eq=False)
class PolicyTrials:
    """Each field is an array of evidence, named `<cache>.<field>`."""

    ways: int
    settle: int
    threshold: float
    sequences: NDArray[Any]
    cycles: NDArray[Any]
    again_cycles: NDArray[Any]
    fresh_sequences: NDArray[Any]
    fresh_cycles: NDArray[Any]
    losers: NDArray[Any]
    counterexamples: NDArray[Any]
    counterexample_cycles: NDArray[Any]

    @staticmethod
    def read(evidence: Mapping[str, NDArray[Any]], cache: str) -> "PolicyTrials":
        arrays = {field.name: evidence[f"{cache}.{field.name}"] for field in fields(PolicyTrials)}
        values: dict[str, Any] = {name: a if a.ndim else a.item() for name, a in arrays.items()}
        return PolicyTrials(**values)

    def evidence(self, cache: str) -> dict[str, Array]:
        return {
            f"{cache}.{name}": Array(getattr(self, name), *about) for name, about in _DESCRIPTIONS.items()
        }

    def refutations(self) -> dict[str, "Trace"]:
        """Returns the counterexample to each rejected policy, with the majority outcome of its repeats."""
        traces = {}
        for row, (name, lines) in enumerate(zip(self.losers.tolist(), self.counterexamples, strict=True)):
            repeats = self.counterexample_cycles[:, row, lines >= 0] <= self.threshold
            hits = repeats.mean(axis=0) > 0.5 if len(repeats) else None
            traces[name] = Trace(f"Counterexample to {name}", lines[lines >= 0].astype(np.int64), hits, name)
        return traces


class Trace(NamedTuple):
    """Loads in one set. `Policy.trace(lines)` gives a model's outcomes and ways to compare."""

    title: str
    lines: NDArray[np.int64]
    hits: NDArray[np.bool_] | None
    """The device's outcomes, or None for a counterexample that could not be run from an empty set."""
    refutes: str = ""
    settle: int = 0
    """If not 0, the device's set did not start empty, and the model may differ from it at first."""


def traced_caches(atlas: Atlas) -> list[str]:
    """Returns the caches with stored trials, such as "l2" or "const.l1". The finding is `<cache>.policy`."""
    names = (name for probe, r in atlas.records.items() if atlas.is_current(probe) for name in r.evidence)
    return [name.removesuffix(".fresh_cycles") for name in names if name.endswith(".fresh_cycles")]


def stored_trials(atlas: Atlas, cache: str) -> PolicyTrials:
    evidence = atlas.records[_probe(atlas, cache)].evidence
    return PolicyTrials.read({name: array.data for name, array in evidence.items()}, cache)


def candidates(atlas: Atlas, cache: str) -> dict[str, float]:
    """Returns the share of the search's accesses that each policy predicted, best first."""
    search = schema.CACHES[cache].search
    names, shares = atlas.map(search.candidates), atlas.map(search.agreement)
    return dict(zip(names.tolist(), shares.tolist(), strict=True))


def stored_traces(atlas: Atlas, cache: str) -> list[Trace]:
    """Returns the counterexamples, followed by the held-out sequences."""
    trials = stored_trials(atlas, cache)
    fresh = zip(trials.fresh_sequences.astype(np.int64), trials.fresh_cycles <= trials.threshold, strict=True)
    return [
        *trials.refutations().values(),
        *(Trace(f"Held-out test {n}", *pair, settle=trials.settle) for n, pair in enumerate(fresh, 1)),
    ]


def _probe(atlas: Atlas, cache: str) -> str:
    for probe, record in atlas.records.items():
        if f"{cache}.fresh_cycles" in record.evidence and atlas.is_current(probe):
            return probe
    raise AtlasError(f"This atlas holds no sequences for {cache}: its policy has not been probed.")
