"""Makes the text of one kernel's trace, block by block, and counts what was lowered."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator

import numpy as np

from gematlas.atlas_data.accel_sim.traces.lines import Stream
from gematlas.atlas_data.accel_sim.traces.lowering import KernelLowering
from gematlas.atlas_data.accel_sim.traces.opcodes import IN_SHARED_MEMORY
from gematlas.atlas_data.accel_sim.traces.report import KernelReport, Lowering
from gematlas.atlas_data.accel_sim.traces.text import Template, Texts
from gematlas.atlas_data.accel_sim.traces.tma import Share, Tma
from gematlas.atlas_data.traces.instructions.model import WARP_LANES, Paths, Recording
from gematlas.atlas_data.traces.kernel import Kernel, Numbers

_CACHED_LINES = 1 << 21
"""Templates and streams of this many lines take about 200 MiB."""
_ZERO_FILL = "cp.async that only fills zeros"
_CLUSTERS = "Its clusters run as separate blocks. Only the block that issues a multicast load waits for it."


class KernelTrace:
    def __init__(self, kernel: Kernel, recording: Recording, paths: Paths) -> None:
        self._kernel, self._paths = kernel, paths
        self._lowering = KernelLowering(recording.code, kernel.threads)
        self._lines = self._lowering.lines
        self._tma = Tma(kernel, recording.code, self._lines)
        self._texts = Texts(kernel, recording.code, self._lines, paths.events)
        self._has_waits = bool(self._tma.is_wait.any())
        self._streams: dict[Hashable, Stream] = {}
        self._templates: dict[Hashable, Template] = {}
        self._uses: Counter[Hashable] = Counter()
        self._written: Counter[int] = Counter()
        self._cached_lines = 0

    def blocks(self) -> Iterator[str]:
        """Yields the text of each block. Raises RefusedKernelError at an opcode that is not known."""
        (width, height, _), warps = self._kernel.grid, -(-self._kernel.threads // WARP_LANES)
        for block in range(math.prod(self._kernel.grid)):
            parts = [f"\n#BEGIN_TB\nthread block = {block % width},{block // width % height},"]
            parts.append(f"{block // width // height}\n")
            numbers = range(block * warps, (block + 1) * warps)
            keys = [self._stream_key(number, warp) for warp, number in enumerate(numbers)]
            for warp, (share, addresses) in enumerate(self._shares(block, numbers, keys)):
                template = self._template(keys[warp], share)
                parts.append(f"warp = {warp}\ninsts = {template.length}\n")
                first_event = self._paths.events.warp_starts[numbers[warp]]
                parts.append(self._texts.fill(template, first_event, addresses))
            yield "".join([*parts, "#END_TB\n"])
            if self._cached_lines > _CACHED_LINES:
                self._empty_caches()
        self._empty_caches()

    def report(self, file: str) -> KernelReport:
        """Describes the blocks that were yielded."""
        recovered: Counter[tuple[str, str]] = Counter()
        written: Counter[tuple[str, str]] = Counter()
        caveats, kept = set(), 0
        idle = self._texts.without_address
        counts = [(self._lines.all[number], count) for number, count in (self._written - idle).items()]
        counts += [(self._lines.all[number].idle(_ZERO_FILL), count) for number, count in idle.items()]
        for line, count in counts:
            caveats.add(line.caveat)
            kept += count * (not line.added)
            if line.stands_for:
                shared = IN_SHARED_MEMORY.get(line.stands_for)
                key = (
                    line.stands_for,
                    f"{line.opcode}, or shared or local by address" if shared else line.opcode,
                )
                recovered[key] += count * (not line.added)
                written[key] += count
        lowerings = [Lowering(*key, recovered[key], count) for key, count in sorted(written.items())]
        if polling := self._paths.instructions - kept:
            lowerings.append(Lowering("polling of mbarriers", "nothing", polling, 0))
        kernel = self._kernel
        caveats.add(_CLUSTERS if kernel.cluster > 1 else "")
        sentences = (*self._paths.notes, *kernel.notes, *kernel.missing, *sorted(caveats - {""}))
        total = self._written.total()
        return KernelReport(kernel.name, file, self._paths.instructions, total, tuple(lowerings), sentences)

    def _addresses(self, number: int) -> Numbers:
        events = self._paths.events
        return events.address[events.warp_starts[number] : events.warp_starts[number + 1]]

    def _stream_key(self, number: int, warp: int) -> Hashable:
        """Lowers a warp's path, unless an equal warp came before it."""
        path = self._paths.of_warp[number]
        lanes = (1 << min(self._kernel.threads - warp * WARP_LANES, WARP_LANES)) - 1
        key: Hashable = id(path), lanes
        if self._has_waits:
            events = path.event[self._tma.is_wait[path.instruction] & (path.event >= 0)]
            key = key, (np.diff(self._addresses(number)[events]) == 0).tobytes()
        if key not in self._streams:
            stream = self._lowering.stream(path, lanes)
            if self._has_waits:
                stream = self._tma.without_polling(stream, self._addresses(number))
            self._streams[key] = self._lowering.wgmma.lower(stream)
            self._cached_lines += len(self._streams[key].line)
        return key

    def _shares(
        self, block: int, numbers: range, keys: list[Hashable]
    ) -> list[tuple[Share | None, list[str]]]:
        if not self._tma.used:
            return [(None, [])] * len(keys)
        signals = [
            self._tma.signals(self._streams[key], self._addresses(number))
            for number, key in zip(numbers, keys, strict=True)
        ]
        return [*self._tma.deal(block, signals)]

    def _template(self, stream_key: Hashable, share: Share | None) -> Template:
        if (key := (stream_key, share)) not in self._templates:
            stream = self._streams[stream_key]
            self._templates[key] = self._texts.template(self._tma.lower(stream, share) if share else stream)
            self._cached_lines += self._templates[key].length
        self._uses[key] += 1
        return self._templates[key]

    def _empty_caches(self) -> None:
        for key, uses in self._uses.items():
            self._written.update({line: count * uses for line, count in self._templates[key].lines.items()})
        self._streams, self._templates, self._uses, self._cached_lines = {}, {}, Counter(), 0
