"""A model of two SMs that the simulator runs in a blink, and kernels to run on it."""

import os
import re
import subprocess
from dataclasses import dataclass

TINY = """\
# Two SMs, and four slices of 16 KiB
-gpgpu_n_clusters 2
-gpgpu_n_cores_per_cluster 1
-gpgpu_shader_core_pipeline 512:32
-gpgpu_shader_registers 65536
-gpgpu_occupancy_sm_number 80
-gpgpu_clock_domains 1000:1000:1000:1000
-visualizer_enabled 0

-gpgpu_sub_core_model 1
-gpgpu_num_sched_per_core 2
-gpgpu_pipeline_widths 2,2,2,2,2,2,2,2,2,2,4,2,2
-gpgpu_tensor_core_avail 1
-gpgpu_num_sp_units 2
-gpgpu_num_int_units 2
-gpgpu_num_dp_units 2
-gpgpu_num_sfu_units 2
-gpgpu_num_tensor_core_units 2
-gpgpu_enable_specialized_operand_collector 0
-gpgpu_operand_collector_num_units_gen 4
-gpgpu_operand_collector_num_in_ports_gen 4
-gpgpu_operand_collector_num_out_ports_gen 4
-specialized_unit_1 1,2,4,2,2,BRA
-specialized_unit_2 1,2,4,2,2,TEX
-specialized_unit_3 1,2,4,2,2,TENSOR
-specialized_unit_4 1,2,4,2,2,UDP
-ptx_opcode_latency_int 4,4,4,4,32,4
-ptx_opcode_latency_fp 4,4,4,4,30

-gpgpu_cache:dl1 S:4:128:32,L:T:m:L:L,A:64:8,16:0,32
-gpgpu_adaptive_cache_config 1
-gpgpu_unified_l1d_size 32
-gpgpu_shmem_option 0,8,16
-gpgpu_shmem_size 16384
-gpgpu_shmem_num_banks 32
-gpgpu_l1_banks 4
-gpgpu_l1_latency 20
-gpgpu_coalesce_arch 70
-gpgpu_cache:il1 N:16:128:4,L:R:f:N:L,S:4:32,4
-gpgpu_const_cache:l1 N:8:64:4,L:R:f:N:L,S:4:32,4
-gpgpu_tex_cache:l1 N:4:128:4,L:R:m:N:L,T:32:4,32:2

-network_mode 2
-icnt_flit_size 40
-gpgpu_n_mem 2
-gpgpu_n_sub_partition_per_mchannel 2
-gpgpu_cache:dl2 S:16:128:8,L:B:m:L:L,A:64:4,16:0,32
-gpgpu_cache:dl2_texture_only 0
-gpgpu_dram_partition_queues 16:16:16:16
-gpgpu_l2_rop_latency 40   # cycles
-gpgpu_dram_buswidth 16
-gpgpu_dram_burst_length 2
-gpgpu_frfcfs_dram_sched_queue_size 32
-gpgpu_dram_return_queue_size 64
-gpgpu_dram_timing_opt "nbk=16:CCD=1:RRD=3:RCD=12:RAS=28:RP=12:RC=40:
                        CL=12:WL=2:CDLR=3:WR=10:nbkgrp=4:CCDL=2:RTPL=3"
-gpgpu_mem_addr_mapping dramid@8;{}
""".format(("R" * 16 + "BBBCCCBCCSSSSS").rjust(64, "0"))

GLOBAL, SHARED, LOCAL = 0x7F0000000000, 0x7E0000000000, 0x7E0001000000
_OF_EACH_UNIT = ("IADD3", "FFMA", "DADD", "MUFU.RCP", "HMMA.16816.F32", "UIADD3", "BRA")


