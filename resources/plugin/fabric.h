// Times a request from its SM through L2 and back. DRAM is left to the simulator.
//
// A request goes to a slice of its own partition: the line's home, or the one that keeps its copy. There the
// cache decides at once what happens to the line. A request for a sector that is still being filled waits
// for that fill.
#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <utility>

#include "l2_cache.h"
#include "timeline.h"

namespace gematlas {

class Fabric {
 public:
  struct Callbacks {
    // A read is done when its data is back, and a write when DRAM has taken it.
    std::function<void(unsigned slice, unsigned sm, Address sector, bool write, Action done)> dram;
    // A read that joins another never reaches L2, and counts as served before it.
    std::function<void(const L2Request &, L2Outcome::Served)> observe;
  };

  Fabric(const Params &params, const L2Shape &shape, bool partitioned, Timeline &timeline,
         Callbacks callbacks)
      : cache(shape),
        timeline_(timeline),
        callbacks_(std::move(callbacks)),
        sm_gpc_(params.numbers("fabric.sm_gpc", shape.sm_side.size(), shape.sm_side.size())),
        hit_cycles_(sm_gpc_.size(), std::vector<double>(shape.slices, params.real("fabric.hit_cycles"))),
        miss_cycles_(2, params.real("fabric.miss_cycles")),
        merged_reads_(params.count("fabric.merged_reads")),
        lone_read_(params.real("fabric.lone_read")),
        lone_write_(params.real("fabric.lone_write")),
        partial_write_(params.real("fabric.partial_write")),
        fill_write_(params.real("fabric.fill_write")),
        reduction_(params.has("fabric.reduction") ? params.real("fabric.reduction") : 1),
        recent_(sm_gpc_.size() * kRecent),
        reads_(params.real("fabric.read_rate")),
        writes_(params.real("fabric.write_rate")),
        gpcs_(sm_gpc_.size(), Link(params.real("fabric.gpc_rate"))),
        slices_(shape.slices, Link(params.real("fabric.slice_rate"))),
        write_backs_(params.real("fabric.write_back_rate")) {
    if (!partitioned) return;
    for (std::size_t sm = 0; sm < hit_cycles_.size(); ++sm)
      hit_cycles_[sm] = params.reals("partitions.hit_cycles." + std::to_string(sm), shape.slices);
    miss_cycles_ = params.reals("partitions.miss_cycles", 2);
    crossing_ = params.real("partitions.crossing_cycles") / 2;
    invalidation_ = params.real("partitions.invalidation_cycles");
    into_side_.assign(2, Link(params.real("partitions.link_rate")));
  }

  // `delay` comes on top of the way to the slice.
  void send(const L2Request &request, double delay, Action answer) {
    const double one_way = hit_cycles_[request.sm][request.slice] / 2;
    const double weight = cost_in_sectors(request);
    timeline_.after(delay + one_way, [=, answer = std::move(answer)] {
      Action back = [=] { timeline_.after(one_way, answer); };
      if (request.op == Op::kStore || request.posted)
        return visit(request, [=] { writes_.carry(timeline_, weight, back); });
      if (request.op != Op::kAtomic && joins_read(request, back)) return;
      visit(request, [=] {
        reads_.carry(timeline_, weight, [=] { gpcs_[sm_gpc_[request.sm]].carry(timeline_, 1, back); });
      });
    });
  }

  L2Cache cache;

 private:
  // L1's banks interleave the sectors of fewer lines than this, so this many recent lines are tracked.
  static constexpr unsigned kRecent = 251;
  enum Place { kAtHome, kInCopy };
  struct Share {
    unsigned instruction;
    Address line;
    double sectors = 0, paid = 0;
  };

  bool is_far(const L2Request &request) const { return cache.shape.is_far(request.sm, request.slice); }

  // The rates are those of whole lines. An instruction's part of a line costs at least what a lone sector
  // does.
  double cost_in_sectors(const L2Request &request) {
    const double lone = request.op == Op::kStore || request.posted ? lone_write_ : lone_read_;
    const Address line = request.address / kLine;
    Share &share = recent_[request.sm * kRecent + line % kRecent];
    if (share.instruction != request.instruction || share.line != line) share = {request.instruction, line};
    share.sectors += request.posted ? reduction_ : request.partial ? partial_write_ : 1;
    const double due = std::max(share.sectors, lone);
    return due - std::exchange(share.paid, due);
  }

  // Merges concurrent reads of one sector within a GPC. For the first reader, `back` then answers them all.
  bool joins_read(const L2Request &request, Action &back) {
    if (merged_reads_ == 1) return false;
    const Address key = request.address / kSector * sm_gpc_.size() + sm_gpc_[request.sm];
    auto &readers = reading_[key];
    if (readers && readers->size() < merged_reads_) {
      readers->push_back(std::move(back));
      callbacks_.observe(request, L2Outcome::kL1);
      return true;
    }
    readers = std::make_shared<std::vector<Action>>(1, std::move(back));
    back = [this, key, readers] {
      if (const auto open = reading_.find(key); open != reading_.end() && open->second == readers)
        reading_.erase(open);
      for (const Action &reader : *readers) reader();
    };
    return false;
  }

  void visit(const L2Request &request, Action reply) {
    const unsigned first = is_far(request) ? cache.shape.copy_slice[request.slice] : request.slice;
    slices_[first].carry(timeline_, 1, [=, reply = std::move(reply)] { look_up(request, reply); });
  }

