// The GemAtlas plug-in for Accel-Sim 1.x: loaded by LD_PRELOAD, its definitions take the place of the
// simulator's. This file starts the parts, and checks after every kernel that the simulator really went
// through them.
#include <errno.h>

#include <cstring>

#include "bank_hooks.h"
#include "constant_hooks.h"
#include "core_hooks.h"
#include "intake_hooks.h"
#include "l1_hooks.h"
#include "l2_hooks.h"
#include "routing_hooks.h"

namespace gematlas {
namespace {

bool started = false, launched = false, decoded = false, checked = false;

void require_size(const std::string &key, std::uint64_t simulated) {
  const auto exported = session().params.count(key);
  if (!session().on.empty() && exported != simulated)
    session().params.reject(key, "is " + std::to_string(exported) + ", and the simulator's config has " +
                                     std::to_string(simulated) +
                                     ". Use the gpgpusim.config of the same export");
}

void start(gpgpu_sim *gpu) {
  if (started) return;
  started = true;
  Session &shared = session();
  shared.gpu = gpu;
  require_size("card.sms", gpu->m_shader_config->num_shader());
  require_size("card.slices", gpu->m_memory_config->m_n_mem_sub_partition);
  if (shared.on.count("core")) core_part = new CorePart, intake = new Intake;
  if (shared.on.count("l1")) l1_part = new L1Part;
  if (shared.on.count("slice_hash")) routing_part = new RoutingPart;
  if (shared.on.count("constants")) constant_part = new ConstantPart;
  if (shared.on.count("l2_sets") || shared.on.count("partitions")) l2_part = new L2Part, replace_crossbar();
  if (shared.on.count("banks")) bank_part = new BankPart;
  auto unused = shared.idle;
  if (!l2_part) unused.insert("fabric");
  if (!l2_part && !routing_part) unused.insert("card");
  shared.params.reject_unread(unused);

  std::string names;
  for (const auto &name : shared.on) names += " " + name;
  std::printf("GemAtlas plug-in: parts on:%s\n", names.empty() ? " none" : names.c_str());
}

void check_hooks() {
  require_called(launched, "gpgpu_sim::launch");
  require_called(decoded || !(core_part || constant_part), "shader_core_ctx::decode");
  if (core_part) core_part->check_hooks(), intake->check_hooks();
  if (bank_part) bank_part->check_hooks();
  if (l1_part) l1_part->check_hooks();
  if (routing_part) routing_part->check_hooks();
  if (constant_part) constant_part->check_hooks();
  if (l2_part) l2_part->check_hooks();
}

// A build that bypasses every hook would otherwise run to its end as if the plug-in were there.
__attribute__((destructor)) void check_at_exit() {
  if (!started && !std::strcmp(program_invocation_short_name, "accel-sim.out"))
    fail("the simulator ended without calling any hook. If it ran a kernel, that was without the plug-in.");
  if (launched && !checked) require_called(!session().gpu->gpu_tot_sim_cycle, "gpgpu_sim::print_stats");
}

}  // namespace
}  // namespace gematlas

void gpgpu_sim::launch(kernel_info_t *kernel) {
  static auto *stock =
      gematlas::stock<void(gpgpu_sim *, kernel_info_t *)>("_ZN9gpgpu_sim6launchEP13kernel_info_t");
  gematlas::start(this);
  gematlas::launched = true;
  if (gematlas::core_part) gematlas::core_part->launch(*kernel);
  if (gematlas::constant_part) gematlas::constant_part->launch();
  stock(this, kernel);
}

void gpgpu_sim::perf_memcpy_to_gpu(size_t start, size_t bytes) {
  static auto *stock =
      gematlas::stock<void(gpgpu_sim *, size_t, size_t)>("_ZN9gpgpu_sim18perf_memcpy_to_gpuEmm");
  gematlas::start(this);
  gematlas::l2_part ? gematlas::l2_part->preload(start, bytes) : stock(this, start, bytes);
}

void gpgpu_sim::print_stats(unsigned long long stream) {
  static auto *stock = gematlas::stock<void(gpgpu_sim *, unsigned long long)>("_ZN9gpgpu_sim11print_statsEy");
  // Before the statistics, so that a void run leaves no cycle count behind.
  if (gpu_sim_insn) gematlas::check_hooks();
  gematlas::checked = true;
  stock(this, stream);
  gematlas::session().report();
}

void shader_core_ctx::decode() {
  static auto *stock = gematlas::stock<void(shader_core_ctx *)>("_ZN15shader_core_ctx6decodeEv");
  const bool fetched = m_inst_fetch_buffer.m_valid;
  stock(this);
  if (!fetched) return;
  gematlas::decoded = true;
  const shd_warp_t &warp = *m_warp[m_inst_fetch_buffer.m_warp_id];
  if (gematlas::core_part) gematlas::core_part->decoded(m_sid, warp);
  for (const auto &entry : warp.m_ibuffer)
    if (gematlas::constant_part && entry.m_valid && entry.m_inst)
      gematlas::ConstantPart::promote(const_cast<warp_inst_t &>(*entry.m_inst));
}
