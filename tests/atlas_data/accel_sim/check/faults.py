"""For each rule, changes that spoil the tiny model, and how the real simulator shows them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tests.atlas_data.accel_sim.check.tiny import TINY, Kernel

L1 = "-gpgpu_cache:dl1 S:{}:128:{},L:T:m:L:{},A:64:8,16:0,32"
L2 = "-gpgpu_cache:dl2 S:{}:128:{},L:B:m:L:{},A:64:4,16:0,32"
TIMING = "-gpgpu_dram_timing_opt nbk=16:CCD=1:RRD=3:RCD=12:RAS=28:RP=12:RC=40:CL=12:WL=2:CDLR=3:WR=10"
MAP = "-gpgpu_mem_addr_mapping {}{:0>64}"
NETWORK = "topology = fly; k = {}; n = 1; routing_function = dest_tag; sim_type = gpgpusim; subnets = 2;\n"
NETWORK += "use_map = 0; flit_size = 40; num_vcs = 1; read_reply_subnet = 1; write_reply_subnet = 1;\n"
NETWORK += "".join(
    f"{way}_{kind}_{end}_vc = 0;\n"
    for way in ("read", "write")
    for kind in ("request", "reply")
    for end in ("begin", "end")
)
SPECIAL_COLLECTORS = "-gpgpu_enable_specialized_operand_collector 1"
FIXED_L1 = "-gpgpu_adaptive_cache_config 0"
PERFECT_FETCH = "-gpgpu_perfect_inst_const_cache 1"
BUSY = Kernel(lines=256)
REREADS = Kernel(lines=32, passes=4, load="LDG.E.STRONG.GPU", stores=False)
"""Reads a quarter of L2 again and again, past L1."""


@dataclass(frozen=True)
class Fault:
    rule: str
    effect: str
    added: str = ""
    """Lines after the tiny model's. The problem must be reported on the first."""
    shows: Callable | None = None
    """For a run that finishes: given it and the tiny model's own, whether the fault is seen."""
    kernel: Kernel = field(default_factory=Kernel)
    spoil: Callable[[str], bytes] = str.encode
    line: int | str | None = ""
    """Where else it is reported: a number, the start of a line of the tiny model, or None for no line."""
    beside: dict[str, str] = field(default_factory=dict)

    def write(self, folder):
        (folder / "gpgpusim.config").write_bytes(self.spoil(f"{TINY}{self.added}\n"))
        for name, text in self.beside.items():
            (folder / name).write_text(text)
        return folder / "gpgpusim.config"

    @property
    def reported_line(self):
        if not isinstance(self.line, str):
            return self.line
        starts = [line.startswith(self.line) for line in TINY.splitlines()]
        return starts.index(True) + 1 if self.line else len(starts) + 1

    def __str__(self):
        return f"{self.rule}: {' '.join(self.added.split())[:70] or self.line}"


def took(name, value):
    return lambda run, _: run.option(name) == value


def misses_more(run, healthy):
    return run.number("L2_total_cache_misses") > 2 * healthy.number("L2_total_cache_misses")


def slower(run, healthy):
    return run.number("gpu_sim_cycle") > 1.2 * healthy.number("gpu_sim_cycle")


def same_time(run, healthy):
    return run.number("gpu_sim_cycle") == healthy.number("gpu_sim_cycle")


def does_less(run, healthy):
    return run.number("gpu_sim_insn") < healthy.number("gpu_sim_insn")


def uneven(run, _):
    return 1.8 < sum(run.slice_accesses[:4]) / sum(run.slice_accesses[4:8]) < 2.2


def without(option):
    return lambda text: "".join(s for s in text.splitlines(True) if not s.startswith(f"{option} ")).encode()


def each(rule, effect, *changes, **rest):
    return [Fault(rule, effect, added, **rest) for added in changes]


