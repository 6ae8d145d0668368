// The pipe, latency and issue interval of each SASS opcode.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "params.h"

namespace gematlas {

// Each scheduler has one of each. Control instructions take an issue slot and no pipe.
enum Pipe { kAlu, kFp32, kImad, kHalf, kFp64, kSfu, kMemory, kConstant, kUniform, kTensor, kNoPipe, kPipes };

enum class Role {
  kPlain,
  kCompare,
  kBranch,
  kReconverge,
  kFence,
  kWgmma,
  kShuffle,
  kMergedAtomic,
  kBulkCopy
};

struct Timing {
  Pipe pipe;
  double latency, interval;
  Role role = Role::kPlain;
  // Whether a predicate among its sources is data, where it would otherwise be a guard.
  bool reads_predicates = false;
};

class SassTimings {
 public:
  explicit SassTimings(const Params &params) {
    const auto add = [&](const std::string &name, Pipe pipe, const std::string &opcodes) {
      const auto cycles = params.reals("core.sass." + name, 2);
      for (const auto &opcode : words_of(opcodes)) named_[opcode] = {pipe, cycles[0], cycles[1]};
    };
    add("alu", kAlu, "IADD3");
    add("imad", kImad, "IMAD IMUL IMUL32I IDP IDP4A");
    add("imad_wide", kImad, "IMAD.WIDE IMAD.HI");
    add("fp32", kFp32, "FADD FADD32I FMUL FMUL32I FFMA FFMA32I FSWZADD");
    add("fp16", kHalf, "HADD2 HADD2_32I HMUL2 HMUL2_32I HFMA2 HFMA2_32I HSET2 HSETP2");
    add("bf16", kHalf, "HADD2.BF16_V2 HMUL2.BF16_V2 HFMA2.BF16_V2");
    add("fp64", kFp64, "DADD DMUL DFMA DSETP");
    add("mufu", kSfu, "MUFU");
    add("convert", kSfu, "F2F F2I I2F I2I FRND POPC FLO BREV FCHK");
    add("pack", kAlu, "F2FP F2IP I2IP");
    add("int_to_float", kAlu, "I2FP");
    add("vote", kAlu, "VOTE VOTEU R2UR");
    add("shuffle", kMemory, "SHFL LDS.SHFL MATCH MOVM");
    add("redux", kMemory, "REDUX");
    // The load unit times accesses. These are their shortest latencies, and the scheduler's rate for all.
    add("lds_32", kMemory, "LD LDG LDGSTS LDL LDS ST STG STL STS ATOM ATOMG RED");
    add("lds_64", kMemory, "LDS.64");
    add("lds_128", kMemory, "LDS.128");
    add("ldsm", kMemory, "LDSM");
    add("atoms", kMemory, "ATOMS ATOMS.POPC");
    add("special", kNoPipe, "S2R S2UR");
    add("ldc", kConstant, "LDC");
    add("uldc", kUniform, "ULDC");
    add("uniform", kUniform, "UIADD3");
    add("mma", kTensor, "HMMA IMMA BMMA DMMA");
    add("wgmma", kTensor, "HMMA.GMMA");

    const Timing alu = named_["IADD3"], control = {kNoPipe, alu.latency, 1};
    const auto alias = [&](const std::string &opcodes, Timing timing, Role role) {
      timing.role = role;
      for (const auto &opcode : words_of(opcodes)) named_[opcode] = timing;
    };
    alias("ISETP FSETP", alu, Role::kCompare);
    alias("NOP BAR DEPBAR LDGDEPBAR BSSY YIELD WARPSYNC ERRBAR CCTL MEMBAR.CTA", control, Role::kPlain);
    alias("BRA BRX BRXU JMP JMX CALL RET EXIT", control, Role::kBranch);
    alias("BSYNC", control, Role::kReconverge);
    alias("MEMBAR", control, Role::kFence);
    alias("LDG.TMA STG.TMA", control, Role::kBulkCopy);
    named_["HMMA.GMMA"].role = Role::kWgmma;
    named_["LDS.SHFL"].role = Role::kShuffle;
    named_["ATOMS.POPC"].role = Role::kMergedAtomic;
    for (const auto &opcode : words_of("SEL FSEL FMNMX IMNMX PLOP3 P2R IADD3.X LEA.X ISETP.EX"))
      named_[opcode] = look_up(opcode), named_[opcode].reads_predicates = true;
    for (const auto &opcode : words_of("VOTE VOTEU")) named_[opcode].reads_predicates = true;
  }

  const Timing &of(const std::string &opcode) {
    const auto seen = seen_.find(opcode);
    return seen != seen_.end() ? seen->second : seen_[opcode] = look_up(opcode);
  }

 private:
  // A mnemonic with one of its modifiers comes before the mnemonic alone.
  Timing look_up(std::string opcode) const {
    std::replace(opcode.begin(), opcode.end(), '.', ' ');
    const auto tokens = words_of(opcode);
    for (const auto &token : tokens)
      if (const auto found = named_.find(tokens[0] + "." + token); found != named_.end())
        return found->second;
    if (const auto found = named_.find(tokens[0]); found != named_.end()) return found->second;
    return named_.at(tokens[0][0] == 'U' ? "UIADD3" : "IADD3");
  }

  std::unordered_map<std::string, Timing> named_, seen_;
};

}  // namespace gematlas
