// A framework was refused one of the few large buffers that its settings size.
#include <cmath>

#include "causes/advice.h"
#include "causes/rule.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// The rest is for the buffers that come after it.
constexpr double kShareOfRoom = 0.6;

Answer findRefusedBuffer(const Shortage& shortage, bool isCache) {
  const auto [framework, sign] = purposeOfBlock(shortage.failure.stack);
  if (sign == nullptr || (sign->category == Category::KvCache) != isCache || shortage.isCap ||
      !shortage.failure.requested || shortage.isAbsurd())
    return No{"the GPU did not refuse such a buffer"};
  const Size request{shortage.requested};
  Finding finding = shortage.finding(
      Confidence::Likely,
      isCache ? tr("{framework}'s KV cache, {size}, does not fit", framework->name, request)
      : sign->category == Category::Parameter
          ? tr("the weights that {framework} puts on the GPU, {size}, do not fit", framework->name,
               request)
          : tr("{framework}'s compute buffer, {size}, does not fit", framework->name, request),
      {shortage.describe()});
  const double fraction = kShareOfRoom *
                          static_cast<double>(minusOrZero(shortage.safeLimit(), shortage.held())) /
                          static_cast<double>(std::max<uint64_t>(shortage.requested, 1));
  addFix(finding, fixFor(framework, Remedy::ShrinkBlock, shortage.facts,
                         {.fraction = std::floor(std::min(fraction, kShareOfRoom) * 100) / 100,
                          .category = sign->category}));
  if (finding.fixes.empty()) addFix(finding, fixFor(framework, Remedy::UseLess, shortage.facts));
  return finding;
}

}  // namespace

// They grow with the function's inputs.
Answer rules::refusedScratch(const Shortage& shortage) {
  constexpr double kShareOfIdle = 0.8;
  if (!isScratchRefused(shortage) || shortage.isAbsurd())
    return No{"no compiled function was refused its temporaries"};
  if (std::holds_alternative<Finding>(inputGrew(shortage)))
    return No{"the function has fitted with a smaller input"};
  const Failure& failure = shortage.failure;
  const uint64_t whole = shortage.requested + shortage.beside;
  if (shortage.memory.cached >= whole) return No{"the pool had that much idle"};
  const uint64_t temporaries = std::min(*failure.poolFigure("temporaries"), whole);
  const uint64_t results = whole - temporaries;
  const uint64_t room = minusOrZero(
      std::min(failure.poolFigure("limit").value_or(UINT64_MAX), shortage.largestArena()),
      shortage.memory.tensors.value_or(0));
  Finding finding = shortage.finding(
      Confidence::Likely,
      shortage.requested == temporaries
          ? tr("the {temporaries}, {size}, do not fit", failure.label, Size{temporaries})
          : tr("{function} needs {size} more, which does not fit", failure.label, Size{whole}),
      {tr("The compiled function takes {temporaries} for its temporaries and {results} for its "
          "results, and the pool had room for {room}.",
          Size{temporaries}, Size{results}, Size{room})});
  // Its results may be parameters, which no batch shrinks. If they alone do not fit, they must.
  const auto share = [](uint64_t part, uint64_t all) {
    return kShareOfIdle * static_cast<double>(part) / static_cast<double>(all);
  };
  const double fraction =
      room > results + temporaries / 20 ? share(room - results, temporaries) : share(room, whole);
  addFix(finding, fixFor(&poolOwner(shortage.facts), Remedy::ShrinkBlock, shortage.facts,
                         {.fraction = std::floor(std::min(fraction, kShareOfIdle) * 100) / 100}));
  return finding;
}

Answer rules::refusedKvCache(const Shortage& shortage) { return findRefusedBuffer(shortage, true); }

Answer rules::refusedBuffer(const Shortage& shortage) { return findRefusedBuffer(shortage, false); }

}  // namespace cuwhy
