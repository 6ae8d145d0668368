import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gematlas.engine.simulator.scheduling import scheduled

WIDEN = "{ .reg .b16 a, b; mov.b32 {a, b}, %r1; cvt.f32.f16 %f1, a; cvt.f32.f16 %f2, b; }"
FIRST, SECOND = "ld.global.u32 %r1, [%rd1];", "ld.global.u32 %r2, [%rd1+4];"
USE = "add.s32 %r3, %r1, 1;"


def order(*lines, registers=32):
    return scheduled("\n".join([".entry kernel(", *lines, "}"]), {"kernel": registers}).splitlines()[1:-1]


@pytest.mark.parametrize("between", [USE, WIDEN, "st.shared.u32 [%r9], %r1;"])
def test_a_load_starts_before_the_last_one_is_used(between):
    assert order(FIRST, between, SECOND) == [FIRST, SECOND, between]


@pytest.mark.parametrize(
    "fence",
    [
        "st.global.u32 [%rd2], %r1;",
        "st.u32 [%rd2], %r1;",
        "bar.sync 0;",
        "$L__BB0_1:",
        "@%p1 bra $L__BB0_1;",
        "atom.global.add.u32 %r4, [%rd2], %r1;",
        "ld.volatile.global.u32 %r4, [%rd2];",
        "add.s32 %r4, %r1, %r2;",
        "cvt.u64.u32 %rd1, %r1;",
        "{ .reg .b16 a; mov.b32 {a, outer}, %r1; cvt.f32.f16 %f1, a; }",
    ],
)
def test_a_load_passes_nothing_that_could_change_the_result(fence):
    ordered = order(FIRST, USE, fence, SECOND)

    assert ordered.index(fence) < ordered.index(SECOND)


def test_a_read_only_load_passes_a_store():
    load, store = SECOND.replace("global", "global.nc"), "st.global.u32 [%rd2], %r1;"

    assert order(FIRST, store, load) == [FIRST, load, store]


def test_the_kernels_registers_bound_the_loads_under_way():
    loads = [f"ld.global.v2.u32 {{%r{n}, %s{n}}}, [%rd1+{8 * n}];" for n in range(8)]
    uses = [f"add.s32 %sum, %sum, %r{n};" for n in range(8)]
    written = [line for pair in zip(loads, uses, strict=True) for line in pair]

    assert order(*written, registers=255).index(uses[0]) == 8
    assert order(*written, registers=18).index(uses[0]) == 3


@settings(max_examples=100, deadline=None)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 4), max_size=30), st.integers(0, 20))
def test_the_order_never_changes_what_a_program_computes(steps, registers):
    forms = (
        "mad.lo.s32 %r{0}, %r{1}, %r{2}, 1;",
        "ld.shared.u32 %r{0}, [%r{1}];",
        "st.shared.u32 [%r{1}], %r{2};",
        "@%r{2} mov.u32 %r{0}, %r{1};",
    )
    lines = {forms[kind].format(*names): (kind, *names) for kind, *names in steps}

    def run(program):
        values, memory = [2, 3, 5, 8], np.arange(10, 13)
        for kind, target, one, other in map(lines.get, program):
            if kind == 0:
                values[target] = (values[one] * values[other] + 1) % 1009
            elif kind == 1:
                values[target] = memory[values[one] % 3]
            elif kind == 2:
                memory[values[one] % 3] = values[other]
            elif values[other] % 2:
                values[target] = values[one]
        return values, memory.tolist()

    assert run(order(*lines, registers=registers)) == run(lines)
