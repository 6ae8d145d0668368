// The part `core`: how blocks start, when a warp may issue, and how fast an SM takes in sectors.
#pragma once

#include <cstring>
#include <utility>

#include "constant_hooks.h"
#include "cuda-sim/ptx_ir.h"
#include "l1_hooks.h"

namespace gematlas {

// What PTX leaves to the assembler. The simulator decodes a kernel before it launches it.
class PtxTimings {
 public:
  explicit PtxTimings(const Params &params)
      : alu_(params.count("core.alu_cycles", kLongest)),
        divide_(params.count("core.divide_cycles", kLongest)),
        divide_interval_(params.count("core.divide_interval", divide_ + 1)) {}

  void apply(ptx_instruction &instruction) {
    const int opcode = instruction.get_opcode();
    // In SASS a parameter is an operand, and most moves are gone.
    if (opcode == LD_OP && is_parameter(instruction)) instruction.op = ALU_OP;
    if (instruction.op == ALU_OP && instruction.latency == 1 && opcode != MOV_OP && opcode != CVTA_OP)
      instruction.latency = alu_;
    if (opcode == LD_OP && is_operand(instruction)) instruction.op = ALU_OP;
    // An exact quotient or root is a routine.
    if (instruction.op == SFU_OP && !std::strstr(instruction.get_source(), ".approx"))
      instruction.latency = divide_, instruction.initiation_interval = divide_interval_;
    read_.insert(instruction.in, instruction.in + MAX_INPUT_VALUES);
    read_.insert(instruction.ar1);
  }

  bool in_use() const { return !read_.empty(); }
  bool is_unused(unsigned result) const { return in_use() && !read_.count(result); }

 private:
  static bool is_parameter(const ptx_instruction &load) {
    const auto space = load.space.get_type();
    return space == param_space_kernel ||
           (space == param_space_unclassified && !load.src1().get_symbol()->is_param_local());
  }

  // `gematlas simulate` marks the constants that ptxas reads without an indexed load.
  static bool is_operand(const ptx_instruction &load) {
    return load.space.get_type() == const_space && (!load.ar1 || std::strstr(load.get_source(), "// operand"));
  }

  static constexpr unsigned kLongest = 256;
  unsigned alu_, divide_, divide_interval_;
  std::unordered_set<unsigned> read_;
};

inline PtxTimings &ptx_timings() {
  static PtxTimings &only = *new PtxTimings(session().params);
  return only;
}

class CorePart {
 public:
  CorePart()
      : ptx_(ptx_timings()),
        launch_ramp_(session().params.real("core.launch_ramp")),
        block_cycles_(session().params.real("core.block_cycles")),
        blocks_ahead_(session().params.real("core.blocks_ahead")),
        warp_cycles_(session().params.real("core.warp_cycles")),
        branch_cycles_(session().params.real("core.branch_cycles")),
        guard_cycles_(session().params.real("core.guard_cycles")),
        barrier_cycles_(session().params.real("core.barrier_cycles")),
        intake_(session().params.count("core.intake_sectors", 9)),
        sms_(session().gpu->m_shader_config->num_shader()) {}

  // Each further SM makes a launch longer: half of that as they start in turn, and half as they end. The
  // config's launch latency is that of a kernel which needs them all.
  void launch(kernel_info_t &kernel) {
    const double used = std::min(double(kernel.num_blocks()) / sms_.size(), 1.0);
    const unsigned saved = std::lround(launch_ramp_ * (1 - used / 2));
    kernel.m_kernel_TB_latency -= std::min(kernel.m_kernel_TB_latency, saved);
    woken_ = 0;
  }

  // Blocks are handed out at a fixed rate, some of them ahead of their turn.
  bool may_start_block() const { return next_block_ < session().now() + 1; }
  void start_block(unsigned sm) {
    const double now = session().now(), ahead = blocks_ahead_ * block_cycles_;
    next_block_ = std::max(next_block_, now - ahead) + block_cycles_;
    if (woken_ < sms_.size()) sms_[sm].next_warp = now + woken_++ * launch_ramp_ / 2 / sms_.size();
    started_ = true;
  }

  // An SM starts one warp after another.
  void decoded(unsigned sm, const shd_warp_t &slot) {
    Warp &warp = sms_[sm].warps[slot.m_warp_id];
    if (std::exchange(warp.identity, slot.m_dynamic_warp_id) == slot.m_dynamic_warp_id) return;
    warp.held_until = std::max(sms_[sm].next_warp, session().now());
    sms_[sm].next_warp = warp.held_until + warp_cycles_;
  }

