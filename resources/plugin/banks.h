// When DRAM's banks let a request through. A bank opens one row at a time, and each in turn is refreshed.
#pragma once

#include <algorithm>
#include <cmath>
#include <deque>

#include "params.h"

namespace gematlas {

class Banks {
 public:
  Banks(const Params &params, unsigned channels)
      : channels_(channels),
        per_channel_(params.count("banks.per_channel", 1 << 12)),
        row_bytes_(params.count("banks.row_bytes")),
        row_cycles_(params.real("banks.row_cycles")),
        refresh_cycles_(params.real("banks.refresh_cycles")),
        refresh_period_(params.count("banks.refresh_period")),
        openings_(channels * per_channel_) {
    if (refresh_cycles_ >= refresh_period_) params.reject("banks.refresh_cycles", "must be below the period");
  }

  // From when the row of this address is open, for a request that comes at `time`.
  double open(unsigned channel, Address address, double time) {
    // Neighbouring rows are in different banks, and no stride keeps to one.
    const Address row = address / row_bytes_ / channels_, lap = row / per_channel_;
    const unsigned bank = (row + (lap * 0x9E3779B97F4A7C15 >> 32)) % per_channel_ * channels_ + channel;
    auto &openings = openings_[bank];
    while (openings.size() > 1 && openings[1].time <= time) openings.pop_front();
    for (const Opening &known : openings)
      if (known.row == row) return after_refresh(bank, std::max(time, known.time));
    if (!openings.empty()) time = std::max(time, openings.back().time + row_cycles_);
    openings.push_back({row, after_refresh(bank, time)});
    return openings.back().time;
  }

 private:
  struct Opening {
    Address row;
    double time;
  };

  double after_refresh(unsigned bank, double time) const {
    // Steps of the golden ratio spread any few banks evenly over the period.
    const double since = std::fmod(time + bank * 0.6180339887 * refresh_period_, refresh_period_);
    return time + std::max(refresh_cycles_ - since, 0.0);
  }

  unsigned channels_, per_channel_, row_bytes_;
  double row_cycles_, refresh_cycles_, refresh_period_;
  // Of each bank: the open row, and those that requests wait for.
  std::vector<std::deque<Opening>> openings_;
};

}  // namespace gematlas
