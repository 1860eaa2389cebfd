// The plugin's allocator cannot be hooked, so an array is recorded when a call returns its buffer.
//
// A compiled function that is refused memory returns as usual, with outputs that hold an error.
// The job hears of it only when it reads them, or something that was computed from them.
#include "frameworks/jax/arrays.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "frameworks/hook.h"
#include "frameworks/jax/plugin.h"
#include "python/agent.h"
#include "record/origin.h"
#include "record/process.h"
#include "record/tensor_pool.h"
#include "record/tensors.h"

namespace cuwhy::jax {

using pjrt::Handle;
using pjrt::Slot;

namespace {

constinit TensorPool pool("JAX");

struct Function : Executable {
  explicit Function(Executable described) : Executable(std::move(described)) {}

  // The outputs again, as the log has them; empty if the log has no room for their shapes.
  std::vector<KnownTensor> recordedOutputs;
  // The places of its first argument and first output that are more than a scalar or a key.
  size_t operand = SIZE_MAX, result = SIZE_MAX;
  mutable std::atomic<Handle> lastOperand = nullptr, lastResult = nullptr;
};

struct State {
  std::mutex mutex;
  std::unordered_map<Handle, std::shared_ptr<const Function>> executables;
  std::unordered_set<Handle> failedBuffers;
  std::atomic<bool> hasFailedBuffers = false;
  std::atomic<Handle> lastDevice = nullptr;
};

uint64_t nameOf(Handle handle) { return reinterpret_cast<uintptr_t>(handle) | format::kHandleBit; }

Handle handleIn(const void* arguments) {
  return static_cast<const pjrt::Question<char>*>(arguments)->of;
}

time_t steadySeconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec;
}

// Calls the real function, and tells whether memory may have been refused: the pool waits for ten
// seconds before it gives up, and any other allocator has asked the driver.
struct RealCall {
  RealCall(Slot slot, void* arguments) {
    const uint16_t failuresBefore = cuwhyThread.failures;
    const time_t start = steadySeconds();
    error = realFunction(slot)(arguments);
    mayBeRefused = cuwhyThread.failures != failuresBefore || steadySeconds() - start > 1;
  }

