#include "fit/needs.h"

#include <algorithm>

#include "common/size.h"
#include "fit/arena_model.h"
#include "fit/pool_model.h"
#include "frameworks/frameworks.h"
#include "frameworks/pytorch.h"
#include "replay/replay.h"

namespace cuwhy {
namespace {

using format::BlockKind;

struct Step {
  enum class Kind : uint8_t {
    Allocate,
    AllocateWorkspace,
    Free,
    TakeDirect,
    FreeDirect,
    EmptyCache
  };
  uint64_t bytes = 0;
  uint32_t tensor = 0;
  Kind kind = Kind::Allocate;
};

// What one process asked of one GPU.
struct Script {
  std::vector<Step> steps;
  uint32_t tensors = 0;
  uint64_t reserved = 0;
  bool hasWorkspaces = false;
  std::map<const Framework*, ArenaModel> arenas;
  Needs needs{.contexts = 1};
};

enum class Workspaces : uint8_t { Optional, Required };

bool passes(const Script& script, uint64_t gpuBytes, Workspaces workspaces) {
  PoolModel pool(gpuBytes);
  std::vector<uint64_t> addresses(script.tensors);
  for (const Step& step : script.steps) {
    switch (step.kind) {
      case Step::Kind::Allocate: {
        const auto address = pool.allocate(step.bytes);
        if (!address) return false;
        addresses[step.tensor] = *address;
        break;
      }
      case Step::Kind::AllocateWorkspace:
        if (const auto address = pool.allocate(step.bytes)) {
          pool.free(*address);
        } else if (workspaces == Workspaces::Required) {
          return false;
        }
        break;
      case Step::Kind::Free:
        pool.free(addresses[step.tensor]);
        break;
      case Step::Kind::TakeDirect:
        if (!pool.takeDirect(step.bytes)) return false;
        break;
      case Step::Kind::FreeDirect:
        pool.freeDirect(step.bytes);
        break;
      case Step::Kind::EmptyCache:
        pool.emptyCache();
    }
  }
  return true;
}

// With fragmentation a job can pass on one size and fail on a larger one. So this comes down from
// the size that it ran in, and stops above the first that fails.
uint64_t leastBytesFor(const Script& script, Workspaces workspaces) {
  const uint64_t most = script.needs.peakReserved;
  if (!script.needs.isReplayed || script.tensors == 0) return most;
  const uint64_t stride =
      roundUp(most / (script.steps.size() < 1'000'000 ? 400 : 50) + 1, 2 * kMiB);
  uint64_t least = most;
  while (least > stride && passes(script, least - stride, workspaces)) least -= stride;
  // Later steps, and other addresses, leave the pool a little different.
  return std::min(most, roundUp(least + least / 100, 2 * kMiB));
}

uint64_t peakOfOwnTensors(const Script& script) {
  std::vector<uint64_t> sizes(script.tensors);
  uint64_t live = 0;
  uint64_t peak = 0;
  for (const Step& step : script.steps) {
    if (step.kind == Step::Kind::Allocate) live += sizes[step.tensor] = step.bytes;
    if (step.kind == Step::Kind::Free) live -= sizes[step.tensor];
    peak = std::max(peak, live);
  }
  return peak;
}

// A block keeps a remainder that is too small to split off. In another pool it might not.
uint64_t requestOf(const format::BlockBegin& block, const Definitions& definitions) {
  const auto shape = definitions.shapes.find(block.shape);
  if (shape == definitions.shapes.end()) return block.bytes;
  const uint64_t dense = shape->second.bytes().value_or(0);
  return dense > kMiB && dense <= block.bytes && block.bytes - dense <= kMiB ? dense : block.bytes;
}

struct ScriptWriter : ReplayObserver {
  explicit ScriptWriter(const Dump& of) : dump(of) {}

  // A workspace has no shape, and is freed before anything else is allocated.
  bool endsWorkspace(const format::BlockBegin& block, const Script& script) const {
    const auto size = dump.workspaceSizes.lower_bound(minusOrZero(block.bytes, kMiB + 512));
    return block.shape == 0 && size != dump.workspaceSizes.end() && *size <= block.bytes &&
           script.steps.back().kind == Step::Kind::Allocate;
  }

  void onGap(const ProcessState& /*now*/, const Gap& /*gap*/) override { hasGap = true; }

  void onOutline(const ProcessState& /*now*/, const format::Outline& outline) override {
    Needs& needs = scripts[outline.device].needs;
    needs.peakReserved = std::max(needs.peakReserved, outline.peakBytes);
    needs.peakTensors = std::max(needs.peakTensors, outline.peakTensorBytes);
  }

