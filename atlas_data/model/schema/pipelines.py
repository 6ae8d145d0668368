"""The latencies and issue intervals of an SM's instructions."""

from gematlas.atlas_data.model.schema.domains import real
from gematlas.atlas_data.model.schema.keys import Group, Section

PIPELINE_STEPS = {
    "alu": "an integer shift",
    "imad": "IMAD",
    "imad_wide": "IMAD.WIDE",
    "mixed": "an integer shift and IMAD",
    "fp32": "FFMA with both factors in one register",
    "fp16": "HFMA2 in half precision with both factors in one register",
    "bf16": "HFMA2 in bfloat16 with both factors in one register",
    "fp64": "DFMA",
    "mufu": "MUFU",
    "convert": "F2I",
    "pack": "F2FP",
    "int_to_float": "I2FP",
    "guard": "a comparison and the FFMA that it guards",
    "shuffle": "SHFL",
    "vote": "a comparison and its VOTE",
    "redux": "a logic operation and its REDUX",
    "uniform": "a shift on the uniform datapath",
    "ldc": "LDC",
    "uldc": "ULDC",
    "lds_32": "a 4-byte shared load",
    "lds_64": "an 8-byte shared load",
    "lds_128": "a 16-byte shared load",
    "lds_128_broadcast": "a 16-byte shared load from one address",
    "sts_128": "a 16-byte shared store",
    "ldsm": "LDSM of four matrices",
    "atoms": "a shared atomic",
    "atoms_conflict": "a shared atomic of all lanes on one word",
    "ldg_128": "a 16-byte global load that hits L1, and a logic operation",
    "branch": "IMAD, a comparison and a branch that falls through",
    "jump": "IMAD, a comparison and a branch that is taken",
    "reconverge": "IMAD, a comparison and a taken branch between BSSY and BSYNC",
    "special": "S2R, IMAD, a comparison and a branch that falls through",
    "barrier": "a block's barrier",
    "fence": "a device-wide fence",
    "store_fence": "a store and a device-wide fence",
    "mma": "mma.sync of 16×8×16",
    "wgmma_16": "wgmma of 64×16×16",
    "wgmma_64": "wgmma of 64×64×16",
    "wgmma_128": "wgmma of 64×128×16",
}
"""The steps that are timed, each of which is one instruction or a short sequence."""

_MAX_CYCLES = 100_000

_pipelines = Section("pipelines", Group.PIPELINES)
PIPELINE_LATENCY = _pipelines.family(
    "pipeline.{step}.latency",
    real(0, _MAX_CYCLES),
    "cycles",
    "Latency of {step}",
    "The cycles for each step when one warp runs a chain of dependent steps.",
    step=PIPELINE_STEPS,
)
PIPELINE_INTERVAL = _pipelines.family(
    "pipeline.{step}.interval",
    real(0, _MAX_CYCLES),
    "cycles",
    "Issue interval of {step}",
    "The cycles between two steps of one scheduler when all four schedulers run four warps each.",
    step=PIPELINE_STEPS,
)
