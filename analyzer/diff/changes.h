// Why one run takes more memory than another. Holders are matched by what they are, and not by
// their lines' numbers or their sizes.
#pragma once

#include "facts/facts.h"

namespace cuwhy {

struct HolderChange {
  int64_t bytes = 0;  // the second run's, less the first's
  std::string name;
  std::string category;  // a holder's, or cached, siblings or refused
  Stack stack;           // in the second run, unless only the first has it
  bool isOfSecond = true;
  uint64_t before = 0;
  uint64_t after = 0;
  std::optional<TensorShape> shapeBefore;  // of its largest part
  std::optional<TensorShape> shapeAfter;
  bool isCopyOfModel = false;
};

// What the job held at its failure or its peak, with the request that was refused.
uint64_t bytesCompared(const Facts& facts);

// The largest first. They add up to the difference of that figure. Both runs need a memory table.
std::vector<HolderChange> findChanges(const Facts& first, const Facts& second);

}  // namespace cuwhy
