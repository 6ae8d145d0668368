"""How addresses reach slices and banks, and the queues and network on the way."""

import re
from typing import NamedTuple

from gematlas.atlas_data.accel_sim.check.caches import POLYNOMIAL_SIZES, either
from gematlas.atlas_data.accel_sim.check.catalogue import Dialect
from gematlas.atlas_data.accel_sim.check.problems import Effect, Rule, excerpt
from gematlas.atlas_data.accel_sim.check.ranges import Limit, within
from gematlas.atlas_data.accel_sim.check.settings import Config
from gematlas.atlas_data.accel_sim.check.values import is_power_of_two, scan_option
from gematlas.atlas_data.accel_sim.check.words import Page, read_bytes
from gematlas.atlas_data.util.units import LINE, SECTOR

ROUTING, CHANNELS = "gpgpu_memory_partition_indexing", "gpgpu_n_mem"
_EACH, _MAP, _TIMING = "gpgpu_n_sub_partition_per_mchannel", "gpgpu_mem_addr_mapping", "gpgpu_dram_timing_opt"
_CONSECUTIVE, _XOR, _POLYNOMIAL, _RANDOM, _EMPTY_HOOK, _POLYNOMIAL_MODULO = 0, 1, 2, 4, 5, 6
_TIMINGS = ("nbk", "CCD", "RRD", "RCD", "RAS", "RP", "RC", "CL", "WL", "CDLR", "WR")
_OPTIONAL_TIMINGS = {"nbkgrp": 1, "CCDL": 0, "RTPL": 0}


def routing(config: Config) -> None:
    channels, each, chosen = config.number(CHANNELS), config.number(_EACH), config.number(ROUTING)
    if not is_power_of_two(each):
        raise config.refuse(Rule.ROUTING, _EACH, f"A channel's slices must be a power of two, not {each}.")
    shape = f"{config.cite(CHANNELS)} of {each} slices each"
    cure = f"Routing {_RANDOM} is random, and takes any count."
    if chosen == _XOR and not is_power_of_two(channels):
        config.error(Rule.ROUTING, ROUTING, f"The XOR hash needs a power of two, not {shape}. {cure}")
    elif chosen == _POLYNOMIAL:
        # The simulator rounds a single channel up to none.
        rounded = each << (channels - 1).bit_length() if channels > 1 else 0
        if rounded not in POLYNOMIAL_SIZES:
            told = (
                f"The polynomial hash takes {either(POLYNOMIAL_SIZES)} slices, after rounding the channels up"
            )
            config.error(Rule.ROUTING, ROUTING, f"{told} to a power of two. {shape} makes {rounded}. {cure}")
        elif rounded != config.slices:
            told = (
                f"The polynomial hash has {rounded} values, which wrap around the {config.slices} slices: "
                f"{rounded - config.slices} of them get twice the load of the others. {cure}"
            )
            config.warn(Rule.UNEVEN_SLICES, ROUTING, told)
    elif chosen == _POLYNOMIAL_MODULO and config.dialect is Dialect.TWO:
        if config.slices & -config.slices not in POLYNOMIAL_SIZES:
            told = f"This hash takes {either(POLYNOMIAL_SIZES)} times an odd number of slices, not {shape}."
            config.error(Rule.ROUTING, ROUTING, told)
    elif chosen == _POLYNOMIAL_MODULO:
        config.error(Rule.OTHER_DIALECT, ROUTING, f"Routing 6 is of 2.0, and 1.x aborts on it. {cure}")
    elif chosen not in (_CONSECUTIVE, _XOR, _RANDOM, _EMPTY_HOOK):
        told = f"There is no routing {chosen}. 0 is consecutive, 1 XOR, 2 polynomial and 4 random."
        config.error(Rule.ROUTING, ROUTING, told)


def partitions(config: Config) -> None:
    name, count = "gpgpu_n_chiplet_partition", config.partitions
    if count not in (1, 2):
        raise config.refuse(Rule.PARTITIONS, name, f"The simulator has one partition or two, not {count}.")
    if config.number(CHANNELS) % count:
        config.error(
            Rule.PARTITIONS, name, f"Two partitions need an even count, not {config.cite(CHANNELS)}."
        )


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
        told = f"The map must name all 64 address bits with D, B, R, C, S or 0. It names {len(bits)}."
    elif start and "D" in bits:
        told = "The map gives the channel both by `dramid@` and by D bits."
    elif not start and not is_power_of_two(config.number(CHANNELS)):
        told = f"A map without `dramid@` needs a power of two of channels, not {config.cite(CHANNELS)}."
    elif not start and 1 << bits.count("D") > config.number(CHANNELS):
        told = f"{bits.count('D')} D bits address more channels than {config.cite(CHANNELS)}."
    else:
        return _AddressMap(int(start[1]) if start else None, bits)
    raise config.refuse(Rule.ADDRESS_MAP, _MAP, told)


