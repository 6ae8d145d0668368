// Tracks which lines L2 holds, at home and as copies, as engine/caches does. Timing is in fabric.h.
#pragma once

#include "l1_cache.h"

namespace gematlas {

struct L2Shape {
  // The rows of the coherence table. A far case follows its near one.
  enum Case { kNearLoad = 0, kNearStore = 2, kNearAtomic = 4, kCopyLoad = 8, kCases };

  unsigned slices, sets;
  Policy policy;
  unsigned fill_bytes = kSector;
  bool clean_first = false;
  int dirty_ways = policy.ways, copy_ways = policy.ways;
  Numbers sm_side, slice_side = Numbers(slices), copy_slice;
  Numbers home_effects = Numbers(kCases, kUses), copy_effects = Numbers(kCases);
  bool copy_needs_home = false, copy_needs_whole_fill = false, far_atomic_one_sector = false;

  // A plain cache in one partition.
  L2Shape(const Params &params, unsigned sets, const Policy &policy)
      : slices(params.count("card.slices")), sets(sets), policy(policy), sm_side(params.count("card.sms")) {}

  static L2Shape measured(const Params &params) {
    L2Shape shape(params, params.count("l2_sets.sets"), Policy::read(params, "l2_sets"));
    shape.fill_bytes = params.count("l2_sets.fill_bytes", kLine + 1);
    if (shape.fill_bytes % kSector || kLine % shape.fill_bytes)
      params.reject("l2_sets.fill_bytes", "must be 32, 64 or 128");
    shape.clean_first = params.number("l2_sets.dirty_reprieve", 2);
    shape.dirty_ways = params.count("l2_sets.dirty_ways");
    return shape;
  }

  void split(const Params &params) {
    sm_side = params.numbers("partitions.sm_side", sm_side.size(), 2);
    slice_side = params.numbers("partitions.slice_side", slices, 2);
    copy_slice = params.numbers("partitions.copy_slice", slices, slices);
    for (unsigned slice = 0; slice < slices; ++slice)
      if (slice_side[copy_slice[slice]] == slice_side[slice])
        params.reject("partitions.copy_slice", "keeps a copy in its home's own partition");
    home_effects = params.numbers("partitions.home_effects", kCases, kClears);
    copy_effects = params.numbers("partitions.copy_effects", kCases, kClears);
    copy_ways -= std::min<int>(params.number("partitions.ways_without_copies", 1 << 10), copy_ways - 1);
    copy_needs_home = params.number("partitions.copy_needs_home", 2);
    copy_needs_whole_fill = params.number("partitions.copy_needs_whole_fill", 2);
    far_atomic_one_sector = params.number("partitions.far_atomic_one_sector", 2);
  }

  bool is_far(unsigned sm, unsigned slice) const { return sm_side[sm] != slice_side[slice]; }
};

struct L2Request {
  Op op;
  unsigned sm;
  Address address;
  unsigned slice, set, instruction;
  // A store to less than a whole sector.
  bool partial = false;
  // An atomic that returns no data.
  bool posted = false;
  // The sender's own record of the request.
  const void *ticket = nullptr;
};

struct L2Outcome {
  // As in atlas_data/cache/cache_rules.py.
  enum Served { kNothing, kL1, kHome, kCopy, kDram } served;
  // Sectors of the line that come from DRAM, and that the copy gains.
  unsigned fetched = 0, copied = 0;
  bool dropped_copy = false;
  struct WriteBack {
    unsigned slice;
    Address line;
    unsigned sectors;
  };
  std::vector<WriteBack> write_backs = {};
};

class L2Cache {
 public:
  explicit L2Cache(const L2Shape &shape) : shape(shape), sets_(shape.slices * shape.sets, shape.policy) {}

  L2Outcome access(const L2Request &request) {
    const bool far = shape.is_far(request.sm, request.slice);
    const unsigned own = sector_mask(request.address), at_home = held(request.slice, request);
    unsigned row = L2Shape::kNearLoad + far, brought = sector_mask(request.address, shape.fill_bytes);
    L2Outcome outcome{at_home & own ? L2Outcome::kHome : L2Outcome::kDram};
    if (request.op == Op::kStore) {
      row = L2Shape::kNearStore + far, brought = own, outcome.served = L2Outcome::kNothing;
    } else if (request.op == Op::kAtomic) {
      row = L2Shape::kNearAtomic + far;
      if (far && shape.far_atomic_one_sector) brought = own;
    } else if (far && held(shape.copy_slice[request.slice], request) & own) {
      row = L2Shape::kCopyLoad, outcome.served = L2Outcome::kCopy;
    } else if (far && shape.copy_needs_whole_fill && brought & ~at_home) {
      outcome.served = L2Outcome::kDram;
    }
    if (outcome.served == L2Outcome::kDram) outcome.fetched = brought & ~at_home;
    apply(shape.home_effects[row], false, request, brought, outcome);
    if (!shape.copy_slice.empty())
      apply(shape.copy_effects[row] & ~(far ? 0u : unsigned(kFills)), true, request, brought, outcome);
    return outcome;
  }

