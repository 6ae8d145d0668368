"""The fixed kernels: the source file of each, and the accesses that its audit must find it timing."""

from collections.abc import Sequence
from typing import Protocol

from gematlas.atlas_data.model.card import Card
from gematlas.engine.devices.cuda.audit import Burst, SingleAccesses, Untimed
from gematlas.engine.devices.cuda.compiler import Binary, build, read_source
from gematlas.engine.devices.cuda.sass import Instruction
from gematlas.engine.devices.device import STREAM_BLOCK, STREAM_ROUND, DeviceError

MIN_COMPUTE_CAPABILITY = (7, 5)
"""Current releases of NVRTC and nvdisasm support nothing older."""
CACHE_CONTROL_FROM = 80
"""The first architecture with `discard` and eviction hints."""
CLUSTERS_FROM = 90

_LOAD = r"LDG\.E\.STRONG\.GPU"
_LOAD_L1 = r"LDG\.E\.STRONG\.(SM|CTA)"
_ATOMIC = r"ATOMG\.E\.ADD\.STRONG\.GPU"
_SHARED = r"LDS(\.U)?"
_CONTROL = f"{_SHARED} {_SHARED}"
_VECTOR_LOAD = r"LDG\.E\.128\.STRONG\.GPU"

CHASE_UNROLL = 32
CLUSTER_MEMBERS = 8
BASIS_VECTORS = 16
_IN_FLIGHT = STREAM_ROUND // STREAM_BLOCK


class Rule(Protocol):
    def check(self, kernel: str, code: Sequence[Instruction]) -> None:
        """Raises AuditError."""


def require_supported(card: Card) -> None:
    if card.compute_capability < MIN_COMPUTE_CAPABILITY:
        raise DeviceError(
            "{} has compute capability {}.{}, and probing needs {}.{} (Turing) or later. ".format(
                card.name, *card.compute_capability, *MIN_COMPUTE_CAPABILITY
            )
            + "The bundled atlases and their twins work without a card."
        )


def rules(architecture: int) -> dict[str, dict[str, Rule]]:
    """Returns, for each file of kernels/, its kernels and their audits."""
    hinted = (_LOAD, _LOAD) if architecture >= CACHE_CONTROL_FROM else ()
    clustered: dict[str, dict[str, Rule]] = {"cluster": {"cluster": SingleAccesses((r"LD\.E\.STRONG\.GPU",))}}
    discarding: dict[str, dict[str, Rule]] = {"cold_pairs": {"cold_pairs": Burst((_LOAD,), 2)}}
    return {
        **(clustered if architecture >= CLUSTERS_FROM else {}),
        "working_set": {"working_set": Burst((_LOAD_L1,), 1, also=())},
        **(discarding if architecture >= CACHE_CONTROL_FROM else {}),
        "clocks": {"clocks": Untimed(clock_reads=1)},
        "fill": {"fill": Untimed()},
        "watch": {"watch": Untimed(), "seal": Untimed()},
        "latency_map": {"latency_map": SingleAccesses((_LOAD, _ATOMIC))},
        "program": {"program": SingleAccesses((_LOAD, _LOAD_L1, _ATOMIC, _SHARED, _CONTROL, *hinted))},
        "contention": {"contention": Burst((_ATOMIC,), 4)},
        "pointer_chase": {"pointer_chase": Burst((_SHARED, r"LDG\.E\.64\.STRONG\.(SM|CTA)"), CHASE_UNROLL)},
        "stream": {
            "stream_load": Burst((_VECTOR_LOAD,), _IN_FLIGHT),
            "stream_load_lines": Burst((_VECTOR_LOAD,), _IN_FLIGHT, ("STS", r"LDG\.E(\.SYS)?")),
            "stream_load_l1": Burst((r"LDG\.E\.128\.STRONG\.(SM|CTA)",), _IN_FLIGHT),
            "stream_store": Burst((r"STG\.E\.128\.STRONG\.(SM|CTA)",), _IN_FLIGHT),
            "stream_load_shared": Burst((r"LDS(\.U)?\.128",), _IN_FLIGHT),
            "stream_store_shared": Burst((r"STS\.128",), _IN_FLIGHT),
        },
    }


def build_audited(file: str, architecture: int) -> Binary:
    binary = build(read_source("common", "access", "operators", file), architecture)
    audits = rules(architecture)[file]
    for kernel, code in binary.kernels.items():
        audits[kernel].check(kernel, code)
    return binary
