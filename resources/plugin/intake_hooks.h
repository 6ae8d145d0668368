// How fast an SM takes in sectors, for the part `core`.
#pragma once

#include "bulk_copies.h"
#include "l1_hooks.h"

namespace gematlas {

class Intake {
 public:
  // The load unit moves one sector a cycle in each direction. These are the further ones of loads.
  void widen(ldst_unit &unit) {
    widened_ = true;
    if (bulk_copies) bulk_copies->cycle(unit, sectors);
    for (unsigned beat = 1; beat < sectors && is_loading(unit); ++beat) {
      // The simulator writes all of a load's registers for each of its sectors. These beats take no port.
      std::fill_n(unit.m_next_wb.arch_reg.dst, MAX_REG_OPERANDS, -1);
      unit.writeback();
      receive(unit);
      send(unit);
    }
  }

  void check_hooks() const {
    require_called(widened_, "ldst_unit::cycle");
    require_called(polled, "simt_core_cluster::icnt_cycle");
  }

  const unsigned sectors = session().params.count("core.intake_sectors", 9);
  bool polled = false;

 private:
  static bool is_loading(const ldst_unit &unit) {
    return !unit.m_response_fifo.empty() || unit.m_next_global || unit.m_dispatch_reg->accessq_count() > 1 ||
           (unit.m_L1D && (unit.m_L1D->access_ready() || !unit.m_L1D->m_miss_queue.empty()));
  }

  static void receive(ldst_unit &unit) {
    if (unit.m_response_fifo.empty()) return;
    mem_fetch *reply = unit.m_response_fifo.front();
    if (reply->get_access_type() != GLOBAL_ACC_R) return;
    if (!bypasses_l1(reply)) {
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

  bool widened_ = false;
};

inline Intake *intake = nullptr;

}  // namespace gematlas

// It is virtual, and so hooked by its symbol, like l1_cache::access.
#define GEMATLAS_LOAD_UNIT_CYCLE "_ZN9ldst_unit5cycleEv"
void cycle_load_unit(ldst_unit *) asm(GEMATLAS_LOAD_UNIT_CYCLE);

void cycle_load_unit(ldst_unit *unit) {
  static auto *stock = gematlas::stock<decltype(cycle_load_unit)>(GEMATLAS_LOAD_UNIT_CYCLE);
  if (gematlas::intake) gematlas::intake->widen(*unit);
  stock(unit);
}

void simt_core_cluster::icnt_cycle() {
  static auto *stock = gematlas::stock<void(simt_core_cluster *)>("_ZN17simt_core_cluster10icnt_cycleEv");
  stock(this);
  if (!gematlas::intake) return;
  gematlas::intake->polled = true;
  for (unsigned beat = 1; beat < gematlas::intake->sectors && !m_response_fifo.empty(); ++beat) stock(this);
}
