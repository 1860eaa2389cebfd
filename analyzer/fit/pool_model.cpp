#include "fit/pool_model.h"

#include "common/size.h"

namespace cuwhy {
namespace {

constexpr uint64_t kSmallestBlock = 512;

uint64_t segmentFor(uint64_t bytes) {
  return bytes <= kMiB ? 2 * kMiB : bytes < 10 * kMiB ? 20 * kMiB : roundUp(bytes, 2 * kMiB);
}

}  // namespace

std::optional<uint64_t> PoolModel::allocate(uint64_t bytes) {
  bytes = roundUp(std::max<uint64_t>(bytes, 1), kSmallestBlock);
  const bool isSmall = bytes <= kMiB;
  auto& idle = idleOf(isSmall);
  uint64_t address = nextAddress_;
  if (const auto best = idle.lower_bound({bytes, 0}); best != idle.end()) {
    address = best->second;
    idle.erase(best);
  } else {
    const uint64_t segment = segmentFor(bytes);
    if (segment > free_) emptyCache();
    if (!takeDirect(segment)) return std::nullopt;
    segments_[address] = segment;
    blocks_[address] = {segment, address, isSmall};
    nextAddress_ += segment;
  }

  Block& block = blocks_.at(address);
  block.isFree = false;
  const uint64_t rest = block.bytes - bytes;
  if (isSmall ? rest >= kSmallestBlock : rest > kMiB) {
    block.bytes = bytes;
    blocks_[address + bytes] = {rest, block.segment, isSmall, true};
    idle.emplace(rest, address + bytes);
  }
  return address;
}

bool PoolModel::joinWithNext(Blocks::iterator block) {
  const auto next = std::next(block);
  if (next == blocks_.end() || !block->second.isFree || !next->second.isFree ||
      block->second.segment != next->second.segment)
    return false;
  auto& idle = idleOf(block->second.isSmall);
  idle.erase({block->second.bytes, block->first});
  idle.erase({next->second.bytes, next->first});
  block->second.bytes += next->second.bytes;
  blocks_.erase(next);
  return true;
}

void PoolModel::free(uint64_t address) {
  auto block = blocks_.find(address);
  block->second.isFree = true;
  joinWithNext(block);
  if (const auto before = block != blocks_.begin() ? std::prev(block) : block;
      before != block && joinWithNext(before))
    block = before;
  idleOf(block->second.isSmall).emplace(block->second.bytes, block->first);
}

void PoolModel::emptyCache() {
  for (auto segment = segments_.begin(); segment != segments_.end();) {
    const auto [address, bytes] = *segment;
    const Block first = blocks_.at(address);
    if (!first.isFree || first.bytes != bytes) {
      ++segment;
      continue;
    }
    idleOf(first.isSmall).erase({bytes, address});
    blocks_.erase(address);
    free_ += bytes;
    segment = segments_.erase(segment);
  }
}

bool PoolModel::takeDirect(uint64_t bytes) {
  if (bytes > free_) return false;
  free_ -= bytes;
  return true;
}

}  // namespace cuwhy
