// DRAM's banks. A bank opens one row at a time, and the banks are refreshed in turn.
#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <memory>

#include "hashes.h"

namespace gematlas {

struct BankPlace {
  // Banks are numbered over the whole card.
  unsigned bank;
  Address row;
};

class BankMap {
 public:
  virtual ~BankMap() = default;
  virtual unsigned count() const = 0;
  virtual BankPlace locate(unsigned channel, Address address) const = 0;
};

// The card's own banks and rows. They keep their own copy of its slice hash, so that rows stay whole when
// the simulator routes by another.
class MeasuredBankMap : public BankMap {
 public:
  explicit MeasuredBankMap(const Params &params)
      : pages_(params),
        hash_(params, "banks.slice_hash"),
        index_(params, "banks", "banks.bank"),
        slices_(params.count("card.slices")),
        row_shift_(params.number("banks.row_shift", 64)) {
    if (index_.count() > 1 << 12) params.reject("banks.bank_local_masks", "gives more than 4096 banks");
  }

  unsigned count() const override { return slices_ * index_.count(); }

  BankPlace locate(unsigned, Address address) const override {
    const Address physical = pages_.physical(address);
    return {unsigned(index_.index(physical) * slices_ + hash_.slice(physical)),
            index_.local(physical) >> row_shift_};
  }

 private:
  Pages pages_;
  SliceHash hash_;
  LocalIndex index_;
  unsigned slices_, row_shift_;
};

// Stands in for an unknown bank function: neighbouring rows are in different banks, and no stride keeps to one.
class AssumedBankMap : public BankMap {
 public:
  AssumedBankMap(const Params &params, unsigned channels)
      : channels_(channels),
        per_channel_(params.count("banks.per_channel", 1 << 14)),
        row_bytes_(params.count("banks.row_bytes")) {}

  unsigned count() const override { return channels_ * per_channel_; }

  BankPlace locate(unsigned channel, Address address) const override {
    const Address row = address / row_bytes_ / channels_;
    const Address rotation = row / per_channel_ * 0x9E3779B97F4A7C15 >> 32;
    return {unsigned((row + rotation) % per_channel_ * channels_ + channel), row};
  }

 private:
  unsigned channels_, per_channel_, row_bytes_;
};

inline std::unique_ptr<BankMap> bank_map(const Params &params, unsigned channels) {
  if (params.has("banks.row_shift")) return std::make_unique<MeasuredBankMap>(params);
  return std::make_unique<AssumedBankMap>(params, channels);
}

class Banks {
 public:
  Banks(const Params &params, unsigned channels)
      : map_(bank_map(params, channels)),
        row_cycles_(params.real("banks.row_cycles")),
        refresh_cycles_(params.real("banks.refresh_cycles")),
        refresh_period_(params.count("banks.refresh_period")),
        activations_(map_->count()) {
    if (refresh_cycles_ >= refresh_period_) params.reject("banks.refresh_cycles", "must be below the period");
  }

  // Returns the time from which this address's row is open, for a request that arrives at `time`.
  double open(unsigned channel, Address address, double time) {
    const auto [bank, row] = map_->locate(channel, address);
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

  std::unique_ptr<BankMap> map_;
  double row_cycles_, refresh_cycles_, refresh_period_;
  // Each bank's open row, followed by the rows that requests are waiting for.
  std::vector<std::deque<Activation>> activations_;
};

}  // namespace gematlas
