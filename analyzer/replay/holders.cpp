#include "replay/holders.h"

#include <algorithm>
#include <sstream>

#include "dump/ownership.h"
#include "frameworks/frameworks.h"
#include "replay/categories.h"
#include "replay/keepers.h"

namespace cuwhy {
namespace {

using Parts = std::vector<std::string>;

Parts splitPath(const std::string& path) {
  Parts parts;
  std::istringstream text(path);
  for (std::string part; std::getline(text, part, '.');) parts.push_back(part);
  return parts;
}

std::string joinPath(const Parts& parts) {
  std::string path;
  for (const std::string& part : parts) path += (path.empty() ? "" : ".") + part;
  return path;
}

bool isNumber(const std::string& part) {
  return !part.empty() && part.find_first_not_of("0123456789") == std::string::npos;
}

// "transformer.h.7.mlp.act" is in the layer "transformer.h.7".
std::string layerOf(const std::string& path) {
  Parts parts = splitPath(path);
  const auto number = std::ranges::find_if(parts, isNumber);
  if (number != parts.end()) parts.erase(number + 1, parts.end());
  return joinPath(parts);
}

// Not where the strides have gaps or repeats. Some settings round a block by a part of its size.
bool explainsSize(const TensorShape& shape, const format::BlockBegin& block) {
  const uint64_t each = block.bytes / countOf(block);
  // An arena splits a gap only if it is twice as large as the request.
  const uint64_t least = block.origin.pool() == 0 ? each / 4 * 3 : each / 2;
  return shape.fills(each) || (shape.bytes() <= each && shape.bytes() > least);
}

// Stacks that differ only inside libraries are one holder, but a library's model has lines too.
// The frames belong to Symbols.
using Grouping = std::vector<const Frame*>;

Grouping groupingOf(const Stack& stack) {
  Grouping kept;
  const Frame* line = modelFrame(stack);
  if (line != nullptr) kept.push_back(line);
  const bool keepsAll = line == nullptr && std::ranges::none_of(stack, &Frame::isUsers);
  for (const Frame& frame : stack) {
    if (keepsAll || frame.isUsers) kept.push_back(&frame);
  }
  kept.shrink_to_fit();
  return kept;
}

struct GroupingOrder {
  bool operator()(const Grouping& a, const Grouping& b) const {
    return std::ranges::lexicographical_compare(
        a, b, [](const Frame* x, const Frame* y) { return x != y && *x < *y; });
  }
};

class Sorter {
 public:
  Sorter(HeldBlocks& held, const Definitions& definitions, CodeRoles& roles, Symbols& symbols)
      : held_(held), definitions_(definitions), roles_(roles), symbols_(symbols) {}

  void addTo(Facts& facts) {
    for (const auto& [address, tensor] : held_.tensors) {
      if (isParameter(tensor)) categories_.addParameter(tensor.block);
      hasNames_ = hasNames_ || tensor.kind == format::NameKind::Parameter;
    }
    for (auto& [address, tensor] : held_.tensors) {
      tensor.category = categoryOf(tensor);
      addTensor(tensor);
    }
    for (const auto& [name, direct] : held_.direct) addDirect(direct);

    stackGroups_.clear();
    places_.clear();
    facts.holders.reserve(groups_.size());
    while (!groups_.empty()) addGroup(groups_.extract(groups_.begin()).mapped(), facts.holders);
    std::ranges::stable_sort(facts.holders, std::greater{}, &Holder::bytes);
    for (const auto& [layer, bytes] : layers_) facts.activationsByLayer.push_back({layer, bytes});
    std::ranges::stable_sort(facts.activationsByLayer, std::greater{}, &Layer::bytes);
  }

 private:
  struct Place {
    size_t group = 0;
    bool isWorkspace = false;
    const BlockSign* purpose = nullptr;
  };

  // Tensors that are alike and have one name.
  struct Part {
    Holder holder;
    format::Origin origin;
    const PythonFrame* line = nullptr;
    KeeperSums keepers;
  };
  using Group = std::map<std::string, Part>;

  bool isParameter(const HeldTensor& tensor) {
    return tensor.kind ? tensor.kind == format::NameKind::Parameter
                       : roles_.of(tensor.block.origin.pythonStack).makesParameters;
  }

