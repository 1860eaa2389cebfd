// The least memory in which a recorded job's allocations succeed.
#pragma once

#include "dump/dump.h"
#include "facts/framework.h"

namespace cuwhy {

// On the GPU that needs the most, summed over the job's processes there.
struct Needs {
  uint64_t peakTensors = 0;
  uint64_t peakReserved = 0;
  uint64_t allocations = 0;     // without contexts; cuDNN may have to do without its workspaces
  uint64_t withWorkspaces = 0;  // the same, where it never has to
  uint64_t ownTensors = 0;      // the peak of the tensors, without those workspaces
  size_t contexts = 0;
  const Framework* arenaOwner = nullptr;  // that takes one block, whatever it will use
  uint64_t arenaBytes = 0;                // that it does use
  bool hasTensors = false;
  bool isReplayed = true;  // else `allocations` is the peak with no limit
};

Needs findNeeds(const Dump& dump);

}  // namespace cuwhy
