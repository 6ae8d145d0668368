// When a warp of a trace may issue, for the part `core`.
//
// An instruction that does not access memory is timed here and retired as it issues, because the simulator's
// own units have one timing for many opcodes and add stages that the card does not have.
#pragma once

#include <cstring>
#include <typeinfo>
#include <utility>

#include "atomics.h"
#include "bulk_copies.h"
#include "code_fetch.h"
#include "constant_hooks.h"
#include "sass_timings.h"
// The front end lies beside GPGPU-Sim, whose src/ is on the include path.
#include "../../trace-driven/trace_driven.h"

namespace gematlas {

class SassCore {
 public:
  explicit SassCore(const Params &params)
      : timings_(params),
        code_(params),
        guard_cycles_(params.real("core.sass.guard_cycles")),
        bypass_cycles_(params.real("core.sass.bypass_cycles")),
        reconverge_cycles_(params.real("core.sass.reconverge_cycles")),
        fence_cycles_(params.real("core.sass.fence_cycles")),
        atomic_conflict_cycles_(params.real("core.sass.atomic_conflict_cycles")),
        branch_cycles_(params.reals("core.sass.branch_cycles", 2)),
        barrier_cycles_(params.reals("core.sass.barrier_cycles", 2)),
        narrow_wgmma_(params.reals("core.sass.narrow_wgmma", 2)),
        sms_(session().gpu->m_shader_config->num_shader()) {
    for (Sm &sm : sms_) sm.pipes.resize(session().gpu->m_shader_config->gpgpu_num_sched_per_core);
  }

  // The front end's symbols are not exported, so its class is recognised by name.
  static bool runs_traces(const gpgpu_sim &gpu) { return std::strstr(typeid(gpu).name(), "trace_gpgpu_sim"); }

  void launch() { code_.clear(); }

  // The simulator drops an opcode's text as it decodes, so the trace's lines are read again.
  void decoded(unsigned sm, const shd_warp_t &slot) {
    const auto &traced = static_cast<const trace_shd_warp_t &>(slot);
    const auto &lines = traced.warp_traces;
    const unsigned count = slot.m_ibuffer[0].m_valid + slot.m_ibuffer[1].m_valid;
    Warp &warp = sms_[sm].warps[slot.m_warp_id];
    warp.slot = &slot;
    for (unsigned entry = 0, at = traced.trace_pc - count; entry < count; ++entry, ++at) {
      const Address pc = lines[at].m_pc, next = at + 1 < lines.size() ? lines[at + 1].m_pc : pc;
      warp.buffered[entry] = {&timings_.of(lines[at].opcode), pc / kInstruction * kInstruction,
                              next / kInstruction * kInstruction};
    }
  }

  bool must_wait(unsigned sm, unsigned number, const inst_t &next) const {
    const double now = session().now();
    const Warp &warp = sms_[sm].warps[number];
    const Timing &timing = *warp.next().timing;
    if (timing.role != Role::kWgmma && pipes(sm, number)[timing.pipe] >= now + 1) return true;
    const bool guarded = is_predicate(next.in[0]) && !timing.reads_predicates;
    if (timing.role == Role::kBranch && !guarded && warp.unnamed_guard > now) return true;
    for (const Result &result : warp.results) {
      if (!std::count(next.in, next.in + next.incount, result.name)) continue;
      const bool crosses =
          bypass_group(result.pipe) && bypass_group(result.pipe) != bypass_group(timing.pipe);
      const double extra = guarded && result.name == next.in[0] ? guard_cycles_ : crosses * bypass_cycles_;
      if (result.ready + extra > now && !(timing.role == Role::kWgmma && result.pipe == kTensor)) return true;
    }
    return false;
  }

