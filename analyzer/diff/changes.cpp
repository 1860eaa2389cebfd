#include "diff/changes.h"

#include <cctype>

#include "dump/frame_text.h"
#include "dump/ownership.h"
#include "replay/holders.h"

namespace cuwhy {
namespace {

// The holders of one run that count as one thing.
struct Thing {
  std::string name;
  std::string category;
  uint64_t bytes = 0;
  uint64_t count = 0;
  uint64_t firstTime = UINT64_MAX;
  const Holder* largest = nullptr;
  const Model* model = nullptr;     // whose parameters they are
  std::string categoryAndFunction;  // a looser key, for a line that was rewritten
};

uint64_t refusedBytes(const Facts& facts) {
  const bool isRefusal = facts.failure && facts.failure->isRefusal();
  return isRefusal ? std::min(facts.failure->requested.value_or(0), uint64_t{1} << 60) : 0;
}

// With several models, a name begins with its model's.
const Model* modelOf(const Holder& holder, const Facts& facts) {
  if (holder.name.empty() || facts.models.empty()) return nullptr;
  const auto found =
      std::ranges::find(facts.models, holder.name.substr(0, holder.name.find('.')), &Model::name);
  return facts.models.size() == 1      ? &facts.models.front()
         : found != facts.models.end() ? &*found
                                       : nullptr;
}

// A line is known by its function and its words. Its numbers are what people edit.
std::string keyOfLine(const Frame* frame) {
  if (frame == nullptr) return "";
  std::string words = frame->source;
  std::erase_if(words, [](unsigned char c) { return std::isalpha(c) == 0; });
  return shortFunction(frame->function) + ":" +
         (frame->source.empty() && frame->isPython ? std::to_string(frame->line) : words);
}

// "ema" of `ema = copy.deepcopy(model)`.
std::string variableIn(const Frame* frame) {
  const std::string source = frame != nullptr ? frame->source : "";
  const size_t end =
      source.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.");
  return end != std::string::npos && source.compare(end, 3, " = ") == 0 ? source.substr(0, end)
                                                                        : "";
}

std::map<std::string, Thing> thingsOf(const Facts& facts, bool usesModels) {
  std::map<std::string, Thing> things;
  for (const Holder& holder : facts.holders) {
    const std::string category = nameOf(holder.category);
    const Model* model = usesModels ? modelOf(holder, facts) : nullptr;
    const Frame* line = leadingFrame(holder.stack);
    Thing own{holder.name.empty() ? variableIn(line) : patternOf(holder.name), category};
    std::string key = keyOfLine(line);
    if (holder.category == Category::Parameter && model != nullptr) {
      own.name = model->name;
      own.model = model;
      key = "model " + model->name;
    } else if (holder.category == Category::Parameter) {
      own.name = variableIn(line);
    } else if (holder.category != Category::Activation && holder.category != Category::Other) {
      own.name = holder.owner;
      key = "";
    } else if (const Frame* inner = modelFrame(holder.stack); inner != line) {
      key += " " + keyOfLine(inner);
    }
    own.categoryAndFunction =
        category + " " + (line != nullptr ? shortFunction(line->function) : "");
    Thing& thing = things.try_emplace(category + " " + key, own).first->second;
    if (thing.name != own.name && !own.name.empty())
      thing.name = thing.name.empty() ? own.name : commonPattern(thing.name, own.name);
    thing.bytes += holder.bytes;
    thing.count += holder.count;
    thing.firstTime = std::min(thing.firstTime, holder.firstTime);
    if (thing.largest == nullptr) thing.largest = &holder;
  }
  const Memory& memory = *facts.memory;
  things["cached"] = {"idle in the pool", "cached", memory.cached.value_or(0)};
  things["siblings"] = {"the job's other processes", "siblings",
                        memory.siblingProcesses.value_or(0)};
  things["refused"] = {"the refused request", "refused", refusedBytes(facts)};
  return things;
}

HolderChange changeBetween(const Thing* before, const Thing* after) {
  const Thing& shown = after != nullptr ? *after : *before;
  const auto shapeOf = [](const Thing* thing) {
    return thing != nullptr && thing->largest != nullptr ? thing->largest->shape : std::nullopt;
  };
  HolderChange change{.name = shown.name,
                      .category = shown.category,
                      .stack = shown.largest != nullptr ? shown.largest->stack : Stack(),
                      .isOfSecond = after != nullptr,
                      .before = before != nullptr ? before->bytes : 0,
                      .after = after != nullptr ? after->bytes : 0,
                      .shapeBefore = shapeOf(before),
                      .shapeAfter = shapeOf(after)};
  change.bytes = static_cast<int64_t>(change.after - change.before);
  return change;
}

bool isCopy(const Model* model, const Facts& facts) {
  return model != nullptr && std::ranges::any_of(facts.models, [&](const Model& other) {
           return &other != model && other.parameterBytes == model->parameterBytes;
         });
}

// Oldest first, so that an original is matched before its copy.
std::vector<const Thing*> unmatched(const std::map<std::string, Thing>& own,
                                    const std::map<std::string, Thing>& other) {
  std::vector<const Thing*> left;
  for (const auto& [key, thing] : own) {
    if (!other.contains(key)) left.push_back(&thing);
  }
  std::ranges::sort(left, {}, &Thing::firstTime);
  return left;
}

// A model's name changes when a second one joins it, and a line's words when it is rewritten.
// Each test is looser than the one before.
constexpr std::array<bool (*)(const Thing&, const Thing&), 4> kLooserMatches{
    [](const Thing& a, const Thing& b) {
      return a.model != nullptr && b.model != nullptr && a.model->className == b.model->className;
    },
    [](const Thing& a, const Thing& b) {
      return a.categoryAndFunction == b.categoryAndFunction && !a.name.empty() && a.name == b.name;
    },
    [](const Thing& a, const Thing& b) {
      return a.category == b.category && a.bytes == b.bytes && a.largest->shape == b.largest->shape;
    },
    [](const Thing& a, const Thing& b) { return a.model != nullptr && b.model != nullptr; }};

}  // namespace

uint64_t bytesCompared(const Facts& facts) {
  return facts.memory->jobBytes() + refusedBytes(facts);
}

std::vector<HolderChange> findChanges(const Facts& first, const Facts& second) {
  const bool usesModels = !first.models.empty() && !second.models.empty();
  const auto before = thingsOf(first, usesModels);
  const auto after = thingsOf(second, usesModels);
  std::vector<HolderChange> changes;
  for (const auto& [key, thing] : after) {
    if (const auto old = before.find(key); old != before.end()) {
      changes.push_back(changeBetween(&old->second, &thing));
      if (key == "refused" && thing.bytes != 0) changes.back().stack = second.failure->stack;
    }
  }
  auto gone = unmatched(before, after);
  auto added = unmatched(after, before);
  constexpr size_t kMostPairs = 10'000'000;
  for (const auto isAlike : kLooserMatches) {
    if (gone.size() * added.size() > kMostPairs) break;
    for (const Thing*& old : gone) {
      const auto match =
          std::ranges::find_if(added, [&](const Thing* each) { return isAlike(*old, *each); });
      if (match == added.end()) continue;
      changes.push_back(changeBetween(std::exchange(old, nullptr), *match));
      added.erase(match);
    }
    std::erase(gone, nullptr);
  }
  changes.reserve(changes.size() + gone.size() + added.size());
  for (const Thing* thing : gone)
    changes.emplace_back(changeBetween(thing, nullptr)).isCopyOfModel = isCopy(thing->model, first);
  for (const Thing* thing : added)
    changes.emplace_back(changeBetween(nullptr, thing)).isCopyOfModel =
        isCopy(thing->model, second);
  std::erase_if(changes, [](const HolderChange& change) { return change.bytes == 0; });
  std::ranges::stable_sort(changes, std::greater{},
                           [](const HolderChange& change) { return std::abs(change.bytes); });
  return changes;
}

}  // namespace cuwhy
