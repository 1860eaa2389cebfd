#include "replay/pool_layout.h"

#include <algorithm>

#include "common/size.h"

namespace cuwhy {

PoolLayout describePool(const std::vector<format::BlockBegin>& segments, const HeldBlocks& held,
                        const Definitions& definitions, Symbols& symbols) {
  constexpr size_t kMostPins = 3;
  PoolLayout layout;
  // Where a group's tensors lie is not known. Groups have the highest names.
  if (!held.tensors.empty() && held.tensors.rbegin()->second.block.space == format::Space::Group)
    return layout;
  std::map<format::Origin, Pin> pins;
  std::pair<uint64_t, const format::BlockBegin*> mostIdle{};
  for (const format::BlockBegin& segment : segments) {
    uint64_t end = segment.name;
    uint64_t used = 0;
    const format::BlockBegin* largest = nullptr;
    Segment& drawn = layout.segments.emplace_back(Segment{segment.bytes});
    for (auto inside = held.tensors.lower_bound(segment.name);
         inside != held.tensors.end() && inside->first - segment.name < segment.bytes; ++inside) {
      const format::BlockBegin& tensor = inside->second.block;
      layout.largestGap = std::max(layout.largestGap, minusOrZero(tensor.name, end));
      if (drawn.runs.empty() || minusOrZero(tensor.name, end) > segment.bytes / 100)
        drawn.runs.emplace_back(tensor.name - segment.name, 0);
      drawn.runs.back().second = tensor.name - segment.name + tensor.bytes;
      end = tensor.name + tensor.bytes;
      used += tensor.bytes;
      if (largest == nullptr || tensor.bytes > largest->bytes) largest = &tensor;
    }
    layout.largestGap = std::max(layout.largestGap, minusOrZero(segment.name + segment.bytes, end));
    drawn.used = used;
    if (segment.bytes > used + mostIdle.first) mostIdle = {segment.bytes - used, &segment};
    if (largest == nullptr || used > segment.bytes / 10 * 9) continue;
    Pin& pin = pins[largest->origin];
    pin.idleBytes += segment.bytes - used;
    pin.tensorBytes += used;
    pin.smallestSegment = std::min(pin.smallestSegment, segment.bytes);
    pin.shape = definitions.shape(largest->shape);
    ++pin.segments;
  }

  if (mostIdle.second != nullptr)
    layout.originOfMostIdle = symbols.stackOf(definitions, mostIdle.second->origin);
  std::ranges::stable_sort(layout.segments, std::greater{},
                           [](const Segment& each) { return minusOrZero(each.bytes, each.used); });
  std::vector<std::pair<format::Origin, Pin>> sorted(pins.begin(), pins.end());
  std::ranges::stable_sort(sorted, std::greater{},
                           [](const auto& entry) { return entry.second.idleBytes; });
  sorted.resize(std::min(sorted.size(), kMostPins));
  for (auto& [origin, pin] : sorted) {
    pin.stack = symbols.stackOf(definitions, origin);
    layout.pins.push_back(std::move(pin));
  }
  return layout;
}

}  // namespace cuwhy