  void onBlockBegin(const ProcessState& now, const LiveBlock& live) override {
    const format::BlockBegin& block = live.block;
    endings[live].reset();
    offsets[live].reset();
    if (block.kind != BlockKind::Tensor && !occupiesDevice(block.kind)) return;
    Script& script = scripts[std::max<int>(block.device, 0)];
    Needs& needs = script.needs;
    const Framework* owner = block.kind == BlockKind::Tensor
                                 ? &ownerOfTensor(now.definitions, block.origin)
                                 : poolFilledBy(now.definitions, block.origin);
    const Framework::Pool pool = owner != nullptr ? owner->pool : Framework::Pool::Exact;
    if (pool == Framework::Pool::Growing) needs.isReplayed = false;
    if (block.kind == BlockKind::Tensor) {
      needs.hasTensors = true;
      needs.peakTensors = std::max(needs.peakTensors, now.blocks.usage(block.device).tensorBytes);
    }
    // An arena counts by what lies in it. Any other pool but PyTorch's counts by its own blocks.
    if (pool == Framework::Pool::Arena) {
      if (block.kind == BlockKind::Tensor)
        offsets[live] = script.arenas[owner].allocate(block.bytes);
      return;
    }
    if (block.kind == BlockKind::Tensor) {
      if (pool != Framework::Pool::Segments) return;
      script.steps.push_back({requestOf(block, now.definitions), script.tensors});
      endings[live] = {0, script.tensors++, Step::Kind::Free};
      return;
    }
    const uint64_t charge = roundedByDriver(block.bytes);
    const bool isSegment = pool == Framework::Pool::Segments;
    if (!isSegment) script.steps.push_back({charge, 0, Step::Kind::TakeDirect});
    endings[live] = {charge, 0, isSegment ? Step::Kind::EmptyCache : Step::Kind::FreeDirect};
    script.reserved += charge;
    needs.peakReserved = std::max(needs.peakReserved, script.reserved);
    if ((isSegment && block.kind != BlockKind::Plain) || block.kind == BlockKind::PoolReserve)
      needs.isReplayed = false;
  }

  void onBlockEnd(const ProcessState& now, const LiveBlock& live, BlockFate /*fate*/) override {
    const std::optional<Step>& ending = endings[live];
    if (!ending && !offsets[live]) return;
    Script& script = scripts[std::max<int>(live.block.device, 0)];
    if (const Bytes offset = offsets[live]) {
      script.arenas[&ownerOfTensor(now.definitions, live.block.origin)].free(*offset,
                                                                             live.block.bytes);
      return;
    }
    if (ending->kind == Step::Kind::Free && ending->tensor + 1 == script.tensors &&
        endsWorkspace(live.block, script)) {
      script.steps.back().kind = Step::Kind::AllocateWorkspace;
      script.hasWorkspaces = true;
      return;
    }
    script.steps.push_back(*ending);
    script.reserved -= ending->bytes;
  }

  const Dump& dump;
  std::map<int, Script> scripts;  // by device
  PerBlock<std::optional<Step>> endings;
  PerBlock<Bytes> offsets;  // in an arena
  bool hasGap = false;
};

}  // namespace

Needs findNeeds(const Dump& dump) {
  std::map<std::string, Needs> byGpu;
  for (const std::string& stem : dump.processStems) {
    Replay replay(stem);
    ScriptWriter writer(dump);
    replay.subscribe(writer);
    replay.run();
    const Definitions& definitions = replay.stateOf(0).definitions;
    const bool isTuned = !allocatorVariable(definitions.environment).second.empty() ||
                         definitions.environment.contains("PYTORCH_NO_CUDA_MEMORY_CACHING");
    for (auto& [device, script] : writer.scripts) {
      script.needs.isReplayed = script.needs.isReplayed && !writer.hasGap && !isTuned;
      Needs& sum = byGpu[definitions.uuidOf(device)];
      sum.peakTensors += script.needs.peakTensors;
      uint64_t inArenas = 0;
      for (const auto& [owner, arena] : script.arenas) {
        // An arena can have 95% of a GPU at most.
        inArenas += roundUp(arena.highestTop() / 19 * 20, 2 * kMiB);
        sum.arenaOwner = owner;
        sum.arenaBytes = std::max(sum.arenaBytes, arena.highestTop());
      }
      sum.peakReserved += script.needs.peakReserved + inArenas;
      const uint64_t least = leastBytesFor(script, Workspaces::Optional);
      sum.allocations += inArenas + least;
      sum.withWorkspaces +=
          inArenas + (script.hasWorkspaces
                          ? std::max(least, leastBytesFor(script, Workspaces::Required))
                          : least);
      sum.ownTensors += script.hasWorkspaces ? peakOfOwnTensors(script) : script.needs.peakTensors;
      ++sum.contexts;
      sum.hasTensors = sum.hasTensors || script.needs.hasTensors;
      sum.isReplayed = sum.isReplayed && script.needs.isReplayed;
    }
  }
  const auto most = std::ranges::max_element(
      byGpu, {}, [](const auto& entry) { return entry.second.allocations; });
  return most != byGpu.end() ? most->second : Needs{};
}

}  // namespace cuwhy
