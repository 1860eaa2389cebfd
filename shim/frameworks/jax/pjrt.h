// The part of PJRT that cuwhy uses: the C interface between JAX and a device's plugin. Within major
// version 0, functions and fields are only ever added at the end.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cuwhy::pjrt {

using Handle = const void*;  // a buffer, device, executable, event or error

// The table, and each function's one argument, begin so.
struct Head {
  size_t size = 0;
  const void* extension = nullptr;
};

// A function returns null, or an error that the caller must destroy.
using Function = Handle (*)(void* arguments);

// The functions follow it.
struct TableHead : Head {
  Head versionHead;
  int major;
  int minor;
};

// Their places in the table.
enum class Slot : uint8_t {
  DestroyError = 0,
  ErrorMessage = 1,
  DestroyEvent = 5,
  IsEventReady = 6,
  ErrorOfEvent = 7,
  Compile = 20,
  BufferFromHost = 22,
  HardwareId = 31,
  MemoryStats = 34,
  MemoryKind = 36,
  DestroyExecutable = 40,
  ExecutableName = 41,
  OutputCount = 44,
  DestroyLoaded = 50,
  ExecutableOfLoaded = 51,
  Execute = 55,
  DestroyBuffer = 58,
  ElementType = 59,
  Dimensions = 60,
  BufferBytes = 64,
  DeviceOfBuffer = 65,
  MemoryOfBuffer = 66,
  DeleteBuffer = 67,
  IsBufferDeleted = 68,
  CopyToDevice = 69,
  ReadyEvent = 72,
  CopyToMemory = 92,
  CompiledMemory = 96,
  RetrieveBuffer = 104,
  UninitialisedBuffer = 112,
};

// Most functions take one handle, and write their answer after it.
template <class Answer>
struct Question : Head {
  Handle of = nullptr;
  Answer answer{};
};

template <class Item>
struct List {
  const Item* items;
  size_t count;
};

struct Execution : Head {
  Handle executable;
  const void* options;
  const Handle* const* arguments;  // for each device
  size_t deviceCount;
  size_t argumentCount;
  const Handle* const* outputs;
};

struct HostTransfer : Head {
  Handle client;
  const void* data;
  uint32_t type;
  List<int64_t> sizes;
  List<int64_t> strides;
  int semantics;
  Handle device;
  Handle memory;
};

struct CompiledMemory {
  uint64_t code, arguments, outputs, aliased, temporaries;
  uint64_t later[32];  // a plugin refuses a struct that is shorter than its own
};

struct MemoryStats {
  struct Figure {
    uint64_t value;
    bool isSet;
  };
  uint64_t inUse;
  Figure peak, count, largest, limit;
  Figure later[16];
};

}  // namespace cuwhy::pjrt
