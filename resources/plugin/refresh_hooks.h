// The part `refresh`: each DRAM bank in turn is closed for a while. A kernel waits for its slowest read.
#pragma once

#include <cmath>

#include "gpgpu-sim/dram.h"
#include "session.h"

namespace gematlas {

class RefreshPart {
 public:
  RefreshPart()
      : cycles_(session().params.real("refresh.cycles")),
        period_(session().params.count("refresh.period")),
        waiting_(session().gpu->m_memory_config->m_n_mem) {
    if (cycles_ >= period_) session().params.reject("refresh.cycles", "must be below refresh.period");
    // A request that need not wait would pass through the queue unseen.
    unsigned &latency = const_cast<memory_config *>(session().gpu->m_memory_config)->dram_latency;
    latency = std::max(latency, 1u);
  }

  // Requests for a closed bank step out of the channel's queue, so that the others keep it busy.
  void before_cycle(memory_partition_unit &channel) {
    called_ = true;
    auto &queue = channel.m_dram_latency_queue;
    auto &waiting = waiting_[channel.m_id];
    if (queue.empty() && waiting.empty()) return;
    const double now = session().now();
    while (!queue.empty() && queue.front().ready_cycle <= now) {
      mem_fetch *request = queue.front().req;
      // The time that it has spent in queues counts towards the wait.
      quickest_ = std::min(quickest_, now - request->get_timestamp());
      const double opens = opening(channel.m_id, *request, request->get_timestamp() + quickest_);
      if (opens <= now) break;
      waiting.emplace(opens, request);
      queue.pop_front();
    }
    if (!waiting.empty() && waiting.begin()->first <= now)
      queue.push_front({0, waiting.extract(waiting.begin()).mapped()});
  }

  void check_hooks() const { require_called(called_, "memory_partition_unit::dram_cycle"); }

 private:
  // The end of the last refresh of its bank that started by this time.
  double opening(unsigned channel, const mem_fetch &request, double time) const {
    const double turn = request.get_tlx_addr().bk + double(channel) / waiting_.size();
    return time + cycles_ - std::fmod(time + period_ * turn / session().gpu->m_memory_config->nbk, period_);
  }

  double cycles_, period_;
  // From the making of a request to here, without queues.
  double quickest_ = std::numeric_limits<double>::max();
  std::vector<std::multimap<double, mem_fetch *>> waiting_;
  bool called_ = false;
};

inline RefreshPart *refresh_part = nullptr;

}  // namespace gematlas

void memory_partition_unit::dram_cycle() {
  static auto *stock = gematlas::stock<void(memory_partition_unit *)>("_ZN21memory_partition_unit10dram_cycleEv");
  if (gematlas::refresh_part) gematlas::refresh_part->before_cycle(*this);
  stock(this);
}
