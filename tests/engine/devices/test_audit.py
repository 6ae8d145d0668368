import pytest

from gematlas.engine.devices.cuda.audit import AuditError, Burst, SingleAccesses
from gematlas.engine.devices.cuda.compiler import build, read_source
from gematlas.engine.devices.cuda.kernels import build_audited, rules
from gematlas.engine.devices.device import DeviceError

pytest.importorskip("cuda.bindings", reason="NVRTC comes with the cuda13 or cuda12 extra")

ARCHITECTURES = (75, 80, 86, 89, 90, 100, 120)
LOAD = r"LDG\.E\.STRONG\.GPU"


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_kernel_passes(architecture):
    for file, audits in rules(architecture).items():
        assert set(build_audited(file, architecture).kernels) == set(audits)


def tampered(architecture, *replacements):
    source = read_source("common", "access", "latency_map")
    for old, new in replacements:
        assert old in source
        source = source.replace(old, new)
    code = build(source, architecture).kernels["latency_map"]
    rules(architecture)["latency_map"]["latency_map"].check("latency_map", code)


FIRST_CLOCK = r'"mov.u64 %0, %%clock64;\n"'


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_hoisted_load_is_rejected(architecture):
    with pytest.raises(AuditError, match="moved out from between the clock reads"):
        tampered(architecture, (f"{FIRST_CLOCK} ACCESS", f"ACCESS {FIRST_CLOCK}"))


def test_address_arithmetic_in_the_window_is_rejected():
    sunk = r'"and.b64 %1, %0, 0x100000000000; add.u64 target, target, %1;\n"'
    with pytest.raises(AuditError, match="other instructions than intended"):
        tampered(90, (f"{FIRST_CLOCK} ACCESS", f"{FIRST_CLOCK} {sunk} ACCESS"))


def test_a_load_through_the_wrong_cache_is_rejected():
    with pytest.raises(AuditError, match="other instructions than intended"):
        tampered(90, ("ld.relaxed.gpu.global.u32", "ld.relaxed.cta.global.u32"))


def kernel_of(body):
    source = read_source("common") + f'extern "C" __global__ void k(u32* p, u64* out, u32 n) {{ {body} }}'
    return build(source, 90).kernels["k"]


def test_a_window_that_does_not_wait_is_rejected():
    code = kernel_of(
        """u64 a, b; u32 v, zero = shared_address(scratch);
        asm volatile("st.volatile.shared.u64 [%4], %3; mov.u64 %0, %%clock64;"
                     "ld.relaxed.gpu.global.u32 %2, [%3]; st.volatile.shared.u32 [%4], %4;"
                     "mov.u64 %1, %%clock64;"
                     : "=l"(a), "=l"(b), "=r"(v)
                     : "l"(((u64*)p)[threadIdx.x]), "r"(p[threadIdx.x + 99]) : "memory");
        *out = b - a + v + zero;"""
    )
    with pytest.raises(AuditError, match="does not wait"):
        SingleAccesses((LOAD,)).check("k", code)


def test_a_burst_that_lost_accesses_is_rejected():
    code = kernel_of("u64 a = cycles(); scratch[0] = __ldcg(p) + __ldcg(p); *out = cycles() - a;")
    with pytest.raises(AuditError, match="does not hold its 8 accesses"):
        Burst((LOAD,), 8).check("k", code)


def test_local_memory_is_rejected():
    code = kernel_of(
        "volatile u32 a[64]; for (int i = 0; i < 64; i++) a[i] = p[i]; a[n] = 1; *out = a[p[n]];"
    )
    with pytest.raises(AuditError, match="local memory"):
        SingleAccesses(()).check("k", code)


def test_an_unknown_architecture_is_named():
    with pytest.raises(DeviceError, match="cannot compile for this card's sm_35"):
        build("", 35)


def test_a_damaged_cache_entry_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    first = build_audited("clocks", 90)
    code, listing = (tmp_path / "gematlas" / "kernels").iterdir()
    for entry in (code, listing):
        entry.write_bytes(entry.read_bytes()[:-200])
    assert build_audited("clocks", 90) == first
