// The part `l1`: our tags in place of the simulator's. Its pipeline, MSHRs and miss queue stay.
#pragma once

#include <unordered_set>

#include "atomics.h"
#include "cuda-sim/cuda-sim.h"
#include "l1_cache.h"
#include "session.h"

namespace gematlas {

// Whether the load unit sends this request straight to L2.
inline bool bypasses_l1(mem_fetch *request) {
  const warp_inst_t &instruction = request->get_inst();
  const auto type = request->get_access_type();
  const bool global = type == GLOBAL_ACC_R || type == GLOBAL_ACC_W;
  if (instruction.empty() || !(global || type == LOCAL_ACC_R || type == LOCAL_ACC_W)) return false;
  const shader_core_config &config = *session().gpu->m_shader_config;
  return instruction.cache_op == CACHE_GLOBAL || config.m_L1D_config.disabled() ||
         (global && config.gmem_skip_L1D && instruction.cache_op != CACHE_L1);
}

inline Op op_of(mem_fetch *request) {
  if (request->get_is_write()) return is_reduction(request) ? Op::kAtomic : Op::kStore;
  return request->isatomic() ? Op::kAtomic : bypasses_l1(request) ? Op::kLoadPastL1 : Op::kLoad;
}

class L1Part {
 public:
  L1Part() : shape_(session().params) {
    const shader_core_config &config = *session().gpu->m_shader_config;
    const cache_config &cache = config.m_L1D_config;
    require(!cache.disabled() && cache.m_cache_type == SECTOR && cache.m_write_policy == WRITE_THROUGH &&
                cache.m_mshr_type == ASSOC && config.gpgpu_coalesce_arch >= 40,
            "l1", "a sectored, write-through -gpgpu_cache:dl1 with MSHRs of type A");
    for (unsigned sm = 0; sm < config.num_shader(); ++sm) sms_.push_back({L1Cache(shape_), {}});
  }

  cache_request_status access(l1_cache &unit, mem_fetch *request, unsigned time,
                              std::list<cache_event> &events) {
    Sm &sm = sms_[request->get_sid()];
    const Address sector = request->get_addr() / kSector * kSector;
    const auto type = request->get_access_type();
    const auto stream = request->get_streamID();
    const auto stall = [&](cache_reservation_fail_reason reason) {
      unit.m_stats.inc_fail_stats(type, reason, stream);
      unit.m_stats.inc_stats(type, RESERVATION_FAIL, stream);
      return RESERVATION_FAIL;
    };
    const bool is_store = request->get_is_write(), held = sm.cache.serves(Op::kLoad, sector);
    const bool merges = !is_store && unit.m_mshrs.probe(sector) && (!held || sm.awaited.count(sector));
    const bool sends = is_store || !(held || merges);
    if (sends && unit.miss_queue_full(0)) return stall(MISS_QUEUE_FULL);
    if (!is_store && (sends || merges)) {
      if (unit.m_mshrs.full(sector)) return stall(merges ? MSHR_MERGE_ENRTY_FAIL : MSHR_ENRTY_FAIL);
      unit.m_mshrs.add(sector, request);
    }
    if (sends) {
      if (!is_store) sm.awaited.insert(sector);
      unit.m_miss_queue.push_back(request);
      request->set_status(unit.m_miss_queue_status, time);
      events.emplace_back(is_store ? WRITE_REQUEST_SENT : READ_REQUEST_SENT);
    } else {
      session().record("l1_hit", request->get_sid(), sector);
    }
    sm.cache.access(is_store ? Op::kStore : Op::kLoad, sector, instruction_of(request), room_);
    const auto status = merges ? HIT_RESERVED : held ? HIT : MISS;
    unit.m_stats.inc_stats(type, status, stream);
    unit.m_stats.inc_stats_pw(type, status, stream);
    return status;
  }

  void fill(baseline_cache &unit, mem_fetch *reply) {
    const Address sector = reply->get_addr() / kSector * kSector;
    bool has_atomic;
    sms_[reply->get_sid()].awaited.erase(sector);
    unit.m_mshrs.mark_ready(sector, has_atomic);
  }

  // A request that bypasses L1 can still drop its line there.
  void leaves(mem_fetch *request) {
    if (!bypasses_l1(request)) return;
    const Op op = request->isatomic() ? Op::kAtomic : Op::kLoadPastL1;
    sms_[request->get_sid()].cache.access(op, request->get_addr(), instruction_of(request), 0);
  }

