// Where an address lives in L2. The closed forms are those of atlas_data/cache/slice_hash.py and set_index.py.
#pragma once

#include "params.h"

namespace gematlas {

// The number whose bit i is the parity of the address bits in masks[i].
inline std::uint64_t xor_bits(Address address, const Numbers &masks) {
  std::uint64_t number = 0;
  for (std::size_t bit = 0; bit < masks.size(); ++bit)
    number |= std::uint64_t(__builtin_parityll(address & masks[bit])) << bit;
  return number;
}

inline Numbers read_masks(const Params &params, const std::string &key) {
  auto masks = params.numbers(key);
  if (masks.size() > 24) params.reject(key, "has more than 24 masks");
  return masks;
}

// The simulator has only virtual addresses, and the hashes take physical ones.
class Pages {
 public:
  explicit Pages(const Params &params) : frames_(params.count("card.frames", 1ull << 32)) {
    const auto pairs = params.numbers("card.page_frames");
    if (pairs.size() % 2) params.reject("card.page_frames", "needs a frame after each page's address");
    for (std::size_t at = 0; at < pairs.size(); at += 2) placed_[pairs[at] / kPage] = pairs[at + 1];
  }

  Address physical(Address address) const {
    const auto placed = placed_.find(address / kPage);
    return (placed == placed_.end() ? address / kPage % frames_ : placed->second) * kPage + address % kPage;
  }

 private:
  std::uint64_t frames_;
  std::map<Address, Address> placed_;
};

class SliceHash {
 public:
  explicit SliceHash(const Params &params, const std::string &part = "slice_hash") {
    const auto slices = params.count("card.slices");
    if (params.has(part + ".page")) {
      page_ = params.numbers(part + ".page", kPage / kLine, slices);
      return;
    }
    rows_ = read_masks(params, part + ".row_masks");
    terms_ = read_masks(params, part + ".term_masks");
    shifters_ = read_masks(params, part + ".shift_masks");
    inverted_ = params.numbers(part + ".inverted", 3);
    if (inverted_[0] >> rows_.size() || inverted_[2] >> shifters_.size())
      params.reject(part + ".inverted", "has more bits than there are masks");
    period_ = params.count(part + ".period");
    window_bits_ = params.number(part + ".window_bits", 64);
    step_ = params.number(part + ".step");
    phase_ = params.number(part + ".phase");
    weights_ = params.numbers(part + ".weights", terms_.size());
    shifts_ = params.numbers(part + ".shifts", 1 << shifters_.size());
    table_ = params.numbers(part + ".table", period_ << rows_.size(), slices);
  }

  unsigned slice(Address physical) const {
    if (!page_.empty()) return page_[physical % kPage / kLine];
    auto position = step_ * ((physical >> window_bits_) + phase_);
    position += shifts_[xor_bits(physical, shifters_) ^ inverted_[2]];
    const auto terms = xor_bits(physical, terms_) ^ inverted_[1];
    for (std::size_t term = 0; term < weights_.size(); ++term)
      position += weights_[term] * (terms >> term & 1);
    return table_[(xor_bits(physical, rows_) ^ inverted_[0]) * period_ + position % period_];
  }

 private:
  // Without a closed form, one measured page stands in for all.
  Numbers page_;
  Numbers rows_, terms_, shifters_, inverted_, weights_, shifts_, table_;
  std::uint64_t period_ = 1, window_bits_ = 0, step_ = 0, phase_ = 0;
};

// XORs and one remainder of the slice-local address. L2's sets and DRAM's banks both have this form.
class LocalIndex {
 public:
  // The keys start with `part`, and those of the XORs with `xors`.
  LocalIndex(const Params &params, const std::string &part, const std::string &xors)
      : window_bits_(params.number(part + ".window_bits", 64)),
        period_(params.count(part + ".period")),
        chunk_masks_(read_masks(params, part + ".chunk_masks")),
        chunk_inverted_(params.number(part + ".chunk_inverted")),
        bits_(params, xors),
        digit_bits_(params, part + ".digit"),
        digit_inverted_(params.number(part + ".digit_inverted")),
        modulus_(params.count(part + ".modulus")),
        shift_(params.number(part + ".shift", 64)) {}

  std::uint64_t count() const { return modulus_ << bits_.size(); }

  Address local(Address physical) const {
    const auto low = xor_bits(physical, chunk_masks_) ^ chunk_inverted_;
    return (physical >> window_bits_ << chunk_masks_.size() | low) / period_;
  }

  std::uint64_t index(Address physical) const {
    const auto q = local(physical);
    const auto dividend = q >> shift_ << digit_bits_.size() | (digit_bits_.of(q, physical) ^ digit_inverted_);
    return dividend % modulus_ << bits_.size() | bits_.of(q, physical);
  }

 private:
  struct Parities {
    Numbers local, physical;
    Parities(const Params &params, const std::string &key)
        : local(read_masks(params, key + "_local_masks")),
          physical(params.numbers(key + "_physical_masks", local.size())) {}
    std::size_t size() const { return local.size(); }
    std::uint64_t of(Address q, Address a) const { return xor_bits(q, local) ^ xor_bits(a, physical); }
  };

  std::uint64_t window_bits_, period_;
  Numbers chunk_masks_;
  std::uint64_t chunk_inverted_;
  Parities bits_, digit_bits_;
  std::uint64_t digit_inverted_, modulus_, shift_;
};

class SetIndex {
 public:
  explicit SetIndex(const Params &params)
      : known_(params, "l2_sets", "l2_sets.set"), spread_(params.count("l2_sets.spread")) {
    if (count() != params.count("l2_sets.sets"))
      params.reject("l2_sets.sets", "is not the " + std::to_string(count()) + " that the index reaches");
  }

  std::uint64_t count() const { return spread_ * known_.count(); }

  unsigned set(Address physical) const {
    return scrambled(physical) % spread_ * known_.count() + known_.index(physical);
  }

 private:
  // The twin's stand-in for what the atlas does not know of the index: an even spread with no structure.
  static std::uint64_t scrambled(Address physical) {
    const auto mixed = physical / kLine * 0x9E3779B97F4A7C15;
    return (mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9 >> 33;
  }

  LocalIndex known_;
  std::uint64_t spread_;
};

}  // namespace gematlas
