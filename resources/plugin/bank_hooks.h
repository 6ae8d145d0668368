// The part `banks`: a request waits for its bank before the simulator's DRAM, which then only moves the data.
#pragma once

#include <limits>

#include "banks.h"
#include "session.h"

namespace gematlas {

class BankPart {
 public:
  BankPart() : waiting_(session().gpu->m_memory_config->m_n_mem), banks_(session().params, waiting_.size()) {
    // A request that need not wait would pass through the queue unseen.
    unsigned &latency = const_cast<memory_config *>(session().gpu->m_memory_config)->dram_latency;
    latency = std::max(latency, 1u);
  }

  // Requests for a busy bank step out of the channel's queue, so that the others keep the channel busy.
  void before_cycle(memory_partition_unit &channel) {
    called_ = true;
    auto &queue = channel.m_dram_latency_queue;
    auto &waiting = waiting_[channel.m_id];
    const double now = session().now();
    if (!queue.empty() && queue.front().ready_cycle == kLetThrough) return;
    while (!queue.empty() && queue.front().ready_cycle <= now) {
      mem_fetch *request = queue.front().req;
      queue.pop_front();
      // A real controller sees a request as soon as it is made, so its bank gets ready while it is queued.
      const double made = request->get_timestamp();
      min_transit_ = std::min(min_transit_, now - made);
      const double open = banks_.open(channel.m_id, request->get_addr(), made + min_transit_);
      // A request whose bank is ready keeps its place. Sorted by `open`, it would be overtaken by later
      // requests for as long as the channel is busy, and so pay for the bank on top of the queue.
      waiting.emplace(std::max(open, now), request);
    }
    if (!waiting.empty() && waiting.begin()->first <= now)
      queue.push_front({kLetThrough, waiting.extract(waiting.begin()).mapped()});
  }

  void check_hooks() const { require_called(called_, "memory_partition_unit::dram_cycle"); }

 private:
  static constexpr unsigned long long kLetThrough = 0;

  // For each channel, the requests by the time at which they may go on.
  std::vector<std::multimap<double, mem_fetch *>> waiting_;
  Banks banks_;
  // The cycles from the making of a request to its arrival here, when no queue delays it.
  double min_transit_ = std::numeric_limits<double>::max();
  bool called_ = false;
};

inline BankPart *bank_part = nullptr;

}  // namespace gematlas

void memory_partition_unit::dram_cycle() {
  static auto *stock =
      gematlas::stock<void(memory_partition_unit *)>("_ZN21memory_partition_unit10dram_cycleEv");
  if (gematlas::bank_part) gematlas::bank_part->before_cycle(*this);
  stock(this);
}
