// The memory table and the holders of one GPU at one moment.
#pragma once

#include "facts/facts.h"
#include "facts/memory_replay.h"
#include "read/symbols.h"

namespace cuwhy {

// `sample` is what the driver said of the GPU at that moment, if anything.
void addSnapshot(const MemoryReplay& replay, const Moment& moment, const Definitions& definitions,
                 const format::FailureDetail& sample, Symbols& symbols, Facts& facts);

Bytes totalBytesOf(const Definitions& definitions, int device);

}  // namespace cuwhy
