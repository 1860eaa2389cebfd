// Where CPython keeps what a stack walk needs, as offsets in bytes. These are private to each
// version, so frames.cpp checks them against the running interpreter before it trusts them.
#pragma once

#include <array>
#include <cstddef>

namespace cuwhy::python {

constexpr size_t kNone = ~size_t{0};

struct Layout {
  int minor;
  // In the thread state; then, for 3.11 and 3.12, in the struct that it points to.
  size_t currentFrame, innerCurrentFrame;
  // In a frame. `position` is an index up to 3.10, and then a pointer into the code object.
  size_t caller, code, position, owner, locals;
  // In a code object.
  size_t file, name, firstLine, lineTable, instructions, argumentCount;
  // Where the characters of a string begin.
  size_t asciiText, wideText;
};

// clang-format off
inline constexpr std::array<Layout, 7> kLayouts{{
    { 8, 24, kNone, 24, 32, 104, kNone, 360, 104, 112, 40, 120, kNone, 16, 48, 72},
    { 9, 24, kNone, 24, 32, 104, kNone, 360, 104, 112, 40, 120, kNone, 16, 48, 72},
    {10, 24, kNone, 24, 32,  96, kNone, 352, 104, 112, 40, 120, kNone, 16, 48, 72},
    {11, 56,     8, 48, 32,  56, kNone,  72, 112, 120, 72, 136,   184, 56, 48, 72},
    {12, 56,     0,  8,  0,  56,    70,  72, 112, 120, 68, 136,   192, 52, 40, 56},
    {13, 72, kNone,  8,  0,  56,    70,  72, 112, 120, 68, 136,   200, 52, 40, 56},
    {14, 72, kNone,  8,  0,  56,    74,  80, 112, 120, 68, 136,   208, 52, 40, 56},
}};
// clang-format on

// The same in every version that has a GIL.
constexpr size_t kObjectType = 8;
constexpr size_t kObjectLength = 16;
constexpr size_t kTypeName = 24;
constexpr size_t kTypeDeallocator = 48;
constexpr size_t kStringState = 32;
constexpr size_t kBytesData = 32;

// From 3.12, frames with this owner or a later one are the interpreter's own bookkeeping.
constexpr unsigned char kFirstInternalOwner = 3;

}  // namespace cuwhy::python
