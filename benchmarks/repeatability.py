"""Whether runs on one card agree: in every discrete finding, in their numbering, and under `compare`.

    python benchmarks/repeatability.py FOLDER [--runs 5] [--device cuda:0]

Each run is a new process with a seed of its own. Runs that the folder already holds are not made again.
It exits with 1 if any two disagree.
"""

import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import typer

from gematlas.atlas_data import Atlas, Finding, load
from gematlas.atlas_data.analysis.comparison.atlases import compare_atlases
from gematlas.atlas_data.analysis.comparison.rows import Verdict

NUMBERINGS = {
    "topology": ("sm_gpc", "sm_tpc", "sm_partition"),
    "slices": ("slice_partition", "slice_fbp", "slice_class", "fbp_mirror"),
    "slice_hash": ("table",),
    "coherence": ("copy_slice",),
    "l1_index": ("slice_masks", "set_masks"),
}
"""The maps that belong to the card and not to one allocation."""


def is_discrete(finding: Finding) -> bool:
    """Counts, sizes, masks, formulas and names, unless read off a curve with an uncertainty."""
    return finding.conclusive and np.asarray(finding.value).dtype.kind != "f" and not finding.uncertainty


def discrete_keys(atlases: list[Atlas]) -> list[str]:
    return sorted({key for atlas in atlases for key, found in atlas.findings.items() if is_discrete(found)})


def disagreements(atlases: list[Atlas]) -> Iterator[str]:
    for key in discrete_keys(atlases):
        values = [repr(atlas.value_or(key, "inconclusive")) for atlas in atlases]
        if len(set(values)) > 1:
            yield f"{key}: {', '.join(values)}"
    for key in sorted({key for atlas in atlases for key in atlas.findings} - set(discrete_keys(atlases))):
        if 0 < (known := sum(atlas.knows(key) for atlas in atlases)) < len(atlases):
            yield f"{key} is conclusive in only {known} runs."
    for probe, names in NUMBERINGS.items():
        for name in names:
            maps = {
                atlas.map(probe, name).tobytes() if atlas.has_map(probe, name) else b"" for atlas in atlases
            }
            if len(maps) > 1:
                yield f"The map {probe}/{name} has {len(maps)} forms."
    pairs = [compare_atlases(*pair) for pair in combinations(atlases, 2)]
    differing = Counter(row.key for pair in pairs for row in pair.rows if row.verdict is Verdict.DIFFERS)
    for key, count in differing.items():
        values = ", ".join(str(atlas.value_or(key, "inconclusive")) for atlas in atlases)
        yield f"`compare` calls {key} different in {count} of {len(pairs)} pairs: {values}"


def main(folder: Path, runs: int = 5, device: str = "cuda:0") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"run{number}.h5" for number in range(runs)]
    for seed, path in enumerate(paths):
        if not path.exists():
            command = ["probe", "--device", device, "--seed", str(seed), "--output", str(path), "--events"]
            subprocess.run(
                [sys.executable, "-m", "gematlas.app", *command], check=True, stdout=subprocess.DEVNULL
            )
    atlases = [load(path) for path in paths]
    found = list(disagreements(atlases))
    cards = " and ".join(sorted({atlas.card.title for atlas in atlases}))
    print(
        f"{runs} runs on {cards}: {len(discrete_keys(atlases))} discrete findings, {len(found)} disagreements"
    )
    print(*found, sep="\n")
    raise typer.Exit(1 if found else 0)


if __name__ == "__main__":
    typer.run(main)
