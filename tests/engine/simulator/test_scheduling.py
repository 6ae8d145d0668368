import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gematlas.engine.simulator.scheduling import scheduled
from gematlas.engine.simulator.study.ptx import compile_program

WIDEN = "{ .reg .b16 a, b; mov.b32 {a, b}, %r1; cvt.f32.f16 %f1, a; cvt.f32.f16 %f2, b; }"
FIRST, SECOND = "ld.global.u32 %r1, [%rd1];", "ld.global.u32 %r2, [%rd1+4];"
USE = "add.s32 %r3, %r1, 1;"


def order(lines, assembled):
    """`assembled` has the lines in the order of their machine code."""
    listing = "".join(
        f'//## File "ptx", line {lines.index(line) + 1}\n /*{16 * at:04x}*/ LDG.E R0, [R2] ;\n'
        for at, line in enumerate(assembled)
    )
    return scheduled("\n".join(lines), listing).splitlines()


@pytest.mark.parametrize("between", [USE, WIDEN, "st.shared.u32 [%r9], %r1;"])
def test_a_load_starts_where_the_assembler_put_it(between):
    written, hoisted = [FIRST, between, SECOND], [FIRST, SECOND, between]

    assert order(written, hoisted) == hoisted
    assert order(hoisted, written) == written


def test_what_the_assembler_dropped_goes_just_before_its_use():
    move = "mov.b32 %r4, %r1;"
    use = USE.replace("%r1", "%r4")

    assert order([FIRST, move, use, SECOND], [FIRST, SECOND, use]) == [FIRST, SECOND, move, use]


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
    assert order([FIRST, fence, SECOND], [FIRST, SECOND, fence]) == [FIRST, fence, SECOND]


@pytest.mark.parametrize("passed", ["st.global.u32 [%rd2], %r1;", "bar.sync 0;"])
def test_a_read_only_load_passes_stores_and_barriers(passed):
    load = SECOND.replace("global", "global.nc")

    assert order([FIRST, passed, load], [FIRST, load, passed]) == [FIRST, load, passed]


FORMS = (
    "mad.lo.s32 %r{0}, %r{1}, %r{2}, 1;",
    "ld.shared.u32 %r{0}, [%r{1}];",
    "st.shared.u32 [%r{1}], %r{2};",
    "@%r{2} mov.u32 %r{0}, %r{1};",
)


@settings(max_examples=100, deadline=None)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 4), max_size=30), st.randoms())
def test_no_order_changes_what_a_program_computes(steps, random):
    lines = {FORMS[kind].format(*names): (kind, *names) for kind, *names in steps}

    def run(program):
        values, memory = [2, 3, 5, 8], [10, 11, 12]
        for kind, target, one, other in map(lines.get, program):
            if kind == 0:
                values[target] = (values[one] * values[other] + 1) % 1009
            elif kind == 1:
                values[target] = memory[values[one] % 3]
            elif kind == 2:
                memory[values[one] % 3] = values[other]
            elif values[other] % 2:
                values[target] = values[one]
        return values, memory

    assert run(order([*lines], random.sample([*lines], len(lines) * 3 // 4))) == run(lines)


def test_a_compiled_kernel_has_its_loads_together_and_no_debugging_directives():
    source = """extern "C" __global__ void sum(const float* __restrict__ in, float* __restrict__ out) {
        float x;
        asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(in[threadIdx.x]));
        out[threadIdx.x] = x * in[threadIdx.x + 1024];
    }"""

    ptx = compile_program(source, 90).ptx

    assert re.findall(r"ld\.global|rsqrt|\.loc|\.file|\.section", ptx) == ["ld.global", "ld.global", "rsqrt"]
