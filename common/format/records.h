// The records that a process writes. docs/format.md describes them for other readers.
//
// A record is a fixed-width struct, then an optional tail, padded with zeros to a multiple of
// eight bytes. Once a version is released, its numbers and layouts never change.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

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
  Text = 7,
  PythonFrame = 8,
  Shape = 9,
  AutogradNode = 10,
  LayerOff = 11,
  Exception = 12,
  Cap = 13,
  CapCrossing = 14,
  ShortStack = 15,
  TensorPool = 16,
  Cell = 17,
  Identity = 18,
  // Events.
  Call = 64,
  BlockBegin = 65,
  BlockEnd = 66,
  ContextEnd = 67,
  Outline = 68,
  Name = 69,
  BackwardError = 70,
  CapRefusal = 71,
  DeviceRead = 72,
  ProcessBytes = 73,
  Trend = 74,
  Mark = 75,
};

constexpr bool isDefinition(RecordType type) {
  return type != RecordType::Vacant && type < RecordType::Call;
}

// Once stacks or shapes have used their share of the bound, a new one gets a late id: a hash with
// this bit. Its definition is written again in each chunk that uses it, and past the bound it is
// kept only while the summary refers to it.
constexpr uint32_t kLateBit = 1U << 31;

constexpr bool isLateId(uint64_t id) { return id >> 31 == 1; }

// The label of the blocks on which a compiler tries its kernels.
constexpr std::string_view kAutotuning = "autotuning";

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

// A loaded ELF object. Tail: path, soname, build id in hex, and the path by which it was opened.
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

// Tail: name, UUID, PCI bus id, and the bytes of a page in decimal.
struct Device {
  RecordHeader header{RecordType::Device};
  uint64_t totalBytes = kUnknown;
  int32_t ordinal = 0;
  int16_t major = 0;
  int16_t minor = 0;
};

enum class Api : uint8_t { Driver, Runtime, Cublas, CublasLt, Framework, Nvml };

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

// Tail: the text.
struct Text {
  RecordHeader header{RecordType::Text};
  uint32_t id = 0;
  uint32_t unused = 0;
};

// A Python stack is known by the id of its innermost frame.
struct PythonFrame {
  RecordHeader header{RecordType::PythonFrame};
  uint64_t module = 0;  // the address of the torch.nn.Module that this frame calls, if it does
  uint32_t id = 0;
  uint32_t caller = 0;
  uint32_t file = 0;  // these three are Text ids
  uint32_t function = 0;
  uint32_t moduleClass = 0;
  int32_t line = 0;
};

// A few frames of a Python stack, under a late id. Tail: for each, innermost first, the file, the
// function, the module's class, and in decimal the line and the module's address.
struct ShortStack {
  RecordHeader header{RecordType::ShortStack};
  uint32_t id = 0;
  uint32_t unused = 0;
};

constexpr int32_t kUnknownDtype = -1;

// Tail: the sizes, one word each. Then perhaps two texts: what the framework calls the block, and
// the name of a type that has no number.
struct Shape {
  RecordHeader header{RecordType::Shape};
  uint32_t id = 0;
  int32_t dtype = kUnknownDtype;  // a c10::ScalarType
  uint32_t rank = 0;
  uint32_t hasOnlyLabel = 0;
};

// This process records the tensors of a framework's pool. PyTorch's has the id 0, and no such
// record. Tail: the framework's name.
struct TensorPool {
  RecordHeader header{RecordType::TensorPool};
  uint32_t id = 0;
  uint32_t unused = 0;
};

// A notebook's cell, whose file is not on disk. Tail: that file, the cell's title, and its text.
struct Cell {
  RecordHeader header{RecordType::Cell};
};

// What a worker is called, where no variable says. Tail: its rank in decimal, and its name.
struct Identity {
  RecordHeader header{RecordType::Identity};
};

// Tail: the mangled name of its C++ class.
struct AutogradNode {
  RecordHeader header{RecordType::AutogradNode};
  uint32_t id = 0;
  uint32_t unused = 0;
};

// Tail: the layer's name, and why it turned off.
struct LayerOff {
  RecordHeader header{RecordType::LayerOff};
};

// The Python exception that ended the process. Tail: its type, its message, the types and messages
// of those that led to it, then file, line and function for each frame, innermost first.
struct Exception {
  RecordHeader header{RecordType::Exception};
};

