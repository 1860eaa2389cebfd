// The calling thread's return addresses.
//
// libgcc reads the unwind tables again for every frame, and libunwind opens pipes in the job. So
// this keeps each address's rule, and leaves to libgcc only the stacks that have an unusual frame.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace cuwhy {

// Innermost first, without the shim's own. Returns how many.
size_t unwind(std::span<uint64_t> addresses);
size_t unwindWithLibgcc(std::span<uint64_t> addresses);

}  // namespace cuwhy
