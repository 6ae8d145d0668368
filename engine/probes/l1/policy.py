"""L1's replacement policy. Random sequences in one set pick the best policy, and fresh ones score it."""

from dataclasses import dataclass

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.policy_fit import infer_policy
from gematlas.engine.measure.policy_search import measure_policy
from gematlas.engine.measure.probe import Evidence, Loop, Probe, Result, Seconds, declared_findings, parameter
from gematlas.engine.probes.l1 import experiments


@dataclass(frozen=True)
class Settings:
    fresh: int = parameter(50_000, 1000, 500_000, "Fresh accesses on which the policy is scored")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    return measure_policy("l1", experiments.l1_set(context), context.rng, settings.fresh)


def infer(evidence: Evidence, known: Atlas) -> Result:
    return Result(*infer_policy(evidence, "l1"))


PROBE = Probe(
    name="l1_policy",
    title="L1 replacement",
    summary="L1's exact replacement policy, with a counterexample to every other.",
    needs=(schema.L1_LATENCY, schema.L1_INDEX_BITS),
    finds=declared_findings("l1_policy"),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=0.6, twin=0.1),
    loops=(Loop.POLICIES,),
    cache_sets={"l1": experiments.l1_set},
)
