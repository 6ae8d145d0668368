// When an instruction is there. Code comes from memory once, some way ahead of the warp that runs it.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "params.h"

namespace gematlas {

class CodeCache {
 public:
  explicit CodeCache(const Params &params)
      : line_(params.count("core.code_line")),
        ahead_(params.number("core.code_ahead")),
        first_(params.number("core.code_first")),
        miss_cycles_(params.real("core.code_miss_cycles")) {}

  void launch(const std::string &kernel) { arrivals_ = &kernels_[kernel], entry_ = -1; }

  double fetch(unsigned, Address instruction, double now) {
    entry_ = std::min(entry_, instruction);
    const Address offset = instruction - entry_;
    for (Address line = (offset + ahead_) / line_ + 1; line-- > offset / line_;)
      arrivals_->emplace(line, now + (line * line_ < first_ ? 0 : miss_cycles_));
    return arrivals_->at(offset / line_);
  }

 private:
  Address line_, ahead_, first_, entry_ = -1;
  double miss_cycles_;
  std::map<std::string, std::unordered_map<Address, double>> kernels_;
  std::unordered_map<Address, double> *arrivals_ = nullptr;
};

}  // namespace gematlas
