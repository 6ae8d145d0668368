"""Checks how addresses reach slices and banks, and the queues and network on the way."""

import re
from typing import NamedTuple

from gematlas.atlas_data.accel_sim.check.caches import POLYNOMIAL_SIZES, either
from gematlas.atlas_data.accel_sim.check.catalogue import Dialect
from gematlas.atlas_data.accel_sim.check.problems import Effect, Rule, Severity, excerpt
from gematlas.atlas_data.accel_sim.check.ranges import Limit, within
from gematlas.atlas_data.accel_sim.check.settings import Config
from gematlas.atlas_data.accel_sim.check.tokens import ConfigFile, read_bytes
from gematlas.atlas_data.accel_sim.check.values import is_power_of_two, scan_option
from gematlas.atlas_data.util.units import LINE, SECTOR

ROUTING, CHANNELS = "gpgpu_memory_partition_indexing", "gpgpu_n_mem"
_SLICES_PER_CHANNEL, _MAP, _TIMING = (
    "gpgpu_n_sub_partition_per_mchannel",
    "gpgpu_mem_addr_mapping",
    "gpgpu_dram_timing_opt",
)
_CONSECUTIVE, _XOR, _POLYNOMIAL, _RANDOM, _EMPTY_HOOK, _POLYNOMIAL_MODULO = 0, 1, 2, 4, 5, 6
_TIMINGS = ("nbk", "CCD", "RRD", "RCD", "RAS", "RP", "RC", "CL", "WL", "CDLR", "WR")
_OPTIONAL_TIMINGS = {"nbkgrp": 1, "CCDL": 0, "RTPL": 0}


def routing(config: Config) -> None:
    channels, each, chosen = (
        config.number(CHANNELS),
        config.number(_SLICES_PER_CHANNEL),
        config.number(ROUTING),
    )
    if not is_power_of_two(each):
        raise config.refuse(
            Rule.ROUTING, _SLICES_PER_CHANNEL, f"A channel's slices must be a power of two, not {each}."
        )
    shape = f"{config.cite(CHANNELS)} of {each} slices each"
    remedy = f"Routing {_RANDOM} is random, and takes any count."
    if chosen == _XOR and not is_power_of_two(channels):
        config.error(Rule.ROUTING, ROUTING, f"The XOR hash needs a power of two, not {shape}. {remedy}")
    elif chosen == _POLYNOMIAL:
        # The simulator rounds a single channel up to none.
        rounded = each << (channels - 1).bit_length() if channels > 1 else 0
        if rounded not in POLYNOMIAL_SIZES:
            message = (
                f"The polynomial hash takes {either(POLYNOMIAL_SIZES)} slices, after rounding the channels up"
            )
            config.error(
                Rule.ROUTING, ROUTING, f"{message} to a power of two. {shape} makes {rounded}. {remedy}"
            )
        elif rounded != config.slices:
            message = (
                f"The polynomial hash has {rounded} values, which wrap around the {config.slices} slices: "
                f"{rounded - config.slices} of them get twice the load of the others. {remedy}"
            )
            config.warn(Rule.UNEVEN_SLICES, ROUTING, message)
    elif chosen == _POLYNOMIAL_MODULO and config.dialect is Dialect.TWO:
        if config.slices & -config.slices not in POLYNOMIAL_SIZES:
            message = (
                f"This hash takes {either(POLYNOMIAL_SIZES)} times an odd number of slices, not {shape}."
            )
            config.error(Rule.ROUTING, ROUTING, message)
    elif chosen == _POLYNOMIAL_MODULO:
        config.error(Rule.OTHER_DIALECT, ROUTING, f"Routing 6 is of 2.0, and 1.x aborts on it. {remedy}")
    elif chosen not in (_CONSECUTIVE, _XOR, _RANDOM, _EMPTY_HOOK):
        message = f"There is no routing {chosen}. 0 is consecutive, 1 XOR, 2 polynomial and 4 random."
        config.error(Rule.ROUTING, ROUTING, message)


def partitions(config: Config) -> None:
    name, count = "gpgpu_n_chiplet_partition", config.partitions
    if count not in (1, 2):
        raise config.refuse(Rule.PARTITIONS, name, f"The simulator has one partition or two, not {count}.")
    if config.number(CHANNELS) % count:
        config.error(
            Rule.PARTITIONS, name, f"Two partitions need an even count, not {config.cite(CHANNELS)}."
        )
    # The simulator finds a cluster's partition by dividing its number by half the count, rounded down.
    if config.number("gpgpu_n_clusters") % count:
        message = f"Two partitions need an even count of clusters, not {config.cite('gpgpu_n_clusters')}."
        config.error(Rule.PARTITIONS, name, message)
    if count == 2 and not is_power_of_two(stride := config.number(name := "chiplet_partition_stride")):
        message = f"The partitions alternate at the lowest set bit of {stride}, so it must be a power of two."
        config.report(Severity.ERROR, Effect.MISLEADS, Rule.PARTITIONS, name, message)