  Handle error;
  bool mayBeRefused;
};

// Runs `work(log)` as cuwhy's own, in the pool.
template <class Work>
void record(const Work& work) {
  if (Log* log = Process::current().logIfOpen()) {
    ownWork([&] {
      const InPool inPool(pool);
      work(*log);
    });
  }
}

// Of a message such as "Out of memory while trying to allocate 200.00MiB". 0 for any other.
double bytesRefusedIn(const std::string& message) {
  for (const std::string_view lead : {"trying to allocate ", "allocate request for "}) {
    const size_t place = message.find(lead);
    if (place == std::string::npos) continue;
    char* rest = nullptr;
    // The job's locale may have another decimal point.
    auto number = static_cast<double>(std::strtoull(&message[place + lead.size()], &rest, 10));
    if (*rest == '.') number += static_cast<double>(std::strtoull(rest + 1, &rest, 10)) / 100;
    const size_t unit = std::string_view("KMGTPE").find(*rest);
    return std::ldexp(number, unit != std::string_view::npos ? 10 * static_cast<int>(unit + 1) : 0);
  }
  return 0;
}

void beginArray(Log& log, const format::Origin& origin, Handle buffer, const Array& array) {
  if (array.bytes == 0) return;
  TensorRequest request{array.sizes, array.dtype};
  const Scoped scoped(cuwhyThread.tensorRequest, &request);
  beginTensor(log, origin, nameOf(buffer), array.bytes, array.device);
}

// `beside` is what the same call needs apart from the refused block.
void refuse(Log& log, TensorRequest request, uint64_t bytes, uint64_t beside, Handle device,
            uint64_t temporaries = 0) {
  const auto stats = ask<pjrt::MemoryStats>(Slot::MemoryStats, device);
  const Scoped scoped(cuwhyThread.tensorRequest, &request);
  refuseTensor(log, bytes, ask<int>(Slot::HardwareId, device),
               {{"limit", stats.limit.isSet ? stats.limit.value : format::kUnknown},
                {"in_use", stats.inUse},
                {"beside", beside},
                {"temporaries", temporaries}});
}

void markFailed(Handle buffer) {
  const Locked<State> state;
  state->failedBuffers.insert(buffer);
  state->hasFailedBuffers = true;
}

// The refused block is the one whose size the message has.
[[gnu::noinline]] void refuseExecution(Log& log, const Executable& executable,
                                       const std::string& message, Handle device) {
  const double said = bytesRefusedIn(message);
  if (said == 0) return;
  const auto isMeant = [&](uint64_t bytes) {
    return std::abs(static_cast<double>(bytes) - said) <= said / 100 + 256;
  };
  uint64_t whole = executable.temporaryBytes;
  const Array* refused = nullptr;
  for (size_t i = 0; i < std::min(executable.outputCount, executable.outputs.size()); ++i) {
    whole += executable.outputs[i].bytes;
    if (isMeant(executable.outputs[i].bytes)) refused = &executable.outputs[i];
  }
  whole -= std::min(whole, executable.aliasedBytes);
  TensorLabel label{.name = executable.name, .hasShape = false};
  TensorRequest request{.label = &label};
  auto bytes = static_cast<uint64_t>(said);
  if (refused != nullptr) {
    label.hasShape = true;
    request = {.sizes = refused->sizes, .dtype = refused->dtype, .label = &label};
    bytes = refused->bytes;
  } else if (isMeant(executable.temporaryBytes)) {
    label.name = executable.label;
    bytes = executable.temporaryBytes;
  }
  refuse(log, request, bytes, whole - std::min(whole, bytes), device, executable.temporaryBytes);
}

template <class Visit>
void forEach(const Handle* const* lists, size_t listCount, size_t length, const Visit& visit) {
  for (size_t list = 0; list < listCount; ++list) {
    for (size_t i = 0; i < length; ++i) visit(lists[list][i]);
  }
}

std::vector<KnownTensor> recordShapes(Log& log, const std::vector<Array>& arrays) {
  std::vector<KnownTensor> tensors;
  for (const Array& array : arrays) {
    TensorRequest request{array.sizes, array.dtype};
    const Scoped scoped(cuwhyThread.tensorRequest, &request);
    const auto shape = lastingShape(log, array.bytes);
    if (!shape) return {};
    tensors.push_back({array.bytes, *shape, array.device});
  }
  return tensors;
}

// SIZE_MAX if all are tiny.
size_t placeOfFirstArray(std::span<const Handle> buffers) {
  constexpr uint64_t kMostOfAKey = 4;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const auto sizes = ask<pjrt::List<int64_t>>(Slot::Dimensions, buffers[i]);
    if (denseBytes({.sizes = {sizes.items, sizes.count}}) > kMostOfAKey) return i;
  }
  return SIZE_MAX;
}

// A loop uses the same array again, or goes on from its last result. A pass over a model's weights
// does neither.
bool repeats(const pjrt::Execution& call, const Function& function) {
  if (function.operand >= call.argumentCount || function.result == SIZE_MAX) return false;
  const Handle operand = call.arguments[0][function.operand];
  const Handle lastOperand = function.lastOperand.exchange(operand);
  const Handle lastResult = function.lastResult.exchange(call.outputs[0][function.result]);
  return operand == lastOperand || operand == lastResult;
}