// Where in the job something happened. All but the last are ids of definitions, or 0 for none.
struct Origin {
  uint32_t nativeStack = 0;
  uint32_t pythonStack = 0;
  uint32_t forwardStack = 0;  // in a backward pass: the Python stack that made the node
  uint16_t node = 0;
  uint16_t flags = 0;

  static constexpr uint16_t kWithoutGrad = 1;
  static constexpr uint16_t kBuildsGraph =
      2;  // an autograd node was made since the thread's last tensor
  // The temporaries of a compiled function, which live only while it runs.
  static constexpr uint16_t kScratch = 4;
  // A compiled function ran again on the array that it was last given, or last returned.
  static constexpr uint16_t kRepeats = 8;
  // Made in the same run of a graph, or under the same gradient tape, as the tensor before it.
  static constexpr uint16_t kContinuesPass = 16;
  static constexpr int kPoolShift = 8;
  // The TensorPool that a tensor lies in, or that called the driver.
  uint32_t pool() const { return flags >> kPoolShift; }
  bool isScratch() const { return (flags & kScratch) != 0; }
  bool repeats() const { return (flags & kRepeats) != 0; }
  bool continuesPass() const { return (flags & kContinuesPass) != 0; }
  bool isWithoutGrad() const { return (flags & kWithoutGrad) != 0; }
  bool buildsGraph() const { return (flags & kBuildsGraph) != 0; }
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
  // On success, how many kernels the process has launched. On failure, the status with which the
  // driver answered a question about the context, if it was asked: a sticky error shows there.
  uint32_t note = 0;
};

// Followed by texts: the driver's own log, then the last kernels launched, newest first.
struct FailureDetail {
  uint64_t freeBytes = kUnknown;
  uint64_t totalBytes = kUnknown;
  uint64_t launches = 0;
};

// Handles of different kinds may have equal values, so each kind of name has a space of its own.
enum class Space : uint8_t { Address, Array, Handle, Pool, Registration, Tensor, Context, Group };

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
  Context,
  UnmeasuredContext,  // its bytes are an estimate, which is what a cap charges; or 0
};

// Whether such a block takes its own share of the GPU's memory.
constexpr bool occupiesDevice(BlockKind kind) {
  return kind == BlockKind::Plain || kind == BlockKind::Array || kind == BlockKind::Virtual ||
         kind == BlockKind::PoolReserve || kind == BlockKind::UnmeasuredPool;
}

// Whether the driver takes more for such a block than its bytes.
constexpr bool isRounded(BlockKind kind) {
  return kind == BlockKind::Plain || kind == BlockKind::Array;
}

constexpr bool isContext(BlockKind kind) {
  return kind == BlockKind::Context || kind == BlockKind::UnmeasuredContext;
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
  uint32_t shape = 0;  // of a tensor
};

// A tensor whose address is not known is named by its framework's handle, with this bit.
constexpr uint64_t kHandleBit = uint64_t{1} << 62;

// A summary with too many live blocks keeps alike ones as one, in the space Group. Its name has the
// highest bit, the group's number in the rest of the high half, and the count in the low half.
constexpr uint64_t groupName(uint32_t number, uint32_t count) {
  return uint64_t{1} << 63 | uint64_t{number} << 32 | count;
}

constexpr uint64_t countOf(const BlockBegin& block) {
  return block.space == Space::Group && (block.name & UINT32_MAX) != 0 ? block.name & UINT32_MAX
                                                                       : 1;
}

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

// What a line still held when it ran again, in the events that were dropped.
struct TrendPoint {
  uint64_t time = 0;
  uint64_t bytes = 0;
  uint64_t frees = 0;         // as RingHeader::foldedFrees was then
  uint32_t backwardRuns = 0;  // and foldedBackwardRuns
  uint32_t times = 0;         // that the line has run again since the point before
  uint32_t count = 0;
  uint32_t unused = 0;
};

// How one line allocated in the events that were dropped. Tail: TrendPoints, since they last fell.
struct Trend {
  RecordHeader header{RecordType::Trend};
  Origin origin;
  uint64_t fallTime = 0;       // 0 if they never have
  uint64_t highestBytes = 0;   // of the points before that
  uint64_t latestBytes = 0;    // the largest block of the last time that it ran
  uint64_t greatestBytes = 0;  // and the most and the least that this was before
  uint64_t leastBytes = kUnknown;
  uint32_t latestShape = 0;
  uint32_t greatestShape = 0;
  BlockKind kind = BlockKind::Plain;
  uint8_t pointCount = 0;
  int16_t device = kNoDevice;
  uint32_t unused = 0;
};

