#include "record/tensors.h"

#include "base/scoped.h"
#include "common/size.h"
#include "intercept/routes.h"
#include "record/id_cache.h"
#include "record/interner.h"
#include "record/origin.h"
#include "record/process.h"
#include "record/upcalls.h"

namespace cuwhy {
namespace {

constexpr uint32_t kRefusalDefinition = kMaxHooks + 1;

struct Tensors {
  std::atomic<uint32_t> poolsWithRefusals = 0;  // a bit for each
  IdCache frequentShapes;
  Interner shapes;
};

// A shape that could not fit in the block is not that block's.
[[gnu::noinline]] uint32_t recordShape(Log& log, uint64_t blockBytes) {
  const TensorRequest* request = cuwhyThread.tensorRequest;
  if (request == nullptr || (!request->hasStrides && denseBytes(*request) > blockBytes)) return 0;
  std::string tail(reinterpret_cast<const char*>(request->sizes.data()),
                   request->sizes.size_bytes());
  const TensorLabel* label = request->label;
  if (label != nullptr) tail += format::joinTexts({label->name, label->dtype});
  const format::Shape shape{.dtype = request->dtype,
                            .rank = static_cast<uint32_t>(request->sizes.size()),
                            .hasOnlyLabel = label != nullptr && !label->hasShape ? 1U : 0U};
  const uint64_t hash = hashOf(tail) + static_cast<uint64_t>(request->dtype);
  const auto write = [&](uint32_t id) {
    format::Shape record = shape;
    record.id = id;
    log.append(record, tail);
  };
  const uint32_t id = processState<Tensors>().shapes.intern(log, Definition::Shape, hash, write);
  return id != 0 ? id : log.defineLate(format::RecordType::Shape, hash, write);
}

uint64_t hashOfShape(const TensorRequest& request) {
  uint64_t hash = uint64_t{static_cast<uint8_t>(request.dtype)} << 8 | request.sizes.size() << 1 |
                  (request.hasStrides ? 1 : 0);
  for (const int64_t size : request.sizes) hash = extendHash(hash, static_cast<uint64_t>(size));
  if (request.label == nullptr) return hash;
  const auto& [name, dtype, hasShape] = *request.label;
  return extendHash(hash, hashOf(name) + (dtype.empty() ? 0 : hashOf(dtype)));
}

// recordShape behind a cache: a training step makes the same few shapes many times.
uint32_t findShape(Log& log, uint64_t blockBytes) {
  const TensorRequest* request = cuwhyThread.tensorRequest;
  if (request == nullptr) return 0;
  return processState<Tensors>().frequentShapes.find(
      hashOfShape(*request), [&] { return recordShape(log, blockBytes); }, blockBytes);
}

void appendTensor(Log::Writer& writer, const format::Origin& origin, uint64_t name, uint64_t bytes,
                  int device, uint32_t shape) {
  writer.append([&] {
    return format::BlockBegin{.origin = origin,
                              .name = name,
                              .bytes = bytes,
                              .space = format::Space::Tensor,
                              .kind = format::BlockKind::Tensor,
                              .device = static_cast<int16_t>(device),
                              .shape = shape};
  });
}

}  // namespace

uint64_t denseBytes(const TensorRequest& request) {
  const format::Dtype* dtype = format::findDtype(request.dtype);
  uint64_t bytes = dtype != nullptr ? dtype->bytes : 1;
  for (const int64_t size : request.sizes) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) return format::kUnknown;
  }
  return bytes;
}

TensorRequest NewArray::request() const {
  return {.sizes = sizes, .dtype = dtype, .label = label.dtype.empty() ? nullptr : &label};
}

bool NewArray::hasBytes(uint64_t bytes) const {
  const uint64_t dense = denseBytes(request());
  if (dense > bytes) return false;
  // The width of an unusual type is not known, so `dense` counts its items.
  return dtype >= 0 ? bytes - dense < unit
                    : !label.dtype.empty() && dense != 0 && bytes % dense < unit;
}

uint32_t shapeOfBlock(Log& log, const NewArray& array, uint64_t bytes) {
  if (!array.hasBytes(bytes)) return 0;
  TensorRequest request = array.request();
  const Scoped scoped(cuwhyThread.tensorRequest, &request);
  return findShape(log, bytes);
}

