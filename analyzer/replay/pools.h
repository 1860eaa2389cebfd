// Divides one GPU's live blocks into tensors, the pools that they lie in, and the rest.
#pragma once

#include "replay/holders.h"
#include "replay/replay.h"

namespace cuwhy {

struct Pools {
  const Framework* owner = nullptr;          // the one that was refused, or else the fullest
  uint64_t cachedBytes = 0;                  // idle in its pool
  std::vector<format::BlockBegin> segments;  // of that pool, if its tensors have addresses
  uint64_t pinnedHostBytes = 0;
};

// Fills `held`. What is idle in any other pool is out of the owner's reach, and becomes a holder.
// So does all that is idle in an arena when something else was refused.
// `refused` is the origin of a refused tensor.
Pools divideBlocks(const ProcessState& process, int device, bool seesTensors,
                   const std::optional<format::Origin>& refused, bool wasOtherRefused,
                   HeldBlocks& held);

// Gives a block its shape, or splits a part off the block that has room for all its parts.
class ArrayShapes {
 public:
  explicit ArrayShapes(HeldBlocks& held) : held_(held) {}
  // `time` is when the interpreter saw it.
  void add(const ArrayShape& array, uint64_t time);
  // Where no hook saw what a refused request was for.
  void describe(Failure& failure, Symbols& symbols) const;

 private:
  HeldBlocks& held_;
  HeldTensor* whole_ = nullptr;  // whose parts are coming
  uint64_t bytesToCome_ = 0;
  std::set<const HeldTensor*> split_;
  std::vector<ArrayShape> withoutMemory_;
};

// The block that has the address, unless it has ended. May be null.
template <class HeldByAddress>
HeldTensor* livingBlockAt(HeldByAddress& blocks, uint64_t address) {
  auto found = blocks.upper_bound(address);
  if (found == blocks.begin()) return nullptr;
  HeldTensor& held = (--found)->second;
  const bool isHandle = (found->first & format::kHandleBit) != 0;
  return address - found->first < (isHandle ? 1 : held.block.bytes) && !held.hasEnded ? &held
                                                                                      : nullptr;
}

}  // namespace cuwhy