  void clear(unsigned sm) { sms_[sm].cache.clear(), cleared_ = true; }
  void share_with(std::uint64_t shared_bytes) { room_ = shape_.room(shared_bytes), sized_ = true; }

  void check_hooks() const {
    const gpgpu_sim &gpu = *session().gpu;
    for (unsigned cluster = 0; cluster < gpu.m_shader_config->n_simt_clusters; ++cluster)
      for (unsigned core = 0; core < gpu.m_shader_config->n_simt_cores_per_cluster; ++core)
        require_called(!gpu.m_cluster[cluster]->m_core[core]->m_ldst_unit->m_L1D->m_tag_array->m_access,
                       "l1_cache::access");
    require_called(sized_, "shader_core_config::max_cta");
    const bool flushes =
        gpu.m_config.gpgpu_flush_l1_cache && !const_cast<gpgpu_sim &>(gpu).cycle_insn_cta_max_hit();
    require_called(cleared_ || !flushes, "ldst_unit::invalidate");
    const bool injected = gpu.m_shader_stats->made_read_mfs || gpu.m_shader_stats->made_write_mfs;
    require_called(saw_requests || !injected, "simt_core_cluster::icnt_inject_request_packet");
  }

  bool saw_requests = false;

 private:
  struct Sm {
    L1Cache cache;
    // Sectors whose tags are set while their fill is outstanding.
    std::unordered_set<Address> awaited;
  };
  L1Shape shape_;
  std::vector<Sm> sms_;
  unsigned room_ = 0;
  bool sized_ = false, cleared_ = false;
};

inline L1Part *l1_part = nullptr;

}  // namespace gematlas

// l1_cache::access, by its symbol. Defined as a member, it would bring along the class's virtual table, which
// the simulator's child processes cannot load.
#define GEMATLAS_L1_ACCESS "_ZN8l1_cache6accessEyP9mem_fetchjRNSt7__cxx114listI11cache_eventSaIS4_EEE"
cache_request_status access_l1(l1_cache *, new_addr_type, mem_fetch *, unsigned,
                               std::list<cache_event> &) asm(GEMATLAS_L1_ACCESS);

cache_request_status access_l1(l1_cache *unit, new_addr_type address, mem_fetch *request, unsigned time,
                               std::list<cache_event> &events) {
  static auto *stock = gematlas::stock<decltype(access_l1)>(GEMATLAS_L1_ACCESS);
  if (gematlas::l1_part) return gematlas::l1_part->access(*unit, request, time, events);
  return stock(unit, address, request, time, events);
}

void baseline_cache::fill(mem_fetch *reply, unsigned time) {
  static auto *stock =
      gematlas::stock<void(baseline_cache *, mem_fetch *, unsigned)>("_ZN14baseline_cache4fillEP9mem_fetchj");
  if (gematlas::l1_part && m_miss_queue_status == IN_L1D_MISS_QUEUE)
    return gematlas::l1_part->fill(*this, reply);
  stock(this, reply, time);
}

void ldst_unit::invalidate() {
  static auto *stock = gematlas::stock<void(ldst_unit *)>("_ZN9ldst_unit10invalidateEv");
  gematlas::l1_part ? gematlas::l1_part->clear(m_sid) : stock(this);
}

void simt_core_cluster::icnt_inject_request_packet(mem_fetch *request) {
  static auto *stock = gematlas::stock<void(simt_core_cluster *, mem_fetch *)>(
      "_ZN17simt_core_cluster26icnt_inject_request_packetEP9mem_fetch");
  if (gematlas::l1_part) gematlas::l1_part->saw_requests = true, gematlas::l1_part->leaves(request);
  stock(this, request);
}

unsigned shader_core_config::max_cta(const kernel_info_t &kernel) const {
  static auto *stock = gematlas::stock<unsigned(const shader_core_config *, const kernel_info_t &)>(
      "_ZNK18shader_core_config7max_ctaERK13kernel_info_t");
  const unsigned blocks = stock(this, kernel);
  if (gematlas::l1_part) gematlas::l1_part->share_with(blocks * ptx_sim_kernel_info(kernel.entry())->smem);
  return blocks;
}
