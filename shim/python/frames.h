// Reads a thread's frames out of CPython's own structures.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "python/layout.h"

namespace cuwhy::python {

using Address = uintptr_t;

constexpr size_t kDeepestStack = 192;

template <class T = Address>
T read(Address base, size_t offset) {
  T value;
  std::memcpy(&value, reinterpret_cast<const void*>(base + offset), sizeof value);
  return value;
}

// Reads as 0 what cannot be read.
Address readSafely(Address base, size_t offset);

// From 3.14, a frame's references carry flags in their low bits.
inline Address untagged(const Layout& layout, Address reference) {
  return layout.minor >= 14 ? reference & ~Address{3} : reference;
}

// A frame that runs Python code.
struct Frame {
  const Layout& layout;
  Address address;

  Address code() const { return untagged(layout, read(address, layout.code)); }
  Address firstLocal() const { return untagged(layout, read(address, layout.locals)); }

  size_t argumentCount() const { return read<uint32_t>(code(), layout.argumentCount); }
  // Its value now; 0 if it has none. The index must be under argumentCount().
  Address argument(size_t index) const {
    return untagged(layout, read(address, layout.locals + index * sizeof(Address)));
  }

  // Differs for each instruction of each code object.
  uint64_t position() const {
    return layout.instructions == kNone ? code() << 17 ^ read<uint32_t>(address, layout.position)
                                        : read(address, layout.position);
  }

  // Of the current instruction, in bytes.
  int offset() const {
    if (layout.instructions == kNone) {
      return read<int>(address, layout.position) * (layout.minor == 10 ? 2 : 1);
    }
    return static_cast<int>(read(address, layout.position) - (code() + layout.instructions));
  }
};

inline Address innermostFrame(const Layout& layout, Address thread,
                              Address (*load)(Address, size_t) = read<>) {
  const Address first = load(thread, layout.currentFrame);
  return layout.innerCurrentFrame == kNone || first == 0 ? first
                                                         : load(first, layout.innerCurrentFrame);
}

inline bool isInternal(const Layout& layout, Address frame) {
  return layout.owner != kNone && read<unsigned char>(frame, layout.owner) >= kFirstInternalOwner;
}

// Innermost first.
template <class Visit>
void walk(const Layout& layout, Address thread, const Visit& visit) {
  size_t count = 0;
  for (Address frame = innermostFrame(layout, thread); frame != 0 && count < kDeepestStack;
       frame = read(frame, layout.caller)) {
    if (isInternal(layout, frame)) continue;
    visit(Frame{layout, frame});
    ++count;
  }
}

enum class Frames : uint8_t { AsExpected, None, Otherwise };

// Walks with reads that cannot fault.
Frames checkFrames(const Layout& layout, Address thread);

// Empty unless it is a plain string of one byte a character.
inline std::string_view asciiOf(const Layout& layout, Address string) {
  constexpr uint32_t kCompactAscii = 0x60;
  if ((read<uint32_t>(string, kStringState) & kCompactAscii) != kCompactAscii) return {};
  return {reinterpret_cast<const char*>(string + layout.asciiText), read(string, kObjectLength)};
}

// As UTF-8; "?" for an object that is no string.
std::string textOf(const Layout& layout, Address string);

inline std::string fileOf(const Frame& frame) {
  return textOf(frame.layout, read(frame.code(), frame.layout.file));
}

}  // namespace cuwhy::python
