"""Runs real machine code with random predicates, to make recordings whose true paths are known."""

import random
from collections import Counter

import numpy as np

from gematlas.atlas_data.traces.instructions.model import ALL_LANES, Events, Recording, SassInstruction
from gematlas.engine.devices.cuda import compiler
from gematlas.engine.tracing.machine_code import machine_code

ADDRESSED = {"LDG", "STG", "LDS", "STS", "LD", "ST", "LDL", "STL", "LDSM", "LDGSTS", "ATOMG", "ATOMS", "REDG"}
RAISING = ADDRESSED | {"EXIT", "BAR", "SHFL", "CALL", "RET", "LDGDEPBAR", "DEPBAR", "HGMMA"}


def compiled(source, name):
    return machine_code(compiler.cubin(source, 90), name).listing


def assembled(text):
    """Takes lines such as `again: @P0 BRA again`, in which a label may be the last operand."""
    lines = [line.strip().rpartition(": ") for line in text.strip().splitlines()]
    labels = {label: number for number, (label, _, _) in enumerate(lines) if label}
    code = []
    for _, _, line in lines:
        words = line.split()
        predicate = words.pop(0) if line.startswith("@") else ""
        targets = (labels[words[-1]],) if words[-1] in labels else ()
        code.append(SassInstruction(predicate, words[0], " ".join(words[1:]), targets))
    return tuple(code)


def random_predicates(code, seed):
    """A branch has a probability of its own. Half of those that a barrier covers diverge."""
    rng = random.Random(seed)
    covered = {
        at for start, one in enumerate(code) if one.mnemonic == "BSSY" for at in range(start, *one.targets)
    }
    chances = [rng.choice((0.1, 0.3, 0.5, 0.7, 0.85)) for _ in code]
    diverges = [at in covered and rng.random() < 0.5 for at in range(len(code))]

    def true_lanes(warp, at, visit):
        if code[at].opcode == "BRA.DIV" or code[at].predicate == "@!PT":
            return 0
        if code[at].mnemonic == "EXIT":
            return ALL_LANES * (rng.random() < 0.1)
        if diverges[at] and rng.random() < 0.3:
            return (1 << rng.randrange(1, 32)) - 1
        return ALL_LANES * (rng.random() < chances[at])

    return true_lanes


def run_warp(code, warp, true_lanes):
    """Yields each instruction with its lanes, and those of them whose predicate is true."""
    running, barriers, waiting, visits = [(0, ALL_LANES, ())], {}, {}, Counter()
    while running or waiting:
        at, lanes, returns = running.pop() if running else waiting.pop(max(waiting, key=list(barriers).index))
        one = code[at]
        conditional = one.predicate or (one.mnemonic == "BRA" and "," in one.operands)
        true = lanes & true_lanes(warp, at, visits[at]) if conditional else lanes
        visits[at] += 1
        yield at, lanes, true
        if one.mnemonic == "BSSY":
            barriers.pop(one.operands[:2], None)
            barriers[one.operands[:2]] = lanes
        if one.mnemonic == "BSYNC":
            lanes |= waiting.pop(one.operands, (0, 0))[1]
            if barriers.setdefault(one.operands, 0) & ~lanes:
                waiting[one.operands] = (at + 1, lanes, returns)
                continue
        elif one.mnemonic in ("BRA", "BRX", "CALL", "RET", "EXIT", "BPT"):
            if true and one.mnemonic == "RET":
                running.append((returns[-1], true, returns[:-1]))
            elif true and one.targets:
                target = one.targets[warp % len(one.targets)]
                running.append((target, true, (*returns, at + 1) if one.mnemonic == "CALL" else returns))
            lanes &= ~true
        running += [(at + 1, lanes, returns)] * bool(lanes)


def made_up_recording(code, warps, true_lanes, counted=True, warps_in_block=1):
    """Returns the recording, and each warp's true instructions. Each lane accesses the next word."""
    paths = [list(run_warp(code, warp, true_lanes)) for warp in range(warps)]
    raised = [[(at, true) for at, _, true in path if true and code[at].mnemonic in RAISING] for path in paths]
    instruction, mask = np.array([event for own in raised for event in own]).T
    addressed = np.array([one.mnemonic in ADDRESSED for one in code])[instruction]
    is_global = np.array([one.mnemonic.endswith("G") or one.mnemonic == "LDGSTS" for one in code])[
        instruction
    ]
    place = np.arange(len(mask)) * 128
    events = Events(
        np.cumsum([0, *map(len, raised)]),
        instruction.astype(np.int32),
        mask.astype(np.uint32),
        addressed * np.where(is_global, (1 << 40) + place, place % 1024),
        addressed.astype(np.int32) - 1,
        np.arange(32)[None, :] * 4,
    )
    truth = [[at for at, _, _ in path] for path in paths]
    recording = Recording(
        architecture=90,
        block=(32 * warps_in_block, 1, 1),
        registers=32,
        code=code,
        events=lambda: events,
        executions=np.bincount(np.concatenate(truth), minlength=len(code)) if counted else None,
    )
    return recording, truth
