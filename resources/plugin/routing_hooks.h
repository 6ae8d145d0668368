// The part `slice_hash`: which slice, and so which DRAM channel, an address goes to.
#pragma once

#include "hashes.h"
#include "session.h"

namespace gematlas {

struct RoutingPart {
  const Pages pages{session().params};
  const SliceHash hash{session().params};
  bool called = false;

  void check_hooks() const { require_called(called, "linear_to_raw_address_translation::addrdec_tlx"); }
};

inline RoutingPart *routing_part = nullptr;

}  // namespace gematlas

void linear_to_raw_address_translation::addrdec_tlx(new_addr_type address, addrdec_t *place) const {
  static auto *stock =
      gematlas::stock<void(const linear_to_raw_address_translation *, new_addr_type, addrdec_t *)>(
          "_ZNK33linear_to_raw_address_translation11addrdec_tlxEyP9addrdec_t");
  stock(this, address, place);
  if (auto *part = gematlas::routing_part) {
    part->called = true;
    place->sub_partition = part->hash.slice(part->pages.physical(address));
    place->chip = place->sub_partition / m_n_sub_partition_in_channel;
  }
}
