// Reads a dump into facts.
#pragma once

#include "dump/symbols.h"
#include "facts/facts.h"

namespace cuwhy {

// Afterwards `symbols` knows every stack in the dump.
// With a region's name, only the memory at its peak; that throws InputError if there is none.
Facts gatherFacts(const Dump& dump, Symbols& symbols, const std::string& region = "");

}  // namespace cuwhy
