"""Works out from the counts of instructions how often warps took each way of a branch."""

from gematlas.atlas_data.traces.instructions.flow import MEETINGS, Edge, Flow
from gematlas.atlas_data.traces.kernel import Numbers


def edge_counts(flow: Flow, executions: Numbers) -> dict[Edge, int]:
    """How often warps went along each edge. The edges into a block sum to the count of its start."""
    counts: list[int] = executions.tolist()
    known = {
        (last, ways[0]): counts[last]
        for last, ways in flow.successors.items()
        if len(ways) == 1 and flow.mnemonics[last] not in (*MEETINGS, "EXIT")
    }
    into = [(counts[block], [(last, block) for last in lasts]) for block, lasts in flow.predecessors.items()]
    out_of = [(counts[last], [(last, way) for way in ways]) for last, ways in flow.successors.items()]

    def solve(sums: list[tuple[int, list[Edge]]], most_unknown: int, once: bool) -> bool:
        before = len(known)
        sums[:] = [(total, edges) for total, edges in sums if any(edge not in known for edge in edges)]
        for total, edges in sums:
            if 0 < len(unknown := [edge for edge in edges if edge not in known]) <= most_unknown:
                rest = max(0, total - sum(known.get(edge, 0) for edge in edges))
                shares = [min(counts[last], counts[way]) for last, way in unknown]
                known.update(
                    {e: rest * n // max(1, sum(shares)) for e, n in zip(unknown, shares, strict=True)}
                )
                if once:
                    break
        return len(known) > before

    del into[0]  # Warps also enter the first block at their start.
    # The edges out of a branch sum to its count only if it does not diverge, so that is the last resort.
    while solve(into, 1, False) or solve(out_of, 1, True) or solve(out_of, len(counts), True):
        pass
    return known