  // The host has written this sector. The time for that, and for the write-backs it causes, is not counted.
  void preload(const L2Request &request) {
    L2Outcome unused{L2Outcome::kNothing};
    apply(kUses, false, request, sector_mask(request.address), unused);
    if (!shape.copy_slice.empty()) apply(kDrops, true, request, 0, unused);
  }

  const L2Shape shape;

 private:
  static bool is_dirty(const Way &way) { return way.dirty; }
  CacheSet set_in(unsigned slice, const L2Request &request) {
    return sets_[slice * shape.sets + request.set];
  }

  unsigned held(unsigned slice, const L2Request &request) {
    const Way *way = set_in(slice, request).find(request.address / kLine);
    return way ? way->sectors : 0;
  }

  void apply(unsigned effect, bool on_copy, const L2Request &request, unsigned brought, L2Outcome &outcome) {
    if (!effect) return;
    const unsigned slice = on_copy ? shape.copy_slice[request.slice] : request.slice;
    CacheSet set = set_in(slice, request);
    Way *way = set.find(request.address / kLine);
    if (way && effect & kDrops) {
      outcome.dropped_copy |= on_copy;
      return set.drop(*way);
    }
    if (!(way && way->just_used_by(request.instruction))) {
      Way *cleaned = shape.clean_first && effect & kUses ? to_write_back(set) : nullptr;
      if (way && effect & kPromotes) set.hit(*way);
      if (!way && effect & kFills) way = allocate(slice, on_copy, request, outcome);
      if (cleaned) write_back(slice, *cleaned, outcome);
    }
    if (!way) return;
    way->last_instruction = request.instruction;
    if (outcome.served == L2Outcome::kDram || !(way->sectors & sector_mask(request.address))) {
      if (on_copy) outcome.copied = brought & ~way->sectors;
      way->sectors |= brought;
    }
    if (!on_copy && (request.op == Op::kStore || request.op == Op::kAtomic))
      way->dirty |= sector_mask(request.address);
  }

  Way *allocate(unsigned slice, bool is_copy, const L2Request &request, L2Outcome &outcome) {
    CacheSet set = set_in(slice, request);
    Way *way = choose(set, is_copy);
    write_back(slice, *way, outcome);
    if (shape.copy_needs_home && !way->empty() && !way->is_copy) {
      CacheSet across = set_in(shape.copy_slice[slice], request);
      if (Way *copy = across.find(way->tag)) across.drop(*copy);
    }
    set.fill(*way, request.address / kLine);
    way->is_copy = is_copy;
    return way;
  }

  Way *choose(CacheSet set, bool is_copy) {
    const bool among_copies =
        is_copy && set.count([](const Way &way) { return way.is_copy; }) >= shape.copy_ways;
    if (Way *free = among_copies ? nullptr : set.free_way()) return free;
    const auto allowed = [&](const Way &way) { return !among_copies || way.is_copy; };
    const auto clean = [&](const Way &way) { return allowed(way) && !way.dirty; };
    return shape.clean_first && set.count(clean) ? set.evict(clean, rng_) : set.evict(allowed, rng_);
  }

  // The line that a look-up in this set cleans: the next victim, or the oldest of too many dirty ones.
  Way *to_write_back(CacheSet set) {
    const int dirty = set.count(is_dirty);
    if (dirty > shape.dirty_ways) return set.victim(is_dirty, rng_);
    return dirty && !set.free_way() ? set.victim([](const Way &) { return true; }, rng_) : nullptr;
  }

  static void write_back(unsigned slice, Way &way, L2Outcome &outcome) {
    if (way.dirty) outcome.write_backs.push_back({slice, way.tag * kLine, way.dirty});
    way.dirty = 0;
  }

  Sets sets_;
  Rng rng_;
};

}  // namespace gematlas
