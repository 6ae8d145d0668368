// The parts `l2_sets` and `partitions`: our fabric in place of the crossbar and L2. The simulator's DRAM
// stays.
#pragma once

#include <deque>
#include <optional>

#include "fabric.h"
#include "gpgpu-sim/icnt_wrapper.h"
#include "gpgpu-sim/mem_latency_stat.h"
#include "l1_hooks.h"

namespace gematlas {

class L2Part {
 public:
  L2Part()
      : gpu_(*session().gpu),
        config_(*gpu_.m_memory_config),
        pages_(session().params),
        in_flight_limit_(session().params.count("fabric.in_flight")),
        fabric_(session().params, shape(), session().on.count("partitions"), timeline_,
                {[this](auto... transfer) { queue_for_dram(transfer...); },
                 [this](auto... seen) { count(seen...); }}),
        ports_(gpu_.m_shader_config->n_simt_clusters),
        to_dram_(config_.m_n_mem_sub_partition) {
    if (session().on.count("l2_sets")) index_.emplace(session().params);
    // The option makes up for what the stock model lacks. Here that wait is the fabric's.
    const_cast<memory_config &>(config_).dram_latency = 0;
  }

  bool has_room(unsigned port) const { return ports_[port].in_flight < in_flight_limit_; }
  bool busy() const {
    return std::any_of(ports_.begin(), ports_.end(), [](auto &port) { return port.in_flight; });
  }

  void push(unsigned port, mem_fetch *whole) {
    catch_up();
    // In the simulator only accesses through L1 wait in its pipeline. On the card, all do.
    const double delay = bypasses_l1(whole) ? gpu_.m_shader_config->m_L1D_config.l1_latency : 0;
    const unsigned slice = whole->get_sub_partition_id();
    for (mem_fetch *part : gpu_.m_memory_sub_partition[slice]->breakdown_request_to_sector_requests(whole)) {
      const Address sector = part->get_addr() / kLine * kLine +
                             kSector * __builtin_ctzl(part->get_access_sector_mask().to_ulong());
      ++ports_[port].in_flight;
      L2Request request = located(op_of(part), part->get_sid(), sector, slice, instruction_of(part));
      request.ticket = part, request.partial = request.op == Op::kStore && stored_bytes(*part) < kSector;
      request.posted = is_reduction(part);
      fabric_.send(request, delay, [=] { answer(port, part); });
    }
  }

  mem_fetch *pop(unsigned port) {
    catch_up();
    if (port >= ports_.size() || ports_[port].replies.empty()) return nullptr;
    mem_fetch *reply = ports_[port].replies.front();
    ports_[port].replies.pop_front(), --ports_[port].in_flight;
    return reply;
  }

  void preload(Address start, std::size_t bytes) {
    if (!config_.m_perf_sim_memcpy) return;
    for (Address sector = start / kSector * kSector; sector < start + bytes; sector += kSector) {
      addrdec_t place;
      config_.m_address_mapping.addrdec_tlx(sector, &place);
      fabric_.cache.preload(located(Op::kLoad, 0, sector, place.sub_partition, 0));
    }
  }

  void check_hooks() const {
    require_called(idled_stock, "memory_sub_partition::cache_cycle");
    require_called(polled_, "icnt_pop");
  }

  bool idled_stock = false;

 private:
  struct Port {
    unsigned in_flight = 0;
    std::deque<mem_fetch *> replies;
  };
  struct Transfer {
    unsigned sm;
    Address sector;
    bool write;
    double since;
    Action done;
  };

  // In PTX mode the mask has only the first element of each vector.
  static unsigned stored_bytes(mem_fetch &store) {
    const warp_inst_t &instruction = store.get_inst();
    return store.get_access_byte_mask().count() * (instruction.is_vectorout ? instruction.incount : 1);
  }

  L2Shape shape() const {
    const cache_config &cache = config_.m_L2_config;
    require(!cache.disabled() && cache.m_cache_type == SECTOR, "l2_sets or partitions",
            "a sectored -gpgpu_cache:dl2");
    require(!gpu_.m_config.gpgpu_flush_l2_cache, "l2_sets or partitions", "-gpgpu_flush_l2_cache 0");
    const Policy stock = Policy::recency(cache.m_assoc, cache.m_replacement_policy == LRU);
    const Params &params = session().params;
    L2Shape shape =
        session().on.count("l2_sets") ? L2Shape::measured(params) : L2Shape(params, cache.m_nset, stock);
    if (session().on.count("partitions")) shape.split(params);
    return shape;
  }

  L2Request located(Op op, unsigned sm, Address sector, unsigned slice, unsigned instruction) const {
    const unsigned set =
        index_ ? index_->set(pages_.physical(sector)) : config_.m_L2_config.set_index(sector);
    return {op, sm, sector, slice, set, instruction};
  }