  // Returns whether the instruction is finished with, so that no unit of the simulator needs to run it.
  bool issued(shader_core_ctx &core, warp_inst_t &instruction) {
    const double now = session().now();
    Warp &warp = sms_[core.m_sid].warps[instruction.warp_id()];
    const auto [timing, pc, next_pc] = warp.next();
    if (timing->role == Role::kBranch) {
      const bool taken = next_pc != pc && next_pc != pc + kInstruction;
      warp.held_until = now + branch_cycles_[taken];
    }
    if (timing->role == Role::kReconverge) warp.held_until = now + reconverge_cycles_;
    if (timing->role == Role::kFence) warp.held_until = now + fence_cycles_, warp.at_fence = true;
    if (instruction.op == BARRIER_OP) warp.at_barrier = true;
    if (next_pc != pc) warp.held_until = std::max(warp.held_until, code_.fetch(pc, next_pc, now));

    if (timing->role == Role::kBulkCopy && is_whole_copy(instruction)) {
      bulk_copies->take(core, instruction);
      if (instruction.is_store()) core.warp_inst_complete(instruction);
    } else if (uses_load_unit(instruction) && timing->role != Role::kShuffle) {
      prepare_access(core, warp, instruction, *timing);
      return false;
    } else {
      execute(core.m_sid, warp, instruction, *timing);
      instruction.out[0] = 0;
      core.warp_inst_complete(instruction);
    }
    core.dec_inst_in_pipeline(instruction.warp_id());
    return true;
  }

  // This is asked only about a warp that the simulator itself would let issue.
  bool holds(unsigned sm, unsigned number) {
    const double now = session().now();
    Warp &warp = sms_[sm].warps[number];
    // A barrier lets its warps go one after another.
    if (std::exchange(warp.at_barrier, false)) {
      double &release = sms_[sm].next_release;
      release = std::max(release, now + barrier_cycles_[0]);
      warp.held_until = std::max(warp.held_until, release);
      release += barrier_cycles_[1];
    }
    warp.at_fence = warp.at_fence && !warp.slot->stores_done();
    return warp.at_fence || now < warp.held_until;
  }

 private:
  static constexpr Address kInstruction = 16, kBanks = 32;
  // The simulator adds 1 to a register's number. The exported traces name predicates R256 to R271.
  static constexpr unsigned kZeroRegister = 256, kFirstPredicate = 257, kPredicates = 16;

  struct Line {
    const Timing *timing;
    Address pc, next_pc;
  };
  struct Result {
    unsigned name;
    Pipe pipe;
    double ready;
  };
  struct Warp {
    const shd_warp_t *slot = nullptr;
    Line buffered[2];
    std::vector<Result> results;
    double held_until = 0, unnamed_guard = 0;
    bool at_barrier = false, at_fence = false;
    // The wgmma that is being issued, and its lines so far. Other lines may stand between them.
    Address wgmma_pc = 0;
    unsigned wgmma_lines = 0;

    const Line &next() const {
      if (!slot) require_called(false, "shader_core_ctx::decode");
      return buffered[slot->m_next];
    }
  };
  using Pipes = std::array<double, kPipes>;
  struct Sm {
    // For each scheduler, the time at which each pipe is free.
    std::vector<Pipes> pipes;
    double next_release = 0;
    Warp warps[WARP_PER_CTA_MAX];
  };

  static bool is_predicate(unsigned name) { return name - kFirstPredicate < kPredicates; }
  static bool uses_load_unit(const inst_t &next) { return next.op == LOAD_OP || next.op == STORE_OP; }
  static bool is_whole_copy(const warp_inst_t &copy) {
    return !copy.accessq_empty() && (copy.is_store() || copy.out[0]);
  }

  // A result takes longer from one of these groups of pipes to any other pipe.
  static int bypass_group(Pipe pipe) { return pipe == kAlu ? 1 : pipe == kFp32 || pipe == kImad ? 2 : 0; }

  const Pipes &pipes(unsigned sm, unsigned warp) const {
    return sms_[sm].pipes[warp % sms_[sm].pipes.size()];
  }

