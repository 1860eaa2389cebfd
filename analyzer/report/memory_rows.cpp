#include <algorithm>

#include "causes/phrases.h"
#include "common/size.h"
#include "dump/frame_text.h"
#include "dump/ownership.h"
#include "frameworks/frameworks.h"
#include "replay/holders.h"
#include "report/holder_summary.h"
#include "report/rows.h"

namespace cuwhy {
namespace {

Gauge gaugeOf(const Memory& memory) {
  const auto share = [&](Bytes bytes) {
    return static_cast<double>(bytes.value_or(0)) / static_cast<double>(*memory.total);
  };
  return {share(memory.jobBytes() + memory.context.value_or(0)), share(memory.otherProcesses),
          memory.free ? std::optional(share(memory.free)) : std::nullopt};
}

Text describeUnexplained(const Facts& facts) {
  const Memory& memory = *facts.memory;
  const bool knowsOthers = memory.otherProcesses.has_value();
  Text guess = knowsOthers ? tr("the CUDA context") : tr("the CUDA context, and any other process");
  if (!facts.coverage.run && !memory.tensors) {
    guess = knowsOthers ? tr("the job's") : tr("the job's, and any other process's");
  } else if (memory.context) {
    guess = knowsOthers ? tr("loaded kernels, the driver's own")
                        : tr("loaded kernels, the driver's own, and any other process");
  }
  return memory.free ? tr("unexplained: {holders}", guess) : tr("the rest: free, {holders}", guess);
}

// A program's own allocation wrapper leads every stack, so its caller is shown too.
Text placeOfHolder(const Holder& holder, const Facts& facts) {
  const Frame* lead = leadingFrame(holder.stack);
  if (lead == nullptr) return tr("(no stack)");
  // Where a library's own code makes a named tensor, that place says nothing.
  if (holder.isTensor && !holder.name.empty() && lead->file.empty()) return {};
  if (holder.isTensor || holder.shape) {
    const Frame* model = modelFrame(holder.stack);
    return lineOf(model != nullptr && holder.category == Category::Activation ? *model : *lead,
                  facts);
  }
  const auto end = holder.stack.end();
  const auto caller =
      std::ranges::find_if(positionOf(lead, holder.stack) + 1, end, &Frame::isUsers);
  const auto sharesLead = [&](const Holder& other) {
    const Frame* otherLead = other.isTensor ? nullptr : leadingFrame(other.stack);
    return otherLead != nullptr && *otherLead == *lead;
  };
  if (caller != end && std::ranges::count_if(facts.holders, sharesLead) > 1) {
    return tr("{caller}, through {function}", describeFrame(*caller, facts.directory),
              shortFunction(lead->function));
  }
  return verbatim(describeFrame(*lead, facts.directory));
}

// "12 x float32[64, 512]", where that is what the line's bytes are.
Text describeContents(const HolderLine& line) {
  const auto& shape = line.largest->shape;
  if (shape && line.hasOneShape) {
    Text tensors = line.count > 1 ? tr("{count} x {thing}", line.count, shape->text())
                                  : verbatim(shape->text());
    if (shape->fills(line.bytes, line.count)) return tensors;
    if (shape->bytes() && line.bytes / line.count > *shape->bytes())
      return tr("{tensors} in larger blocks", tensors);
    if (!line.largest->isTensor) return tr("{tensors}, sparse", tensors);
  }
  return shape && line.hasOneType && !shape->dtype.empty()
             ? trn(line.count, "{n} {type} tensor", "{n} {type} tensors", shape->dtype)
             : trn(line.count, "{n} tensor", "{n} tensors");
}

// A model keeps its parameters, and the running pass its activations. That goes without saying.
bool isKeeperWorthNaming(const HolderLine& line, const Facts& facts) {
  if (!line.keeper) return false;
  const Keeper& keeper = *line.keeper;
  if (keeper.isException()) return true;
  // Without modules, a variable is the only name that an array has.
  if (keeper.kind == Keeper::Kind::Tensor)
    return (line.count > 2 && line.largest->count > 2) || !line.largest->isTensor ||
           !poolOwner(facts).hasModules;
  if (keeper.kind == Keeper::Kind::Graph)
    return facts.leak && keeper == facts.holders.front().keeper;
  return keeper.path.find("[*]") != std::string::npos;
}

Row holderRow(const HolderLine& line, const Facts& facts) {
  const Holder& holder = *line.largest;
  const Text size = verbatim(formatSize(line.bytes));
  const Text place = line.hasOnePlace ? placeOfHolder(holder, facts) : Text();
  if (!holder.isTensor && !holder.shape) {
    return {{size, trn(line.count, "{n} block", "{n} blocks"),
             holder.name.empty() ? place : verbatim(holder.name)},
            holder.name.ends_with("pool") && !holder.name.starts_with("idle") ? place : Text()};
  }
  const bool isNamed = line.name.find_first_not_of("*.") != std::string::npos;
  const std::string name = isNamed ? shortName(line.name) : "";
  Row row{{size, wordFor(holder.category), describeContents(line),
           verbatim(name.empty() || line.owner.empty() ? name + line.owner
                                                       : name + " (" + line.owner + ")")}};
  // A name or a keeper says more than the line, which is then shown only if there is room.
  const bool namesKeeper = isKeeperWorthNaming(line, facts);
  if (namesKeeper) {
    Keeper keeper = *line.keeper;
    keeper.path = shortPath(keeper.path);
    row.cells.emplace_back(tr("kept by {keeper}", keeper.text()));
  }
  if (!isNamed && !namesKeeper && line.owner.empty()) {
    row.cells.emplace_back(place);
  } else if (holder.category == Category::Activation || holder.category == Category::Other) {
    row.ifRoom = place;
  }
  return row;
}

}  // namespace

Text wordFor(Category category) {
  constexpr std::array kWords{phrase("parameter"), phrase("optimizer"), phrase("gradient"),
                              phrase("other"),     phrase("KV cache"),  phrase("activation")};
  return kWords[static_cast<size_t>(category)].text();
}

Text describeTensors(const Facts& facts) {
  Texts parts;
  for (const auto& [category, bytes] : facts.tensorBytesByCategory()) {
    // A small part is not worth the room.
    if (facts.memory && bytes >= facts.memory->tensors.value_or(0) / 20)
      parts.push_back(tr("{category} {size}", wordFor(category), Size{bytes}));
  }
  return tr("tensors: {categories}", join(parts, Separator::Comma));
}

Text describeDirect(const Facts& facts) {
  if (!facts.memory->tensors) return tr("allocated by this process");
  const Framework& owner = poolOwner(facts);
  // What is idle in an arena is of no use to another caller, and so is not counted as cached.
  const bool hasArena = owner.pool == Framework::Pool::Arena && facts.failure &&
                        facts.failure->isRefusal() && !facts.failure->isTensorRefusal;
  return hasArena ? tr("idle in {framework}'s pool, or allocated outside it", owner.name)
                  : tr("allocated outside {framework}'s pool", owner.name);
}

void addSizeRow(Rows& rows, Bytes bytes, Text what) {
  if (bytes.value_or(0) != 0) rows.push_back({{verbatim(formatSize(*bytes)), std::move(what)}});
}

Rows memoryRows(const Facts& facts, const Text& when) {
  if (!facts.memory || (!facts.memory->total && facts.memory->jobBytes() == 0)) return {};
  const Memory& memory = *facts.memory;
  Rows rows;
  if (memory.total.value_or(0) != 0) {
    rows.push_back(
        {{verbatim(formatSize(*memory.total)), gaugeOf(memory),
          facts.failure || memory.isAtError || !facts.place.node.empty() ? Text() : when}});
  }
  addSizeRow(rows, memory.tensors,
             !facts.coverage.run ? tr("in use, in the framework's pool") : describeTensors(facts));
  addSizeRow(rows, memory.cached, tr("cached by {framework}, unused", poolOwner(facts).name));
  addSizeRow(rows, memory.direct, describeDirect(facts));
  addSizeRow(rows, memory.siblingProcesses, tr("other processes of this job"));
  addSizeRow(rows, memory.context, tr("CUDA context"));
  const Text names = namesOf(facts.neighbours);
  addSizeRow(rows, memory.otherProcesses,
             names.empty() ? tr("other processes") : tr("other processes: {names}", names));
  addSizeRow(rows, memory.unexplained, describeUnexplained(facts));
  addSizeRow(rows, memory.free, tr("free"));
  addSizeRow(rows, memory.cap,
             facts.cap && !facts.cap->group.empty()
                 ? tr("is the cap of the group {group}", facts.cap->group)
                 : tr("is the job's cap"));
  return rows;
}

Section holdersSection(const Facts& facts, size_t most, Wrap wrap) {
  const HolderSummary summary = summariseHolders(facts.holders, most);
  Rows rows;
  for (const HolderLine& line : summary.lines) rows.push_back(holderRow(line, facts));
  for (const HolderLine& line : summary.remainder) {
    rows.push_back({{verbatim(formatSize(line.bytes)), wordFor(line.largest->category),
                     trn(line.count, "{n} more tensor", "{n} more tensors")}});
  }
  addSizeRow(rows, summary.rest.bytes,
             trn(summary.rest.holders, "in {n} smaller group", "in {n} smaller groups"));
  return {"holders", tr("Holders"), rows, {kSizeColumn, {.width = 10, .gap = 1}}, wrap};
}

Rows layerRows(const Facts& facts, size_t most) {
  if (facts.activationsByLayer.size() < 2) return {};
  struct Group {
    const Layer* largest;
    std::string pattern;
    uint64_t bytes = 0;
    uint64_t count = 0;
  };
  std::vector<Group> groups;
  for (const Layer& layer : facts.activationsByLayer) {
    auto group = std::ranges::find(groups, patternOf(layer.name), &Group::pattern);
    if (group == groups.end()) group = groups.insert(groups.end(), {&layer, patternOf(layer.name)});
    group->bytes += layer.bytes;
    ++group->count;
  }
  std::ranges::stable_sort(groups, std::greater{}, &Group::bytes);
  Rows rows;
  for (const auto& [largest, pattern, bytes, count] : groups) {
    if (rows.size() == most) break;
    const Size each{largest->bytes};
    addSizeRow(rows, bytes,
               count == 1 ? tr("activations in {layer}", shortName(largest->name))
               : pattern == "*"
                   ? tr("activations in {count} layers, up to {size} each", count, each)
                   : tr("activations in {count} x {layer}, up to {size} each", count,
                        shortName(pattern), each));
  }
  return rows;
}

}  // namespace cuwhy