@dataclass(frozen=True)
class Kernel:
    """Each warp reads its own lines, uses every unit and memory, and writes the lines."""

    lines: int = 16
    stride: int = 128
    passes: int = 1
    load: str = "LDG.E"
    stores: bool = True
    blocks: int = 2
    warps: int = 2
    shared_bytes: int = 128
    version: int = 80
    arithmetic: tuple[str, ...] = _OF_EACH_UNIT
    copied_bytes: int = 0
    """What the host copies to the card before the launch."""

    def steps(self, warp):
        addresses = [GLOBAL + self.stride * (warp * self.lines + index) for index in range(self.lines)]
        steps = [
            f"1 R{2 + index % 16} {self.load} 1 R0 4 1 {address:#x} 4"
            for index, address in enumerate(addresses * self.passes)
        ]
        steps += [f"1 R2 {opcode} 1 R2 0" for opcode in self.arithmetic]
        steps += [f"0 STS 2 R1 R2 4 1 {SHARED:#x} 4", "0 BAR.SYNC 0 0", f"1 R2 LDS 1 R1 4 1 {SHARED:#x} 4"]
        steps += [f"0 STG.E 2 R0 R2 4 1 {address:#x} 4" for address in addresses if self.stores]
        steps += [f"1 R2 {self.load} 1 R0 4 1 {GLOBAL + (1 << 24) + 128 * warp:#x} 4", "1 R3 IADD3 1 R2 0"]
        return [f"{16 * index:04x} ffffffff {step} 0" for index, step in enumerate([*steps, "0 EXIT 0 0"])]

    @property
    def instructions(self):
        return self.blocks * self.warps * 32 * len(self.steps(0))

    def write(self, folder):
        header = {
            "kernel name": "tiny",
            "kernel id": 1,
            "grid dim": f"({self.blocks},1,1)",
            "block dim": f"({32 * self.warps},1,1)",
            "shmem": self.shared_bytes,
            "nregs": 32,
            "binary version": self.version,
            "cuda stream id": 0,
            "shmem base_addr": hex(SHARED),
            "local mem base_addr": hex(LOCAL),
            "accelsim tracer version": 4,
        }
        lines = [*(f"-{key} = {value}" for key, value in header.items()), "#"]
        for block in range(self.blocks):
            lines += ["#BEGIN_TB", f"thread block = {block},0,0"]
            for warp in range(self.warps):
                steps = self.steps(block * self.warps + warp)
                lines += [f"warp = {warp}", f"insts = {len(steps)}", *steps]
            lines.append("#END_TB")
        (folder / "kernel-1.traceg").write_text("\n".join(lines) + "\n")
        copy = f"MemcpyHtoD,{GLOBAL:#x},{self.copied_bytes}\n" * bool(self.copied_bytes)
        (folder / "kernelslist.g").write_text(f"{copy}kernel-1.traceg\n")


@dataclass(frozen=True)
class Run:
    ending: str
    """finishes, crash or hang."""
    log: str

    def number(self, name):
        return int(re.findall(rf"^\s*{name} = (\d+)", self.log, re.MULTILINE)[-1])

    def option(self, name):
        """The value that the simulator says it took."""
        return re.search(rf"^-{name} +(.*?) #", self.log, re.MULTILINE)[1]

    @property
    def slice_accesses(self):
        return [int(count) for count in re.findall(r"L2_cache_bank\[\d+\]: Access = (\d+)", self.log)]


def simulate(folder, kernel, configs=("gpgpusim.config",), seconds=20):
    kernel.write(folder)
    command = [os.environ["GEMATLAS_ACCEL_SIM"], "-trace", "./kernelslist.g"]
    command += [word for name in configs for word in ("-config", str(name))]
    # Some faults make the simulator allocate or print without end.
    limited = ["sh", "-c", 'ulimit -c 0; ulimit -v 4000000; ulimit -f 100000; exec "$@" >log 2>&1', "sh"]
    try:
        subprocess.run([*limited, *command], cwd=folder, timeout=seconds)
    except subprocess.TimeoutExpired:
        return Run("hang", "")
    log = (folder / "log").read_text(errors="replace")
    if "deadlock detected" in log:
        return Run("hang", log)
    # The simulator can give up with status 0.
    return Run("finishes" if "gpu_sim_cycle = " in log and "exit detected" in log else "crash", log)
