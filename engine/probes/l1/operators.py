"""What stores and cache operators do to L1, and when another SM's write becomes visible.

Each operation is tried on an absent line, on a present one and beside an unrelated line. A timed load then
shows what L1 holds, and new lines in the set show how long the line survives. To test visibility, an SM reads
a word and another overwrites it. The first then does one operation and reads the word again, and the value
that it gets is the result.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import L1Effect
from gematlas.atlas_data.cache.operations import Op, Operator
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, declared_findings, parameter
from gematlas.engine.probes.l1 import experiments
from gematlas.engine.probes.l1.experiments import Ints

_OPERATIONS: dict[str, Op | Operator] = {
    "ld": Operator.PEEK,
    "ld.ca": Operator.LD_CA,
    "ld.cg": Operator.LD_CG,
    "ld.cs": Operator.LD_CS,
    "ld.lu": Operator.LD_LU,
    "ld.cv": Operator.LD_CV,
    "ld.nc": Operator.LD_NC,
    "ld.L1::evict_first": Operator.LD_EVICT_FIRST,
    "ld.L1::evict_last": Operator.LD_EVICT_LAST,
    "ld.L1::no_allocate": Operator.LD_NO_ALLOCATE,
    "ld.relaxed.cta": Op.LOAD_L1,
    "ld.relaxed.gpu": Op.LOAD,
    "ld.acquire.gpu": Operator.LD_ACQUIRE,
    "st.wb": Operator.ST_WB,
    "st.cg": Operator.ST_CG,
    "st.cs": Operator.ST_CS,
    "st.wt": Operator.ST_WT,
    "st.relaxed.gpu": Operator.MARK,
    "atom": Op.ATOMIC,
    "fence.cta": Operator.FENCE_CTA,
    "fence.gpu": Operator.FENCE_GPU,
}
_WAITING, _NEXT_LAUNCH = "waiting", "a new launch"
_WAIT_ACCESSES = 20_000
_LISTS = {
    schema.L1_OPERATORS("allocate"): (L1Effect.FILLS, "Operations after which an absent line hits."),
    schema.L1_OPERATORS("invalidate"): (L1Effect.DROPS, "Operations after which a present line misses."),
    schema.L1_OPERATORS("clear"): (L1Effect.CLEARS, "Operations after which other lines miss too."),
    schema.L1_OPERATORS("evict_first"): (
        L1Effect.FIRST,
        "Operations whose line goes sooner than a plain load's.",
    ),
    schema.L1_OPERATORS("evict_last"): (L1Effect.LAST, "Operations whose line outlives a plain load's."),
}


@dataclass(frozen=True)
class Settings:
    repeats: int = parameter(5, 2, 50, "Trials of each case, in different sets and SMs")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    index, ways = context.atlas.l1.index, context.atlas.value(schema.L1_WAYS)
    programs = []
    for op in _OPERATIONS.values():
        for place in context.rng.integers(len(index), size=settings.repeats):
            lines = experiments.lines_at(context, index, place, np.arange(4 * ways))
            line, old, new = np.split(lines, [1, ways])
            cases = [(old[:0], new[:0], line), (line, new[:0], line), (line ^ LINE, new[:0], line ^ LINE)]
            cases += [(old, new[:count], line) for count in range(1, len(new) + 1)]
            programs += [_case(op, line, *case) for case in cases]
    cycles = np.reshape(
        experiments.run_spread(context, context.buffer, programs), (len(_OPERATIONS), settings.repeats, -1)
    )
    context.progress(0.5, "visibility")
    actions = [_WAITING, *(name for name in _OPERATIONS if not name.startswith("st.")), _NEXT_LAUNCH]
    values = [[_reads_around_a_write(context, action) for _ in range(settings.repeats)] for action in actions]
    return {
        "operations": Array(np.array(list(_OPERATIONS)), ("operation",), "", "Each operation's name in PTX"),
        "codes": Array(np.array(list(_OPERATIONS.values())), ("operation",), "", "Each operation's opcode"),
        "afterwards": Array(
            cycles,
            ("operation", "repeat", "case"),
            "cycles",
            "A load after the operation: of its line, absent before; present before; of an unrelated line; "
            "then of its line after 1, 2, ... new lines in the full set",
        ),
        "actions": Array(
            np.array(actions), ("action",), "", "What the reader did after the other SM's write"
        ),
        "values": Array(
            np.array(values),
            ("action", "repeat", "read"),
            "",
            "The value read before and after another SM wrote 1",
        ),
    }


def _case(op: Op | Operator, line: Ints, before: Ints, after: Ints, timed: Ints) -> Program:
    program = Program(carve_out=experiments.CARVE_OUT).then(Op.LOAD_L1, 0, Pace.SERIAL, before)
    program.then(op, 0, Pace.SERIAL, line).then(Op.LOAD_L1, 0, Pace.SERIAL, after)
    return program.then(Op.LOAD_L1, 0, Pace.TIMED, timed)


def _reads_around_a_write(context: ProbeContext, action: str) -> Ints:
    reader, writer = context.rng.choice(context.sms, 2, replace=False)
    word = np.array([LINE * context.rng.integers(1024)])
    program = Program(word).over(Op.STORE, writer, Pace.SERIAL).over(Operator.PEEK, reader, Pace.TIMED)
    programs = [program.over(Operator.MARK, writer, Pace.SERIAL)]
    if action == _WAITING:
        program.sweep(Op.SHARED, reader, Pace.SERIAL, 0, _WAIT_ACCESSES, 4)
    elif action == _NEXT_LAUNCH:
        programs.append(Program(word))
    else:
        program.over(_OPERATIONS[action], reader, Pace.SERIAL)
    programs[-1].over(Operator.PEEK, reader, Pace.TIMED)
    return np.concatenate(context.device.run(context.buffer, programs)).astype(np.int64)


def infer(evidence: Evidence, known: Atlas) -> Result:
    result, names = Result({}), evidence["operations"]
    with result.attempt(*_LISTS, evidence="afterwards"):
        effects = _effects(evidence["afterwards"] <= experiments.threshold(known), names.tolist())
        result.maps.update(
            schema.L1_OPERATOR_CODES.of(evidence["codes"]) | schema.L1_OPERATOR_EFFECTS.of(effects)
        )
        for key, (effect, method) in _LISTS.items():
            result.add(key.measured(", ".join(names[effects & effect != 0]) or "none", method, "afterwards"))
    with result.attempt(schema.L1_COHERENT, schema.L1_WRITE_VISIBLE_AFTER, evidence="values"):
        before, after = np.moveaxis(evidence["values"], -1, 0)
        if before.any() or (after != after[:, :1]).any() or after.max() > 1:
            raise InconclusiveError("repeats of one case read different values")
        seen = evidence["actions"][after[:, 0] == 1].tolist()
        method = "Whether a plain load sees another SM's write after waiting, with the old word in L1."
        result.add(schema.L1_COHERENT.measured(_WAITING in seen, method, "values"))
        method = "What makes a plain load see another SM's write, with the old word in L1."
        result.add(
            schema.L1_WRITE_VISIBLE_AFTER.measured(", ".join(seen) or "nothing tried", method, "values")
        )
    return result


def _effects(hits: NDArray[np.bool_], names: list[str]) -> Ints:
    if (unsteady := (hits != hits[:, :1]).any(axis=(1, 2))).any():
        raise InconclusiveError(f"repeats of {names[int(unsteady.argmax())]} differ")
    fills, keeps, spares = hits[:, 0, :3].T
    survived = hits[:, 0, 3:].sum(axis=1)
    plain = survived[names.index("ld")]
    return np.asarray(
        L1Effect.FILLS * fills
        + np.where(keeps, L1Effect.PROMOTES, L1Effect.DROPS)
        + L1Effect.CLEARS * ~spares
        + L1Effect.FIRST * (fills & (survived < plain))
        + L1Effect.LAST * (fills & (survived > plain))
    )


PROBE = Probe(
    name="l1_operators",
    title="L1 operators",
    summary="What stores, fences and cache operators do to L1, and when another SM's write shows.",
    needs=(schema.L1_LATENCY, schema.L1_INDEX_BITS),
    finds=(*_LISTS, *declared_findings("l1_operators")),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=0.1, twin=0.2),
    repeat_check="l1.operators",
)