  Category categoryOf(const HeldTensor& tensor) {
    if (tensor.kind == format::NameKind::Parameter) return Category::Parameter;
    if (tensor.kind == format::NameKind::Gradient) return Category::Gradient;
    if (tensor.kind == format::NameKind::Optimizer) return Category::Optimizer;
    if (tensor.kind) return namesKvCache(tensor.name) ? Category::KvCache : Category::Other;

    const format::BlockBegin& block = tensor.block;
    const TensorMaker* maker = categories_.makerOf(block.origin);
    if (maker != nullptr && *maker->name != 0) return maker->category;
    if (tensor.keeper != nullptr && tensor.keeper->kind == Keeper::Kind::Tensor &&
        namesKvCache(tensor.keeper->path) && categories_.mayBeKvCache(block.origin))
      return Category::KvCache;
    const Category category = categories_.of(block);
    // Only a parameter's gradient outlives its pass; the rest scale with the batch.
    const bool hasOutlivedPass =
        block.origin.node != 0 && block.header.time < held_.backwardStart.value_or(UINT64_MAX);
    if (category == Category::Activation && hasOutlivedPass &&
        roles_.phaseOf(block.origin) == Phase::Backward) {
      return Category::Gradient;
    }
    // The interpreter would have named a living parameter.
    if (category == Category::Parameter && hasNames_ && held_.areNamesComplete &&
        !tensor.hasEnded && ownerOfTensor(definitions_, block.origin).hasModules)
      return Category::Other;
    return category;
  }

  void addDirect(const HeldTensor& direct) {
    const format::BlockBegin& block = direct.block;
    const BlockSign* sign = placeOf(block.origin).purpose;
    Holder holder{.bytes = block.bytes,
                  .count = countOf(block),
                  .category = sign != nullptr ? sign->category : Category::Other,
                  .name = sign != nullptr ? sign->name : direct.name,
                  .shape = direct.shape ? direct.shape : definitions_.shape(block.shape),
                  .firstTime = block.header.time};
    if (const Framework* caller = callerOfDriver(definitions_, block.origin);
        holder.name.empty() && caller != nullptr && !hasRecordedPool(definitions_, *caller))
      holder.name = std::string(caller->name) + "'s pool";
    add(std::move(holder), direct);
  }

  void addTensor(const HeldTensor& tensor) {
    const format::BlockBegin& block = tensor.block;
    Holder holder{.bytes = block.bytes,
                  .count = countOf(block),
                  .category = tensor.category,
                  .name = tensor.kind ? tensor.name : categories_.labelOf(block).name,
                  .owner = tensor.owner,
                  .shape = tensor.shape ? tensor.shape : definitions_.shape(block.shape),
                  .isTensor = true,
                  .firstTime = block.header.time};
    if (holder.shape && !explainsSize(*holder.shape, block)) holder.shape.reset();
    const PythonFrame* module = roles_.moduleOf(block.origin);
    if (const TensorMaker* maker = categories_.makerOf(block.origin);
        maker != nullptr && *maker->name != 0 &&
        (!tensor.kind || maker->name == std::string_view(kDdpBuckets))) {
      holder.name = maker->name;
    } else if (block.shape == 0 && !definitions_.shapes.empty() && module != nullptr &&
               module->moduleClass.starts_with("Conv") && module->moduleClass.ends_with('d')) {
      holder.name = "cuDNN workspace";
    } else if (module != nullptr && holder.category == Category::KvCache && !tensor.kind) {
      holder.name = held_.pathOf(module);
    } else if (module != nullptr && holder.category == Category::Activation) {
      holder.name = held_.pathOf(module);
      layers_[holder.name.empty() ? "(" + module->moduleClass + ")" : layerOf(holder.name)] +=
          block.bytes;
    } else if (!holder.shape && holder.name.empty() && placeOf(block.origin).isWorkspace) {
      holder.name = "cuBLAS workspace";
    }
    add(std::move(holder), tensor);
  }

  const Place& placeOf(const format::Origin& origin) {
    const auto [found, isNew] = places_.try_emplace(origin);
    if (isNew) {
      const Stack stack = symbols_.stackOf(definitions_, origin);
      found->second.isWorkspace = std::ranges::any_of(stack, [](const Frame& frame) {
        return !frame.object.empty() && (frame.function.find("Workspace") != std::string::npos ||
                                         frame.function.find("BlasHandle") != std::string::npos);
      });
      found->second.purpose = purposeOfBlock(stack).second;
      found->second.group =
          stackGroups_.try_emplace(groupingOf(stack), stackGroups_.size() + 1).first->second;
    }
    return found->second;
  }

  // No stack's group has such a number.
  size_t groupOfLine(const PythonFrame& line) {
    return ~lineGroups_.try_emplace({line.file, line.line}, lineGroups_.size()).first->second;
  }

  void add(Holder one, const HeldTensor& tensor) {
    const format::Origin& origin = tensor.block.origin;
    const bool isException = tensor.keeper != nullptr && tensor.keeper->isException();
    const size_t place = tensor.kind || !tensor.name.empty() ? 0
                         : tensor.line                       ? groupOfLine(*tensor.line)
                                                             : placeOf(origin).group;
    Group& group = groups_[{nameOf(one.category), patternOf(one.name), one.owner, one.shape,
                            one.isTensor, place, isException}];
    Part& part = group[one.name];
    if (tensor.keeper != nullptr)
      part.keepers.add(KeptBytes{*tensor.keeper, one.bytes, one.firstTime});
    if (part.holder.count == 0) {
      part.holder = std::move(one);
      part.origin = origin;
      part.line = tensor.line ? &*tensor.line : nullptr;
    } else {
      merge(part.holder, one);
    }
  }

