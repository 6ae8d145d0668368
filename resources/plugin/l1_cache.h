// Which lines an SM's L1 holds: slices of sets under an XOR index, with less room for data than for tags.
#pragma once

#include "cache_set.h"
#include "hashes.h"

namespace gematlas {

enum class Op { kLoadPastL1, kLoad, kAtomic, kStore };

struct L1Shape {
  unsigned slices, sets;
  Policy policy;
  Numbers masks, carve_outs, effects;
  std::uint64_t unified_bytes, default_carve_out;

  explicit L1Shape(const Params &params)
      : slices(params.count("l1.slices")),
        sets(params.count("l1.sets")),
        policy(Policy::read(params, "l1")),
        masks(read_masks(params, "l1.masks")),
        effects(params.numbers("l1.effects", 4)),
        unified_bytes(params.count("l1.unified_bytes", 1 << 30)),
        default_carve_out(params.number("l1.default_carve_out")) {
    carve_outs = params.numbers("l1.carve_outs", Params::kAny, unified_bytes + 1);
    std::sort(carve_outs.begin(), carve_outs.end());
    if (carve_outs.empty()) params.reject("l1.carve_outs", "needs a size");
    if (std::uint64_t(slices) * sets != 1u << masks.size())
      params.reject("l1.masks", "does not index l1.slices times l1.sets");
  }

  // Returns a slice's data capacity in lines beside this much shared memory.
  unsigned room(std::uint64_t shared_bytes) const {
    const auto wanted = std::max(shared_bytes, default_carve_out);
    const auto granted = std::lower_bound(carve_outs.begin(), carve_outs.end() - 1, wanted);
    return (unified_bytes - *granted) / kLine / slices;
  }
};

class L1Cache {
 public:
  explicit L1Cache(const L1Shape &shape)
      : shape_(shape), sets_(shape.slices * shape.sets, shape.policy), held_(shape.slices) {}

  // Whether `access` would find this load's data.
  bool serves(Op op, Address address) {
    const Way *way = sets_[xor_bits(address, shape_.masks)].find(address / kLine);
    const auto effect = shape_.effects[int(op)] & (kPromotes | kDrops | kClears);
    return op != Op::kStore && effect == kPromotes && way && way->sectors & sector_mask(address);
  }

  void access(Op op, Address address, unsigned instruction, unsigned room) {
    const auto effect = shape_.effects[int(op)];
    if (effect & kClears) return clear();
    const auto index = xor_bits(address, shape_.masks);
    CacheSet set = sets_[index];
    Way *way = set.find(address / kLine);
    if (way && effect & kDrops) {
      --held_[index / shape_.sets];
      return set.drop(*way);
    }
    if (way && effect & kPromotes && !way->just_used_by(instruction)) set.hit(*way);
    if (!way && effect & kFills && room) way = allocate(index, address / kLine, room);
    if (way && effect) way->sectors |= sector_mask(address), way->last_instruction = instruction;
  }

  void clear() {
    if (used_) sets_.clear(), held_.assign(held_.size(), 0);
    used_ = false;
  }

 private:
  Way *allocate(unsigned index, Address tag, unsigned room) {
    used_ = true;
    CacheSet set = sets_[index];
    Way *way = set.make_room(rng_);
    unsigned &held = held_[index / shape_.sets];
    if (way->empty() && held < room) {
      ++held;
    } else if (way->empty()) {
      evict_elsewhere(index);
    }
    set.fill(*way, tag);
    return way;
  }

  // A tag is free but the slice's data array is full: another set evicts a line, or this one if no other can.
  void evict_elsewhere(unsigned index) {
    const auto filled = [](const Way &way) { return !way.empty(); };
    const unsigned span = shape_.sets, start = rng_.next();
    for (unsigned tried = 0; tried < span; ++tried) {
      const unsigned distance = tried < span - 1 ? 1 + (start + tried) % (span - 1) : 0;
      CacheSet set = sets_[index / span * span + (index + distance) % span];
      if (set.count(filled)) return set.drop(*set.victim(filled, rng_));
    }
  }

  const L1Shape &shape_;
  Sets sets_;
  std::vector<unsigned> held_;
  Rng rng_;
  bool used_ = false;
};

}  // namespace gematlas