  void execute(unsigned sm, Warp &warp, warp_inst_t &instruction, const Timing &timing) {
    const double now = session().now();
    double start = now;
    // A warp stalls while a constant operand misses L0.
    if (constant_part && timing.pipe != kMemory && !instruction.is_load() &&
        instruction.m_per_scalar_thread_valid && instruction.active_count())
      warp.held_until = std::max(warp.held_until, start = constant_part->fetch_operand(sm, instruction));
    double interval = timing.interval, ready = std::max(start, now) + timing.latency;
    double &free = sms_[sm].pipes[instruction.warp_id() % sms_[sm].pipes.size()][timing.pipe];
    if (timing.role == Role::kWgmma) {
      // The products queue for the tensor core while their warp goes on.
      if (std::exchange(warp.wgmma_pc, warp.next().pc) != warp.next().pc) warp.wgmma_lines = 0;
      const unsigned lines = ++warp.wgmma_lines;
      interval = wgmma_cycles(lines, timing) - wgmma_cycles(lines - 1, timing);
      ready = std::max(free, now) + interval + timing.latency;
      if (instruction.out[0]) warp.wgmma_lines = 0;
    }
    if (timing.pipe != kNoPipe) free = std::max(free, now) + interval;

    auto &results = warp.results;
    const unsigned target = instruction.out[0];
    const double longest = std::max(guard_cycles_, bypass_cycles_);
    const auto stale = [&](const Result &result) { return result.ready + longest <= now; };
    results.erase(std::remove_if(results.begin(), results.end(), stale), results.end());
    if (target && target != kZeroRegister) results.push_back({target, timing.pipe, ready});
    // NVBit's traces name no predicates, so there a branch waits for the last comparison.
    if (timing.role == Role::kCompare && !target) warp.unnamed_guard = ready + guard_cycles_;
  }

  // A wgmma has a line for every 8 columns. A narrow one is bound by reading its operands from shared memory.
  double wgmma_cycles(unsigned lines, const Timing &timing) const {
    return lines ? std::max(lines * timing.interval, narrow_wgmma_[0] + lines * narrow_wgmma_[1]) : 0;
  }

  void prepare_access(shader_core_ctx &core, Warp &warp, warp_inst_t &access, const Timing &timing) {
    if (timing.pipe == kMemory) execute(core.m_sid, warp, access, timing);
    if (access.space.get_type() == shared_space) {
      // A load keeps the load unit for its share of the scheduler's interval, however few banks it needs.
      const double schedulers = sms_[core.m_sid].pipes.size();
      double cycles = timing.interval / schedulers;
      if (access.isatomic() && timing.role != Role::kMergedAtomic)
        cycles += (most_lanes_on_a_bank(access) - 1) * atomic_conflict_cycles_;
      access.cycles = std::max<long>(access.cycles, std::lround(cycles));
    } else if (access.isatomic() && (!access.out[0] || access.out[0] == kZeroRegister)) {
      post_atomic(core, access);
      mark_reduction(access);
    }
  }

  static int most_lanes_on_a_bank(const warp_inst_t &access) {
    int lanes[kBanks] = {}, most = 1;
    for (unsigned lane = 0; lane < access.warp_size(); ++lane)
      if (access.active(lane)) most = std::max(most, ++lanes[access.get_addr(lane) / 4 % kBanks]);
    return most;
  }

  SassTimings timings_;
  CodeFetch code_;
  double guard_cycles_, bypass_cycles_, reconverge_cycles_, fence_cycles_, atomic_conflict_cycles_;
  // These hold: a branch that falls through and one that is taken; a barrier's first warp and each further
  // one; and a narrow wgmma's fixed cycles and those of each line.
  std::vector<double> branch_cycles_, barrier_cycles_, narrow_wgmma_;
  std::vector<Sm> sms_;
};

inline SassCore *sass_core = nullptr;

}  // namespace gematlas
