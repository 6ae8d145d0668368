"""Runs constant walks on a card, one launch each: a launch drops the bank from the caches."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.devices import limits
from gematlas.engine.devices.constant_walk import (
    CODE_BLOCK,
    CODE_BYTES,
    Accesses,
    Path,
    Walk,
    checked_accesses,
)
from gematlas.engine.devices.cuda import constant_code
from gematlas.engine.devices.cuda.constant_audit import Target
from gematlas.engine.devices.cuda.constant_code import WalkKernel
from gematlas.engine.devices.cuda.launcher import Kernel, Launcher, address, upload, zeros

_WARP_THREADS = 32
_TURN_WORDS = 4
_FEW_STUBS = 200


class CudaConstantCaches:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        # Kept loaded: where the code lies against the bank holds only for one loaded module.
        self._loaded: list[tuple[WalkKernel, Kernel]] = []

    def require(self, path: Path) -> None:
        constant_code.require(path, self._launcher.architecture)

    def prepare(self, accesses: Accesses) -> None:
        with self._launcher.active():
            self._kernel_for(accesses)

    def walk(self, walks: Sequence[Walk]) -> list[NDArray[np.uint16]]:
        card = self._launcher.card
        accesses = checked_accesses(self, walks, card.sms)
        for walk in walks:
            limits.check_walk(card, walk)
        turns = [turn for walk in walks for turn in walk]
        firsts = np.cumsum([0, *(len(turn.accesses) for turn in turns)])
        starts = np.cumsum([0, *map(len, walks)])
        rows = [
            (turn.sm, turn.warp, first, len(turn.accesses))
            for turn, first in zip(turns, firsts, strict=False)
        ]
        with self._launcher.active():
            generated, kernel = self._kernel_for(accesses)
            table, steps = upload(rows, np.uint32), upload(generated.steps(accesses), np.uint32)
            done = zeros(len(walks), np.uint32)
            with self._launcher.controls(len(walks)) as controls:
                for number, (walk, control) in enumerate(zip(walks, controls, strict=True)):
                    own = address(table, _TURN_WORDS * int(starts[number]))
                    arguments = (control, own, np.uint32(len(walk)), steps, address(done, number))
                    threads = _WARP_THREADS * (1 + max(turn.warp for turn in walk))
                    kernel.launch(card.sms, threads, arguments, card.shared_bytes_per_block)
            results = steps.get()
        cycles = np.where(accesses[:, 0] == Path.CODE, results >> 16, results & 0xFFFF).astype(np.uint16)
        return np.split(cycles, firsts[starts[1:-1]])

    def _kernel_for(self, accesses: Accesses) -> tuple[WalkKernel, Kernel]:
        targets = _targets(accesses)
        with_code = bool(np.any(accesses[:, 0] == Path.CODE))
        for generated, kernel in self._loaded:
            if targets <= generated.stubs.keys() and with_code == bool(generated.first_block):
                return generated, kernel
        if self._loaded and not with_code and len(targets | self._loaded[-1][0].stubs.keys()) <= _FEW_STUBS:
            # A search tends to go back to the addresses of its last step.
            targets |= self._loaded[-1][0].stubs.keys()
        blocks = CODE_BYTES // CODE_BLOCK if with_code else 0
        generated = constant_code.generate(targets, blocks, self._launcher.architecture)
        (name,) = generated.binary.kernels
        kernel = self._launcher.load(generated.binary, {name: generated.listing})[name]
        self._loaded.append((generated, kernel))
        return generated, kernel


def _targets(accesses: Accesses) -> set[Target]:
    own_stub = np.isin(accesses[:, 0], (Path.IMMEDIATE, Path.UNIFORM))
    return {(Path(path), offset) for path, offset in np.unique(accesses[own_stub], axis=0).tolist()}
