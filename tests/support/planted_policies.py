"""Small twins with planted policies and rules, probed as far as coherence."""

from gematlas.atlas_data.cache.cache_rules import Case, Effect, Rules
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.devices.twin import Twin
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.runner import run_probe, run_probes
from tests.support.planted import planted
from tests.support.shared import shared

QUICK = {
    "slice_hash": {"checks": 2000, "span": 16},
    "geometry": {"slices": 1, "repeats": 8},
    "replacement": {"accesses": 4000, "mixed": 4000},
    "coherence": {"fitting": 6000, "accesses": 4000},
}

ODD_RULES = (
    Rules(
        copy_ways=3,
        copy_needs_home=True,
        copy_needs_whole_fill=True,
        far_atomic_one_sector=True,
        evict_first=False,
        evict_last_ways=2,
        dirty_reprieve=True,
        dirty_ways=3,
    )
    .with_case(Case.COPY_LOAD, Effect.PROMOTES, Effect.PROMOTES)
    .with_case(Case.FAR_LOAD, Effect.FILLS, Effect.FILLS)
    .with_case(Case.NEAR_STORE, Effect.USES, Effect.NONE)
    .with_case(Case.FAR_STORE, Effect.USES, Effect.DROPS)
    .with_case(Case.FAR_ATOMIC, Effect.FILLS, Effect.PROMOTES)
    .with_case(Case.NEAR_DISCARD, Effect.DROPS, Effect.NONE)
)


def small(**changes):
    return planted(**{"fbps": 2, "slices": 2, "sets": 16, "lookalikes": 0} | changes)


@shared
def _layout(partitions):
    return run_probes(Twin(small(partitions=partitions)), ["slice_hash"], settings=QUICK).records


def probe(blueprint, last="coherence"):
    """The layout is the same for all, and is probed once."""
    twin = Twin(blueprint)
    context = ProbeContext(twin, Atlas(twin.card, _layout(int(blueprint.sm_partition.max()) + 1)))
    context.buffer = twin.allocate(PAGE)
    for name in ("geometry", "replacement", "coherence"):
        record = run_probe(context, PROBES[name], PROBES[name].configure(QUICK[name]), 0, lambda event: None)
        context.atlas = context.atlas.with_record(record)
        if name == last:
            break
    return context.atlas


@shared
def plain_atlas():
    return probe(small())


@shared
def odd_atlas():
    return probe(small(rules=ODD_RULES))