void recordRefusedArray(Log& log, const NewArray& array) {
  const format::Dtype* known = format::findDtype(array.dtype);
  const std::string_view dtype = known != nullptr ? known->name : array.label.dtype;
  if (dtype.empty()) return;
  std::string sizes;
  for (const int64_t size : array.sizes) sizes += std::to_string(size) + ' ';
  log.append(format::Name{.kind = format::NameKind::RefusedArray},
             format::joinTexts({"", dtype, sizes}));
}

void expectTensor(const TensorRequest& request) {
  if (const Tensors* tensors = Process::current().stateIfMade<Tensors>())
    tensors->frequentShapes.prefetch(hashOfShape(request));
  __builtin_prefetch(Process::current().logIfOpen(), 1);
}

[[gnu::hot, gnu::flatten, gnu::noinline]] void beginTensor(Log& log, const void* pointer,
                                                           uint64_t bytes, int device) {
  const uint32_t shape = findShape(log, bytes);
  // Without a shape, only the native frames can tell a workspace from a storage. A small one
  // is not worth them.
  const format::Origin origin = recordOrigin(log, shape == 0 && bytes >= kMiB);
  Log::Writer writer(log);
  appendTensor(writer, origin, reinterpret_cast<uintptr_t>(pointer), bytes, device, shape);
}

[[gnu::hot, gnu::flatten, gnu::noinline]] void beginTensor(Log& log, const format::Origin& origin,
                                                           uint64_t name, uint64_t bytes,
                                                           int device) {
  const uint32_t shape = findShape(log, bytes);
  Log::Writer writer(log);
  appendTensor(writer, origin, name, bytes, device, shape);
}

std::optional<uint32_t> lastingShape(Log& log, uint64_t blockBytes) {
  const uint32_t shape = findShape(log, blockBytes);
  return (shape & format::kLateBit) == 0 ? std::optional(shape) : std::nullopt;
}

[[gnu::hot, gnu::flatten, gnu::noinline]] void beginTensors(Log& log, const format::Origin& origin,
                                                            const void* const* handles,
                                                            std::span<const KnownTensor> tensors) {
  Log::Writer writer(log);
  for (const auto& [bytes, shape, device] : tensors) {
    const uint64_t name = reinterpret_cast<uintptr_t>(*handles++) | format::kHandleBit;
    if (bytes != 0) appendTensor(writer, origin, name, bytes, device, shape);
  }
}

[[gnu::hot, gnu::flatten, gnu::noinline]] void endTensor(Log& log, const void* pointer) {
  Log::Writer(log).append([&] {
    return format::BlockEnd{.name = reinterpret_cast<uintptr_t>(pointer),
                            .notAfter = log.lastTime(),
                            .space = format::Space::Tensor};
  });
}

[[gnu::cold, gnu::noinline]] void refuseTensor(Log& log, uint64_t bytes, int device,
                                               std::initializer_list<PoolFigure> figures,
                                               uint16_t flags) {
  log.markFailure();
  if (TensorRequest* request = cuwhyThread.tensorRequest) request->isRefusalRecorded = true;
  std::string parameters = format::joinTexts({"tensorAlloc", "size:unsigned", "shape:shape"});
  std::vector<uint64_t> arguments{bytes, recordShape(log, bytes)};
  for (const auto& [name, value] : figures) {
    format::appendText(parameters, std::string(name) + ":unsigned");
    arguments.push_back(value);
  }
  const uint32_t definition = kRefusalDefinition + cuwhyThread.pool;
  if (const uint32_t bit = 1U << cuwhyThread.pool;
      (processState<Tensors>().poolsWithRefusals.fetch_or(bit) & bit) == 0) {
    log.append(format::CallDefinition{.id = definition, .api = format::Api::Framework}, parameters);
  }
  uint64_t unknown = 0;
  std::string tail;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == format::kUnknown) unknown |= uint64_t{1} << i;
    tail += format::bytesOf(arguments[i]);
  }
  format::Origin origin = recordOrigin(log, true);
  origin.flags |= flags;
  log.append(format::Call{.origin = origin,
                          .unknownArguments = unknown,
                          .definition = definition,
                          .status = 2,  // out of memory, as the driver numbers it
                          .device = static_cast<int16_t>(device),
                          .argumentCount = static_cast<uint8_t>(arguments.size())},
             tail + upcall::describeRefusal(log, device));
  upcall::nameTensors();
  log.copyToDump();
}

}  // namespace cuwhy
