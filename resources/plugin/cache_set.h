// One set of a cache under a replacement policy. It follows atlas_data/cache/replacement step by step.
#pragma once

#include <algorithm>

#include "params.h"

namespace gematlas {

constexpr Address kEmpty = -1;

// What an access does to a place where its line can be, as in atlas_data/cache/cache_rules.py.
enum Effect : unsigned { kFills = 1, kPromotes = 2, kUses = 3, kDrops = 4, kClears = 8 };

// Returns the sectors of the aligned `size` bytes around an address.
inline unsigned sector_mask(Address address, Address size = kSector) {
  return ((1u << size / kSector) - 1) << (address % kLine & -size) / kSector;
}

struct Policy {
  enum Family { kRecency, kSegmented, kTree, kMruBits, kRrip, kRandom, kFamilies };
  int ways = 1, family = kRecency;
  // Recency: the ranks that a line enters at, climbs by on a hit, and is evicted from. Rank 0 is the MRU.
  int insert_rank = 0, promote_ranks = 0, victim_rank = 0;
  // Segmented LRU.
  int protected_ways = 0;
  bool always_demote = false;
  // Tree PLRU.
  bool ignore_empty_ways = false;
  // RRIP.
  int max_rrpv = 0, insert_rrpv = 0, hit_decrement = 0;
  // Random.
  bool spare_newest = false;

  // LRU, or FIFO if a hit does not promote.
  static Policy recency(int ways, bool hit_promotes) {
    Policy policy{ways, kRecency};
    policy.promote_ranks = hit_promotes ? ways : 0, policy.victim_rank = ways - 1;
    return policy;
  }

  static Policy read(const Params &params, const std::string &cache) {
    const int ways = params.count(cache + ".ways", 1 << 10);
    const auto code = params.numbers(cache + ".policy", 4, 1 << 10);
    Policy policy{ways, int(code[0])};
    switch (policy.family) {
      case kRecency:
        policy.insert_rank = code[1], policy.promote_ranks = code[2], policy.victim_rank = code[3];
        break;
      case kSegmented: policy.protected_ways = code[1], policy.always_demote = code[2]; break;
      case kTree: policy.ignore_empty_ways = code[1]; break;
      case kRrip:
        policy.max_rrpv = code[1], policy.insert_rrpv = code[2], policy.hit_decrement = code[3];
        break;
      case kRandom: policy.spare_newest = code[1]; break;
    }
    const bool lacks_segment = policy.family == kSegmented && !policy.protected_ways;
    if (policy.family >= kFamilies || policy.insert_rank >= ways || lacks_segment)
      params.reject(cache + ".policy", "is no policy for " + std::to_string(ways) + " ways");
    return policy;
  }
};

class Rng {
 public:
  int next() { return (state_ = state_ * 48271 % 2147483647) >> 4; }

 private:
  std::uint64_t state_ = 20231;
};

struct Way {
  Address tag = kEmpty;
  // The instruction that last used the line. The simulator sends its sectors one by one, but the card looks
  // the line up once: counted as hits, they would promote every new line.
  unsigned last_instruction = 0;
  // `rank` is the recency position. `mark` is the RRPV, the MRU bit, the protected flag or a node of the tree.
  std::int16_t rank = 0, mark = 0;
  std::uint8_t sectors = 0, dirty = 0;
  bool is_copy = false;

  bool empty() const { return tag == kEmpty; }
  bool just_used_by(unsigned instruction) const { return instruction && instruction == last_instruction; }
  void hold(Address line) { tag = line, last_instruction = sectors = dirty = is_copy = 0; }
};

class CacheSet {
 public:
  CacheSet(const Policy &policy, Way *ways) : policy_(policy), ways_(ways) {}

  Way *begin() const { return ways_; }
  Way *end() const { return ways_ + policy_.ways; }

  Way *find(Address tag) const {
    for (Way &way : *this)
      if (way.tag == tag) return &way;
    return nullptr;
  }

  template <class Test>
  int count(Test test) const {
    return std::count_if(begin(), end(), test);
  }

  // Returns the empty way that a miss takes, unless the policy has to choose.
  Way *free_way() const { return policy_.ignore_empty_ways ? nullptr : find(kEmpty); }

  template <class Test>
  Way *victim(Test eligible, Rng &rng) const {
    if (policy_.family == Policy::kTree) return follow_tree(eligible);
    const int draw = rng.next();
    Way *best = nullptr;
    for (Way &way : *this)
      if (eligible(way) && (!best || score(way, draw) > score(*best, draw))) best = &way;
    return best;
  }

