// The constant hierarchy: L0 for operands and L1 for indexed loads, side by side, and the GCC behind both.
#pragma once

#include <optional>
#include <unordered_map>

#include "cache_set.h"
#include "hashes.h"

namespace gematlas {

// All the caches of one level.
class ConstantLevel {
 public:
  ConstantLevel(const Params &params, const std::string &name)
      : hit_cycles(params.real(name + ".hit_cycles")),
        miss_cycles(params.real(name + ".miss_cycles")),
        line_bytes_(params.count(name + ".line_bytes")),
        set_count_(params.count(name + ".sets")),
        per_owner_(params.count(name + ".per_sm", 65)),
        masks_(read_masks(params, name + ".masks")),
        owner_(params.numbers(name + ".owner", params.count("card.sms"), params.count("card.sms"))),
        sets_(owner_.size() * per_owner_ * set_count_, Policy::read(params, name)) {
    if (!masks_.empty() && set_count_ != 1u << masks_.size())
      params.reject(name + ".masks", "does not index " + name + ".sets");
  }

  // Returns whether the line hit, and inserts it if not.
  bool access(unsigned sm, unsigned warp, Address address) {
    const auto line = address / line_bytes_;
    const auto index = masks_.empty() ? line % set_count_ : xor_bits(line * line_bytes_, masks_);
    CacheSet set = sets_[cache(sm, warp) * set_count_ + index];
    Way *way = set.find(line);
    way ? set.hit(*way) : set.fill(*set.make_room(rng_), line);
    return way;
  }

  // When the line's last fill arrives. A hit before then waits for it.
  double &arrival(unsigned sm, unsigned warp, Address address) {
    return arrivals_[address / line_bytes_ * owner_.size() * per_owner_ + cache(sm, warp)];
  }

  std::uint64_t line(Address address) const { return address / line_bytes_; }
  void clear() { sets_.clear(), arrivals_.clear(); }

  const double hit_cycles, miss_cycles;

 private:
  std::uint64_t cache(unsigned sm, unsigned warp) const {
    return owner_[sm] * per_owner_ + warp % per_owner_;
  }

  std::uint64_t line_bytes_, set_count_, per_owner_;
  Numbers masks_, owner_;
  Sets sets_;
  Rng rng_;
  std::unordered_map<std::uint64_t, double> arrivals_;
};

class ConstantCaches {
 public:
  struct Answer {
    // The level that served the read: 0 is the SM, 1 the GCC, and 2 anything beyond.
    int depth;
    double ready;
  };

  // With `cold`, L2 starts without the constants.
  ConstantCaches(const Params &params, bool cold)
      : l0_(params, "constants.l0"),
        l1_(params, "constants.l1"),
        dram_cycles_(params.real("constants.dram_cycles") * cold) {
    if (params.has("constants.gcc.sets")) gcc_.emplace(params, "constants.gcc");
  }

  Answer read(unsigned sm, unsigned warp, bool indexed, Address address, double now) {
    ConstantLevel &first = indexed ? l1_ : l0_;
    double &arrival = first.arrival(sm, warp, address);
    if (first.access(sm, warp, address)) return {0, std::max(now + first.hit_cycles, arrival)};
    arrival = now + first.miss_cycles;
    if (!gcc_) return {2, arrival};
    double &beyond = gcc_->arrival(sm, warp, address);
    if (gcc_->access(sm, warp, address)) return {1, arrival = std::max(arrival, beyond)};
    const double in_l2 = in_l2_.emplace(gcc_->line(address), now + dram_cycles_).first->second;
    return {2, beyond = arrival += gcc_->miss_cycles - gcc_->hit_cycles + std::max(in_l2 - now, 0.0)};
  }

  double hit_cycles(bool indexed) const { return (indexed ? l1_ : l0_).hit_cycles; }

  void clear() {
    l0_.clear(), l1_.clear();
    if (gcc_) gcc_->clear();
  }

 private:
  ConstantLevel l0_, l1_;
  std::optional<ConstantLevel> gcc_;
  double dram_cycles_;
  // The time at which each line of the GCC is filled.
  std::unordered_map<std::uint64_t, double> in_l2_;
};

}  // namespace gematlas
