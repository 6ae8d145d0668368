// The part `core`: how blocks start, and when a warp may issue.
#pragma once

#include <limits>
#include <utility>

#include "constant_hooks.h"
#include "cuda-sim/cuda-sim.h"
#include "ptx_timings.h"
#include "sass_core.h"

namespace gematlas {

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
        sms_(session().gpu->m_shader_config->num_shader()) {
    // An export of an earlier release has no timings for SASS. PTX mode only checks them.
    if (!session().params.has_group("core.sass")) return;
    auto sass = std::make_unique<SassCore>(session().params);
    const double turnover = session().params.real("core.sass.turnover_cycles");
    const double carve_out = session().params.real("core.sass.carve_out_cycles");
    const double ramp = session().params.real("core.sass.launch_ramp");
    if (!SassCore::runs_traces(*session().gpu)) return;
    sass_core = sass.release(), bulk_copies = new BulkCopies;
    turnover_cycles_ = turnover, carve_out_cycles_ = carve_out, launch_ramp_ = ramp;
  }

  // Each further SM makes a launch longer: half of that as they start in turn, and half as they end. The
  // config's launch latency is that of a kernel which needs them all.
  void launch(kernel_info_t &kernel) {
    const double used = std::min(double(kernel.num_blocks()) / sms_.size(), 1.0);
    const unsigned saved = std::lround(launch_ramp_ * (1 - used / 2));
    kernel.m_kernel_TB_latency -= std::min(kernel.m_kernel_TB_latency, saved);
    woken_ = 0;
    for (Sm &sm : sms_) sm.used.reset();
    if (!sass_core) return;
    sass_core->launch();
    if (ptx_sim_kernel_info(kernel.entry())->smem >= kLargeSharedBytes)
      kernel.m_kernel_TB_latency += carve_out_cycles_;
  }

  // Blocks are handed out at a fixed rate, some of them ahead of their turn.
  bool may_start_block() const { return next_block_ < session().now() + 1; }
  void start_block(unsigned sm) {
    const double now = session().now(), ahead = blocks_ahead_ * block_cycles_;
    next_block_ = std::max(next_block_, now - ahead) + block_cycles_;
    if (woken_ < sms_.size()) sms_[sm].next_warp = now + woken_++ * launch_ramp_ / 2 / sms_.size();
    started_ = true;
  }

  // An SM starts one warp after another. A block that takes the place of another starts some time after its
  // end.
  void decoded(unsigned sm, const shd_warp_t &slot) {
    if (sass_core) sass_core->decoded(sm, slot);
    Warp &warp = sms_[sm].warps[slot.m_warp_id];
    if (std::exchange(warp.identity, slot.m_dynamic_warp_id) == slot.m_dynamic_warp_id) return;
    warp.held_until =
        std::max(sms_[sm].next_warp, session().now() + sms_[sm].used[slot.m_warp_id] * turnover_cycles_);
    sms_[sm].used.set(slot.m_warp_id);
    sms_[sm].next_warp = warp.held_until + warp_cycles_;
  }

  // Returns whether the instruction is finished with.
  bool issued(unsigned sm, warp_inst_t &instruction) {
    issued_ = true;
    if (sass_core) return sass_core->issued(session().core(sm), instruction);
    time_in_units(sm, instruction);
    return false;
  }

  bool lacks_operand(unsigned sm, unsigned warp, const inst_t &next) const {
    if (sass_core) return sass_core->must_wait(sm, warp, next);
    const double now = session().now();
    for (const auto [name, ready] : sms_[sm].warps[warp].results) {
      if (int(name) == next.pred && ready + guard_cycles_ > now) return true;
      if (ready > now && (int(name) == next.ar1 || std::count(next.in, next.in + MAX_INPUT_VALUES, name)))
        return true;
    }
    return false;
  }

