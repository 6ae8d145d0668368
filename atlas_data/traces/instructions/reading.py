"""Reads the recordings of an untrusted trace file. Events stay on the disk until they are asked for."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from gematlas.atlas_data.store.hdf5.limits import at_most
from gematlas.atlas_data.store.hdf5.nodes import Node
from gematlas.atlas_data.traces.chunks import damage_named
from gematlas.atlas_data.traces.description import Description
from gematlas.atlas_data.traces.format import MAX_CODE, MAX_EVENTS
from gematlas.atlas_data.traces.instructions.model import (
    WARP_LANES,
    Counters,
    Events,
    Recording,
    SassInstruction,
)
from gematlas.atlas_data.traces.instructions.packing import unpack_events
from gematlas.atlas_data.traces.kernel import Launch
from gematlas.atlas_data.util.text import one_line

_PREDICATE, _OPCODE = re.compile(r"(@!?\w+)?", re.ASCII), re.compile(r"[A-Z][\w.]*", re.ASCII)
_MAX_REGISTERS, _MAX_ARCHITECTURE = 255, 999


class Recordings:
    """Its methods raise ValueError on damage."""

    def __init__(self, recordings: Node, codes: Node, path: Path) -> None:
        self._recordings, self._path = recordings, path
        self._codes = {name: _code(group) for name, group in codes.children.items()}

    def of(self, number: int, launch: Launch) -> Recording | None:
        if not (group := self._recordings.children.get(str(number))):
            return None
        about, stored = Description.of(group), group["events"]
        x, y, z = about.numbers("block", 1, launch.threads)
        code = self._codes.get(str(about.get("code", int)))
        if not code or x * y * z != launch.threads:
            raise ValueError(f"{group.path} does not fit its kernel")
        warps = math.prod(launch.grid) * -(-launch.threads // WARP_LANES)
        at_most(warps, MAX_EVENTS, "a kernel", "warps")
        sizes = about.number("events", 0, MAX_EVENTS), about.number("layouts", 0, MAX_EVENTS // WARP_LANES)

        def events() -> Events:
            with damage_named(self._path):
                return unpack_events(np.asarray(stored.data()).tobytes(), warps, *sizes, len(code))

        counters = executions = None
        if "counters" in group.children:
            counted = Description.of(group["counters"])
            counters = Counters._make(map(counted.amount, Counters._fields))
            executions = np.array(counted.numbers("executions", 0, 2**48), np.int64)
            if len(executions) != len(code):
                raise ValueError(f"{group.path} has counts of other code")
        return Recording(
            architecture=about.number("architecture", 1, _MAX_ARCHITECTURE),
            block=(x, y, z),
            registers=about.number("registers", 0, _MAX_REGISTERS),
            code=code,
            events=events,
            counters=counters,
            executions=executions,
            label=about.text("label"),
        )


def _code(group: Node) -> tuple[SassInstruction, ...]:
    rows = Description.of(group).get("instructions", list)
    at_most(len(rows), MAX_CODE, "a kernel", "instructions")
    return tuple(_instruction(row, len(rows)) for row in rows)


def _instruction(row: Any, length: int) -> SassInstruction:
    match row:
        case [str(predicate), str(opcode), str(operands), list(targets)] if (
            _PREDICATE.fullmatch(predicate)
            and _OPCODE.fullmatch(opcode)
            and all(type(target) is int and 0 <= target < length for target in targets)
        ):
            return SassInstruction(predicate, opcode, one_line(operands), tuple(targets))
    raise ValueError("its code has a line that is no instruction")
