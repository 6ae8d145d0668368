"""The options that each dialect knows, with their types and defaults."""

from enum import Enum, StrEnum
from typing import NamedTuple


class Dialect(StrEnum):
    ONE = "accel-sim-1"
    TWO = "accel-sim-2"


class Kind(Enum):
    """How the simulator parses a value. For a numeric kind, the enum's value is its range."""

    TEXT = None
    FLAG = range(2)
    SIGNED = range(-(2**31), 2**31)
    UNSIGNED = range(2**32)
    LONG = range(-(2**63), 2**63)


class Known(NamedTuple):
    kind: Kind
    default: str


SPECIAL_UNITS = range(1, 9)

# Each word is `name=default`. Without a default, a number is 0 and a text is empty.
_FLAGS = """
    aggregate_power_stats dram_elimnate_rw_turnaround dram_seperate_write_queue_enable dvfs_enabled
    enable_ptx_file_line_stats=1 gpgpu_adaptive_cache_config gpgpu_cache:dl2_texture_only=1 gpgpu_cdp_enabled
    gpgpu_clock_gated_lanes gpgpu_clock_gated_reg_file gpgpu_concurrent_kernel_sm gpgpu_deadlock_detect=1
    gpgpu_dual_issue_diff_exec_units=1 gpgpu_enable_specialized_operand_collector=1
    gpgpu_experimental_lib_support gpgpu_flush_l1_cache gpgpu_flush_l2_cache gpgpu_gmem_skip_L1D
    gpgpu_ignore_resources_limitation gpgpu_local_mem_map=1 gpgpu_mem_addr_test gpgpu_perf_sim_memcpy=1
    gpgpu_perfect_inst_const_cache gpgpu_perfect_mem gpgpu_ptx_convert_to_ptxplus gpgpu_ptx_inst_debug_to_file
    gpgpu_ptx_save_converted_ptxplus gpgpu_ptx_use_cuobjdump=1 gpgpu_reg_bank_use_warp_id
    gpgpu_shmem_limited_broadcast=1 gpgpu_simple_dram_model gpgpu_sub_core_model keep l2_ideal
    power_per_cycle_dump power_simulation_enabled power_trace_enabled save_embedded_ptx
    steady_power_levels_enabled trace_enabled visualizer_enabled=1
"""
_SIGNED = """
    checkpoint_CTA checkpoint_CTA_t checkpoint_insn_Y checkpoint_kernel=1 checkpoint_option
    gpgpu_cflog_interval gpgpu_coalesce_arch=13 gpgpu_dram_return_queue_size gpgpu_dram_scheduler=1
    gpgpu_frfcfs_dram_sched_queue_size gpgpu_heap_size_limit=8388608 gpgpu_inst_fetch_throughput=1
    gpgpu_kernel_launch_latency gpgpu_max_completed_cta gpgpu_max_concurrent_kernel=32 gpgpu_max_cta
    gpgpu_max_insn_issue_per_warp=2 gpgpu_mem_address_mask gpgpu_mem_unit_ports=1 gpgpu_memlatency_stat
    gpgpu_num_reg_banks=8 gpgpu_num_sched_per_core=1 gpgpu_occupancy_sm_number
    gpgpu_ptx_inst_debug_thread_uid=1 gpgpu_ptx_instruction_classification gpgpu_ptx_sim_mode
    gpgpu_reg_file_port_throughput=1 gpgpu_runtime_pending_launch_count_limit=2048
    gpgpu_runtime_sync_depth_limit=2 gpgpu_shmem_warp_parts=2 gpgpu_simd_model=1 gpgpu_simt_core_sim_order=1
    gpgpu_stack_size_limit=1024 gpgpu_TB_launch_latency gpgpu_warp_issue_shader gpgpu_warpdistro_shader=-1
    network_mode=1 power_simulation_mode power_trace_zlevel=6 resume_CTA resume_kernel resume_option
    trace_sampling_core trace_sampling_memory_partition=-1 visualizer_zlevel=6
"""
_UNSIGNED = """
    dram_bnk_indexing_policy dram_bnkgrp_indexing_policy dram_data_command_freq_ratio=2
    dram_dual_bus_interface dram_latency=30 gpgpu_compute_capability_major=7 gpgpu_compute_capability_minor
    gpgpu_dram_burst_length=4 gpgpu_dram_buswidth=4 gpgpu_l1_banks=1 gpgpu_l1_banks_byte_interleaving=32
    gpgpu_l1_banks_hashing_function gpgpu_l1_cache_write_ratio gpgpu_l1_latency=1 gpgpu_l2_rop_latency=85
    gpgpu_memory_partition_indexing gpgpu_n_cluster_ejection_buffer_size=8 gpgpu_n_clusters=10
    gpgpu_n_cores_per_cluster=3 gpgpu_n_ldst_response_buffer_size=2 gpgpu_n_mem=8 gpgpu_n_mem_per_ctrlr=1
    gpgpu_n_sub_partition_per_mchannel=1 gpgpu_num_cta_barriers=16 gpgpu_num_dp_units gpgpu_num_int_units
    gpgpu_num_mem_units=1 gpgpu_num_sfu_units=1 gpgpu_num_sp_units=1 gpgpu_num_tensor_core_units
    gpgpu_ptx_force_max_capability gpgpu_registers_per_block=8192 gpgpu_shader_cta=32
    gpgpu_shader_registers=8192 gpgpu_shmem_num_banks=16 gpgpu_shmem_per_block=49152 gpgpu_shmem_size=16384
    gpgpu_shmem_size_PrefL1=16384 gpgpu_shmem_size_PrefShared=16384 gpgpu_shmem_sizeDefault=16384
    gpgpu_smem_latency=3 gpgpu_tensor_core_avail gpgpu_unified_l1d_size icnt_arbiter_algo=1 icnt_flit_size=32
    icnt_grant_cycles=1 icnt_in_buffer_limit=64 icnt_out_buffer_limit=64 icnt_subnets=2 icnt_verbose
    n_regfile_gating_group=4
"""
_LONG = "gpgpu_max_cycle gpgpu_max_insn liveness_message_freq=1"
_TEXTS = """
    accelwattch_xml_file=accelwattch_sass_sim.xml cdp_latency=7200,8000,100,12000,1600
    dram_write_queue_size=32:28:16 gpgpu_cache:dl1=none gpgpu_cache:dl1PrefL1=none
    gpgpu_cache:dl1PrefShared=none gpgpu_cache:dl2=64:128:8,L:B:m:N,A:16:4,4
    gpgpu_cache:il1=4:256:4,L:R:f:N,A:2:32,4 gpgpu_clock_domains=500.0:2000.0:2000.0:2000.0
    gpgpu_const_cache:l1=64:64:2,L:R:f:N,A:2:32,4 gpgpu_dram_partition_queues=8:8:8:8
    gpgpu_dram_timing_opt=4:2:8:12:21:13:34:9:4:5:13:1:0:0 gpgpu_mem_addr_mapping
    gpgpu_pipeline_widths=1,1,1,1,1,1,1,1,1,1,1,1,1 gpgpu_ptx_inst_debug_file=inst_debug.txt
    gpgpu_runtime_stat=10000:0 gpgpu_scheduler=gto gpgpu_shader_core_pipeline=1024:32 gpgpu_shmem_option=0
    gpgpu_tex_cache:l1=8:128:5,L:R:m:N,F:128:4,128:2 hw_perf_bench_name hw_perf_file_name=hw_perf.csv
    inter_config_file=mesh ptx_line_stats_filename=gpgpu_inst_stats.txt ptx_opcode_initiation_dp=8,8,8,8,130
    ptx_opcode_initiation_fp=1,1,1,1,5 ptx_opcode_initiation_int=1,1,4,4,32,4 ptx_opcode_initiation_sfu=8
    ptx_opcode_initiation_tensor=64 ptx_opcode_latency_dp=8,8,8,8,335 ptx_opcode_latency_fp=1,1,1,1,30
    ptx_opcode_latency_int=1,1,19,25,145,32 ptx_opcode_latency_sfu=8 ptx_opcode_latency_tesnor=64
    steady_state_definition=8:4 trace=./traces/kernelslist.g trace_components=none
    trace_opcode_latency_initiation_dp=4,1 trace_opcode_latency_initiation_int=4,1
    trace_opcode_latency_initiation_sfu=4,1 trace_opcode_latency_initiation_sp=4,1
    trace_opcode_latency_initiation_tensor=4,1 visualizer_outputfile
"""
_POWER_COUNTERS = """
    L1_RH L1_RM L1_WH L1_WM L2_RH L2_RM L2_WH L2_WM CC_ACC SHARED_ACC DRAM_RD DRAM_WR NOC PIPE_DUTY
    NUM_SM_IDLE CYCLES VOLTAGE
"""
COLLECTORS = {"sp": 4, "dp": 0, "sfu": 4, "int": 0, "tensor_core": 4, "mem": 2, "gen": 0}
"""The kinds of operand collectors, and how many of each there are by default."""