READING = [
    *(
        Fault("encoding", "crash", f"# {code}", spoil=lambda text, code=code: text.encode(code), line=1)
        for code in ("utf-8-sig", "utf-16", "utf-16-be")
    ),
    Fault(
        "line-endings",
        "misleads",
        "# slower\r-gpgpu_l1_latency 99",
        took("gpgpu_l1_latency", "20"),
    ),
    *each(
        "lookalike", "crash", "-dram_latency\N{NO-BREAK SPACE}50", "–dram_latency 50", "-dram_latency “50”"
    ),
    Fault("quotes", "crash", '-dram_latency " 50"'),
    Fault("quotes", "misleads", '-dram_latency "50\n-gpgpu_l1_latency 99', took("gpgpu_l1_latency", "20")),
    *each(
        "stray-text", "crash", "// slower", "-dram_latency 50 cycles", "-gpgpu_shmem_option 0, 16", "======="
    ),
    *each(
        "unknown-option",
        "crash",
        "-dram_latncy 50",
        "-dram_latency=50",
        "--dram_latency 50",
        "dram_latency 5",
    ),
    Fault("unknown-option", "crash", "-rop_latency 50"),
    Fault("fork", "crash", "-my_prefetcher_depth 4"),
    Fault("older-version", "crash", "-gpuwattch_xml_file gpuwattch.xml"),
    *each("other-dialect", "crash", "-gpgpu_lrc_enabled 1", "-gpgpu_memory_partition_indexing 6"),
    *each("missing-value", "crash", "-dram_latency", "-gpgpu_scheduler\n-dram_latency 50"),
    Fault(
        "missing-value",
        "misleads",
        "-gpgpu_flush_l1_cache\n-dram_latency 5",
        took("gpgpu_flush_l1_cache", "0"),
    ),
    *each(
        "bad-value",
        "crash",
        "-dram_latency XXX",
        "-dram_latency 08",
        "-dram_latency 5000000000",
        "-gpgpu_flush_l1_cache true",
        "-gpgpu_flush_l1_cache 2",
        "-gpgpu_shmem_option 0,,16",
        "-gpgpu_shader_core_pipeline 512",
        "-gpgpu_pipeline_widths 2,2,2,2,2,2,2,2,2,2,4",
    ),
    *each(
        "bad-value", "hang", "-gpgpu_clock_domains 1000:1000:1000", "-gpgpu_clock_domains 1000:1000:0:1000"
    ),
    Fault("misread-number", "misleads", "-dram_latency 0100", took("dram_latency", "64")),
    Fault("misread-number", "misleads", "-dram_latency 1,200", took("dram_latency", "1")),
    Fault("misread-number", "misleads", "-gpgpu_shmem_per_block 48K", took("gpgpu_shmem_per_block", "48")),
    Fault("overridden", "misleads", "-dram_latency 50\n-dram_latency 60", took("dram_latency", "60")),
    *each("missing-file", "crash", "-config gone", "-config gpgpusim.config", "-power_simulation_enabled 1"),
    Fault("missing-file", "crash", "-inter_config_file gone.icnt\n-network_mode 1"),
    Fault("missing-option", "crash", spoil=without("-gpgpu_cache:dl2"), line=None),
]

RUNS = [
    *each(
        "range",
        "crash",
        "-gpgpu_n_mem 0",
        "-gpgpu_smem_latency 1",
        "-gpgpu_l1_latency 0",
        "-icnt_subnets 1",
        "-gpgpu_coalesce_arch 39",
        "-gpgpu_runtime_stat 0",
        "-gpgpu_frfcfs_dram_sched_queue_size 0",
        "-gpgpu_dram_partition_queues 16:0:16:16",
        "-dram_bnk_indexing_policy 7",
    ),
    *each(
        "range",
        "hang",
        "-gpgpu_dram_buswidth 0",
        "-icnt_in_buffer_limit 0",
        "-gpgpu_dram_partition_queues 3:16:16:16",
        "-dram_write_queue_size 8:28:16\n-dram_seperate_write_queue_enable 1",
        kernel=BUSY,
    ),
    Fault("range", "misleads", "-gpgpu_simd_model 0", does_less),
    *each("stops-early", "misleads", "-gpgpu_max_cycle 100", "-gpgpu_max_cta 1", shows=does_less),
    Fault("launch-latency", "hang", "-gpgpu_kernel_launch_latency 120000"),
    *each("ptx-only", "crash", "-gpgpu_ptx_instruction_classification 1", "-gpgpu_cflog_interval 100"),
    *each("no-effect", "misleads", "-l2_ideal 1", "-gpgpu_num_mem_units 4", shows=same_time),
]