  // Advances the fabric once a cycle, when an SM first polls the crossbar.
  void catch_up() {
    if (polled_ && session().now() <= timeline_.now()) return;
    polled_ = true;
    timeline_.advance_to(session().now());
    for (unsigned slice = 0; slice < to_dram_.size(); ++slice) exchange_with_dram(slice);
  }

  void queue_for_dram(unsigned slice, unsigned sm, Address sector, bool write, Action done) {
    to_dram_[slice].push_back({sm, sector, write, session().now(), std::move(done)});
  }

  void exchange_with_dram(unsigned slice) {
    memory_sub_partition &unit = *gpu_.m_memory_sub_partition[slice];
    while (mem_fetch *reply = unit.m_dram_L2_queue->pop()) {
      reading_.extract(reply).mapped()();
      delete reply;
    }
    for (auto &queue = to_dram_[slice]; !queue.empty() && !unit.m_L2_dram_queue->full(); queue.pop_front()) {
      const Transfer &next = queue.front();
      mem_fetch *request = unit.m_mf_allocator->alloc(
          next.sector, next.write ? L2_WRBK_ACC : GLOBAL_ACC_R, {}, {}, sector_mask(next.sector), kSector,
          next.write, next.since, -1, next.sm, -1, nullptr, gpu_.last_streamID);
      unit.m_L2_dram_queue->push(request);
      next.write ? next.done() : void(reading_.emplace(request, next.done));
    }
  }

  void answer(unsigned port, mem_fetch *request) {
    if (request->get_access_type() == L1_WRBK_ACC) {
      --ports_[port].in_flight;
      delete request;
      return;
    }
    if (request->isatomic()) request->do_atomic();
    request->set_reply();
    request->set_return_timestamp(session().now());
    request->set_status(IN_ICNT_TO_SHADER, session().now());
    ports_[port].replies.push_back(request);
  }

  // The simulator's own statistics get one access for each request, at its home slice.
  void count(const L2Request &request, L2Outcome::Served served) {
    static const char *const places[][2] = {{"store_near", "store_far"},
                                            {"l2_merged", "l2_merged"},
                                            {"l2_near", "l2_far"},
                                            {nullptr, "l2_copy"},
                                            {"dram_near", "dram_far"}};
    session().record(places[served][fabric_.cache.shape.is_far(request.sm, request.slice)], request.sm,
                     request.address);
    const auto *origin = static_cast<const mem_fetch *>(request.ticket);
    const auto status = served == L2Outcome::kDram ? MISS : HIT;
    cache_stats &stats = gpu_.m_memory_sub_partition[request.slice]->m_L2cache->m_stats;
    stats.inc_stats(origin->get_access_type(), status, origin->get_streamID());
    stats.inc_stats_pw(origin->get_access_type(), status, origin->get_streamID());
  }

  gpgpu_sim &gpu_;
  const memory_config &config_;
  Pages pages_;
  std::optional<SetIndex> index_;
  unsigned in_flight_limit_;
  Timeline timeline_;
  Fabric fabric_;
  std::vector<Port> ports_;
  std::vector<std::deque<Transfer>> to_dram_;
  std::unordered_map<mem_fetch *, Action> reading_;
  bool polled_ = false;
};

inline L2Part *l2_part = nullptr;

// The crossbar is a set of function pointers. They are looked up by name: a reference to the simulator's data
// would keep its child processes, such as ptxas, from loading the plug-in.
template <class Pointer>
void replace(const char *name, Pointer with) {
  void *found = dlsym(RTLD_DEFAULT, name);
  if (!found) fail(std::string("this simulator has no ") + name + ". The plug-in needs GPGPU-Sim 4.2.");
  *static_cast<Pointer *>(found) = with;
}

inline void replace_crossbar() {
  replace<icnt_has_buffer_p>("icnt_has_buffer",
                             [](unsigned port, unsigned) { return l2_part->has_room(port); });
  replace<icnt_push_p>("icnt_push", [](unsigned port, unsigned, void *request, unsigned) {
    l2_part->push(port, static_cast<mem_fetch *>(request));
  });
  replace<icnt_pop_p>("icnt_pop", [](unsigned port) -> void * { return l2_part->pop(port); });
  replace<icnt_busy_p>("icnt_busy", [] { return l2_part->busy(); });
  replace<icnt_transfer_p>("icnt_transfer", [] {});
  replace<icnt_display_stats_p>("icnt_display_stats", [] {});
  replace<icnt_display_overall_stats_p>("icnt_display_overall_stats", [] {});
}

}  // namespace gematlas

void memory_sub_partition::cache_cycle(unsigned cycle) {
  static auto *stock =
      gematlas::stock<void(memory_sub_partition *, unsigned)>("_ZN20memory_sub_partition11cache_cycleEj");
  gematlas::l2_part ? void(gematlas::l2_part->idled_stock = true) : stock(this, cycle);
}
