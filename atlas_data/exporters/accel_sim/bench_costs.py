"""What the microbenchmarks of `gematlas bench` say of the card. No workload's cycles are read here."""

from gematlas.atlas_data.exporters.accel_sim.facts import Facts
from gematlas.atlas_data.exporters.accel_sim.options import Source


def key(microbenchmark: str) -> str:
    return f"bench.{microbenchmark}.cycles"


def launch(facts: Facts) -> tuple[float, Source]:
    if not facts.knows(key("empty")):
        return 0, facts.lacking("a launch is free", key("empty"))
    return facts.number(key("empty")), facts.cite(key("empty"))
