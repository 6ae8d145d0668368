// The part `core`: how blocks start, when a warp may issue, and how fast an SM takes in sectors.
#pragma once

#include "code_cache.h"
#include "cuda-sim/ptx_ir.h"
#include "l1_hooks.h"

namespace gematlas {

class CorePart {
 public:
  CorePart()
      : block_cycles_(session().params.real("core.block_cycles")),
        sm_block_cycles_(session().params.real("core.sm_block_cycles")),
        sm_warp_cycles_(session().params.real("core.sm_warp_cycles")),
        branch_cycles_(session().params.real("core.branch_cycles")),
        barrier_cycles_(session().params.real("core.barrier_cycles")),
        intake_(session().params.count("core.intake_sectors", 9)),
        code_(session().params),
        sms_(session().gpu->m_shader_config->num_shader()) {
    alu_cycles();
  }

  // PTX has moves that an assembler removes, and loads where SASS has operands. The simulator takes one cycle
  // for whatever it has no option for.
  static void retime(ptx_instruction &instruction) {
    const int opcode = instruction.get_opcode();
    if (opcode == LD_OP && instruction.space.get_type() == param_space_kernel) instruction.op = ALU_OP;
    if (instruction.op == ALU_OP && instruction.latency == 1 && opcode != MOV_OP && opcode != CVTA_OP)
      instruction.latency = alu_cycles();
  }

  bool may_start_block(unsigned sm) const { return std::max(free_, sms_[sm].free) < session().now() + 1; }

  void start_block(unsigned sm, const kernel_info_t &kernel) {
    const double now = session().now();
    const unsigned warps = (kernel.threads_per_cta() + 31) / 32;
    free_ = std::max(free_, now) + block_cycles_;
    sms_[sm].free = now + std::max(sm_block_cycles_, warps * sm_warp_cycles_);
    started_ = true;
  }

  void launch(const kernel_info_t &kernel) { code_.launch(kernel.name()); }

  void decoded(unsigned sm, unsigned warp, const warp_inst_t &next) {
    // What follows a PTX function is fetched too, and has no size.
    if (next.isize) hold(sm, warp, code_.fetch(sm, next.pc / next.isize, session().now()));
  }

  // A result is forwarded after its latency. The simulator would add its operand and write-back stages.
  void issued(unsigned sm, warp_inst_t &instruction) {
    const double now = session().now();
    const unsigned number = instruction.warp_id();
    issued_ = true;
    if (instruction.op == BRANCH_OP && instruction.active_count()) hold(sm, number, now + branch_cycles_);
    if (instruction.op == BARRIER_OP) sms_[sm].warps[number].at_barrier = true;
    if (!is_arithmetic(instruction.op)) return;
    auto &results = sms_[sm].warps[number].results;
    results.erase(std::remove_if(results.begin(), results.end(), [&](auto &r) { return r.ready <= now; }),
                  results.end());
    for (unsigned &target : instruction.out)
      if (target) results.push_back({std::exchange(target, 0), now + instruction.latency});
  }

  bool lacks_operand(unsigned sm, unsigned warp, const inst_t &next) const {
    for (const auto [name, ready] : sms_[sm].warps[warp].results)
      if (ready > session().now() && (int(name) == next.pred || int(name) == next.ar1 ||
                                      std::count(next.in, next.in + MAX_INPUT_VALUES, name)))
        return true;
    return false;
  }

  // For a warp that the simulator would let go on.
  bool holds(unsigned sm, unsigned number) {
    Warp &warp = sms_[sm].warps[number];
    if (std::exchange(warp.at_barrier, false)) hold(sm, number, session().now() + barrier_cycles_);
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
    double held_until = 0;
    bool at_barrier = false;
    std::vector<Result> results;
  };
  struct Sm {
    double free = 0;
    Warp warps[WARP_PER_CTA_MAX];
  };

  static unsigned alu_cycles() { return session().params.count("core.alu_cycles", 64); }

  static bool is_arithmetic(op_type op) {
    return op == ALU_OP || op == INTP_OP || op == SP_OP || op == DP_OP || op == SFU_OP;
  }

  void hold(unsigned sm, unsigned warp, double until) {
    double &held = sms_[sm].warps[warp].held_until;
    held = std::max(held, until);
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

  double block_cycles_, sm_block_cycles_, sm_warp_cycles_, branch_cycles_, barrier_cycles_;
  unsigned intake_;
  CodeCache code_;
  std::vector<Sm> sms_;
  double free_ = 0;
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
  if (gematlas::session().on.count("core")) gematlas::CorePart::retime(*instruction);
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
  return gematlas::core_part->may_start_block(m_sid) && stock(this, kernel);
}

void shader_core_ctx::issue_block2core(kernel_info_t &kernel) {
  static auto *stock = gematlas::stock<void(shader_core_ctx *, kernel_info_t &)>(
      "_ZN15shader_core_ctx16issue_block2coreER13kernel_info_t");
  if (gematlas::core_part) gematlas::core_part->start_block(m_sid, kernel);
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
  stock(this, instruction);
}

bool Scoreboard::checkCollision(unsigned warp, const inst_t *next) const {
  static auto *stock = gematlas::stock<bool(const Scoreboard *, unsigned, const inst_t *)>(
      "_ZNK10Scoreboard14checkCollisionEjPK6inst_t");
  if (!gematlas::core_part) return stock(this, warp, next);
  gematlas::core_part->checked_operands = true;
  return gematlas::core_part->lacks_operand(m_sid, warp, *next) || stock(this, warp, next);
}