  static void merge(Holder& holder, const Holder& other) {
    holder.bytes += other.bytes;
    holder.count += other.count;
    holder.firstTime = std::min(holder.firstTime, other.firstTime);
    if (holder.name != other.name) holder.name = commonPattern(holder.name, other.name);
  }

  // Where one module's tensors pile up among a few of its siblings', they keep its name.
  void addGroup(Group& group, std::vector<Holder>& holders) {
    constexpr uint64_t kPileFactor = 4;
    const auto countIn = [](const Group::value_type& entry) { return entry.second.holder.count; };
    Group pile;
    pile.insert(group.extract(std::ranges::max_element(group, {}, countIn)));
    if (!group.empty() && countIn(*pile.begin()) / kPileFactor >
                              countIn(*std::ranges::max_element(group, {}, countIn))) {
      holders.push_back(holderOf(pile));
    } else {
      group.merge(pile);
    }
    holders.push_back(holderOf(group));
  }

  Holder holderOf(const Group& group) {
    const Part& first = group.begin()->second;
    Holder holder = first.holder;
    holder.stack = first.line != nullptr ? Stack{symbols_.frameOf(*first.line)}
                                         : symbols_.stackOf(definitions_, first.origin);
    KeeperSums keepers;
    for (const auto& [name, part] : group) {
      if (&part != &first) merge(holder, part.holder);
      keepers.add(part.keepers.all());
    }
    holder.keptBytes = keepers.all();
    // Several exceptions may share a group, but nothing else is in it.
    const bool isException =
        !holder.keptBytes.empty() && holder.keptBytes.front().keeper.isException();
    holder.keeper = keepers.ofMost(isException ? 0 : holder.bytes);
    return holder;
  }

  HeldBlocks& held_;
  const Definitions& definitions_;
  CodeRoles& roles_;
  Symbols& symbols_;
  bool hasNames_ = false;
  Categories categories_{definitions_, roles_};
  std::map<format::Origin, Place> places_;
  std::map<Grouping, size_t, GroupingOrder> stackGroups_;
  std::map<std::tuple<std::string_view, std::string, std::string, std::optional<TensorShape>, bool,
                      size_t, bool>,
           Group>
      groups_;
  std::map<std::pair<std::string, int>, size_t> lineGroups_;
  std::map<std::string, uint64_t> layers_;
};

}  // namespace

std::string HeldBlocks::pathOf(const PythonFrame* module) const {
  const auto found = modulePaths.find({module->module, module->moduleClass});
  return found != modulePaths.end() ? found->second : "";
}

std::string patternOf(const std::string& path) {
  Parts parts = splitPath(path);
  std::ranges::replace_if(parts, isNumber, std::string("*"));
  return joinPath(parts);
}

std::string commonPattern(const std::string& a, const std::string& b) {
  Parts parts = splitPath(a);
  const Parts others = splitPath(b);
  const bool areAsLong = parts.size() == others.size();
  parts.resize(std::min(parts.size(), others.size()));
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i] == others[i]) continue;
    if (areAsLong || patternOf(parts[i]) == patternOf(others[i])) {
      parts[i] = "*";
    } else {
      parts.resize(i);
    }
  }
  return joinPath(parts);
}

// An exception's graph was built before the newest tensor in its frames. Any other graph is
// believed to keep only tensors that have piled up, since the running pass has its own.
void assignUnreadGraphs(HeldBlocks& held, CodeRoles& roles) {
  constexpr size_t kPile = 4;
  if (held.keepersOfUnreadGraphs.empty()) return;
  std::map<const Keeper*, uint64_t> newest;
  std::map<std::pair<uint32_t, uint32_t>, size_t> counts;
  for (const auto& [address, tensor] : held.tensors) {
    newest[tensor.keeper] = std::max(newest[tensor.keeper], tensor.block.header.time);
    ++counts[{tensor.block.origin.pythonStack, tensor.block.shape}];
  }
  for (auto& [address, tensor] : held.tensors) {
    const format::BlockBegin& block = tensor.block;
    if (tensor.keeper != nullptr || tensor.kind || tensor.hasEnded || block.shape == 0 ||
        block.origin.isWithoutGrad() ||
        (roles.phaseOf(block.origin) != Phase::Forward && !block.origin.buildsGraph()))
      continue;
    for (const Keeper* keeper : held.keepersOfUnreadGraphs) {
      if (keeper->isException() ? block.header.time < newest[keeper]
                                : counts[{block.origin.pythonStack, block.shape}] >= kPile)
        tensor.keeper = keeper;
    }
  }
}

void addHolders(HeldBlocks& held, const Definitions& definitions, CodeRoles& roles,
                Symbols& symbols, Facts& facts) {
  Sorter(held, definitions, roles, symbols).addTo(facts);
}

}  // namespace cuwhy
