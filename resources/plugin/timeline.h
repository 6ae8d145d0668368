// An event queue in SM cycles, and links of limited bandwidth.
#pragma once

#include <functional>
#include <map>

#include "params.h"

namespace gematlas {

using Action = std::function<void()>;

class Timeline {
 public:
  double now() const { return now_; }

  // Actions due at the same time keep their order.
  void after(double cycles, Action action) { due_.emplace(now_ + cycles, std::move(action)); }

  void advance_to(double time) {
    while (!due_.empty() && due_.begin()->first <= time) {
      const auto next = due_.extract(due_.begin());
      now_ = next.key();
      next.mapped()();
    }
    now_ = time;
  }

 private:
  double now_ = 0;
  std::multimap<double, Action> due_;
};

// A link serves requests in order. An idle link adds no time: the measured latencies include it.
class Link {
 public:
  // A rate of 0 is no limit.
  explicit Link(double bytes_per_cycle) : cycles_(bytes_per_cycle ? kSector / bytes_per_cycle : 0) {}

  void carry(Timeline &timeline, double sectors, Action then) {
    const double wait = std::max(free_ - timeline.now(), 0.0);
    free_ = timeline.now() + wait + sectors * cycles_;
    wait ? timeline.after(wait, std::move(then)) : then();
  }

 private:
  double cycles_, free_ = 0;
};

}  // namespace gematlas
