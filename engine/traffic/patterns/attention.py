"""One decoding step of attention over a paged KV cache."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.cache.operations import Operator
from gematlas.atlas_data.traces.kernel import Access, Instruction, Numbers
from gematlas.engine.traffic.patterns.pattern import (
    Pattern,
    PatternError,
    Plan,
    Symptom,
    Value,
    element,
    parameter,
    resident,
)
from gematlas.engine.traffic.patterns.tiles import AddressSpace, Array, Loop, Tile

MAX_PAGES = 1 << 24


@dataclass(frozen=True, kw_only=True)
class Attention(Pattern):
    name = "attention"
    title = "Paged attention"
    summary = (
        "One decoding step. Each block takes some query heads of one sequence through its keys and values, "
        "whose pages lie at random in the KV cache."
    )

    batch: int = parameter(64, "Sequences", "Sequences in the batch.")
    tokens: int = parameter(1024, "Tokens", "Tokens in each sequence.")
    prefix: int = parameter(0, "Shared prefix", "Leading tokens whose pages all sequences share.", least=0)
    heads: int = parameter(32, "Query heads", "Query heads of each sequence.", most=1024)
    kv_heads: int = parameter(4, "KV heads", "Heads of the keys and values.", most=1024)
    dim: int = parameter(128, "Head size", "Elements in one head.", most=4096)
    element: int = element(2)
    page: int = parameter(16, "Page size", "Tokens in one page of the KV cache.", most=65536)
    layout: str = parameter(
        "nhd",
        "Page layout",
        "A page is stored as tokens × heads × elements, or as heads × tokens × elements.",
        choices=("nhd", "hnd"),
        advice="Store the pages in the {} layout.",
        cures=Symptom.UNEVEN_LOAD | Symptom.PARTLY_USED_LINES,
    )
    group: int = parameter(
        1,
        "Heads in a block",
        "Query heads of one KV head that a block serves with one read.",
        advice="Let each block serve {} query heads with one read of their keys and values.",
        cures=Symptom.REPEATED_L2_READS | Symptom.REPEATED_DRAM_READS,
    )
    order: str = parameter(
        "sequences",
        "Fastest grid dimension",
        "Consecutive blocks take consecutive sequences, or consecutive heads.",
        choices=("sequences", "heads"),
        advice="Let consecutive blocks take consecutive {}.",
        cures=Symptom.REPEATED_DRAM_READS,
    )
    resident: int = resident(8)

    def check(self) -> None:
        if self.heads % (self.kv_heads * self.group):
            raise PatternError(
                f"`heads` must be a multiple of `kv_heads` × `group`, which is {self.kv_heads * self.group}."
            )
        if self.prefix > self.tokens:
            raise PatternError(f"`prefix` cannot exceed `tokens`, which is {self.tokens:,}.")
        if self.batch * self._pages > MAX_PAGES:
            raise PatternError(f"It has {self.batch * self._pages:,} pages, and may have {MAX_PAGES:,}.")

    @property
    def _pages(self) -> int:
        """Of one sequence. The last is read whole."""
        return -(-self.tokens // self.page)

    @property
    def blocks(self) -> int:
        return self.batch * self.heads // self.group

    def sweep_values(self, name: str) -> Sequence[Value]:
        if name == "prefix":
            return [self.tokens * quarters // 4 for quarters in range(5)]
        return range(1, self.heads // self.kv_heads + 1) if name == "group" else super().sweep_values(name)

    def plan(self, space: AddressSpace) -> Plan:
        head_bytes, parts, pages = self.dim * self.element, self.heads // self.group, self.batch * self._pages
        table = np.random.default_rng(0).permutation(pages).reshape(self.batch, -1)
        table[:, : self.prefix // self.page] = table[0, : self.prefix // self.page]
        if self.order == "heads":
            sequence, part = np.divmod(np.arange(self.blocks), parts)
        else:
            part, sequence = np.divmod(np.arange(self.blocks), self.batch)
        kv_head = part * self.kv_heads // parts

        def page_of(block: Numbers, step: Numbers) -> tuple[Numbers, Numbers | int]:
            page = table[sequence[block], step]
            return (
                (page, kv_head[block]) if self.layout == "nhd" else (page * self.kv_heads + kv_head[block], 0)
            )

        def cache(instruction: int, name: str) -> Tile:
            across = self.kv_heads if self.layout == "nhd" else 1
            array = space.array(name, pages * self.page * self.kv_heads // across, across * head_bytes)
            return Tile(instruction, array, self.page, head_bytes, page_of)

        def heads(instruction: int, array: Array) -> Tile:
            width = self.group * head_bytes
            return Tile(instruction, array, 1, width, lambda block, _: (sequence[block], part[block]))

        queries, output = (
            space.array(name, self.batch, self.heads * head_bytes) for name in ("queries", "output")
        )
        return Plan(
            (
                Instruction(0, "load of the queries", Access.LOAD),
                Instruction(0, "load of the keys", Access.LOAD),
                Instruction(0, "load of the values", Access.LOAD),
                Instruction(0, "store of the output", Access.STORE, Operator.ST_WB),
            ),
            [
                Loop(1, [heads(0, queries)]),
                Loop(self._pages, [cache(1, "keys"), cache(2, "values")]),
                Loop(1, [heads(3, output)]),
            ],
        )
