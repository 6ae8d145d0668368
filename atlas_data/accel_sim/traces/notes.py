"""Writes NOTES.md, which says how to run the traces, what was lowered in them, and what is approximate."""

from gematlas.atlas_data.accel_sim.export.notes import (
    PLUGIN_COMMANDS,
    REQUIREMENTS,
    SETUP_COMMANDS,
    inert,
    listed,
)
from gematlas.atlas_data.accel_sim.traces.report import KernelReport, Report
from gematlas.atlas_data.util.text import one_line, short_name

COMMANDS = f"""\
gematlas export h200 --format accel-sim-1 -o sim && cd sim    # name the atlas of the card to simulate
{SETUP_COMMANDS}
{PLUGIN_COMMANDS.replace("TRACES", "..")}"""
"""They run in the export's folder, so its name never reaches the simulator, which would not quote it."""

_INTRODUCTION = f"""\
# SASS traces for Accel-Sim 1.x

GemAtlas recovered each warp's instructions from a recording on a card. The traces are labelled binary
version 80. An instruction that this version lacks, or would misread, is *lowered*: others stand for it.

## Running them

{REQUIREMENTS}

From this folder:

```sh
{COMMANDS}
```

The simulator can give up with exit status 0, so look for a `gpu_sim_cycle` line. Look for
`GemAtlas plug-in: parts on:` too: the configs also run without the plug-in, but far less accurately.
The caches start empty, and keep their contents from one kernel to the next.

## In every trace

- A line has one destination and four sources. A source names the first register that its producer writes.
- P0 to P6 are R256 to R262, UP0 to UP6 are R264 to R270, and UR0 to UR63 are R272 to R335. Registers from
  R336 on are made up, and carry the waits for wgmma and TMA.
- Addresses are virtual. A read of a parameter has none, and another constant has bank × 0x10000 + offset.
- Guards are recorded only for accesses and barriers. Any other instruction has all the lanes that reached it.
- All lanes of a warp end at its last `EXIT`.
"""


def notes_text(report: Report) -> str:
    blocks = [_INTRODUCTION, listed("Left out", list(report.refused)), *map(_kernel, report.kernels)]
    return "\n".join(filter(None, blocks))


def _kernel(kernel: KernelReport) -> str:
    text = f"## {kernel.file}\n\n`{short_name(one_line(kernel.name)).replace('`', ' ')}`\n\n"
    text += f"Warp instructions: {kernel.recovered:,} recovered, and {kernel.written:,} written.\n"
    if kernel.approximations:
        text += "\nRepeat these with any result from it:\n\n"
        text += "".join(f"- {inert(sentence)}\n" for sentence in kernel.approximations)
    if kernel.lowerings:
        text += "\n| On the card | In the trace | Executed | Written |\n|---|---|--:|--:|\n"
        text += "".join(
            f"| {row.opcode} | {row.written_as} | {row.count_recovered:,} | {row.count_written:,} |\n"
            for row in kernel.lowerings
        )
    return text
