"""Holds a policy to the strictest standard: every fresh sequence right from its first access."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from gematlas.atlas_data.finding import Finding, inconclusive
from gematlas.atlas_data.record import Array
from gematlas.engine.inference.narrowing import infer_policy


def infer_exact_policy(
    evidence: Mapping[str, NDArray[Any]], cache: str
) -> tuple[dict[str, Finding], dict[str, Array]]:
    findings, maps = infer_policy(evidence, cache)
    key = f"{cache}.policy"
    best, whole = findings[key], findings.get(f"{key}.whole_sequences")
    if not best.conclusive or (whole is not None and whole.value == 100):
        return findings, maps
    reason = (
        f"hit rates are those of {best.value} replacement, but no policy predicts single accesses"
        if whole is None
        else f"the nearest policy, {best.value}, is exact on only {whole.value:.4g}% of whole fresh sequences"
    )
    return {key: inconclusive(reason, best.evidence, agreement=best.agreement, held_out=best.held_out)}, maps