def queues_of_version_2(config: Config) -> None:
    """Checks the queues and the request coalescer that 2.0 adds."""
    if config.dialect is not Dialect.TWO:
        return
    # A write waits for room in the queue to the other partition, even if there is only one partition.
    within(config, "inter_chiplet_queue_size", Limit(1, effect=Effect.HANG))
    if config.number("gpgpu_lrc_enabled"):
        within(config, "gpgpu_lrc_max_entries", Limit(1, effect=Effect.HANG))
        within(config, "gpgpu_lrc_max_merged", Limit(1))
    if config.number("gpgpu_simple_dram_model"):
        within(config, "gpgpu_simple_dram_clock_multiplier", Limit(1, effect=Effect.HANG))


class _AddressMap(NamedTuple):
    channel_bit: int | None
    bits: str
    """What each address bit selects, from bit 0 up."""


def _address_map(config: Config) -> _AddressMap | None:
    if _MAP not in config.settings:
        return None
    text = config.text(_MAP)
    start = re.match(r"dramid@([0-9]{1,9})", text)
    bits = re.sub("[^DBRCS0]", "", text.partition(";")[2].upper() if ";" in text else text.upper())[::-1]
    if len(bits) != 64:
        message = f"The map must name all 64 address bits with D, B, R, C, S or 0. It names {len(bits)}."
    elif start and "D" in bits:
        message = "The map gives the channel both by `dramid@` and by D bits."
    elif not start and not is_power_of_two(config.number(CHANNELS)):
        message = f"A map without `dramid@` needs a power of two of channels, not {config.cite(CHANNELS)}."
    elif not start and 1 << bits.count("D") > config.number(CHANNELS):
        message = f"{bits.count('D')} D bits address more channels than {config.cite(CHANNELS)}."
    else:
        return _AddressMap(int(start[1]) if start else None, bits)
    raise config.refuse(Rule.ADDRESS_MAP, _MAP, message)


def address_map(config: Config) -> None:
    found = _address_map(config)
    if found is None or config.number(ROUTING) not in (_CONSECUTIVE, _EMPTY_HOOK):
        return
    channels = config.number(CHANNELS) if found.channel_bit is not None else 1 << found.bits.count("D")
    # The low bank bits choose among a channel's slices.
    reached = channels * min(config.number(_SLICES_PER_CHANNEL), 1 << found.bits.count("B"))
    if reached < config.slices:
        message = (
            f"The map has too few D or B bits: addresses reach only {reached} of the {config.slices} slices."
        )
        config.error(Rule.ADDRESS_MAP, _MAP, message, Effect.MISLEADS)


def dram_timings(config: Config) -> dict[str, int]:
    text = config.text(_TIMING)
    if "=" not in text:
        numbers = config.numbers(
            _TIMING, ":", len(_TIMINGS), f"the {len(_TIMINGS)} numbers {':'.join(_TIMINGS)}"
        )
        return _OPTIONAL_TIMINGS | dict(zip((*_TIMINGS, *_OPTIONAL_TIMINGS), numbers, strict=False))
    words, timings = re.sub("[=:;]", " ", text).split(), dict(_OPTIONAL_TIMINGS)
    for key, value in zip(words[::2], [*words[1::2], ""], strict=False):
        scanned = scan_option(value)
        if key not in (*_TIMINGS, *_OPTIONAL_TIMINGS):
            message = (
                f"There is no timing {excerpt(key)}. They are {', '.join((*_TIMINGS, *_OPTIONAL_TIMINGS))}."
            )
            raise config.refuse(Rule.DRAM_TIMING, _TIMING, message)
        if scanned is None or scanned.value < 0:
            raise config.refuse(
                Rule.DRAM_TIMING, _TIMING, f"{key} needs a whole number, not {excerpt(value)}."
            )
        if scanned.octal or scanned.rest.strip(".0"):
            message = f"The simulator reads {key}={excerpt(value)} as {scanned.value}."
            config.error(Rule.MISREAD_NUMBER, _TIMING, message, Effect.MISLEADS)
        timings[key] = scanned.value
    if missing := [key for key in _TIMINGS if key not in timings]:
        raise config.refuse(Rule.DRAM_TIMING, _TIMING, f"The timings lack {', '.join(missing)}.")
    return timings