CACHES = [
    *each("cache-format", "crash", "-gpgpu_cache:dl2 16:128:8,L:B:m:L,A:64:4,16", L2.format(16, 8, "Q")),
    Fault("cache-format", "crash", "-gpgpu_cache:il1 none"),
    Fault(
        "missing-cache", "crash", f"-gpgpu_cache:dl2 none\n{PERFECT_FETCH}", kernel=Kernel(copied_bytes=128)
    ),
    Fault("missing-cache", "crash", f"-gpgpu_cache:dl1 none\n-gpgpu_flush_l1_cache 1\n{FIXED_L1}"),
    *each("cache-size", "crash", L2.format(0, 8, "L"), L2.format(16, 8, "L").replace("0,32", "0,48")),
    Fault("cache-size", "hang", L2.format(16, 0, "L")),
    *each(
        "cache-policy",
        "crash",
        L2.format(16, 8, "L").replace("B:m", "B:f"),
        L2.format(16, 8, "L").replace("B:m", "R:m"),
        L1.format(4, 32, "L").replace("T:m", "T:s"),
        "-gpgpu_cache:il1 N:16:128:4,L:T:f:N:L,S:4:32,4",
        "-gpgpu_tex_cache:l1 N:4:128:4,L:R:m:N:L,A:32:4,32:2",
    ),
    *each(
        "cache-policy",
        "hang",
        L1.format(4, 32, "L").replace("m:L", "m:F"),
        L2.format(16, 8, "L").replace("B:m", "E:m"),
        kernel=BUSY,
    ),
    *each(
        "cache-queues",
        "hang",
        *(L2.format(16, 8, "L").replace(*to) for to in (("A:64", "A:0"), ("16:0", "1:0"))),
    ),
    *each(
        "sectors",
        "crash",
        L2.format(16, 8, "L").replace("128", "64"),
        L1.format(4, 32, "L").replace("A:64", "S:64"),
        "-gpgpu_cache:il1 N:16:128:4,L:R:f:N:L,A:4:32,4",
        "-gpgpu_coalesce_arch 35",
    ),
    Fault("sectors", "hang", "-gpgpu_coalesce_arch 13\n-gpgpu_gmem_skip_L1D 1"),
    Fault("collectors", "crash", "-gpgpu_operand_collector_num_out_ports_dp 1\n" + SPECIAL_COLLECTORS),
    *each("set-index", "crash", L1.format(4, 32, "P"), L2.format(256, 8, "P"), L2.format(256, 8, "H")),
    *each(
        "lost-sets",
        "misleads",
        L2.format(17, 8, "L"),
        L2.format(16, 8, "C"),
        shows=misses_more,
        kernel=REREADS,
    ),
    Fault("unified-size", "crash", "-gpgpu_unified_l1d_size 100"),
    Fault("unified-size", "crash", "-gpgpu_cache:dl1 none", line="-gpgpu_adaptive"),
    Fault("carve-out", "hang", "-gpgpu_shmem_option 0,32"),
    Fault("carve-out", "crash", "-gpgpu_shmem_option 0,64"),
    Fault("carve-out", "crash", "-gpgpu_shmem_option 0,8", kernel=Kernel(shared_bytes=16384)),
    Fault("l1-banks", "crash", "-gpgpu_l1_banks_hashing_function 2"),
    Fault(
        "l1-banks",
        "misleads",
        "-gpgpu_l1_banks 5",
        slower,
        Kernel(lines=4, passes=60, warps=16, stores=False),
    ),
    Fault("write-ratio", "hang", "-gpgpu_l1_cache_write_ratio 50", kernel=Kernel(lines=64, stride=512)),
    Fault(
        "l2-bypassed",
        "misleads",
        "-gpgpu_cache:dl2_texture_only 1\n-gpgpu_perfect_inst_const_cache 1",
        lambda run, _: sum(run.slice_accesses) == 0,
    ),
]

