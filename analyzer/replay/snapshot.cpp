#include "replay/snapshot.h"

#include <algorithm>
#include <numeric>

#include "common/size.h"
#include "frameworks/frameworks.h"
#include "replay/pool_layout.h"

namespace cuwhy {
namespace {

using format::BlockKind;

Bytes known(uint64_t bytes) { return bytes != format::kUnknown ? Bytes(bytes) : std::nullopt; }

}  // namespace

Bytes totalBytesOf(const Definitions& definitions, int device) {
  const auto gpu = definitions.gpus.find(device);
  return gpu != definitions.gpus.end() ? known(gpu->second.totalBytes) : std::nullopt;
}

Snapshot::Snapshot(const SnapshotRequest& request, const Replay& replay, const PeakTracker& peaks)
    : request_(request), replay_(replay), peaks_(peaks) {}

void Snapshot::onBlockEnd(const ProcessState& /*now*/, const LiveBlock& live, BlockFate /*fate*/) {
  const auto found = held_.tensors.find(live.block.name);
  if (live.block.kind == BlockKind::Tensor && found != held_.tensors.end())
    found->second.hasEnded = true;
  if (const auto direct = held_.direct.find(live.block.name);
      direct != held_.direct.end() && direct->second.block.space == live.block.space)
    direct->second.hasEnded = true;
}

// A sibling may have been given its memory just before the failure, and recorded it just after.
// Then that is its next event, and was more than was free.
void Snapshot::addBlocksInFlight() {
  constexpr uint64_t kLongestDelay = 1'000'000'000;
  if (!memory_.free || !memory_.total) return;
  std::multimap<uint64_t, std::pair<JobProcess*, uint64_t>> byTime;
  for (auto& [sibling, firstUse] : jobProcesses_) {
    const auto block = replay_.upcomingBlock(sibling.process);
    if (sibling.process != process_.index && block && block->kind == BlockKind::Plain &&
        block->device == sibling.device && block->bytes > *memory_.free &&
        block->header.time <= request_.moment.time + kLongestDelay)
      byTime.insert({block->header.time, {&sibling, block->bytes}});
  }
  for (const auto& [time, inFlight] : byTime) {
    const auto [sibling, bytes] = inFlight;
    if (bytes > minusOrZero(*memory_.total,
                            *memory_.free + memory_.jobBytes() + memory_.context.value_or(0)))
      continue;
    sibling->bytes += bytes;
    *memory_.siblingProcesses += bytes;
  }
}

// The interpreter is asked a little after the failure, so a name counts only for a block that has
// lived until then.
void Snapshot::onTensorName(const ProcessState& now, const TensorName& name) {
  if (!isTaken_) return earlierNames_.add(name, now.time);
  held_.areNamesComplete = true;
  HeldTensor* tensor = livingBlockAt(held_.tensors, name.address);
  if (tensor == nullptr || tensor->kind) return;
  tensor->kind = name.kind;
  tensor->name = name.name;
  tensor->owner = name.owner;
  if (name.kind == format::NameKind::Parameter && !name.isFrozen)
    trainableBytes_ += tensor->block.bytes;
}

void Snapshot::onArrayShape(const ProcessState& now, const ArrayShape& array) {
  if (isTaken_) return arrayShapes_.add(array, now.time);
  if (array.isPart()) earlierParts_.emplace_back(array, now.time);
}

// Views of one block may have several keepers. An exception counts only if it is the sole one.
void Snapshot::onKeeper(const ProcessState& /*now*/, const KeptTensors& kept) {
  if (!isTaken_ || !request_.failed) return;
  const Keeper* keeper = &*held_.keepers.insert(kept.keeper).first;
  if (kept.hasUnreadGraph) addOnce(held_.keepersOfUnreadGraphs, keeper);
  for (const uint64_t address : kept.addresses) {
    HeldTensor* block = livingBlockAt(held_.tensors, address);
    if (block == nullptr) block = livingBlockAt(held_.direct, address);
    if (block != nullptr &&
        (block->keeper == nullptr || (block->keeper->isException() && !keeper->isException())))
      block->keeper = keeper;
  }
}

void Snapshot::onModuleName(const ProcessState& /*now*/, const ModuleName& module) {
  held_.modulePaths[{module.address, module.className}] = module.path;
  unplacedModules_.emplace_back(module.address, ModelPart{0, module.path, module.className});
}

void Snapshot::onFrameworkVersion(const ProcessState& /*now*/, const std::string& version) {
  frameworkVersion_ = version;
}

void Snapshot::onModel(const ProcessState& /*now*/, const Model& model) {
  const auto modules = std::exchange(unplacedModules_, {});
  // Those from before the failure may have been deleted since.
  if (!isTaken_ && request_.failed) return;
  const uint64_t address = model.address;
  models_[address] = model;
  if (const auto root = std::ranges::find(modules, address, &NamedParts::value_type::first);
      root != modules.end())
    models_[address].className = root->second.className;
  NamedParts& parts = partsByModel_[address] = {};
  size_t leaves = 0;
  for (auto module = std::ranges::find(modules, address, &NamedParts::value_type::first);
       module != modules.end(); ++module) {
    const auto next = module + 1;
    const bool isParent =
        next != modules.end() &&
        (module->second.path.empty() || next->second.path.starts_with(module->second.path + "."));
    parts.emplace_back(*module).second.model = address;
    // A parent may compute without calling its children, as attention does.
    if (!isParent) ++leaves;
    modulePlaces_[module->first] = {address, isParent ? leaves + 1 : leaves};
  }
  leafCounts_[address] = leaves;
}

std::optional<double> Snapshot::forwardProgress() {
  std::map<uint64_t, size_t> reached;
  const auto reach = [&](const format::Origin& origin) {
    const PythonFrame* module = roles_.of(origin.pythonStack).module;
    const auto place = module != nullptr ? modulePlaces_.find(module->module) : modulePlaces_.end();
    if (place == modulePlaces_.end()) return;
    size_t& most = reached[place->second.first];
    most = std::max(most, place->second.second);
  };
  // A small helper, such as a rotary embedding, may be defined after the layers that it precedes.
  constexpr uint64_t kSmallPart = 64;
  uint64_t largest = 0;
  for (const auto& [address, tensor] : held_.tensors) {
    if (roles_.of(tensor.block.origin.pythonStack).module != nullptr)
      largest = std::max(largest, tensor.block.bytes);
  }
  for (const auto& [address, tensor] : held_.tensors) {
    if (tensor.block.shape != 0 && tensor.block.bytes >= largest / kSmallPart)
      reach(tensor.block.origin);
  }
  if (request_.failed) {
    // Numbered layers run in their order, so whatever is defined after this one ran before them.
    const PythonFrame* module = roles_.of(request_.failed->pythonStack).module;
    const auto place = module != nullptr ? modulePlaces_.find(module->module) : modulePlaces_.end();
    if (place != modulePlaces_.end() && patternOf(held_.pathOf(module)) != held_.pathOf(module))
      reached.erase(place->second.first);
    reach(*request_.failed);
  }
  size_t done = 0;
  size_t all = 0;
  for (const auto& [model, leaves] : leafCounts_) {
    done += reached[model];
    all += leaves;
  }
  return done != 0 ? std::optional(static_cast<double>(done) / static_cast<double>(all))
                   : std::nullopt;
}

void Snapshot::take() {
  isTaken_ = true;
  const Moment& moment = request_.moment;
  steps_ = process_.steps;
  if (request_.failed) steps_.add(*request_.failed, roles_.phaseOf(*request_.failed), moment.time);
  held_.backwardStart = steps_.backwardStart();

  const Blocks& blocks = process_.blocks;
  const bool seesTensors = peaks_.hasTensors(moment.process);
  const format::Usage usage = blocks.usage(moment.device);
  pools_ = divideBlocks(process_, moment.device, seesTensors,
                        request_.isTensorRefusal ? request_.failed : std::nullopt,
                        request_.isRefusal && !request_.isTensorRefusal, held_);
  for (const auto& [part, time] : std::exchange(earlierParts_, {})) arrayShapes_.add(part, time);

  takeJobProcesses();
  memory_.device = moment.device;
  memory_.process = moment.process;
  memory_.time = moment.time;
  memory_.total = known(request_.sample.totalBytes);
  if (!memory_.total) memory_.total = totalBytesOf(definitions_, moment.device);
  memory_.free = known(request_.sample.freeBytes);
  if (seesTensors) {
    memory_.tensors = usage.tensorBytes;
    memory_.cached = pools_.cachedBytes;
  }
  memory_.direct =
      minusOrZero(usage.deviceBytes, seesTensors ? usage.tensorBytes + pools_.cachedBytes : 0);
  addBlocksInFlight();
}

void Snapshot::takeJobProcesses() {
  const Moment& moment = request_.moment;
  memory_.siblingProcesses = 0;
  bool isPresent = false;
  for (const auto& [process, device, firstUse, usesAnotherGpu] : peaks_.presentOn(moment)) {
    const Blocks& blocks = replay_.stateOf(process).blocks;
    Bytes context;
    blocks.forEach([&, number = device](const Blocks::Entry& entry) {
      if (entry.block.device != number) return;
      if (entry.block.kind == BlockKind::UnmeasuredContext) ++memory_.unmeasuredContexts;
      if (entry.block.kind != BlockKind::Context) return;
      measuredContext_ = entry.block.bytes;
      context = context.value_or(0) + entry.block.bytes;
    });
    const PeakTracker::Extra extra = peaks_.extraOf(process, device);
    if (context) *context += extra.growth;
    memory_.rounding += extra.rounding;
    const uint64_t bytes = blocks.usage(device).deviceBytes + context.value_or(0);
    (process == moment.process ? chargedToProcess_ : chargedToSiblings_) +=
        peaks_.chargedTo(process, device);
    jobProcesses_.emplace_back(JobProcess{process, device, bytes, usesAnotherGpu}, firstUse);
    if (process == moment.process) {
      memory_.context = context;
      isPresent = true;
    } else {
      *memory_.siblingProcesses += bytes;
    }
  }
  // It was refused its context.
  if (!isPresent && request_.failed) {
    jobProcesses_.emplace_back(
        JobProcess{moment.process, moment.device, 0, peaks_.peakOf(moment.process) != 0, false},
        *request_.failed);
  }
  memory_.processCount = std::max<size_t>(jobProcesses_.size(), 1);
  idleGpus_ = peaks_.idleGpusBeside(moment);
}

void Snapshot::finish(Symbols& symbols, Facts& facts) {
  if (const auto cap = definitions_.caps.find(memory_.device); cap != definitions_.caps.end()) {
    facts.cap = cap->second;
    memory_.cap = cap->second.bytes;
  }
  if (facts.failure) arrayShapes_.describe(*facts.failure, symbols);
  facts.memory = memory_;
  facts.idleGpus = idleGpus_;
  facts.measuredContext = measuredContext_;
  for (auto [jobProcess, firstUse] : jobProcesses_) {
    jobProcess.stack =
        symbols.stackOf(replay_.processes()[jobProcess.process].definitions(), firstUse);
    facts.jobProcesses.push_back(std::move(jobProcess));
  }
  if (const auto& refusal = request_.capRefusal) {
    // The process may have freed more since, so its own part is that of this moment.
    const uint64_t siblings = std::min(chargedToSiblings_, refusal->othersBytes);
    facts.failure->capRefusal = {refusal->requestedBytes, chargedToProcess_ + siblings,
                                 refusal->othersBytes - siblings};
  }
  for (const auto& [address, model] : models_) facts.models.push_back(model);
  std::ranges::stable_sort(facts.models, std::greater{}, &Model::parameterBytes);
  facts.trainableBytes = trainableBytes_;
  facts.frameworkVersion = frameworkVersion_;
  facts.forwardProgress = forwardProgress();
  facts.pinnedHostBytes = pools_.pinnedHostBytes;
  facts.poolOwner = pools_.owner;
  facts.pool = describePool(pools_.segments, held_, definitions_, symbols);
  earlierNames_.applyTo(held_, held_.areNamesComplete);
  assignUnreadGraphs(held_, roles_);
  addHolders(held_, definitions_, roles_, symbols, facts);
  if (request_.failed) {
    NamedParts parts;
    for (const auto& [model, own] : partsByModel_)
      parts.insert(parts.end(), own.begin(), own.end());
    facts.modelParts =
        describeParts(std::move(parts), held_, *request_.failed, definitions_, roles_);
  }
  if (memory_.tensors) facts.position = {steps_.step(), steps_.phase(), steps_.hasLostCount()};
  if (const PythonFrame* module = request_.failed ? roles_.moduleOf(*request_.failed) : nullptr) {
    facts.place = {held_.pathOf(module), module->moduleClass,
                   definitions_.nodeName(request_.failed->node)};
  } else if (request_.failed) {
    facts.place.node = definitions_.nodeName(request_.failed->node);
  }
}

}  // namespace cuwhy