// Blocks with the same answer and device have one trend.
constexpr std::pair<Origin, BlockKind> trendKeyOf(Origin origin, BlockKind kind) {
  origin.flags = 0;
  if (kind == BlockKind::Tensor && (origin.pythonStack != 0 || origin.node != 0))
    origin.nativeStack = 0;
  return {origin, kind};
}

enum class NameKind : uint8_t {
  Module,
  Parameter,
  Gradient,
  Optimizer,
  Buffer,
  Model,
  Framework,
  Keeper,
  Array,
  RefusedArray
};

constexpr bool namesTensor(NameKind kind) {
  return kind > NameKind::Module && kind <= NameKind::Buffer;
}

// What the interpreter called something, when it was asked after a failure. Tail: the name; then a
// module's class, or a tensor's owner where there are several models or optimizers.
// A parameter that requires no gradient has "frozen" after that.
// After a Model's name: train or eval, its parameters' bytes, those that an optimizer updates, that
// optimizer's class and its options that are on. After a Framework's: its version.
// A Keeper's name is the path of a reference that keeps tensors alive. After it: the function whose
// variable begins the path, the kind of keeper, notes, and in hex the step from each tensor's
// address to the next. docs/format.md lists the kinds and the notes.
// An Array gives a block the shape that no hook saw. After its name: the type, the sizes, and if
// it is only part of a block, its bytes, those of all the parts, and the file and line that made
// it. A RefusedArray has the same texts, for an array that has no memory yet. One that has only its
// line is named after the function that would ask for that memory.
struct Name {
  RecordHeader header{RecordType::Name};
  uint64_t address = 0;  // of the module, or within the tensor's block
  NameKind kind = NameKind::Module;
  uint8_t unused[7] = {};
};

// The job has labelled a stretch of its run. Tail: the label.
struct Mark {
  RecordHeader header{RecordType::Mark};
  uint32_t isEnd = 0;
  uint32_t unused = 0;
};

// An exception left an autograd node.
struct BackwardError {
  RecordHeader header{RecordType::BackwardError};
  Origin origin;
};

// Python code copied values from the GPU.
struct DeviceRead {
  RecordHeader header{RecordType::DeviceRead};
  Origin origin;
};

// All that NVML showed this process to hold of one GPU, while none of its threads allocated or
// freed. What its blocks and contexts do not account for, its contexts have grown by.
struct ProcessBytes {
  RecordHeader header{RecordType::ProcessBytes};
  uint64_t bytes = 0;
  int32_t device = 0;
  uint32_t unused = 0;
};

// Tail: the group's name, if there is one.
struct Cap {
  RecordHeader header{RecordType::Cap};
  uint64_t bytes = 0;
  int32_t device = 0;
  uint32_t onlyWarns = 0;
};

// A request that went past the cap.
template <RecordType kType>
struct PastCap {
  RecordHeader header{kType};
  Origin origin;
  uint64_t requestedBytes = 0;
  uint64_t ownBytes = 0;     // charged to this process without the request
  uint64_t othersBytes = 0;  // and to the budget's other processes
  int32_t device = 0;
  uint32_t unused = 0;
};
// The first that this process was let through on that GPU.
using CapCrossing = PastCap<RecordType::CapCrossing>;
// The thread's next Call is the one that was refused.
using CapRefusal = PastCap<RecordType::CapRefusal>;

static_assert(sizeof(Trend) == 88 && sizeof(TrendPoint) == 40 && sizeof(ShortStack) == 24);
static_assert(sizeof(Cap) == 32 && sizeof(ProcessBytes) == 32 && sizeof(CapRefusal) == 64);
static_assert(sizeof(PythonFrame) == 48 && sizeof(Shape) == 32 && sizeof(Name) == 32);
static_assert(sizeof(RecordHeader) == 16 && sizeof(Origin) == 16 && sizeof(Module) == 40);
static_assert(sizeof(Device) == 32 && sizeof(CallDefinition) == 24 && sizeof(NativeStack) == 24);
static_assert(sizeof(Call) == 56 && sizeof(FailureDetail) == 24 && sizeof(BlockBegin) == 64);
static_assert(sizeof(BlockEnd) == 40 && sizeof(ContextEnd) == 32 && sizeof(Outline) == 48);

}  // namespace cuwhy::format
