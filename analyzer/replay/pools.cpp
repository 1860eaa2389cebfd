#include "replay/pools.h"

#include <algorithm>

#include "frameworks/frameworks.h"
#include "frameworks/tensor_makers.h"

namespace cuwhy {
namespace {

using format::BlockKind;
using BlockList = std::vector<format::BlockBegin>;

struct OnePool {
  uint64_t tensorBytes = 0;
  BlockList blocks;

  uint64_t idleBytes() const {
    uint64_t bytes = 0;
    for (const format::BlockBegin& block : blocks) bytes += block.bytes;
    return minusOrZero(bytes, tensorBytes);
  }
};

void holdIdle(format::BlockBegin block, uint64_t bytes, std::string name, HeldBlocks& held) {
  block.bytes = bytes;
  if (bytes != 0)
    held.direct.emplace(block.name, HeldTensor{.block = block, .name = std::move(name)});
}

// Each block is its own line's. What is left of a pool goes to the call that last changed its size.
void holdDriverPools(const BlockList& pools, const BlockList& blocks, HeldBlocks& held) {
  uint64_t used = 0;
  for (const format::BlockBegin& block : blocks) {
    held.direct.emplace(block.name, HeldTensor{block});
    used += block.bytes;
  }
  for (const format::BlockBegin& pool : pools) {
    const uint64_t own = std::min(used, pool.bytes);
    used -= own;
    holdIdle(pool, pool.bytes - own, "idle in the driver's pool", held);
  }
}

// A CUDA graph keeps its segments for its replays, with no tensor in them.
void holdPrivateSegments(const Definitions& definitions, Pools& pools, HeldBlocks& held) {
  std::map<uint32_t, const TensorMaker*> makers;
  std::erase_if(pools.segments, [&](const format::BlockBegin& segment) {
    const auto [found, isNew] = makers.try_emplace(segment.origin.pythonStack);
    if (isNew) found->second = findMakerWithOwnPool(definitions.pythonStack(found->first));
    if (found->second == nullptr) return false;
    uint64_t idle = segment.bytes;
    for (auto inside = held.tensors.lower_bound(segment.name);
         inside != held.tensors.end() && inside->first - segment.name < segment.bytes; ++inside)
      idle = minusOrZero(idle, inside->second.block.bytes);
    idle = std::min(idle, pools.cachedBytes);
    pools.cachedBytes -= idle;
    holdIdle(segment, idle, found->second->name, held);
    return true;
  });
}

}  // namespace

Pools divideBlocks(const ProcessState& process, int device, bool seesTensors,
                   const std::optional<format::Origin>& refused, bool wasOtherRefused,
                   HeldBlocks& held) {
  const Definitions& definitions = process.definitions;
  Pools pools;
  std::map<const Framework*, OnePool> byOwner;
  const Framework* userOfDriverPools = nullptr;
  BlockList driverPools;
  BlockList poolBlocks;
  process.blocks.forEach([&](const Blocks::Entry& entry) {
    const format::BlockBegin& block = entry.block;
    if (block.kind == BlockKind::Host) pools.pinnedHostBytes += block.bytes;
    if (block.bytes == 0 || Blocks::indexOf(block.device) != Blocks::indexOf(device)) return;
    if (block.kind == BlockKind::Tensor) {
      held.tensors[block.name] = {block};
      byOwner[&ownerOfTensor(definitions, block.origin)].tensorBytes += block.bytes;
      return;
    }
    const Framework* owner =
        seesTensors || block.origin.pool() != 0 ? poolFilledBy(definitions, block.origin) : nullptr;
    if (block.kind == BlockKind::PoolBlock) {
      poolBlocks.push_back(block);
      if (owner != nullptr) userOfDriverPools = owner;
    }
    if (!format::occupiesDevice(block.kind)) return;
    if (owner != nullptr) {
      byOwner[owner].blocks.push_back(block);
    } else if (block.kind == BlockKind::PoolReserve) {
      driverPools.push_back(block);
    } else {
      held.direct.emplace(block.name, HeldTensor{block});
    }
  });
  if (userOfDriverPools != nullptr) {
    std::ranges::copy(driverPools, std::back_inserter(byOwner[userOfDriverPools].blocks));
  } else {
    holdDriverPools(driverPools, poolBlocks, held);
  }

  if (refused) {
    pools.owner = &ownerOfTensor(definitions, *refused);
  } else if (!byOwner.empty()) {
    pools.owner = std::ranges::max_element(byOwner, {}, [](const auto& entry) {
                    return std::pair(entry.second.tensorBytes, entry.first->name[0]);
                  })->first;
  }
  for (const auto& [owner, pool] : byOwner) {
    if (pool.blocks.empty()) continue;
    if (owner != pools.owner || (wasOtherRefused && owner->pool == Framework::Pool::Arena)) {
      holdIdle(*std::ranges::max_element(pool.blocks, {}, &format::BlockBegin::bytes),
               pool.idleBytes(), std::string("idle in ") + owner->name + "'s pool", held);
      continue;
    }
    pools.cachedBytes = pool.idleBytes();
    const bool hasAddresses = std::ranges::none_of(held.tensors, [](const auto& entry) {
      return (entry.first & format::kHandleBit) != 0 &&
             entry.second.block.space == format::Space::Tensor;
    });
    std::ranges::copy_if(pool.blocks, std::back_inserter(pools.segments), [&](const auto& block) {
      return hasAddresses && block.kind == BlockKind::Plain && block.space != format::Space::Group;
    });
  }
  holdPrivateSegments(definitions, pools, held);
  return pools;
}

void ArrayShapes::describe(Failure& failure, Symbols& symbols) const {
  const auto caller = std::ranges::find_if(failure.stack, &Frame::isPython);
  if (!failure.requested || caller == failure.stack.end()) return;
  // An unusual type's width is not known, and the shim and the agent may name it differently.
  const auto isMeant = [&](const TensorShape& shape) {
    if (shape.bytes()) return shape.fills(*failure.requested);
    const uint64_t items = TensorShape{shape.sizes, "uint8"}.bytes().value_or(0);
    return !shape.dtype.empty() && items > 1 && *failure.requested >= items &&
           *failure.requested % items < 512;
  };
  std::map<std::vector<int64_t>, TensorShape> shapes;
  for (const ArrayShape& array : withoutMemory_) {
    if (isMeant(array.shape)) shapes.try_emplace(array.shape.sizes, array.shape);
    if (array.builder == caller->function && !array.line.file.empty())
      addOnce(failure.declarations, symbols.frameOf(array.line));
  }
  if (!failure.tensor && shapes.size() == 1) failure.tensor = shapes.begin()->second;
}

void ArrayShapes::add(const ArrayShape& array, uint64_t time) {
  if (!array.hasMemory) return withoutMemory_.push_back(array);
  if (!array.isPart()) {
    HeldTensor* block = livingBlockAt(held_.tensors, array.address);
    if (block == nullptr) block = livingBlockAt(held_.direct, array.address);
    if (block != nullptr && !block->shape && array.shape.fills(block->block.bytes))
      block->shape = array.shape;
    return;
  }
  if (bytesToCome_ == 0) {
    constexpr uint64_t kPadding = 64 * kKiB;
    bytesToCome_ = array.wholeBytes;
    whole_ = nullptr;
    for (auto& [address, held] : held_.direct) {
      const format::BlockBegin& block = held.block;
      if (block.bytes - array.wholeBytes < kPadding && !held.shape && held.name.empty() &&
          block.shape == 0 && block.header.time <= time && !held.hasEnded &&
          !split_.contains(&held) &&
          (whole_ == nullptr || block.header.time < whole_->block.header.time))
        whole_ = &held;
    }
    split_.insert(whole_);
  }
  bytesToCome_ = minusOrZero(bytesToCome_, array.bytes);
  if (whole_ == nullptr || array.bytes > whole_->block.bytes) return;
  // The last part has the padding too.
  HeldTensor& part =
      bytesToCome_ == 0 ? *whole_ : held_.direct.emplace(whole_->block.name, *whole_)->second;
  if (&part != whole_) {
    part.block.bytes = array.bytes;
    whole_->block.bytes -= array.bytes;
  }
  part.shape = array.shape;
  if (!array.line.file.empty()) part.line = array.line;
}

}  // namespace cuwhy
