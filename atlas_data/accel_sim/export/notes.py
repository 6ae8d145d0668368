"""Writes NOTES.md, which says how to run an export, what it assumed, and what it could not express."""

import re
from collections.abc import Iterable, Mapping, Sequence

from gematlas.atlas_data.accel_sim.export.options import Origin, Section
from gematlas.atlas_data.util.text import one_line

REQUIREMENTS = """\
The simulator is Accel-Sim 1.x with GPGPU-Sim 4.2. It was tested on the `h100-test` branches of
accel-sim-framework (c4d00b5) and gpgpu-sim_distribution (fa235ebc), which build with CUDA 11's headers.
Its instructions are at https://github.com/accel-sim/accel-sim-framework."""
SETUP_COMMANDS = """\
SIM=~/accel-sim-framework/gpu-simulator    # where your build is
export LD_LIBRARY_PATH=$(ls -dt "$SIM"/gpgpu-sim/lib/*/cuda-*/release | head -n 1)"""
RUN_COMMANDS = f"""\
{SETUP_COMMANDS}
"$SIM"/bin/release/accel-sim.out -config gpgpusim.config -config trace.config -trace TRACES/kernelslist.g"""
PLUGIN_COMMANDS = """\
gematlas build-plugin . --accel-sim "$SIM"
LD_PRELOAD=./gematlas-plugin.so "$SIM"/bin/release/accel-sim.out \\
  -config gpgpusim.config -config trace.config -trace TRACES/kernelslist.g"""
_RUNNING = f"""\
## Running it

{REQUIREMENTS}

PTX mode reads `gpgpusim.config` from the working folder. To run traces, from this folder:

```sh
{RUN_COMMANDS}
```

The simulator can give up with exit status 0, so look for a `gpu_sim_cycle` line. It passes a trace's path to
a shell unquoted, so TRACES must hold no space.

The plug-in adds what the options cannot express, from `gematlas.params`. To run with it:

```sh
{PLUGIN_COMMANDS}
```

A run that went through it prints `GemAtlas plug-in: parts on:`. For a colleague who has no GemAtlas,
`gematlas hand-over` adds the plug-in's source and a script.
"""
ALWAYS_ASSUMED = (
    "The core's schedulers and units, most of PTX's instruction timings, and all queue sizes.",
    "Instruction fetches always hit, unless the plug-in has a measured cost of cold code for traces.",
    "In the options, DRAM has the measured latency and bandwidth, and banks and rows cost next to nothing.",
)
_BEYOND_THE_PLUGIN = (
    "Virtual pages lie in order in physical memory, and there are no TLBs.",
    "Eviction hints and `discard` leave the caches as they are.",
)
_TIMING_FINDING = "(pipeline."
_MISSING_TIMINGS = (
    "Some instruction timings of traces, until `gematlas bench ATLAS pipelines` measures them. "
    "`trace.config` and `gematlas.params` mark each one."
)
_MISSING_FINDING = re.compile(r"is (inconclusive|not probed)\)")


def notes(
    heading: Iterable[str],
    config: list[Section],
    params: list[Section],
    omitted: Mapping[str, str],
    instructions: Sequence[str] = (),
) -> str:
    title, *warnings = map(inert, heading)
    blocks = [f"# {title}\n", *(f"**{warning}**\n" for warning in warnings), *(instructions or [_RUNNING])]
    blocks.append(listed("Assumed", [*ALWAYS_ASSUMED, *fallbacks([*config, *params])]))
    blocks.append(listed("What the options cannot express", limits(config)))
    blocks.append(listed("What the plug-in cannot express", [*_BEYOND_THE_PLUGIN, *limits(params)]))
    blocks.append(
        listed("Parts of the plug-in left out", [f"`{part}`: {why}." for part, why in omitted.items()])
    )
    return "\n".join(filter(None, blocks))


def inert(text: str) -> str:
    """Makes one line of text in which an atlas's words cannot become a tag, a link or a picture."""
    return re.sub(r"<(?=[A-Za-z/!?])", "&lt;", one_line(text)).replace("](", "]&#40;")


def fallbacks(sections: list[Section]) -> list[str]:
    """Lists the options whose values are assumed because a finding is missing."""
    missing = [
        (option.name, source.detail)
        for section in sections
        for option in section.options
        for source in option.sources
        if source.origin is Origin.ASSUMED and _MISSING_FINDING.search(source.detail)
    ]
    lines = [f"`{name}`: {detail}." for name, detail in missing if _TIMING_FINDING not in detail]
    return lines + [_MISSING_TIMINGS] * (len(lines) < len(missing))


def limits(sections: list[Section]) -> list[str]:
    return [f"{section.title}: {limit}" for section in sections for limit in section.limits]


def listed(title: str, items: list[str]) -> str:
    return f"## {title}\n\n" + "".join(f"- {inert(item)}\n" for item in items) if items else ""