def address_map(config: Config) -> None:
    found = _address_map(config)
    if found is None or config.number(ROUTING) not in (_CONSECUTIVE, _EMPTY_HOOK):
        return
    channels = config.number(CHANNELS) if found.channel_bit is not None else 1 << found.bits.count("D")
    # The low bank bits choose among a channel's slices.
    reached = channels * min(config.number(_EACH), 1 << found.bits.count("B"))
    if reached < config.slices:
        told = (
            f"The map has too few D or B bits: addresses reach only {reached} of the {config.slices} slices."
        )
        config.error(Rule.ADDRESS_MAP, _MAP, told, Effect.MISLEADS)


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
            told = (
                f"There is no timing {excerpt(key)}. They are {', '.join((*_TIMINGS, *_OPTIONAL_TIMINGS))}."
            )
            raise config.refuse(Rule.DRAM_TIMING, _TIMING, told)
        if scanned is None or scanned.value < 0:
            raise config.refuse(
                Rule.DRAM_TIMING, _TIMING, f"{key} needs a whole number, not {excerpt(value)}."
            )
        if scanned.octal or scanned.rest.strip(".0"):
            told = f"The simulator reads {key}={excerpt(value)} as {scanned.value}."
            config.error(Rule.MISREAD_NUMBER, _TIMING, told, Effect.MISLEADS)
        timings[key] = scanned.value
    if missing := [key for key in _TIMINGS if key not in timings]:
        raise config.refuse(Rule.DRAM_TIMING, _TIMING, f"The timings lack {', '.join(missing)}.")
    return timings


def dram(config: Config) -> None:
    timings, policy = dram_timings(config), "dram_bnk_indexing_policy"
    banks, groups = timings["nbk"], timings["nbkgrp"]
    if not 1 <= groups <= banks:
        raise config.refuse(Rule.DRAM_BANKS, _TIMING, f"nbkgrp={groups} must be from 1 to nbk={banks}.")
    if banks % config.number(_EACH):
        raise config.refuse(
            Rule.DRAM_BANKS, _TIMING, f"nbk={banks} must be a multiple of {config.cite(_EACH)}."
        )
    within(config, policy, Limit(0, 2))
    found = _address_map(config)
    if config.number(policy) == _POLYNOMIAL:
        if banks not in POLYNOMIAL_SIZES:
            told = f"The polynomial hash takes {either(POLYNOMIAL_SIZES)} banks, not nbk={banks}."
            config.error(Rule.DRAM_BANKS, policy, told)
    elif found and (addressed := 1 << found.bits.count("B")) > banks:
        told = f"nbk={banks} is fewer than the {addressed} banks that the B bits of -{_MAP} address."
        config.error(Rule.DRAM_BANKS, _TIMING, told)
    elif found and addressed < banks and config.number(policy) == 0:
        told = f"Of nbk={banks} only the {addressed} banks are used that the B bits of -{_MAP} address."
        config.warn(Rule.DRAM_BANKS, _TIMING, told)
    top = min(banks, 1 << found.bits.count("B") if found and not config.number(policy) else banks) - 1
    if (
        not config.number("dram_bnkgrp_indexing_policy")
        and top >> (banks // groups).bit_length() - 1 >= groups
    ):
        told = f"nbk={banks} does not split into nbkgrp={groups} groups of a power of two of banks."
        config.error(Rule.DRAM_BANKS, _TIMING, told)
    if timings["RCD"] <= timings["WL"] and not config.number("gpgpu_simple_dram_model"):
        told = (
            f"RCD={timings['RCD']} must exceed WL={timings['WL']}. WL + 1 is taken from it, unsigned, "
            "and a write to DRAM then waits for ever."
        )
        config.warn(Rule.DRAM_TIMING, _TIMING, told, Effect.HANG)


def queues(config: Config) -> None:
    name = "gpgpu_dram_partition_queues"
    first, *others = config.numbers(name, ":", 4, "four queue sizes, with colons between them")[:4]
    if 0 in (first, *others):
        config.error(Rule.RANGE, name, "A queue of a slice cannot have 0 entries.")
    elif first < LINE // SECTOR:
        told = f"The first queue must hold a line's {LINE // SECTOR} sectors, or no request is let in."
        config.error(Rule.RANGE, name, told, Effect.HANG)


def scheduler_queue(config: Config) -> None:
    name = "gpgpu_frfcfs_dram_sched_queue_size"
    if not config.number("gpgpu_dram_scheduler") or config.number("gpgpu_simple_dram_model"):
        return
    if config.number(name) == 0:
        told = "The FR-FCFS scheduler needs a queue size. Its help calls 0 unlimited, but it aborts on it."
        config.error(Rule.RANGE, name, told)
    if config.number("dram_seperate_write_queue_enable"):
        name = "dram_write_queue_size"
        size, high, low = config.numbers(name, ":", 3, "SIZE:HIGH:LOW")[:3]
        if not 0 < low <= high <= size:
            told = "DRAM writes from HIGH entries down to LOW. It needs 0 < LOW <= HIGH <= SIZE."
            config.error(Rule.RANGE, name, told, Effect.HANG)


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
        told = (
            f"{config.cite('network_mode')} needs the file {excerpt(config.text(name))}, which is not beside "
            "the config. The simulator aborts unless it is in the working folder. Mode 2 needs no file."
        )
        config.warn(Rule.MISSING_FILE, name, told, Effect.CRASH)
        return
    text = re.sub("//.*", "", "\n".join(Page(str(path), read_bytes(path)).lines))
    found = dict(re.findall(r"\b(topology|k|n)\s*=\s*(\w{1,9})\s*;", text))
    needed = config.number("gpgpu_n_clusters") + config.slices
    radix, stages = found.get("k", ""), found.get("n", "")
    if found.get("topology") not in ("fly", "mesh", "torus") or not (
        radix.isdecimal() and stages.isdecimal()
    ):
        return
    if (nodes := int(radix) ** min(int(stages), 32)) < needed:
        told = f"This network has {nodes} nodes (k to the power of n). The clusters and slices need {needed}."
        config.error(Rule.NETWORK, name, told)


CHECKS = (routing, partitions, address_map, dram, queues, scheduler_queue, network)
