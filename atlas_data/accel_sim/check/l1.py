"""Checks L1's banks, and how L1 shares its storage with shared memory."""

from gematlas.atlas_data.accel_sim.check.caches import FERMI_SIZES, L1, L2, POLYNOMIAL_SIZES, cache, either
from gematlas.atlas_data.accel_sim.check.problems import Effect, Rule, excerpt
from gematlas.atlas_data.accel_sim.check.ranges import Limit, within
from gematlas.atlas_data.accel_sim.check.settings import Config
from gematlas.atlas_data.accel_sim.check.values import is_power_of_two, reachable, scan_list
from gematlas.atlas_data.util.units import KIB

UNIFIED, CARVE_OUTS, ADAPTIVE = "gpgpu_unified_l1d_size", "gpgpu_shmem_option", "gpgpu_adaptive_cache_config"
_POLYNOMIAL, _FERMI, _EMPTY_HOOK = 2, 3, 4


def banks(config: Config) -> None:
    if cache(config, L1) is None:
        return
    name, function = "gpgpu_l1_banks", "gpgpu_l1_banks_hashing_function"
    within(config, "gpgpu_l1_latency", Limit(1))
    within(config, name, Limit(1, effect=Effect.HANG))
    within(config, function, Limit(0, _EMPTY_HOOK))
    count, chosen = config.number(name), config.number(function)
    sizes = {_POLYNOMIAL: POLYNOMIAL_SIZES, _FERMI: FERMI_SIZES}.get(chosen)
    if sizes and count not in sizes:
        config.error(
            Rule.L1_BANKS, function, f"This hash takes {either(sizes)} banks, not {config.cite(name)}."
        )
    elif chosen == _EMPTY_HOOK and count > 1:
        config.warn(Rule.L1_BANKS, function, "This hash is an empty hook: every access goes to bank 0.")
    elif not is_power_of_two(count):
        message = f"{count} banks is no power of two, and only {reachable(count)} of them are ever used."
        config.warn(Rule.L1_BANKS, name, message)


def unified_size(config: Config) -> None:
    l1, unified = cache(config, L1), config.number(UNIFIED)
    if l1 is None or not unified:
        return
    if l1.bytes < KIB or unified % (l1.bytes // KIB):
        message = f"{unified} KiB must be a multiple of the {l1.bytes / KIB:g} KiB of {config.cite(L1)}."
        raise config.refuse(Rule.UNIFIED_SIZE, UNIFIED, message)
    if not config.number(ADAPTIVE) and unified * KIB > l1.bytes + config.number("gpgpu_shmem_size"):
        message = f"L1 has only the {l1.bytes // KIB} KiB of -{L1}, because of {config.cite(ADAPTIVE)}."
        config.warn(Rule.UNIFIED_SIZE, UNIFIED, message)


def carve_outs(config: Config) -> list[int]:
    """Returns the sizes of shared memory, in KiB, that a kernel can be given."""
    parts = [scan_list(part, ",") for part in config.text(CARVE_OUTS).split(",")]
    if not all(parts) or min(parts)[0] < 0:
        message = f"-{CARVE_OUTS} needs a list of sizes in KiB, not {excerpt(config.text(CARVE_OUTS))}."
        raise config.refuse(Rule.BAD_VALUE, CARVE_OUTS, message)
    return sorted(part[0] for part in parts)


def adaptive(config: Config) -> None:
    if not config.number(ADAPTIVE):
        return
    l1, unified, sizes = cache(config, L1), config.number(UNIFIED), carve_outs(config)
    if l1 is None or not unified:
        lacking = config.cite(L1 if l1 is None else UNIFIED)
        raise config.refuse(Rule.UNIFIED_SIZE, ADAPTIVE, f"There is no L1 to resize with {lacking}.")
    ways = l1.ways * (unified // (l1.bytes // KIB))
    for size in sizes:
        report = config.error if size == sizes[0] else config.warn
        if size > unified:
            message = (
                f"A kernel that gets {size} KiB of shared memory aborts: that exceeds {config.cite(UNIFIED)}."
            )
            report(Rule.CARVE_OUT, CARVE_OUTS, message, Effect.CRASH)
            break
        if int(ways * (1 - size / unified) + 0.5) == 0:
            message = f"A kernel that gets {size} KiB of shared memory leaves L1 none of its {ways} ways."
            report(Rule.CARVE_OUT, CARVE_OUTS, message, Effect.HANG if l1.allocate == "m" else Effect.CRASH)
            break
    if sizes[-1] * KIB < config.number("gpgpu_shmem_size"):
        message = (
            f"The largest is {sizes[-1]} KiB. {config.cite('gpgpu_shmem_size')} lets an SM's blocks take "
            "more, and a kernel that does so aborts."
        )
        config.warn(Rule.CARVE_OUT, CARVE_OUTS, message, Effect.CRASH)


def write_ratio(config: Config) -> None:
    name, l1 = "gpgpu_l1_cache_write_ratio", cache(config, L1)
    if l1 and l1.sets > 1 and config.number(name) * l1.sets > 100 and l1.write in "TB":
        message = (
            f"Written lines stay put until they make up {config.number(name)}% of L1. A kernel whose "
            f"writes fill one of the {l1.sets} sets before that deadlocks. 0 is safe."
        )
        config.warn(Rule.WRITE_RATIO, name, message, Effect.HANG)


def coalescing(config: Config) -> None:
    """Checks the coalescer against the caches.

    From architecture 40 on it requests sectors; before that, it requests whole lines through L1.
    """
    name, l1 = "gpgpu_coalesce_arch", cache(config, L1)
    arch = config.number(name)
    if arch == 39:
        config.error(Rule.RANGE, name, "39 lies between the coalescer's two models, and has none.")
    elif l1 and not config.number("gpgpu_gmem_skip_L1D"):
        if arch < 39 and l1.kind == "S":
            config.error(
                Rule.SECTORS, name, f"{arch} asks L1 for whole lines. A sectored L1 needs 40 or more."
            )
    elif arch < 20 and (l2 := cache(config, L2)) and l2.kind == "S":
        message = f"{arch} asks L2 for whole lines. Past L1, a sectored L2 needs 20 or more."
        config.error(Rule.SECTORS, name, message, Effect.HANG)


CHECKS = (banks, unified_size, adaptive, write_ratio, coalescing)
