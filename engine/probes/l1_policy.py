"""L1's replacement policy: random sequences in a set narrow the library, and fresh ones score the rest."""

from dataclasses import dataclass

from gematlas.atlas_data.atlas import Atlas
from gematlas.atlas_data.record import Array
from gematlas.engine import l1_trials as trials
from gematlas.engine.harness import Bench
from gematlas.engine.inference.narrowing import infer_policy
from gematlas.engine.policy_search import measure_policy
from gematlas.engine.probes.probe import Evidence, Probe, Result, parameter


@dataclass(frozen=True)
class Settings:
    fresh: int = parameter(50_000, 1000, 500_000, "Fresh accesses on which the policy is scored")


def measure(bench: Bench, settings: Settings) -> dict[str, Array]:
    return measure_policy("l1", trials.l1_set(bench), bench.rng, settings.fresh)


def infer(evidence: Evidence, known: Atlas) -> Result:
    return Result(*infer_policy(evidence, "l1"))


PROBE = Probe(
    name="l1_policy",
    title="L1 replacement",
    summary="L1's exact replacement policy, with a counterexample to every other.",
    needs=(*trials.THRESHOLD_NEEDS, "l1.index_bits"),
    finds=("l1.policy",),
    settings=Settings,
    measure=measure,
    infer=infer,
)
