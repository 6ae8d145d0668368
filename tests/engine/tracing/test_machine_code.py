"""The tracer's patch compiles, and a cubin tells what the callbacks do not."""

import pytest

from gematlas.atlas_data.cache.operations import Operator
from gematlas.atlas_data.traces.kernel import Access
from gematlas.engine.devices.cuda import compiler
from gematlas.engine.tracing.agent.gematlas_agent.sanitizer import PATCH_POINTS
from gematlas.engine.tracing.collector import patch_for
from gematlas.engine.tracing.machine_code import machine_code

SOURCE = r"""
extern "C" __global__ void loads(const float* x, float* y) {
    float sum = __ldcg(x + threadIdx.x);
    sum += __ldg(x + 64 + threadIdx.x);
    __stcs(y + threadIdx.x, sum);
}
extern "C" __global__ void spills(float* y, int n) {
    float own[40];
    for (int i = 0; i < 40; i++) own[i] = y[i * 32 + threadIdx.x];
    for (int j = 0; j < n; j++) for (int i = 0; i < 40; i++) own[i] = own[i] * own[(i + 7) % 40] + y[j];
    for (int i = 0; i < 40; i++) y[i * 32 + threadIdx.x] = own[i];
}
""".replace("for (int i", '_Pragma("unroll") for (int i')


@pytest.fixture(scope="module")
def cubin():
    return compiler.cubin(SOURCE, 90, "-lineinfo", "--maxrregcount=24")


@pytest.mark.parametrize("architecture", [75, 80, 90, 120])
def test_the_patch_compiles_with_every_callback(architecture):
    patch = patch_for(architecture)
    assert [name for name in PATCH_POINTS.values() if b".text." + name + b"\0" not in patch] == []


def test_operators_and_source_lines_are_read(cubin):
    code = machine_code(cubin, "loads")
    found = [code.instruction(pc, Access.LOAD, False) for pc in code.find(("LDG",))]
    found += [code.instruction(pc, Access.STORE, False) for pc in code.find(("STG",))]
    lines = {each.operator: each.source.rpartition(":")[2] for each in found}
    assert set(lines) == {Operator.LD_CG, Operator.LD_NC, Operator.ST_CS}
    assert all(line.isdigit() for line in lines.values())
    assert 0 < code.registers <= 24 and code.unrecorded() == []


def test_register_spills_are_named_as_unrecorded(cubin):
    assert machine_code(cubin, "spills").unrecorded() == ["register spills"]