MEMORY = [
    *each(
        "routing",
        "crash",
        *(f"-gpgpu_memory_partition_indexing 2\n-gpgpu_n_mem {channels}" for channels in (3, 40, 80)),
        "-gpgpu_memory_partition_indexing 1\n-gpgpu_n_mem 40",
        "-gpgpu_memory_partition_indexing 3",
        "-gpgpu_n_sub_partition_per_mchannel 3",
    ),
    Fault("uneven-slices", "misleads", "-gpgpu_memory_partition_indexing 2\n-gpgpu_n_mem 6", uneven, BUSY),
    *each(
        "address-map",
        "crash",
        "-gpgpu_mem_addr_mapping dramid@8;RRRRBBBBCCCSSSSS",
        MAP.format("dramid@8;", "RRRRBBBBDCCCSSSSS"),
        MAP.format("", "RRRRBBBBDDCCCSSSSS") + "\n-gpgpu_n_mem 3",
    ),
    Fault(
        "address-map", "misleads", MAP.format("", "RRRRBBBBCCCSSSSS"), lambda run, _: 0 in run.slice_accesses
    ),
    *each("dram-timing", "crash", TIMING.replace(":WR=10", ""), f"{TIMING}:FAW=20"),
    Fault("dram-timing", "hang", f"{TIMING}:RCD=2", kernel=BUSY),
    *each("dram-banks", "crash", f"{TIMING}:nbk=8", f"{TIMING}:nbkgrp=0", f"{TIMING}:nbkgrp=3", kernel=BUSY),
    Fault("network", "crash", "-inter_config_file few\n-network_mode 1", beside={"few": NETWORK.format(4)}),
]

CORE = [
    *each(
        "threads",
        "crash",
        *(f"-gpgpu_shader_core_pipeline {shape}" for shape in ("4096:32", "500:32", "512:64")),
    ),
    *each("threads", "crash", "-gpgpu_shader_registers 64", "-gpgpu_shmem_size 16"),
    *each(
        "scheduler",
        "crash",
        *(f"-gpgpu_scheduler {n}" for n in ("GTO", "two_level_active", "warp_limiting:2:99")),
    ),
    Fault("pipeline", "crash", "-gpgpu_num_sched_per_core 4", line="-gpgpu_pipeline_widths"),
    *each("pipeline", "crash", "-gpgpu_num_sp_units 4", "-specialized_unit_1 1,2,4,4,4,BRA"),
    *each("pipeline", "hang", "-gpgpu_num_sp_units 1", "-gpgpu_pipeline_widths 2,2,2,2,2,2,2,2,2,2,0,2,2"),
    *each("collectors", "crash", "-gpgpu_num_reg_banks 7", "-gpgpu_operand_collector_num_units_gen 3"),
    *each(
        "collectors", "hang", *(f"-gpgpu_operand_collector_num_{way}_ports_gen 0" for way in ("in", "out"))
    ),
    Fault("special-units", "crash", "-specialized_unit_4 0,2,4,2,2,UDP"),
    Fault("special-units", "crash", "-specialized_unit_2 0,2,4,2,2,TEX", line="-specialized_unit_3"),
    Fault("special-units", "hang", "-specialized_unit_1 1,0,4,2,2,BRA"),
    *each(
        "opcode-timing",
        "crash",
        "-trace_opcode_latency_initiation_sp 2,4",
        "-trace_opcode_latency_initiation_sp 5,1",
        "-ptx_opcode_latency_fp 4,2,4,4,30",
        "-trace_opcode_latency_initiation_sfu 600,8\n-ptx_opcode_latency_sfu 511",
    ),
]
FAULTS = [*READING, *RUNS, *CACHES, *MEMORY, *CORE]
