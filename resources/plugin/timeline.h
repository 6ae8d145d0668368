// An event queue in SM cycles, and links of limited bandwidth.
#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <memory>

#include "params.h"

namespace gematlas {

// A function whose copies share what it captured. Actions capture one another several levels deep, and
// std::function would copy all of those levels each time.
class Action {
 public:
  template <class Function>
  Action(Function function)
      : function_(std::make_shared<Function>(std::move(function))),
        call_([](const void *held) { (*static_cast<const Function *>(held))(); }) {}

  void operator()() const { call_(function_.get()); }

  // An action has usually left the host's caches by the time it is due.
  void prefetch() const {
    for (int offset : {-16, 48, 96}) __builtin_prefetch(static_cast<const char *>(function_.get()) + offset);
  }

 private:
  std::shared_ptr<const void> function_;
  void (*call_)(const void *);
};

// Very many events can be waiting, so they are kept by cycle and sorted only when their cycle comes.
class Timeline {
 public:
  double now() const { return now_; }

  // Actions due at the same time keep their order.
  void after(double cycles, Action action) {
    Event event{now_ + cycles, scheduled_++, std::move(action)};
    if (event.time <= cycle_) return make_due(std::move(event));
    const std::size_t ahead = std::ceil(event.time) - cycle_ - 1;
    if (ahead >= later_.size()) later_.resize(ahead + 1);
    later_[ahead].push_back(std::move(event));
  }

  void advance_to(double time) {
    for (run_until(time); cycle_ < time && !later_.empty(); run_until(time)) {
      for (Event &event : later_.front()) make_due(std::move(event));
      later_.pop_front(), ++cycle_;
    }
    now_ = time, cycle_ = std::max(cycle_, std::ceil(time));
  }

 private:
  struct Event {
    double time;
    std::uint64_t number;
    Action action;

    bool operator>(const Event &other) const {
      return time != other.time ? time > other.time : number > other.number;
    }
  };

  void make_due(Event event) {
    event.action.prefetch();
    due_.push_back(std::move(event));
    std::push_heap(due_.begin(), due_.end(), std::greater<>());
  }

  void run_until(double time) {
    while (!due_.empty() && due_.front().time <= time) {
      std::pop_heap(due_.begin(), due_.end(), std::greater<>());
      const Event next = std::move(due_.back());
      due_.pop_back();
      now_ = next.time;
      next.action();
    }
  }

  double now_ = 0, cycle_ = 0;
  std::uint64_t scheduled_ = 0;
  // A heap of the events up to `cycle_`, and the events of each cycle after it.
  std::vector<Event> due_;
  std::deque<std::vector<Event>> later_;
};

// A link serves requests in order. An idle link adds no time: the measured latencies include it.
class Link {
 public:
  // A rate of 0 is no limit.
  explicit Link(double bytes_per_cycle) : cycles_(bytes_per_cycle ? kSector / bytes_per_cycle : 0) {}

  template <class Function>
  void carry(Timeline &timeline, double sectors, Function then) {
    const double wait = std::max(free_ - timeline.now(), 0.0);
    free_ = timeline.now() + wait + sectors * cycles_;
    wait ? timeline.after(wait, std::move(then)) : then();
  }

 private:
  double cycles_, free_ = 0;
};

}  // namespace gematlas