  // Finds the victim of a miss. RRIP increments the RRPV of all lines until one has the maximum.
  template <class Test>
  Way *evict(Test eligible, Rng &rng) {
    Way *chosen = victim(eligible, rng);
    if (policy_.family == Policy::kRrip) {
      const int increment = policy_.max_rrpv - chosen->mark;
      for (Way &way : *this) way.mark = std::min(way.mark + increment, policy_.max_rrpv);
    }
    return chosen;
  }

  Way *make_room(Rng &rng) {
    Way *way = free_way();
    return way ? way : evict([](const Way &) { return true; }, rng);
  }

  void hit(Way &way) {
    switch (policy_.family) {
      case Policy::kRecency: return move(way, std::max(way.rank - policy_.promote_ranks, 0));
      case Policy::kSegmented: return protect(way);
      case Policy::kRrip: way.mark = std::max(way.mark - policy_.hit_decrement, 0); return;
      default: return enter(way);
    }
  }

  void fill(Way &way, Address tag) {
    way.hold(tag);
    enter(way);
  }

  void drop(Way &way) {
    way.hold(kEmpty);
    if (policy_.family == Policy::kRecency || policy_.family == Policy::kSegmented)
      move(way, policy_.ways - 1);
    if (policy_.family != Policy::kTree) way.mark = 0;
  }

 private:
  static bool marked(const Way &way) { return way.mark; }

  int score(const Way &way, int draw) const {
    const int ways = policy_.ways;
    switch (policy_.family) {
      case Policy::kRecency: return -std::abs(way.rank - policy_.victim_rank);
      case Policy::kSegmented: return way.rank - way.mark * ways;
      case Policy::kMruBits: return -way.mark;
      case Policy::kRrip: return way.mark;
    }
    if (!policy_.spare_newest) return -((&way - ways_ + draw) % ways);
    return way.rank ? -((way.rank + draw) % std::max(ways - 1, 1)) : -ways;
  }

  void enter(Way &way) {
    switch (policy_.family) {
      case Policy::kRecency: return move(way, policy_.insert_rank);
      case Policy::kTree: return point_away(&way - ways_);
      case Policy::kRrip: way.mark = policy_.insert_rrpv; return;
      case Policy::kMruBits:
        way.mark = 1;
        if (count(marked) == policy_.ways)
          for (Way &other : *this) other.mark = &other == &way;
        return;
      default: way.mark = 0; return move(way, 0);
    }
  }

  void move(Way &way, int rank) {
    const int before = way.rank;
    for (Way &other : *this)
      other.rank += (rank <= other.rank && other.rank < before) - (before < other.rank && other.rank <= rank);
    way.rank = rank;
  }

  void protect(Way &way) {
    if (count(marked) >= policy_.protected_ways && (policy_.always_demote || !way.mark)) {
      Way *oldest = nullptr;
      for (Way &other : *this)
        if (other.mark && (!oldest || other.rank > oldest->rank)) oldest = &other;
      oldest->mark = 0;
      move(*oldest, 0);
    }
    way.mark = 1;
    move(way, 0);
  }

  void point_away(int way) {
    for (int low = 0, high = policy_.ways; high - low > 1;) {
      const int split = (low + high) / 2;
      ways_[split].mark = way < split;
      (way < split ? high : low) = split;
    }
  }

  template <class Test>
  Way *follow_tree(Test eligible) const {
    Way *low = begin(), *high = end();
    while (high - low > 1) {
      Way *split = low + (high - low) / 2;
      const bool left = std::any_of(low, split, eligible), right = std::any_of(split, high, eligible);
      (right && (split->mark || !left) ? low : high) = split;
    }
    return low;
  }

  const Policy &policy_;
  Way *ways_;
};

class Sets {
 public:
  Sets(std::size_t count, const Policy &policy) : policy_(policy), ways_(count * policy.ways) { clear(); }

  CacheSet operator[](std::size_t index) { return {policy_, &ways_[index * policy_.ways]}; }

  void clear() {
    for (std::size_t at = 0; at < ways_.size(); ++at) (ways_[at] = Way()).rank = at % policy_.ways;
  }

 private:
  Policy policy_;
  std::vector<Way> ways_;
};

}  // namespace gematlas