  void look_up(const L2Request &request, Action reply) {
    const L2Outcome outcome = cache.access(request);
    callbacks_.observe(request, outcome.served);
    const bool far = is_far(request), is_store = request.op == Op::kStore;
    const Address line = request.address / kLine * kLine;
    const unsigned own = sector_mask(request.address), needed = is_store ? 0 : own;
    fetch(request, outcome.fetched);
    // A store waits until DRAM takes what it displaces, or stores would outrun DRAM for ever.
    if (is_store && !outcome.write_backs.empty()) reply = joined(2, reply);
    write_back(outcome, is_store ? reply : [] {});

    if (!far) {
      const double wait = outcome.dropped_copy ? invalidation_ : 0;
      when_present(kAtHome, line, needed, [=] { timeline_.after(wait, reply); });
    } else if (is_store || request.op == Op::kAtomic) {
      const auto home = cache.shape.slice_side[request.slice];
      into_side_[home].carry(timeline_, 1, [=] { visit_home(request, 1, needed, needed, reply); });
    } else {
      if (outcome.served != L2Outcome::kCopy) {
        const unsigned moved = outcome.copied | own;
        expect(kInCopy, line, moved);
        visit_home(request, size(moved), moved | outcome.fetched, moved,
                   [=] { arrive(kInCopy, line, moved); });
      }
      when_present(kInCopy, line, own, reply);
    }
  }

  // Crosses to the home slice, occupies it for `work`, waits for `awaited`, and returns with `carried`.
  void visit_home(const L2Request &request, unsigned work, unsigned awaited, unsigned carried, Action then) {
    // A store is acknowledged without the way there and back, but it takes its turn on both.
    const double crossing = request.op == Op::kStore ? 0 : crossing_;
    const Action home_again = [=] { timeline_.after(crossing, then); };
    const Action leave = [=] {
      if (!carried) return home_again();
      into_side_[cache.shape.sm_side[request.sm]].carry(timeline_, size(carried), home_again);
    };
    timeline_.after(crossing, [=] {
      slices_[request.slice].carry(
          timeline_, work, [=] { when_present(kAtHome, request.address / kLine * kLine, awaited, leave); });
    });
  }

  void fetch(const L2Request &request, unsigned sectors) {
    if (!sectors) return;
    const Address line = request.address / kLine * kLine;
    expect(kAtHome, line, sectors);
    timeline_.after(is_far(request) ? crossing_ + miss_cycles_[1] : miss_cycles_[0], [=] {
      for (Address sector : addresses(line, sectors))
        callbacks_.dram(request.slice, request.sm, sector, false, [=] {
          // Filling a sector takes from the bandwidth of stores, so a copy's two halves hardly overlap.
          writes_.carry(timeline_, fill_write_, [=] { arrive(kAtHome, line, sector_mask(sector)); });
        });
    });
  }

  void write_back(const L2Outcome &outcome, Action done) {
    unsigned count = 0;
    for (const auto &victim : outcome.write_backs) count += size(victim.sectors);
    if (count) done = joined(count, done);
    for (const auto &victim : outcome.write_backs)
      write_backs_.carry(timeline_, size(victim.sectors), [=] {
        for (Address sector : addresses(victim.line, victim.sectors))
          callbacks_.dram(victim.slice, -1, sector, true, done);
      });
  }

  void expect(Place place, Address line, unsigned sectors) {
    for (Address sector : addresses(line, sectors)) waiting_[place][sector];
  }

  void arrive(Place place, Address line, unsigned sectors) {
    std::vector<Action> woken;
    for (Address sector : addresses(line, sectors))
      if (auto entry = waiting_[place].extract(sector))
        woken.insert(woken.end(), entry.mapped().begin(), entry.mapped().end());
    for (const Action &action : woken) action();
  }

  void when_present(Place place, Address line, unsigned sectors, Action then) {
    for (Address sector : addresses(line, sectors)) {
      const auto entry = waiting_[place].find(sector);
      if (entry != waiting_[place].end())
        return entry->second.push_back(
            [=] { when_present(place, line, sectors & ~sector_mask(sector), then); });
    }
    then();
  }

  // Returns an action that runs `then` on the last of `count` calls.
  static Action joined(unsigned count, Action then) {
    return [left = std::make_shared<unsigned>(count), then] {
      if (!--*left) then();
    };
  }

  static unsigned size(unsigned sectors) { return __builtin_popcount(sectors); }

  static std::vector<Address> addresses(Address line, unsigned sectors) {
    std::vector<Address> found;
    for (; sectors; sectors &= sectors - 1) found.push_back(line + __builtin_ctz(sectors) * kSector);
    return found;
  }

  Timeline &timeline_;
  Callbacks callbacks_;
  Numbers sm_gpc_;
  std::vector<std::vector<double>> hit_cycles_;
  // The cycles that a near and a far miss spend before they reach DRAM.
  std::vector<double> miss_cycles_;
  double crossing_ = 0, invalidation_ = 0;
  std::size_t merged_reads_;
  double lone_read_, lone_write_, partial_write_, fill_write_, reduction_;
  std::vector<Share> recent_;
  std::unordered_map<Address, std::shared_ptr<std::vector<Action>>> reading_;
  Link reads_, writes_;
  std::vector<Link> gpcs_, slices_, into_side_;
  Link write_backs_;
  std::unordered_map<Address, std::vector<Action>> waiting_[2];
};

}  // namespace gematlas