  // This is asked only about a warp that the simulator itself would let issue.
  bool holds(unsigned sm, unsigned number) {
    Warp &warp = sms_[sm].warps[number];
    if (std::exchange(warp.at_barrier, false)) warp.held_until = session().now() + barrier_cycles_;
    asked_ = true;
    return (sass_core && sass_core->holds(sm, number)) || session().now() < warp.held_until;
  }

  void check_hooks() const {
    require_called(started_, "shader_core_ctx::issue_block2core");
    require_called(issued_, "Scoreboard::reserveRegisters");
    require_called(asked_, "shd_warp_t::waiting");
    require_called(checked_operands, "Scoreboard::checkCollision");
    require_called(paced, "shader_core_ctx::can_issue_1block");
  }

  bool checked_operands = false, paced = false;

 private:
  // A block with this much shared memory needs another carve-out than the default.
  static constexpr int kLargeSharedBytes = 32 << 10;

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
    // The places for warps that this kernel has used.
    std::bitset<WARP_PER_CTA_MAX> used;
    Warp warps[WARP_PER_CTA_MAX];
  };

  static bool is_arithmetic(op_type op) {
    return op == ALU_OP || op == INTP_OP || op == SP_OP || op == DP_OP || op == SFU_OP;
  }

  void time_in_units(unsigned sm, warp_inst_t &instruction) {
    const double now = session().now();
    Warp &warp = sms_[sm].warps[instruction.warp_id()];
    if (instruction.op == BRANCH_OP && instruction.active_count()) warp.held_until = now + branch_cycles_;
    if (instruction.op == BARRIER_OP) warp.at_barrier = true;
    // Registers take 8 bytes a thread and cycle from shared memory, however few banks the load needs.
    if (instruction.op == LOAD_OP && instruction.space.get_type() == shared_space)
      instruction.cycles = std::max(instruction.cycles, instruction.outcount / 2);
    if (instruction.isatomic() && ptx_.is_unused(instruction.out[0]))
      post_atomic(session().core(sm), instruction);
    if (constant_part && ConstantPart::has_operand(instruction))
      warp.held_until = constant_part->fetch_operand(sm, instruction);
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

  const PtxTimings &ptx_;
  double launch_ramp_, block_cycles_, blocks_ahead_, warp_cycles_, branch_cycles_, guard_cycles_,
      barrier_cycles_;
  double turnover_cycles_ = 0, carve_out_cycles_ = 0;
  unsigned woken_ = 0;
  std::vector<Sm> sms_;
  double next_block_ = std::numeric_limits<double>::lowest();
  bool started_ = false, issued_ = false, asked_ = false;
};

inline CorePart *core_part = nullptr;

}  // namespace gematlas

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
  // The simulator stops a warp until its atomics return. In SASS it goes on until it needs a result.
  const unsigned atomics = std::exchange(m_n_atomic, gematlas::sass_core ? 0 : m_n_atomic);
  const bool waits = stock(this);
  m_n_atomic = atomics;
  return waits || (gematlas::core_part && gematlas::core_part->holds(m_shader->m_sid, m_warp_id));
}

void Scoreboard::reserveRegisters(const warp_inst_t *instruction) {
  static auto *stock = gematlas::stock<void(Scoreboard *, const warp_inst_t *)>(
      "_ZN10Scoreboard16reserveRegistersEPK11warp_inst_t");
  auto &issued = const_cast<warp_inst_t &>(*instruction);
  const bool finished = gematlas::core_part && gematlas::core_part->issued(m_sid, issued);
  stock(this, instruction);
  if (finished) issued.clear();
}

bool Scoreboard::checkCollision(unsigned warp, const inst_t *next) const {
  static auto *stock = gematlas::stock<bool(const Scoreboard *, unsigned, const inst_t *)>(
      "_ZNK10Scoreboard14checkCollisionEjPK6inst_t");
  if (!gematlas::core_part) return stock(this, warp, next);
  gematlas::core_part->checked_operands = true;
  return gematlas::core_part->lacks_operand(m_sid, warp, *next) || stock(this, warp, next);
}
