// The instruction timings that PTX leaves to the assembler, for the part `core`.
#pragma once

#include <cstring>
#include <unordered_set>

#include "cuda-sim/ptx_ir.h"
#include "session.h"

namespace gematlas {

class PtxTimings {
 public:
  explicit PtxTimings(const Params &params)
      : alu_(params.count("core.alu_cycles", kLongest)),
        divide_(params.count("core.divide_cycles", kLongest)),
        divide_interval_(params.count("core.divide_interval", divide_ + 1)) {}

  void apply(ptx_instruction &instruction) {
    const int opcode = instruction.get_opcode();
    // In SASS a parameter is an operand, and most moves are gone.
    if (opcode == LD_OP && is_parameter(instruction)) instruction.op = ALU_OP;
    if (instruction.op == ALU_OP && instruction.latency == 1 && opcode != MOV_OP && opcode != CVTA_OP)
      instruction.latency = alu_;
    if (opcode == LD_OP && is_operand(instruction)) instruction.op = ALU_OP;
    // An exact division or square root is a subroutine in SASS.
    if (instruction.op == SFU_OP && !std::strstr(instruction.get_source(), ".approx"))
      instruction.latency = divide_, instruction.initiation_interval = divide_interval_;
    read_.insert(instruction.in, instruction.in + MAX_INPUT_VALUES);
    read_.insert(instruction.ar1);
  }

  // This applies only in PTX mode.
  bool in_use() const { return !read_.empty(); }
  bool is_unused(unsigned result) const { return in_use() && !read_.count(result); }

 private:
  static bool is_parameter(const ptx_instruction &load) {
    const auto space = load.space.get_type();
    return space == param_space_kernel ||
           (space == param_space_unclassified && !load.src1().get_symbol()->is_param_local());
  }

  // `gematlas simulate` marks the constants that ptxas reads without an indexed load.
  static bool is_operand(const ptx_instruction &load) {
    return load.space.get_type() == const_space &&
           (!load.ar1 || std::strstr(load.get_source(), "// operand"));
  }

  static constexpr unsigned kLongest = 256;
  unsigned alu_, divide_, divide_interval_;
  std::unordered_set<unsigned> read_;
};

inline PtxTimings &ptx_timings() {
  static PtxTimings &only = *new PtxTimings(session().params);
  return only;
}

}  // namespace gematlas

// It is virtual, and so hooked by its symbol, like l1_cache::access.
#define GEMATLAS_PRE_DECODE "_ZN15ptx_instruction10pre_decodeEv"
void pre_decode(ptx_instruction *) asm(GEMATLAS_PRE_DECODE);

// This comes before the first launch, and so before the part is made.
void pre_decode(ptx_instruction *instruction) {
  static auto *stock = gematlas::stock<decltype(pre_decode)>(GEMATLAS_PRE_DECODE);
  stock(instruction);
  if (gematlas::session().on.count("core")) gematlas::ptx_timings().apply(*instruction);
}
