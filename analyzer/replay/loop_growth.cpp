// The line that now asks for more than it did before, as the loop tracker has seen it.
#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include "common/size.h"
#include "replay/loop_tracker.h"

namespace cuwhy {

// A tensor that begins with the batch's size is taken for a weight only if it is known to be one.
std::set<int64_t> LoopTracker::widthsOfWeights(int64_t batch) const {
  std::set<int64_t> widths;
  process_.blocks.forEach([&](const LiveBlock& live) {
    const auto shape = definitions_.shape(live.block.shape);
    if (!shape || shape->sizes.empty()) return;
    const std::vector<int64_t>& sizes = shape->sizes;
    if (sizes.front() == batch && !process_.roles.of(live.block.origin.pythonStack).makesParameters)
      return;
    widths.insert(sizes.back());
    if (sizes.size() == 2) widths.insert(sizes.front());
  });
  return widths;
}

// Beyond what the refused function took before that input grew. 0 if the input cannot explain it.
double LoopTracker::growthOfTemporaries(const Line& input) const {
  const double factor =
      static_cast<double>(input.latest.bytes) / static_cast<double>(input.greatest.bytes);
  const auto refused = static_cast<double>(refusedTemporaries_);
  // A new shape is compiled anew, and tried on arrays of its size.
  if (refusedFunction_ == format::kAutotuning) return refused - refused / factor;
  // A function may be traced anew for each shape, and numbered.
  const auto nameIn = [](const std::string& label) {
    return label.substr(0, label.find_last_not_of("0123456789") + 1);
  };
  uint64_t earlier = 0;
  for (const auto& [shape, highs] : temporaries_) {
    const auto later = highs.lower_bound(input.site->time);
    if (later != highs.begin() && nameIn(definitions_.labelOf(shape)) == nameIn(refusedFunction_))
      earlier = std::max(earlier, std::prev(later)->second);
  }
  // Attention grows with the square of its input.
  const bool isExplained = refused <= 2 * factor * factor * static_cast<double>(earlier);
  return isExplained ? static_cast<double>(minusOrZero(refusedTemporaries_, earlier)) : 0;
}

// With their transposes. Without a library of layers, weights are only known to be old.
std::set<std::vector<int64_t>> LoopTracker::sizesOfWeights(uint64_t madeBefore) const {
  std::set<std::vector<int64_t>> parameters, others;
  process_.blocks.forEach([&](const LiveBlock& live) {
    if (live.block.header.time >= madeBefore) return;
    const auto shape = definitions_.shape(live.block.shape);
    if (!shape) return;
    auto& sizes =
        process_.roles.of(live.block.origin.pythonStack).makesParameters ? parameters : others;
    sizes.insert(shape->sizes);
    if (shape->sizes.size() == 2) sizes.insert({shape->sizes[1], shape->sizes[0]});
  });
  return parameters.empty() ? others : parameters;
}

// What to compare a grown tensor with. Beside its activations, a line may make a workspace, or a
// weight's gradient or copy, whose size says nothing of the input that fitted.
LoopTracker::Request LoopTracker::earlierRequest(const Line& line,
                                                 const std::optional<TensorShape>& now) const {
  if (!now) return line.greatest;
  const auto weights = sizesOfWeights(line.site->firstTime);
  // How many dimensions it shares with the grown tensor; none if it cannot be an earlier one.
  const auto likenessOf = [&](const Request& request) -> std::optional<int> {
    const auto shape = definitions_.shape(request.shape);
    if (!shape || shape->sizes.size() != now->sizes.size() || weights.contains(shape->sizes))
      return std::nullopt;
    return std::inner_product(now->sizes.begin(), now->sizes.end(), shape->sizes.begin(), 0,
                              std::plus(), std::equal_to());
  };
  if (likenessOf(line.greatest)) return line.greatest;
  std::vector<Request> requests = line.greatestRound.requests;
  // In a backward pass, a bias's gradient looks like a batch of one.
  const auto bias = std::ranges::find_if(requests, [&](const Request& request) {
    const auto shape = definitions_.shape(request.shape);
    return shape && shape->sizes.size() == 2 && shape->sizes[0] == 1 &&
           weights.contains({shape->sizes[1]});
  });
  if (line.site->runsOnceAStep && bias != requests.end()) requests.erase(bias);
  const auto closest = std::ranges::max_element(requests, {}, [&](const Request& request) {
    return std::pair(likenessOf(request), request.bytes);
  });
  // If it made nothing else, its batch was as large as a weight is wide.
  return closest != requests.end() && likenessOf(*closest) ? *closest : line.greatest;
}

std::optional<GrownInput> LoopTracker::grownInput(Symbols& symbols) const {
  const auto shapeOf = [&](const Line& line) {
    const bool isRefused = line.site == refused_ && line.latest.bytes == refusedBytes_;
    return isRefused ? refusedShape_ : definitions_.shape(line.latest.shape);
  };
  // Where a model's calls cannot be seen, one line may apply each of its layers in turn. Then the
  // batch stays as it was, and the last dimension goes from the width of one weight to that of
  // another.
  std::map<int64_t, std::set<int64_t>> widthsByBatch;
  const auto isAnotherLayer = [&](const auto& before, const auto& now) {
    if (now.size() < 2 || before.front() != now.front() || before.back() == now.back())
      return false;
    const auto [widths, isNew] = widthsByBatch.try_emplace(now.front());
    if (isNew) widths->second = widthsOfWeights(now.front());
    return widths->second.contains(before.back()) && widths->second.contains(now.back());
  };
  const Line* shown = nullptr;
  double excessBytes = 0;
  for (const auto& [hash, line] : lines_) {
    const Site* site = line.site;
    if (site == nullptr || line.greatest.bytes == 0 || line.latest.bytes <= line.greatest.bytes ||
        line.latest.bytes < line.least + line.least / 10 || site->pass + 1 < passes_) {
      continue;
    }
    const uint64_t bytes = site->liveBytes + (site == refused_ ? refusedBytes_ : 0);
    if (bytes == 0) continue;
    // One line may make a scalar and then a mask. An input that grows keeps its dimensions' number.
    const auto before = definitions_.shape(line.greatest.shape);
    const auto now = shapeOf(line);
    if (!now && !definitions_.labelOf(line.latest.shape).empty()) continue;  // it is no tensor
    // A pool may give one shape a larger block.
    if (before && now && (before->sizes.size() != now->sizes.size() || before == now)) continue;
    if (before && now && site->caller == nullptr && isAnotherLayer(before->sizes, now->sizes))
      continue;
    excessBytes += static_cast<double>(bytes) * (1 - static_cast<double>(line.greatest.bytes) /
                                                         static_cast<double>(line.latest.bytes));
    if (shown == nullptr || site == refused_ ||
        (shown->site != refused_ && line.latest.bytes > shown->latest.bytes)) {
      shown = &line;
    }
  }
  if (shown == nullptr) return std::nullopt;
  excessBytes += growthOfTemporaries(*shown);
  const Request earlier = earlierRequest(*shown, shapeOf(*shown));
  return GrownInput{symbols.stackOf(definitions_, shown->site->origin),
                    definitions_.shape(earlier.shape),
                    shapeOf(*shown),
                    earlier.bytes,
                    shown->latest.bytes,
                    static_cast<uint64_t>(std::min(excessBytes, 0x1p62))};
}

}  // namespace cuwhy
