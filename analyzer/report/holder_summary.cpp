#include "report/holder_summary.h"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>
#include <tuple>

#include "dump/frame_text.h"
#include "frameworks/tensor_makers.h"
#include "replay/holders.h"
#include "replay/keepers.h"

namespace cuwhy {
namespace {

bool isModelState(const Holder& holder) {
  return holder.category == Category::Parameter || holder.category == Category::Gradient ||
         holder.category == Category::Optimizer;
}

// Holders with the same key share a line. The last part is the number of one that stays alone.
using LineKey = std::tuple<Category, std::optional<TensorShape>, std::string, size_t>;

LineKey lineKeyOf(const Holder& holder, size_t number) {
  if (!holder.isTensor) return {holder.category, {}, {}, number};
  const std::string keeper = holder.keeper ? holder.keeper->pattern().path : "";
  if (holder.isHeldByException()) return {holder.category, {}, keeper, 0};
  if (isModelState(holder))
    return {holder.category, {}, holder.name == kDdpBuckets ? holder.name : "", 0};
  if (holder.category == Category::KvCache) return {holder.category, {}, {}, 0};
  if (holder.category == Category::Other) return {holder.category, {}, {}, number};
  const bool isInContainer =
      holder.keeper && holder.keeper->kind == Keeper::Kind::Tensor && holder.count > 2;
  return {holder.category, holder.shape, isInContainer ? keeper : "", 0};
}

bool haveOnePlace(const Holder& a, const Holder& b) {
  const Frame* first = leadingFrame(a.stack);
  const Frame* second = leadingFrame(b.stack);
  return first != nullptr && second != nullptr && *first == *second;
}

HolderLine lineOfHolders(std::vector<const Holder*> holders) {
  if (holders.empty()) return {};
  std::ranges::stable_sort(holders, std::greater{}, &Holder::bytes);
  const Holder& largest = *holders.front();
  HolderLine line{
      .largest = &largest, .holders = holders.size(), .name = largest.name, .owner = largest.owner};
  KeeperSums keepers;
  for (const Holder* holder : holders) {
    line.bytes += holder->bytes;
    line.count += holder->count;
    if (holder->name != line.name) line.name = commonPattern(line.name, holder->name);
    if (holder->owner != line.owner) line.owner.clear();
    line.hasOneShape = line.hasOneShape && holder->shape == largest.shape;
    line.hasOneType = line.hasOneType && holder->shape && largest.shape &&
                      holder->shape->dtype == largest.shape->dtype;
    line.hasOnePlace = line.hasOnePlace && (holder == &largest || haveOnePlace(*holder, largest));
    keepers.add(holder->keptBytes);
  }
  // The category says all that several parameters' names have in common.
  if (isModelState(largest) && line.name != largest.name) line.name.clear();
  line.keeper = keepers.ofMost(line.bytes);
  return line;
}

}  // namespace

HolderSummary summariseHolders(const std::vector<Holder>& holders, size_t mostLines) {
  constexpr uint64_t kPartsOfTheWhole = 20;  // a category with less than one is left to the rest
  using Group = std::pair<uint64_t, std::vector<const Holder*>>;
  std::map<LineKey, size_t> places;
  std::vector<Group> groups;
  uint64_t total = 0;
  for (size_t i = 0; i < holders.size(); ++i) {
    const auto [place, isNew] = places.try_emplace(lineKeyOf(holders[i], i + 1), groups.size());
    if (isNew) groups.emplace_back();
    groups[place->second].first += holders[i].bytes;
    groups[place->second].second.push_back(&holders[i]);
    total += holders[i].bytes;
  }
  std::ranges::stable_sort(groups, std::greater{}, &Group::first);

  HolderSummary summary;
  std::map<Category, std::vector<const Holder*>> left;
  std::vector<const Holder*> rest;
  for (const auto& [bytes, members] : groups) {
    if (summary.lines.size() < mostLines) {
      summary.lines.push_back(lineOfHolders(members));
      continue;
    }
    auto& list = members.front()->isTensor ? left[members.front()->category] : rest;
    list.insert(list.end(), members.begin(), members.end());
  }
  for (const auto& [category, members] : left) {
    if (HolderLine line = lineOfHolders(members); line.bytes >= total / kPartsOfTheWhole) {
      summary.remainder.push_back(std::move(line));
    } else {
      rest.insert(rest.end(), members.begin(), members.end());
    }
  }
  std::ranges::stable_sort(summary.remainder, std::greater{}, &HolderLine::bytes);
  summary.rest = lineOfHolders(rest);
  return summary;
}

std::string shortName(const std::string& name) {
  constexpr size_t kLongest = 40;
  constexpr std::array<std::string_view, 5> kWrappers{"base_model.", "model.", "module.",
                                                      "_orig_mod.", "_fsdp_wrapped_module."};
  std::string_view text = name;
  const auto isWrapper = [&](std::string_view start) { return text.starts_with(start); };
  while (std::ranges::any_of(kWrappers, isWrapper) ||
         (text.size() > kLongest && text.find('.') != std::string_view::npos))
    text.remove_prefix(text.find('.') + 1);
  return std::string(text);
}

std::string shortPath(const std::string& path) {
  constexpr size_t kLongest = 60;
  return path.size() > kLongest ? path.substr(0, path.find("._")) : path;
}

}  // namespace cuwhy
