// How to get from a frame to its caller, read from the program's own unwind tables.
#pragma once

#include <cstdint>

namespace cuwhy {

// The caller's stack pointer is a register plus an offset, and the return address lies just below
// it.
struct FrameRule {
  enum class Base : uint8_t {
    Unusual,  // a signal's frame, a realigned stack or generated code: libgcc must do it
    StackPointer,
    FramePointer,
    Outermost,
  };

  Base base = Base::Unusual;
  uint64_t offset = 0;
  uint64_t savedFramePointer = 0;  // how far below the caller's stack pointer; 0 if it is unchanged
};

FrameRule readFrameRule(uintptr_t returnAddress);

}  // namespace cuwhy
