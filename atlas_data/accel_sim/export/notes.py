"""NOTES.md: how to run an export, what it assumed, and what it could not say."""

import re
from collections.abc import Iterable, Mapping

from gematlas.atlas_data.accel_sim.export.options import Origin, Section
from gematlas.atlas_data.util.text import one_line

_RUNNING = """\
## Running it

For Accel-Sim 1.x with GPGPU-Sim 4.2. PTX mode reads `gpgpusim.config` from the working folder. For traces:

```sh
accel-sim.out -config gpgpusim.config -config trace.config -trace TRACES/kernelslist.g
```

The simulator can give up with exit status 0: look for a `gpu_sim_cycle` line.

With the plug-in, which reads `gematlas.params`:

```sh
gematlas build-plugin . --accel-sim ACCEL_SIM
LD_PRELOAD=$PWD/gematlas-plugin.so accel-sim.out -config ...
```

A run that went through it prints `GemAtlas plug-in: parts on:`.
"""
ALWAYS_ASSUMED = (
    "The core's schedulers, units and most instruction timings, and all queue sizes: nothing times them.",
    "Instruction fetches always hit.",
    "In the options, DRAM has the measured latency and bandwidth, and banks and rows cost next to nothing.",
)
_BEYOND_THE_PLUGIN = (
    "Virtual pages lie in order in physical memory, and there are no TLBs.",
    "Which bank and row of DRAM an address has is not known, and a made-up mapping stands in.",
    "Eviction hints and `discard` leave the caches as they are.",
)
_STAND_IN = re.compile(r"is (inconclusive|not probed)\)")


def notes(
    heading: Iterable[str], config: list[Section], params: list[Section], lacking: Mapping[str, str]
) -> str:
    title, *warnings = map(inert, heading)
    blocks = [f"# {title}\n", *(f"**{warning}**\n" for warning in warnings), _RUNNING]
    blocks.append(listed("Assumed", [*ALWAYS_ASSUMED, *stand_ins([*config, *params])]))
    blocks.append(listed("What the options cannot express", limits(config)))
    blocks.append(listed("What the plug-in cannot express", [*_BEYOND_THE_PLUGIN, *limits(params)]))
    blocks.append(
        listed("Parts of the plug-in left out", [f"`{part}`: {why}." for part, why in lacking.items()])
    )
    return "\n".join(filter(None, blocks))


def inert(text: str) -> str:
    """One line in which an atlas's words cannot become a tag, a link or a picture."""
    return re.sub(r"<(?=[A-Za-z/!?])", "&lt;", one_line(text)).replace("](", "]&#40;")


def stand_ins(sections: list[Section]) -> list[str]:
    return [
        f"`{option.name}`: {source.detail}."
        for section in sections
        for option in section.options
        for source in option.sources
        if source.origin is Origin.ASSUMED and _STAND_IN.search(source.detail)
    ]


def limits(sections: list[Section]) -> list[str]:
    return [f"{section.title}: {limit}" for section in sections for limit in section.limits]


def listed(title: str, items: list[str]) -> str:
    return f"## {title}\n\n" + "".join(f"- {inert(item)}\n" for item in items) if items else ""
