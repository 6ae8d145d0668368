// The plug-in's caches and hashes without the simulator. Each input line is a step, and gets one line of
// output.
#include <iostream>

#include "banks.h"
#include "constant_caches.h"
#include "fabric.h"

using namespace gematlas;

int main(int, char **arguments) {
  const Params params(arguments[1]);
  const Pages pages(params);
  const SliceHash hash(params);
  const SetIndex index(params);
  const L1Shape l1_shape(params);
  L2Shape l2_shape = L2Shape::measured(params);
  l2_shape.split(params);
  ConstantCaches constants(params, false), cold_constants(params, true);
  std::optional<Banks> banks;
  if (params.has_group("banks")) banks.emplace(params, 1);
  std::vector<L1Cache> l1(params.count("card.sms"), L1Cache(l1_shape));
  Timeline timeline;
  int served = 0;
  Fabric fabric(params, l2_shape, true, timeline,
                {[](unsigned, unsigned, Address, bool, Action done) { done(); },
                 [&](const L2Request &, L2Outcome::Served where) { served = where; }});
  params.words("parts"), params.count("fabric.in_flight");
  params.reject_unread({"constants", "core"});

  unsigned room = l1_shape.room(0), sm, instruction = 0;
  std::string step;
  double end = 0;
  for (Address address; std::cin >> step >> sm >> address;) {
    const double start = timeline.now();
    if (step == "shared") {
      std::cout << (room = l1_shape.room(address)) << " 0 0 0\n";
    } else if (step == "bank") {
      // The second word is the time at which the request comes.
      std::cout << "0 " << banks->open(0, address, sm) - sm << " 0 0\n";
    } else if (step == "operand" || step == "indexed" || step == "cold") {
      auto &caches = step == "cold" ? cold_constants : constants;
      const auto answer = caches.read(sm, 0, step != "operand", address, start);
      std::cout << answer.depth << ' ' << answer.ready - start << " 0 0\n";
      timeline.advance_to(answer.ready);
    } else {
      // Marks after the operation: + is another sector of the last instruction, p is a partial store, and
      // with & the next step starts at once. The cycles are then those until the last of them has ended.
      const auto marked = [&](char mark) { return step.find(mark) != std::string::npos; };
      instruction += !marked('+');
      const Op op = Op(step[0] - '0');
      const Address physical = pages.physical(address);
      const L2Request request{op,          sm,         address, hash.slice(physical), index.set(physical),
                              instruction, marked('p')};
      const bool hit = l1[sm].serves(op, address);
      l1[sm].access(op, address, instruction, room);
      end = start;
      served = L2Outcome::kL1;
      if (!hit) fabric.send(request, 0, [&] { end = timeline.now(); });
      if (!marked('&')) timeline.advance_to(start + 1e6);
      std::cout << served << ' ' << end - start << ' ' << request.slice << ' ' << request.set << '\n';
    }
  }
}