def _known(kind: Kind, words: str, prefix: str = "") -> dict[str, Known]:
    blank = "" if kind is Kind.TEXT else "0"
    pairs = (word.partition("=") for word in words.split())
    return {prefix + name: Known(kind, default or blank) for name, _, default in pairs}


def _first_dialect() -> dict[str, Known]:
    known = _known(Kind.FLAG, _FLAGS) | _known(Kind.SIGNED, _SIGNED) | _known(Kind.UNSIGNED, _UNSIGNED)
    known |= _known(Kind.LONG, _LONG) | _known(Kind.TEXT, _TEXTS)
    known |= _known(Kind.FLAG, _POWER_COUNTERS, "accelwattch_hybrid_perfsim_")
    for unit, count in COLLECTORS.items():
        words = f"units_{unit}={count} in_ports_{unit}={min(count, 1)} out_ports_{unit}={min(count, 1)}"
        known |= _known(Kind.SIGNED, words, "gpgpu_operand_collector_num_")
    for number in SPECIAL_UNITS:
        known[f"specialized_unit_{number}"] = Known(Kind.TEXT, "0,4,4,4,4,BRA")
        known[f"trace_opcode_latency_initiation_spec_op_{number}"] = Known(Kind.TEXT, "4,4")
    return known


_NEW_UNSIGNED = """
    chiplet_partition_stride=8192 gpgpu_chiplet_interleave gpgpu_lrc_max_entries=256 gpgpu_lrc_max_merged=32
    gpgpu_opndcoll_model gpgpu_simple_dram_clock_multiplier=1 gpgpu_trywait_max_retries=5
    gpgpu_trywait_retry_cycles=200 inter_chiplet_queue_latency=100 inter_chiplet_queue_size=128
"""
ONLY_IN_TWO = (
    _known(Kind.UNSIGNED, _NEW_UNSIGNED)
    | _known(Kind.SIGNED, "chiplet_mem_stride=8192 gpgpu_n_chiplet_partition=1")
    | _known(Kind.FLAG, "gpgpu_lrc_enabled SST_mode")
)
_NEW_DEFAULTS = """
    gpgpu_cache:dl2=S:32:128:24,L:B:m:L:P,A:192:4,32:0,32 gpgpu_cache:il1=N:64:128:16,L:R:f:N:L,S:2:48,4
"""
OPTIONS = {
    Dialect.ONE: _first_dialect(),
    Dialect.TWO: _first_dialect() | ONLY_IN_TWO | _known(Kind.TEXT, _NEW_DEFAULTS),
}


def only_for_traces(name: str) -> bool:
    """Tells whether the option belongs to the trace front end, so that PTX mode does not know it."""
    return name == "trace" or name.startswith("trace_opcode_")
