// The part `constants`: our hierarchy answers the load unit's constant reads.
#pragma once

#include <array>

#include "constant_caches.h"
#include "session.h"

namespace gematlas {

class ConstantPart {
 public:
  ConstantPart()
      : caches_(session().params, !session().gpu->m_memory_config->m_perf_sim_memcpy),
        pipeline_cycles_(session().params.reals("constants.pipeline_cycles", 2)),
        due_(session().gpu->m_shader_config->num_shader()),
        missing_(due_.size()) {}

  // Traces run LDC as arithmetic. One whose addresses were recorded is turned into a constant load.
  static void promote(warp_inst_t &instruction) {
    if (instruction.op != ALU_OP || instruction.space.get_type() != const_space) return;
    if (!instruction.m_per_scalar_thread_valid) return;
    instruction.op = LOAD_OP, instruction.initiation_interval = 1, instruction.cache_op = kIndexed;
  }

  // With the part `core`, an operand does not pass the load unit, and its warp stalls on a miss.
  static bool has_operand(const warp_inst_t &instruction) {
    return instruction.op == ALU_OP && instruction.space.get_type() == const_space &&
           instruction.m_per_scalar_thread_valid && instruction.active_count();
  }

  double fetch_operand(unsigned sm, const warp_inst_t &instruction) {
    const Address address = instruction.get_addr(instruction.get_active_mask()._Find_first());
    return read(sm, instruction.warp_id(), false, address).ready - caches_.hit_cycles(false);
  }

  // Reads one line a cycle, and returns whether the instruction is finished.
  bool cycle(ldst_unit &unit, warp_inst_t &instruction) {
    deliver(unit);
    const auto space = instruction.space.get_type();
    if (instruction.empty() || (space != const_space && space != param_space_kernel)) return true;
    if (!instruction.active_count() || instruction.accessq_empty()) return true;

    const mem_access_t &access = instruction.accessq_back();
    const double now = session().now();
    const bool indexed = instruction.cache_op == kIndexed || instruction.ar1;
    const Address address = access.get_addr() + (space == const_space ? 0 : kParameterBank);
    const auto answer = read(unit.m_sid, instruction.warp_id(), indexed, address);
    if (answer.ready - now < (pipeline_cycles_[0] + pipeline_cycles_[1]) / 2) {
      for (unsigned target : instruction.out)
        if (target) --unit.m_pending_writes[instruction.warp_id()][target];
    } else {
      due_[unit.m_sid].emplace(answer.ready - pipeline_cycles_[1],
                               unit.m_mf_allocator->alloc(instruction, access, now));
    }
    instruction.accessq_pop_back();
    return instruction.accessq_empty();
  }

  void launch() { caches_.clear(); }

  void check_hooks() const { require_called(cycled_, "ldst_unit::constant_cycle"); }

 private:
  // No constant load has this cache operator of its own.
  static constexpr cache_operator_type kIndexed = CACHE_L1;
  static constexpr Address kParameterBank = Address(1) << 40;

  // A warp has one outstanding miss, and its next read waits for it.
  ConstantCaches::Answer read(unsigned sm, unsigned warp, bool indexed, Address address) {
    double &missing = missing_[sm][warp];
    const auto answer = caches_.read(sm, warp, indexed, address, std::max(session().now(), missing));
    missing = answer.ready - caches_.hit_cycles(indexed);
    static const char *const places[] = {"const_l0", "const_l1", "const_gcc", "const_beyond"};
    session().record(places[answer.depth ? answer.depth + 1 : indexed], sm, address % kParameterBank);
    return answer;
  }

  // The load unit writes back whatever the stock cache's MSHRs have ready.
  void deliver(ldst_unit &unit) {
    cycled_ = true;
    auto &due = due_[unit.m_sid];
    mshr_table &ready = unit.m_L1C->m_mshrs;
    if (due.empty() || due.begin()->first > session().now() || ready.access_ready()) return;
    bool has_atomic;
    ready.add(0, due.extract(due.begin()).mapped());
    ready.mark_ready(0, has_atomic);
  }

  ConstantCaches caches_;
  // The cycles that the simulator adds to a read that is answered at once, and to one that is written back.
  std::vector<double> pipeline_cycles_;
  std::vector<std::multimap<double, mem_fetch *>> due_;
  std::vector<std::array<double, WARP_PER_CTA_MAX>> missing_;
  bool cycled_ = false;
};

inline ConstantPart *constant_part = nullptr;

}  // namespace gematlas

bool ldst_unit::constant_cycle(warp_inst_t &instruction, mem_stage_stall_type &stall,
                               mem_stage_access_type &kind) {
  static auto *stock =
      gematlas::stock<bool(ldst_unit *, warp_inst_t &, mem_stage_stall_type &, mem_stage_access_type &)>(
          "_ZN9ldst_unit14constant_cycleER11warp_inst_tR20mem_stage_stall_typeR21mem_stage_access_type");
  if (!gematlas::constant_part) return stock(this, instruction, stall, kind);
  const bool done = gematlas::constant_part->cycle(*this, instruction);
  if (!done) stall = COAL_STALL, kind = C_MEM;
  return done;
}