[[gnu::noinline]] std::shared_ptr<const Function> describeFunction(Log& log,
                                                                   const pjrt::Execution& call,
                                                                   bool hasOutputs) {
  auto described = std::make_shared<Function>(describeExecutable(call.executable));
  if (!hasOutputs) return described;
  forEach(call.outputs, call.deviceCount, described->outputCount, [&](Handle buffer) {
    described->outputs.push_back(describeBuffer(buffer));
    processState<State>().lastDevice = ask<Handle>(Slot::DeviceOfBuffer, buffer);
  });
  described->recordedOutputs = recordShapes(log, described->outputs);
  // Temporaries show by themselves that a function has run.
  if (described->temporaryBytes == 0 && call.deviceCount != 0) {
    described->operand = placeOfFirstArray({call.arguments[0], call.argumentCount});
    described->result = placeOfFirstArray({call.outputs[0], described->outputCount});
  }
  return Locked<State>()->executables[call.executable] = described;
}

// A function's outputs are alike each time, so they are asked about only once.
std::shared_ptr<const Function> functionOf(Log& log, const pjrt::Execution& call, bool hasOutputs) {
  {
    const Locked<State> state;
    const auto known = state->executables.find(call.executable);
    if (known != state->executables.end() &&
        known->second->outputs.size() == known->second->outputCount * call.deviceCount)
      return known->second;
  }
  return describeFunction(log, call, hasOutputs);
}

bool hasFailedArgument(const pjrt::Execution& call) {
  if (!processState<State>().hasFailedBuffers) return false;
  const Locked<State> state;
  bool found = false;
  forEach(call.arguments, call.deviceCount, call.argumentCount,
          [&](Handle buffer) { found = found || state->failedBuffers.contains(buffer); });
  return found;
}

// True if the outputs hold an error.
bool recordFailure(Log& log, const pjrt::Execution& call, const Executable& executable,
                   bool mayBeRefused) {
  bool hasFailed = hasFailedArgument(call);
  for (size_t i = 0; mayBeRefused && !hasFailed && i < call.deviceCount; ++i) {
    if (executable.outputCount == 0) break;
    const std::string message = errorIn(call.outputs[i][0]);
    refuseExecution(log, executable, message,
                    ask<Handle>(Slot::DeviceOfBuffer, call.outputs[i][0]));
    hasFailed = !message.empty();
    if (hasFailed) noteUnraisedRefusal();
  }
  if (hasFailed) forEach(call.outputs, call.deviceCount, executable.outputCount, markFailed);
  return hasFailed;
}

void recordOutputs(Log& log, const pjrt::Execution& call, const Function& executable) {
  if (executable.aliasedBytes != 0) {
    forEach(call.arguments, call.deviceCount, call.argumentCount, [&](Handle buffer) {
      if (ask<bool>(Slot::IsBufferDeleted, buffer))
        endTensor(log, reinterpret_cast<const void*>(nameOf(buffer)));
    });
  }
  format::Origin origin = recordOrigin(log, false);
  if (repeats(call, executable)) origin.flags |= format::Origin::kRepeats;
  if (const std::span recorded(executable.recordedOutputs); !recorded.empty()) {
    const size_t count = executable.outputCount;
    for (size_t i = 0; i < call.deviceCount; ++i)
      beginTensors(log, origin, call.outputs[i], recorded.subspan(i * count, count));
  } else {
    auto array = executable.outputs.begin();
    forEach(call.outputs, call.deviceCount, executable.outputCount,
            [&](Handle buffer) { beginArray(log, origin, buffer, *array++); });
  }

  if (executable.temporaryBytes == 0 || executable.outputCount == 0) return;
  origin.flags |= format::Origin::kScratch;
  const TensorLabel label{.name = executable.label, .hasShape = false};
  TensorRequest request{.label = &label};
  const Scoped scoped(cuwhyThread.tensorRequest, &request);
  for (size_t i = 0; i < call.deviceCount; ++i) {
    // Its own stack is an address that no other thread has.
    const uint64_t name = nameOf(&request);
    beginTensor(log, origin, name, executable.temporaryBytes,
                executable.outputs[i * executable.outputCount].device);
    endTensor(log, reinterpret_cast<const void*>(name));
  }
}

