// One set of a cache under a replacement policy. It follows atlas_data/cache/policy_steps.py step by step.
#pragma once

#include <algorithm>

#include "params.h"

namespace gematlas {

constexpr Address kEmpty = -1;

// What an access does to a place where its line can be, as in atlas_data/cache/cache_rules.py.
enum Effect : unsigned { kFills = 1, kPromotes = 2, kUses = 3, kDrops = 4, kClears = 8 };

// The sectors of the aligned `size` bytes around an address.
inline unsigned sector_mask(Address address, Address size = kSector) {
  return ((1u << size / kSector) - 1) << (address % kLine & -size) / kSector;
}

struct Policy {
  enum Family { kRecency, kSegmented, kTree, kMruBits, kRrip, kRandom, kFamilies };
  int ways, family, first, second, third;

  static Policy read(const Params &params, const std::string &cache) {
    const int ways = params.count(cache + ".ways", 1 << 10);
    const auto code = params.numbers(cache + ".policy", 4, 1 << 10);
    const Policy policy{ways, int(code[0]), int(code[1]), int(code[2]), int(code[3])};
    const bool ranks_fit = policy.family != kRecency || policy.first < ways;
    if (policy.family >= kFamilies || !ranks_fit || (policy.family == kSegmented && !policy.first))
      params.reject(cache + ".policy", "is no policy for " + std::to_string(ways) + " ways");
    return policy;
  }
};

class Dice {
 public:
  int roll() { return (state_ = state_ * 48271 % 2147483647) >> 4; }

 private:
  std::uint64_t state_ = 20231;
};

struct Way {
  Address tag = kEmpty;
  // The instruction that last used the line. The simulator sends its sectors one by one, and the card looks
  // the line up once: counted as hits, they would promote every new line.
  unsigned user = 0;
  std::int16_t rank = 0, mark = 0;
  std::uint8_t sectors = 0, dirty = 0;
  bool is_copy = false;

  bool empty() const { return tag == kEmpty; }
  bool just_used_by(unsigned instruction) const { return instruction && instruction == user; }
  void hold(Address line) { tag = line, user = sectors = dirty = is_copy = 0; }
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

  // The empty way that a miss takes, unless the policy has to choose.
  Way *free_way() const { return policy_.family == Policy::kTree && policy_.first ? nullptr : find(kEmpty); }

  template <class Test>
  Way *victim(Test eligible, Dice &dice) const {
    if (policy_.family == Policy::kTree) return follow_tree(eligible);
    const int roll = dice.roll();
    Way *best = nullptr;
    for (Way &way : *this)
      if (eligible(way) && (!best || score(way, roll) > score(*best, roll))) best = &way;
    return best;
  }

  // The victim of a miss. RRIP gets there by ageing all lines.
  template <class Test>
  Way *evict(Test eligible, Dice &dice) {
    Way *chosen = victim(eligible, dice);
    if (policy_.family == Policy::kRrip) {
      const int years = policy_.first - chosen->mark;
      for (Way &way : *this) way.mark = std::min(way.mark + years, policy_.first);
    }
    return chosen;
  }

  Way *make_room(Dice &dice) {
    Way *way = free_way();
    return way ? way : evict([](const Way &) { return true; }, dice);
  }

  void hit(Way &way) {
    switch (policy_.family) {
      case Policy::kRecency: return move(way, std::max(way.rank - policy_.second, 0));
      case Policy::kSegmented: return protect(way);
      case Policy::kRrip: way.mark = std::max(way.mark - policy_.third, 0); return;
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

  int score(const Way &way, int roll) const {
    const int ways = policy_.ways;
    switch (policy_.family) {
      case Policy::kRecency: return -std::abs(way.rank - policy_.third);
      case Policy::kSegmented: return way.rank - way.mark * ways;
      case Policy::kMruBits: return -way.mark;
      case Policy::kRrip: return way.mark;
    }
    if (!policy_.first) return -((&way - ways_ + roll) % ways);
    return way.rank ? -((way.rank + roll) % std::max(ways - 1, 1)) : -ways;
  }

  void enter(Way &way) {
    switch (policy_.family) {
      case Policy::kRecency: return move(way, policy_.first);
      case Policy::kTree: return point_away(&way - ways_);
      case Policy::kRrip: way.mark = policy_.second; return;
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
    if (count(marked) >= policy_.first && (policy_.second || !way.mark)) {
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
