// The records that a process writes. docs/format.md describes them for other readers.
//
// A record is a fixed-width struct, then an optional tail, padded with zeros to a multiple of
// eight bytes. Once a version is released, its numbers and layouts never change.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

namespace cuwhy::format {

constexpr uint64_t kUnknown = ~uint64_t{0};
constexpr int16_t kNoDevice = -1;
constexpr int kMaxDevices = 64;
constexpr size_t kMaxRecordSize = 16384;
constexpr size_t kMaxArguments = 64;

enum class RecordType : uint16_t {
  Vacant = 0,
  // Definitions: later records refer to them, so they outlive the events that are dropped.
  Process = 1,
  Module = 2,
  Library = 3,
  Device = 4,
  CallDefinition = 5,
  NativeStack = 6,
  // Events.
  Call = 64,
  BlockBegin = 65,
  BlockEnd = 66,
  ContextEnd = 67,
  Outline = 68,
};

constexpr bool isDefinition(RecordType type) {
  return type != RecordType::Vacant && type < RecordType::Call;
}

struct RecordHeader {
  RecordType type = RecordType::Vacant;
  uint16_t size = 0;  // with this header and the tail
  uint32_t thread = 0;
  uint64_t time = 0;  // nanoseconds since 1970; rises strictly within a process
};

// Tail: the program's path, then NAME=value for each allow-listed variable.
struct Process {
  RecordHeader header{RecordType::Process};
};

// A loaded ELF object. Tail: path, soname, build id in hex.
struct Module {
  RecordHeader header{RecordType::Module};
  uint64_t bias = 0;
  uint64_t begin = 0;
  uint64_t end = 0;
};

// Tail: name, version, path.
struct Library {
  RecordHeader header{RecordType::Library};
};

// Tail: name, UUID, PCI bus id.
struct Device {
  RecordHeader header{RecordType::Device};
  uint64_t totalBytes = kUnknown;
  int32_t ordinal = 0;
  int16_t major = 0;
  int16_t minor = 0;
};

enum class Api : uint8_t { Driver, Runtime, Cublas, CublasLt };

// Tail: the call's documented name, then "name:type" for each argument.
struct CallDefinition {
  RecordHeader header{RecordType::CallDefinition};
  uint32_t id = 0;
  Api api = Api::Driver;
  uint8_t unused[3] = {};
};

// Tail: return addresses, innermost first.
struct NativeStack {
  RecordHeader header{RecordType::NativeStack};
  uint32_t id = 0;
  uint32_t unused = 0;
};

// Where in the job something happened. Each field is a definition's id, or 0 for none.
struct Origin {
  uint32_t nativeStack = 0;
  uint32_t unused[3] = {};

  auto operator<=>(const Origin&) const = default;
};

// Tail: one word for each argument; if the call failed, a FailureDetail follows.
struct Call {
  RecordHeader header{RecordType::Call};
  Origin origin;
  uint64_t unknownArguments = 0;  // bit i: argument i could not be read
  uint32_t definition = 0;
  int32_t status = 0;
  int16_t device = kNoDevice;
  uint8_t depth = 0;  // how many hooked calls it was made inside
  uint8_t argumentCount = 0;
  uint32_t unused = 0;
};

// Followed by texts: the driver's own log, then the last kernels launched, newest first.
struct FailureDetail {
  uint64_t freeBytes = kUnknown;
  uint64_t totalBytes = kUnknown;
  uint64_t launches = 0;
};

// Handles of different kinds may have equal values, so each kind of name has a space of its own.
enum class Space : uint8_t { Address, Array, Handle, Pool, Registration, Tensor };

enum class BlockKind : uint8_t {
  Plain,
  Array,
  Virtual,
  PoolReserve,     // all that a pool holds from the GPU
  PoolBlock,       // lies inside a PoolReserve
  UnmeasuredPool,  // a pool's block where the driver would not say what the pool holds
  Managed,
  Host,
  Tensor,
};

// Whether such a block takes its own share of the GPU's memory.
constexpr bool occupiesDevice(BlockKind kind) {
  return kind == BlockKind::Plain || kind == BlockKind::Array || kind == BlockKind::Virtual ||
         kind == BlockKind::PoolReserve || kind == BlockKind::UnmeasuredPool;
}

// Replaces any live block of the same name.
struct BlockBegin {
  RecordHeader header{RecordType::BlockBegin};
  Origin origin;
  uint64_t name = 0;
  uint64_t bytes = 0;
  uint64_t context = 0;  // the block ends with this context; 0 if it outlives contexts
  Space space = Space::Address;
  BlockKind kind = BlockKind::Plain;
  int16_t device = kNoDevice;
  uint32_t unused = 0;
};

// Written once the free has succeeded. By then another thread may have been given the same name,
// so it ends only a block that began no later than `notAfter`.
struct BlockEnd {
  RecordHeader header{RecordType::BlockEnd};
  uint64_t name = 0;
  uint64_t notAfter = 0;
  Space space = Space::Address;
  uint8_t unused[7] = {};
};

struct ContextEnd {
  RecordHeader header{RecordType::ContextEnd};
  uint64_t context = 0;
  uint64_t notAfter = 0;
};

// One device's memory over a stretch of the run that ends at the record's time.
struct Outline {
  RecordHeader header{RecordType::Outline};
  uint64_t peakBytes = 0;
  uint64_t peakTensorBytes = 0;
  uint64_t lowTensorBytes = kUnknown;
  int32_t device = 0;
  uint32_t unused = 0;
};

static_assert(sizeof(RecordHeader) == 16 && sizeof(Origin) == 16 && sizeof(Module) == 40);
static_assert(sizeof(Device) == 32 && sizeof(CallDefinition) == 24 && sizeof(NativeStack) == 24);
static_assert(sizeof(Call) == 56 && sizeof(FailureDetail) == 24 && sizeof(BlockBegin) == 64);
static_assert(sizeof(BlockEnd) == 40 && sizeof(ContextEnd) == 32 && sizeof(Outline) == 48);

}  // namespace cuwhy::format
