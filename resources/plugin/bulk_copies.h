// Hopper's tensor memory accelerator, which moves a trace's TMA lines without holding up the load unit.
#pragma once

#include <deque>

#include "session.h"

namespace gematlas {

class BulkCopies {
 public:
  BulkCopies() : queues_(session().gpu->m_shader_config->num_shader()) {}

  // The warp cannot end before its copies do: a load keeps its register, and a store awaits its replies.
  void take(shader_core_ctx &core, const warp_inst_t &copy) {
    auto &queue = copy.is_load() ? queues_[core.m_sid].loads : queues_[core.m_sid].stores;
    queue.push_back(copy);
    queue.back().cache_op = CACHE_GLOBAL;
    if (copy.is_load())
      return void(core.m_ldst_unit->m_pending_writes[copy.warp_id()][copy.out[0]] += copy.accessq_count());
    for (unsigned sector = 0; sector < copy.accessq_count(); ++sector) core.inc_store_req(copy.warp_id());
  }

  // Loads go at the rate at which the SM takes in sectors, and stores at the load unit's sector a cycle.
  void cycle(ldst_unit &unit, unsigned load_sectors) {
    send(unit, queues_[unit.m_sid].loads, load_sectors);
    send(unit, queues_[unit.m_sid].stores, 1);
  }

 private:
  struct Queues {
    std::deque<warp_inst_t> loads, stores;
  };

  static void send(ldst_unit &unit, std::deque<warp_inst_t> &queue, unsigned sectors) {
    for (; sectors && !queue.empty(); --sectors) {
      warp_inst_t &copy = queue.front();
      const unsigned header = copy.is_load() ? READ_PACKET_SIZE : WRITE_PACKET_SIZE;
      if (unit.m_icnt->full(copy.accessq_back().get_size() + header, copy.is_store())) return;
      unit.m_icnt->push(unit.m_mf_allocator->alloc(copy, copy.accessq_back(), session().now()));
      copy.accessq_pop_back();
      if (copy.accessq_empty()) queue.pop_front();
    }
  }

  std::vector<Queues> queues_;
};

inline BulkCopies *bulk_copies = nullptr;

}  // namespace gematlas
