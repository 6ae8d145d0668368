// The first fetch of each line of a kernel's code. All SMs run the same code at about the same time, so they
// wait for a line together, and it hits from then on.
#pragma once

#include <unordered_map>

#include "params.h"

namespace gematlas {

class CodeFetch {
 public:
  explicit CodeFetch(const Params &params)
      : miss_cycles_(params.real("core.sass.fetch_cycles")),
        lines_ahead_(params.number("core.sass.fetch_ahead", 1 << 20) / kLine) {}

  // The launch latency includes the start of the code.
  void clear() {
    arrivals_.clear();
    for (Address line = 0; line <= lines_ahead_; ++line) arrivals_[line] = {0, false};
  }

  // Returns when a warp that goes from one instruction to another has the second.
  double fetch(Address from, Address to, double now) {
    const Address line = to / kLine;
    if (!miss_cycles_ || line == from / kLine) return 0;
    const auto seen = arrivals_.find(line);
    if (seen != arrivals_.end() && seen->second.reached) return seen->second.time;
    for (Address ahead = 0; ahead <= lines_ahead_; ++ahead)
      arrivals_.emplace(line + ahead, Arrival{now + miss_cycles_, false});
    arrivals_[line].reached = true;
    return arrivals_[line].time;
  }

 private:
  struct Arrival {
    double time;
    bool reached;
  };

  double miss_cycles_;
  Address lines_ahead_;
  std::unordered_map<Address, Arrival> arrivals_;
};

}  // namespace gematlas