def dram(config: Config) -> None:
    timings, policy = dram_timings(config), "dram_bnk_indexing_policy"
    banks, groups = timings["nbk"], timings["nbkgrp"]
    if not 1 <= groups <= banks:
        raise config.refuse(Rule.DRAM_BANKS, _TIMING, f"nbkgrp={groups} must be from 1 to nbk={banks}.")
    if banks % config.number(_SLICES_PER_CHANNEL):
        raise config.refuse(
            Rule.DRAM_BANKS, _TIMING, f"nbk={banks} must be a multiple of {config.cite(_SLICES_PER_CHANNEL)}."
        )
    within(config, policy, Limit(0, 2))
    found = _address_map(config)
    if config.number(policy) == _POLYNOMIAL:
        if banks not in POLYNOMIAL_SIZES:
            message = f"The polynomial hash takes {either(POLYNOMIAL_SIZES)} banks, not nbk={banks}."
            config.error(Rule.DRAM_BANKS, policy, message)
    elif found and (addressed := 1 << found.bits.count("B")) > banks:
        message = f"nbk={banks} is fewer than the {addressed} banks that the B bits of -{_MAP} address."
        config.error(Rule.DRAM_BANKS, _TIMING, message)
    elif found and addressed < banks and config.number(policy) == 0:
        message = f"Of nbk={banks} only the {addressed} banks are used that the B bits of -{_MAP} address."
        config.warn(Rule.DRAM_BANKS, _TIMING, message)
    top = min(banks, 1 << found.bits.count("B") if found and not config.number(policy) else banks) - 1
    if (
        not config.number("dram_bnkgrp_indexing_policy")
        and top >> (banks // groups).bit_length() - 1 >= groups
    ):
        message = f"nbk={banks} does not split into nbkgrp={groups} groups of a power of two of banks."
        config.error(Rule.DRAM_BANKS, _TIMING, message)
    if timings["RCD"] <= timings["WL"] and not config.number("gpgpu_simple_dram_model"):
        message = (
            f"RCD={timings['RCD']} must exceed WL={timings['WL']}. WL + 1 is taken from it, unsigned, "
            "and a write to DRAM then waits for ever."
        )
        config.warn(Rule.DRAM_TIMING, _TIMING, message, Effect.HANG)


def queues(config: Config) -> None:
    name = "gpgpu_dram_partition_queues"
    first, *others = config.numbers(name, ":", 4, "four queue sizes, with colons between them")[:4]
    if 0 in (first, *others):
        config.error(Rule.RANGE, name, "A queue of a slice cannot have 0 entries.")
    elif first < LINE // SECTOR:
        message = f"The first queue must hold a line's {LINE // SECTOR} sectors, or no request is let in."
        config.error(Rule.RANGE, name, message, Effect.HANG)


def scheduler_queue(config: Config) -> None:
    name = "gpgpu_frfcfs_dram_sched_queue_size"
    if not config.number("gpgpu_dram_scheduler") or config.number("gpgpu_simple_dram_model"):
        return
    if config.number(name) == 0:
        message = "The FR-FCFS scheduler needs a queue size. Its help calls 0 unlimited, but it aborts on it."
        config.error(Rule.RANGE, name, message)
    if config.number("dram_seperate_write_queue_enable"):
        name = "dram_write_queue_size"
        size, high, low = config.numbers(name, ":", 3, "SIZE:HIGH:LOW")[:3]
        if not 0 < low <= high <= size:
            message = "DRAM writes from HIGH entries down to LOW. It needs 0 < LOW <= HIGH <= SIZE."
            config.error(Rule.RANGE, name, message, Effect.HANG)


def network(config: Config) -> None:
    if config.number("network_mode") == 2:
        within(config, "icnt_in_buffer_limit", Limit(1, effect=Effect.HANG))
        within(config, "icnt_out_buffer_limit", Limit(1, effect=Effect.HANG))
        within(config, "icnt_subnets", Limit(2))
        within(config, "icnt_arbiter_algo", Limit(0, 1))
        return
    if config.folder is None:
        return
    name = "inter_config_file"
    path = config.folder / config.text(name)
    if config.lacks_file(config.text(name)):
        message = (
            f"{config.cite('network_mode')} needs the file {excerpt(config.text(name))}, which is not beside "
            "the config. The simulator aborts unless it is in the working folder. Mode 2 needs no file."
        )
        config.warn(Rule.MISSING_FILE, name, message, Effect.CRASH)
        return
    text = re.sub("//.*", "", "\n".join(ConfigFile(str(path), read_bytes(path)).lines))
    found = dict(re.findall(r"\b(topology|k|n)\s*=\s*(\w{1,9})\s*;", text))
    needed = config.number("gpgpu_n_clusters") + config.slices
    radix, stages = found.get("k", ""), found.get("n", "")
    if found.get("topology") not in ("fly", "mesh", "torus") or not (
        radix.isdecimal() and stages.isdecimal()
    ):
        return
    if (nodes := int(radix) ** min(int(stages), 32)) < needed:
        message = (
            f"This network has {nodes} nodes (k to the power of n). The clusters and slices need {needed}."
        )
        config.error(Rule.NETWORK, name, message)


CHECKS = (routing, partitions, queues_of_version_2, address_map, dram, queues, scheduler_queue, network)
