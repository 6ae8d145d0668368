// DRAM's banks. A bank opens one row at a time, and the banks are refreshed in turn.
#pragma once

#include <algorithm>
#include <cmath>
#include <deque>

#include "params.h"

namespace gematlas {

// The bank function. It is assumed: neighbouring rows are in different banks, and no stride keeps to one bank.
class BankMap {
 public:
  struct Place {
    // Banks are numbered over all channels.
    unsigned bank;
    Address row;
  };

  BankMap(const Params &params, unsigned channels)
      : channels_(channels),
        per_channel_(params.count("banks.per_channel", 1 << 12)),
        row_bytes_(params.count("banks.row_bytes")) {}

  unsigned count() const { return channels_ * per_channel_; }

  Place locate(unsigned channel, Address address) const {
    const Address row = address / row_bytes_ / channels_;
    const Address rotation = row / per_channel_ * 0x9E3779B97F4A7C15 >> 32;
    return {unsigned((row + rotation) % per_channel_ * channels_ + channel), row};
  }

 private:
  unsigned channels_, per_channel_, row_bytes_;
};

class Banks {
 public:
  Banks(const Params &params, unsigned channels)
      : map_(params, channels),
        row_cycles_(params.real("banks.row_cycles")),
        refresh_cycles_(params.real("banks.refresh_cycles")),
        refresh_period_(params.count("banks.refresh_period")),
        activations_(map_.count()) {
    if (refresh_cycles_ >= refresh_period_) params.reject("banks.refresh_cycles", "must be below the period");
  }

  // Returns the time from which this address's row is open, for a request that arrives at `time`.
  double open(unsigned channel, Address address, double time) {
    const auto [bank, row] = map_.locate(channel, address);
    auto &activations = activations_[bank];
    while (activations.size() > 1 && activations[1].time <= time) activations.pop_front();
    for (const Activation &known : activations)
      if (known.row == row) return after_refresh(bank, std::max(time, known.time));
    if (!activations.empty()) time = std::max(time, activations.back().time + row_cycles_);
    activations.push_back({row, after_refresh(bank, time)});
    return activations.back().time;
  }

 private:
  struct Activation {
    Address row;
    double time;
  };

  double after_refresh(unsigned bank, double time) const {
    // Steps of the golden ratio spread the banks' refreshes evenly over the period.
    const double since = std::fmod(time + bank * 0.6180339887 * refresh_period_, refresh_period_);
    return time + std::max(refresh_cycles_ - since, 0.0);
  }

  BankMap map_;
  double row_cycles_, refresh_cycles_, refresh_period_;
  // Each bank's open row, followed by the rows that requests are waiting for.
  std::vector<std::deque<Activation>> activations_;
};

}  // namespace gematlas