  void issued(unsigned sm, warp_inst_t &instruction) {
    const double now = session().now();
    Warp &warp = sms_[sm].warps[instruction.warp_id()];
    issued_ = true;
    if (instruction.op == BRANCH_OP && instruction.active_count()) warp.held_until = now + branch_cycles_;
    if (instruction.op == BARRIER_OP) warp.at_barrier = true;
    // Registers take 8 bytes a thread and cycle from shared memory, however few banks the load needs.
    if (instruction.op == LOAD_OP && instruction.space.get_type() == shared_space)
      instruction.cycles = std::max(instruction.cycles, instruction.outcount / 2);
    if (instruction.isatomic() && ptx_.is_unused(instruction.out[0]))
      post(sm, instruction);
    if (!is_arithmetic(instruction.op)) return;
    // A result is forwarded after its latency. The simulator would add its operand and write-back stages.
    auto &results = warp.results;
    const auto stale = [&](const Result &result) { return result.ready + guard_cycles_ <= now; };
    results.erase(std::remove_if(results.begin(), results.end(), stale), results.end());
    for (unsigned &target : instruction.out)
      if (target) results.push_back({std::exchange(target, 0), now + instruction.latency});
    instruction.latency = instruction.initiation_interval;
    // An assembler avoids conflicts of register banks, and PTX's registers are not allocated yet.
    if (ptx_.in_use()) std::fill_n(instruction.arch_reg.src, MAX_REG_OPERANDS, -1);
  }

  void hold(unsigned sm, unsigned warp, double until) { sms_[sm].warps[warp].held_until = until; }

  bool lacks_operand(unsigned sm, unsigned warp, const inst_t &next) const {
    const double now = session().now();
    for (const auto [name, ready] : sms_[sm].warps[warp].results) {
      if (int(name) == next.pred && ready + guard_cycles_ > now) return true;
      if (ready > now && (int(name) == next.ar1 || std::count(next.in, next.in + MAX_INPUT_VALUES, name)))
        return true;
    }
    return false;
  }

  // For a warp that the simulator would let go on.
  bool holds(unsigned sm, unsigned number) {
    Warp &warp = sms_[sm].warps[number];
    if (std::exchange(warp.at_barrier, false)) warp.held_until = session().now() + barrier_cycles_;
    asked_ = true;
    return session().now() < warp.held_until;
  }

  // The load unit moves one sector a cycle in each direction. These are the further ones of loads.
  void widen(ldst_unit &unit) {
    widened_ = true;
    for (unsigned beat = 1; beat < intake_ && is_loading(unit); ++beat) {
      // The simulator writes all of a load's registers for each of its sectors. These beats take no port.
      std::fill_n(unit.m_next_wb.arch_reg.dst, MAX_REG_OPERANDS, -1);
      unit.writeback();
      receive(unit);
      send(unit);
    }
  }

  unsigned intake() const { return intake_; }

  void check_hooks() const {
    require_called(started_, "shader_core_ctx::issue_block2core");
    require_called(issued_, "Scoreboard::reserveRegisters");
    require_called(asked_, "shd_warp_t::waiting");
    require_called(widened_, "ldst_unit::cycle");
    require_called(checked_operands, "Scoreboard::checkCollision");
    require_called(paced, "shader_core_ctx::can_issue_1block");
    require_called(polled, "simt_core_cluster::icnt_cycle");
  }

  bool checked_operands = false, paced = false, polled = false;

 private:
  struct Result {
    unsigned name;
    double ready;
  };
  struct Warp {
    unsigned identity = -1;
    double held_until = 0;
    bool at_barrier = false;
    std::vector<Result> results;
  };
  struct Sm {
    double next_warp = 0;
    Warp warps[WARP_PER_CTA_MAX];
  };

  static bool is_arithmetic(op_type op) {
    return op == ALU_OP || op == INTP_OP || op == SP_OP || op == DP_OP || op == SFU_OP;
  }

  // Nothing waits for an atomic whose result is unused: it takes effect at once, and travels as a store.
  static void post(unsigned sm, warp_inst_t &atomic) {
    const shader_core_config &config = *session().gpu->m_shader_config;
    shader_core_ctx &core = *session().gpu->m_cluster[config.sid_to_cluster(sm)]->m_core[config.sid_to_cid(sm)];
    atomic.do_atomic();
    core.decrement_atomic_count(atomic.warp_id(), atomic.active_count());
    atomic.m_isatomic = false, atomic.op = STORE_OP, atomic.memory_op = memory_store, atomic.out[0] = 0;
    for (mem_access_t &access : atomic.m_accessq) access.m_write = true, access.m_type = GLOBAL_ACC_W;
  }

  static bool is_loading(const ldst_unit &unit) {
    return !unit.m_response_fifo.empty() || unit.m_next_global || unit.m_dispatch_reg->accessq_count() > 1 ||
           (unit.m_L1D && (unit.m_L1D->access_ready() || !unit.m_L1D->m_miss_queue.empty()));
  }

  static void receive(ldst_unit &unit) {
    if (unit.m_response_fifo.empty()) return;
    mem_fetch *reply = unit.m_response_fifo.front();
    if (reply->get_access_type() != GLOBAL_ACC_R) return;
    if (!passes_l1_by(reply)) {
      unit.m_L1D->fill(reply, session().now());
      unit.m_L1D->m_bandwidth_management.replenish_port_bandwidth();
    } else if (!unit.m_next_global) {
      unit.m_next_global = reply;
    } else {
      return;
    }
    unit.m_response_fifo.pop_front();
  }

