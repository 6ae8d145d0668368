// Atomics whose result is unused.
#pragma once

#include "session.h"

namespace gematlas {

// Nothing waits for such an atomic: it takes effect at once, and travels as a store.
inline void post_atomic(shader_core_ctx &core, warp_inst_t &atomic) {
  atomic.do_atomic();
  core.decrement_atomic_count(atomic.warp_id(), atomic.active_count());
  atomic.m_isatomic = false, atomic.op = STORE_OP, atomic.memory_op = memory_store, atomic.out[0] = 0;
  for (mem_access_t &access : atomic.m_accessq) access.m_write = true, access.m_type = GLOBAL_ACC_W;
}

// L2 still reads the sector of a store that is marked so. No store has a barrier type of its own.
inline void mark_reduction(warp_inst_t &store) { store.bar_type = RED; }
inline bool is_reduction(mem_fetch *request) { return request->get_inst().bar_type == RED; }

}  // namespace gematlas