void recordNewBuffer(Log& log, Handle buffer, bool mayBeRefused) {
  const Array array = describeBuffer(buffer);
  const auto* device = ask<Handle>(Slot::DeviceOfBuffer, buffer);
  processState<State>().lastDevice = device;
  if (!mayBeRefused || bytesRefusedIn(errorIn(buffer)) == 0)
    return beginArray(log, recordOrigin(log, false), buffer, array);
  markFailed(buffer);
  refuse(log, {array.sizes, array.dtype}, array.bytes, 0, device);
  noteUnraisedRefusal();
}

// For a call that has returned an error.
void recordIfRefused(Log& log, Handle error, TensorRequest request, Handle device) {
  const auto said = static_cast<uint64_t>(bytesRefusedIn(messageOf(error, false)));
  if (said == 0) return;
  const bool isOfShape = format::findDtype(request.dtype) != nullptr;
  refuse(log, request, isOfShape ? denseBytes(request) : said, 0,
         device != nullptr ? device : processState<State>().lastDevice.load());
}

}  // namespace

[[gnu::hot]] Handle execute(void* arguments) {
  const RealCall real(Slot::Execute, arguments);
  record([&](Log& log) {
    const auto& call = *static_cast<const pjrt::Execution*>(arguments);
    const auto executable = functionOf(log, call, real.error == nullptr);
    if (real.error != nullptr) {
      refuseExecution(log, *executable, messageOf(real.error, false),
                      processState<State>().lastDevice);
    } else if (!recordFailure(log, call, *executable, real.mayBeRefused)) {
      recordOutputs(log, call, *executable);
    }
  });
  return real.error;
}

Handle makeBuffer(Slot slot, void* arguments, size_t word) {
  const RealCall real(slot, arguments);
  record([&](Log& log) {
    if (real.error == nullptr)
      return recordNewBuffer(log, static_cast<const Handle*>(arguments)[word], real.mayBeRefused);
    const TensorLabel label{.hasShape = false};
    TensorRequest request{.label = &label};
    Handle device = nullptr;
    if (slot == Slot::BufferFromHost) {
      const auto& call = *static_cast<const pjrt::HostTransfer*>(arguments);
      request = {{call.sizes.items, call.sizes.count}, dtypeOf(call.type)};
      device = call.device;
    }
    recordIfRefused(log, real.error, request, device);
  });
  return real.error;
}

// To choose a kernel, the compiler runs several on arrays of the real size.
Handle compile(void* arguments) {
  const Handle error = realFunction(Slot::Compile)(arguments);
  if (error == nullptr) return nullptr;
  record([&](Log& log) {
    const TensorLabel label{.name = format::kAutotuning, .hasShape = false};
    recordIfRefused(log, error, {.label = &label}, nullptr);
  });
  return error;
}

[[gnu::hot, gnu::flatten]] Handle dropBuffer(Slot slot, void* arguments) {
  const Handle buffer = handleIn(arguments);
  record([&](Log& log) {
    endTensor(log, reinterpret_cast<const void*>(nameOf(buffer)));
    if (slot != Slot::DestroyBuffer || !processState<State>().hasFailedBuffers) return;
    const Locked<State> state;
    state->failedBuffers.erase(buffer);
    state->hasFailedBuffers = !state->failedBuffers.empty();
  });
  return realFunction(slot)(arguments);
}

Handle destroyExecutable(void* arguments) {
  record([&](Log& /*log*/) { Locked<State>()->executables.erase(handleIn(arguments)); });
  return realFunction(Slot::DestroyLoaded)(arguments);
}

// This is how jax_names.py learns an array's name.
Handle isBufferDeleted(void* arguments) {
  cuwhyThread.lastHandle = nameOf(handleIn(arguments));
  return realFunction(Slot::IsBufferDeleted)(arguments);
}

}  // namespace cuwhy::jax
