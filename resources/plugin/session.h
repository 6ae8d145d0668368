// What all hooks share: the parameters, which parts are on, the counters, and the way back to the simulator.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <memory>

#include "gpgpu-sim/gpu-sim.h"
#include "gpgpu-sim/l2cache.h"
#include "params.h"

namespace gematlas {

template <class Function>
Function *stock(const char *symbol) {
  void *found = dlsym(RTLD_NEXT, symbol);
  if (!found) fail(std::string("this simulator has no ") + symbol + ". The plug-in needs GPGPU-Sim 4.2.");
  return reinterpret_cast<Function *>(found);
}

class Session {
 public:
  Session() : params(params_path()) {
    const char *chosen = std::getenv("GEMATLAS_PARTS");
    auto names = params.words("parts");
    if (chosen) {
      std::string text = chosen;
      std::replace(text.begin(), text.end(), ',', ' ');
      names = words_of(text);
    }
    if (names.empty()) fail("no part is named. To switch all off, name none.");
    for (const auto &name : names) {
      if (name == "none") continue;
      if (!idle.count(name) && !on.count(name))
        fail("there is no part " + name +
             ". There are core, banks, l1, slice_hash, l2_sets, partitions and constants.");
      if (!params.has_group(name)) fail("the parameters lack the part " + name + ". NOTES.md says why.");
      idle.erase(name), on.insert(name);
    }
    if (const char *path = std::getenv("GEMATLAS_LOG"))
      if (!(log_ = std::fopen(path, "w"))) fail(std::string("cannot write GEMATLAS_LOG, ") + path + ".");
  }

  double now() const { return gpu->gpu_sim_cycle + gpu->gpu_tot_sim_cycle; }

  shader_core_ctx &core(unsigned sm) const {
    const shader_core_config &config = *gpu->m_shader_config;
    return *gpu->m_cluster[config.sid_to_cluster(sm)]->m_core[config.sid_to_cid(sm)];
  }

  // An access has been served at this place.
  void record(const char *place, unsigned sm, Address address) {
    ++counts_[place];
    if (log_) std::fprintf(log_, "%.0f %u 0x%llx %s\n", now(), sm, (unsigned long long)address, place);
  }

  void report() {
    for (const auto &[place, count] : counts_) std::printf("gematlas_%s = %llu\n", place.c_str(), count);
    counts_.clear();
    if (log_) std::fflush(log_);
  }

  const Params params;
  std::set<std::string> on,
      idle = {"core", "banks", "l1", "slice_hash", "l2_sets", "partitions", "constants"};
  gpgpu_sim *gpu = nullptr;

 private:
  static std::string params_path() {
    if (const char *path = std::getenv("GEMATLAS_PARAMS")) return path;
    Dl_info self;
    dladdr(reinterpret_cast<void *>(&params_path), &self);
    const std::string library = self.dli_fname;
    return library.substr(0, library.rfind('/') + 1) + "gematlas.params";
  }

  std::map<std::string, unsigned long long> counts_;
  std::FILE *log_ = nullptr;
};

// Made on first use, because the simulator's child processes load the plug-in too. It is never destroyed,
// because PTX mode's simulation thread outlives main().
inline Session &session() {
  static Session &only = *new Session;
  return only;
}

inline void require(bool holds, const std::string &part, const std::string &need) {
  if (!holds) fail("the part " + part + " needs " + need + ". Use the gpgpusim.config of the same export.");
}

// Link-time optimisation or -Bsymbolic makes the simulator call its own function in place of a hook.
inline void require_called(bool called, const std::string &hook) {
  if (!called)
    fail("the simulator bypassed the hook " + hook +
         ", so its results are void. Build it as shipped: a shared libcudart.so, without LTO or -Bsymbolic.");
}

inline unsigned instruction_of(mem_fetch *request) {
  return request->get_inst().empty() ? 0 : request->get_inst().get_uid();
}

}  // namespace gematlas