  static void send(ldst_unit &unit) {
    if (unit.m_L1D && !unit.m_L1D->m_miss_queue.empty() && !unit.m_L1D->m_miss_queue.front()->get_is_write())
      unit.m_L1D->cycle();
    warp_inst_t &next = *unit.m_dispatch_reg;
    mem_stage_stall_type stall;
    mem_stage_access_type kind;
    if (!next.empty() && next.is_load() && !next.isatomic() && next.cache_op == CACHE_GLOBAL)
      unit.memory_cycle(next, stall, kind);
  }

  const PtxTimings &ptx_;
  double launch_ramp_, block_cycles_, blocks_ahead_, warp_cycles_, branch_cycles_, guard_cycles_, barrier_cycles_;
  unsigned intake_, woken_ = 0;
  std::vector<Sm> sms_;
  double next_block_ = std::numeric_limits<double>::lowest();
  bool started_ = false, issued_ = false, asked_ = false, widened_ = false;
};

inline CorePart *core_part = nullptr;

}  // namespace gematlas

// Virtual functions are hooked by their symbols, like l1_cache::access.
#define GEMATLAS_PRE_DECODE "_ZN15ptx_instruction10pre_decodeEv"
#define GEMATLAS_LOAD_UNIT_CYCLE "_ZN9ldst_unit5cycleEv"
void pre_decode(ptx_instruction *) asm(GEMATLAS_PRE_DECODE);
void cycle_load_unit(ldst_unit *) asm(GEMATLAS_LOAD_UNIT_CYCLE);

// This comes before the first launch, and so before the part is made.
void pre_decode(ptx_instruction *instruction) {
  static auto *stock = gematlas::stock<decltype(pre_decode)>(GEMATLAS_PRE_DECODE);
  stock(instruction);
  if (gematlas::session().on.count("core")) gematlas::ptx_timings().apply(*instruction);
}

void cycle_load_unit(ldst_unit *unit) {
  static auto *stock = gematlas::stock<decltype(cycle_load_unit)>(GEMATLAS_LOAD_UNIT_CYCLE);
  if (gematlas::core_part) gematlas::core_part->widen(*unit);
  stock(unit);
}

void simt_core_cluster::icnt_cycle() {
  static auto *stock = gematlas::stock<void(simt_core_cluster *)>("_ZN17simt_core_cluster10icnt_cycleEv");
  stock(this);
  if (!gematlas::core_part) return;
  gematlas::core_part->polled = true;
  for (unsigned beat = 1; beat < gematlas::core_part->intake() && !m_response_fifo.empty(); ++beat) stock(this);
}

bool shader_core_ctx::can_issue_1block(kernel_info_t &kernel) {
  static auto *stock = gematlas::stock<bool(shader_core_ctx *, kernel_info_t &)>(
      "_ZN15shader_core_ctx16can_issue_1blockER13kernel_info_t");
  if (!gematlas::core_part) return stock(this, kernel);
  gematlas::core_part->paced = true;
  return gematlas::core_part->may_start_block() && stock(this, kernel);
}

void shader_core_ctx::issue_block2core(kernel_info_t &kernel) {
  static auto *stock = gematlas::stock<void(shader_core_ctx *, kernel_info_t &)>(
      "_ZN15shader_core_ctx16issue_block2coreER13kernel_info_t");
  if (gematlas::core_part) gematlas::core_part->start_block(m_sid);
  stock(this, kernel);
}

bool shd_warp_t::waiting() {
  static auto *stock = gematlas::stock<bool(shd_warp_t *)>("_ZN10shd_warp_t7waitingEv");
  return stock(this) || (gematlas::core_part && gematlas::core_part->holds(m_shader->m_sid, m_warp_id));
}

void Scoreboard::reserveRegisters(const warp_inst_t *instruction) {
  static auto *stock =
      gematlas::stock<void(Scoreboard *, const warp_inst_t *)>("_ZN10Scoreboard16reserveRegistersEPK11warp_inst_t");
  if (gematlas::core_part) gematlas::core_part->issued(m_sid, const_cast<warp_inst_t &>(*instruction));
  if (gematlas::core_part && gematlas::constant_part && gematlas::ConstantPart::has_operand(*instruction))
    gematlas::core_part->hold(m_sid, instruction->warp_id(), gematlas::constant_part->fetch_operand(m_sid, *instruction));
  stock(this, instruction);
}

bool Scoreboard::checkCollision(unsigned warp, const inst_t *next) const {
  static auto *stock = gematlas::stock<bool(const Scoreboard *, unsigned, const inst_t *)>(
      "_ZNK10Scoreboard14checkCollisionEjPK6inst_t");
  if (!gematlas::core_part) return stock(this, warp, next);
  gematlas::core_part->checked_operands = true;
  return gematlas::core_part->lacks_operand(m_sid, warp, *next) || stock(this, warp, next);
}
