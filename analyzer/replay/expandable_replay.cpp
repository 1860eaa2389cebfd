#include "replay/expandable_replay.h"

#include <algorithm>
#include <unordered_map>

#include "common/size.h"
#include "frameworks/frameworks.h"
#include "replay/expandable_pool.h"

namespace cuwhy {
namespace {

// Smaller tensors have a pool of their own, with pages of this size under either setting. So that
// pool is taken as it was recorded.
constexpr uint64_t kLargestSmallTensor = kMiB;
constexpr uint64_t kSmallPoolPage = 2 * kMiB;

class ExpandableReplay : public ReplayObserver {
 public:
  // `budget` is what all of the process's blocks could take at the refusal.
  ExpandableReplay(const ProcessState& process, const Memory& memory, uint64_t budget)
      : process_(process),
        device_(memory.device),
        budget_(budget),
        pool_(memory.total.value_or(budget)) {}

  // What is left after the request, if it and all before it find room.
  Bytes spareAfter(uint64_t request) {
    const bool isSmall = request <= kLargestSmallTensor;
    if (hasFailed_ || (!isSmall && !pool_.allocate(request, room()))) return std::nullopt;
    pool_.emptyCache();
    const uint64_t taken = pool_.mappedBytes() + (isSmall ? kSmallPoolPage : 0);
    return taken <= room() ? Bytes(room() - taken) : std::nullopt;
  }

 private:
  void onBlockBegin(const ProcessState& /*now*/, const LiveBlock& live) override {
    const format::BlockBegin& block = live.block;
    if (isLargeSegment(block)) segmentBytes_ += block.bytes;
    if (!isLargeTensor(block)) return;
    const auto placed = pool_.allocate(requestedFor(block), room());
    hasFailed_ = !placed;
    if (placed) placed_[live] = *placed;
  }

  void onBlockEnd(const ProcessState& /*now*/, const LiveBlock& live, BlockFate /*fate*/) override {
    if (isLargeTensor(live.block)) pool_.free(placed_[live]);
    if (!isLargeSegment(live.block)) return;
    segmentBytes_ -= live.block.bytes;
    pool_.emptyCache();
  }

  bool isFollowed(const format::BlockBegin& block) const {
    return !hasFailed_ && Blocks::indexOf(block.device) == Blocks::indexOf(device_);
  }
  bool isLargeTensor(const format::BlockBegin& block) const {
    return block.kind == format::BlockKind::Tensor && block.bytes > kLargestSmallTensor &&
           isFollowed(block);
  }
  bool isLargeSegment(const format::BlockBegin& block) const {
    return occupiesDevice(block.kind) && block.bytes > kSmallPoolPage && isFollowed(block) &&
           isFromTensorPool(process_.definitions, block.origin);
  }

  // What the process had earlier was there to be had, even if a neighbour has taken it since.
  uint64_t room() const {
    return segmentBytes_ + minusOrZero(budget_, process_.blocks.usage(device_).deviceBytes);
  }

  // A recorded block includes a rest of up to 1 MiB that was not split off.
  uint64_t requestedFor(const format::BlockBegin& tensor) {
    const auto [dense, isNew] = denseBytes_.try_emplace(tensor.shape);
    if (isNew) {
      if (const auto shape = process_.definitions.shape(tensor.shape))
        dense->second = shape->bytes().value_or(0);
    }
    const uint64_t bytes = dense->second;
    return bytes > kLargestSmallTensor && bytes <= tensor.bytes && tensor.bytes - bytes <= kMiB
               ? bytes
               : tensor.bytes;
  }

  const ProcessState& process_;
  const int device_;
  const uint64_t budget_;
  ExpandablePool pool_;
  PerBlock<ExpandablePool::Handle> placed_;
  std::unordered_map<uint32_t, uint64_t> denseBytes_;  // by shape
  uint64_t segmentBytes_ = 0;                          // of the recorded pool
  bool hasFailed_ = false;
};

// What the driver or a cap would still have given.
uint64_t bytesLeftAtRefusal(const Failure& failure, const Memory& memory) {
  const uint64_t free = memory.free.value_or(0);
  if (!failure.capRefusal || !memory.cap) return free;
  const uint64_t underCap =
      minusOrZero(*memory.cap, failure.capRefusal->jobBytes + failure.capRefusal->groupBytes);
  return memory.free ? std::min(free, underCap) : underCap;
}

}  // namespace

void addExpandableReplay(Replay& replay, Facts& facts) {
  if (!facts.failure || !facts.failure->isTensorRefusal || !facts.memory ||
      poolOwner(facts).pool != Framework::Pool::Segments)
    return;
  const Memory& memory = *facts.memory;
  const uint64_t idle = memory.cached.value_or(0);
  const uint64_t request = facts.failure->requested.value_or(0);
  const uint64_t left = bytesLeftAtRefusal(*facts.failure, memory);
  if (idle == 0 || request == 0 || request > idle + left) return;

  replay.rewind(memory.process);
  const uint64_t held = memory.jobBytes() - memory.siblingProcesses.value_or(0);
  ExpandableReplay expandable(replay.stateOf(memory.process), memory, held + left);
  replay.subscribe(memory.process, expandable);
  replay.run(memory.time);
  facts.pool.spareIfExpandable = expandable.spareAfter(request);
  replay.rewind();
}

}  // namespace cuwhy
