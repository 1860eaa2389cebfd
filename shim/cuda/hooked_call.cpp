#include "cuda/hooked_call.h"

#include <algorithm>
#include <cstring>

#include "cuda/contexts.h"
#include "cuda/failure_detail.h"
#include "cuda/inventory.h"
#include "cuda/nvidia.h"
#include "cuda/pools.h"
#include "python/agent.h"
#include "record/native_stack.h"
#include "record/origin.h"

namespace cuwhy {
namespace {

using format::Api;

struct Definitions {
  std::mutex mutex;
  std::array<std::atomic<bool>, kMaxHooks> isWritten{};
};

std::string_view firstName(const char* names) {
  if (*names == '*') ++names;
  return {names, std::strcspn(names, " ")};
}

bool mayBeOutOfMemory(Api api, int status) {
  if (api == Api::Driver) return status == CUDA_ERROR_OUT_OF_MEMORY;
  if (api == Api::Runtime) return status == cudaErrorMemoryAllocation;
  return status == CUBLAS_STATUS_ALLOC_FAILED || status == CUBLAS_STATUS_NOT_INITIALIZED;
}

const char* skipName(const char* names) {
  while (*names != ' ' && *names != '\0') ++names;
  return *names == ' ' ? names + 1 : names;
}

}  // namespace

HookedCall::HookedCall(const Route& route, const void* caller, uint32_t failuresBefore)
    : route_(route),
      caller_(caller),
      outerCall_(std::exchange(cuwhyThread.innermostCall, route.hook.name)),
      failuresBefore_(failuresBefore),
      nextParameter_(route.hook.parameters) {
  // The runtime is only a way to the driver: a call that it makes counts as the job's own.
  if (hook().api == Api::Runtime) {
    if (const Log* open = Process::current().logIfOpen()) enteredAfter_ = open->lastTime();
    return;
  }
  ++cuwhyThread.depth;
  ownWork([&] {
    if (hook().api == Api::Driver) budget_ = Budget::current();
    if (budget_ != nullptr) enteredAtTick_ = budget_->tick();
    log_ = Process::current().log();
    if (log_ == nullptr) return;
    enteredAfter_ = log_->lastTime();
    if (format::CallInFlight* slot = inFlightSlot()) {
      // Without a call into the C library, whose code is cold by now.
      size_t length = 0;
      while (length < sizeof slot->name - 1 && (slot->name[length] = hook().name[length]) != '\0')
        ++length;
      std::atomic_ref(slot->thread).store(threadId(), std::memory_order_release);
    }
  });
}

HookedCall::~HookedCall() {
  cuwhyThread.innermostCall = outerCall_;
  if (hook().api == Api::Runtime) return;
  // If the real function forked, this may be the child, which has no such log.
  if (log_ != nullptr && cuwhyThread.process == &Process::current()) {
    if (format::CallInFlight* slot = inFlightSlot()) {
      std::atomic_ref(slot->thread).store(0, std::memory_order_release);
    }
  }
  --cuwhyThread.depth;
}

format::CallInFlight* HookedCall::inFlightSlot() const {
  threadId();
  return cuwhyThread.depth == 1 ? &log_->header().inFlight[cuwhyThread.inFlightSlot] : nullptr;
}

bool HookedCall::returned(int status) {
  status_ = status;
  log_ = Process::current().log();
  if (log_ == nullptr) return budget_ != nullptr;
  noteLibrary(*this);

  const bool notReady = hook().api == Api::Driver && status == CUDA_ERROR_NOT_READY;
  const bool failed = status != 0 && !notReady;
  const bool driverSaidWhy = hook().api == Api::Runtime && cuwhyThread.failures != failuresBefore_;
  isRecorded_ = hook().recorded == When::Always || (failed && !driverSaidWhy);
  return true;
}

void HookedCall::refuse() { status_ = CUDA_ERROR_OUT_OF_MEMORY; }

void HookedCall::finish() {
  reservation_.cancel();
  if (!isRecorded_) return;
  std::string_view tail(reinterpret_cast<const char*>(values_.data()), count_ * sizeof(uint64_t));
  std::string withDetail;
  auto note = static_cast<uint32_t>(
      std::atomic_ref(log_->header().launches).load(std::memory_order_relaxed));
  if (!succeeded()) {
    ++cuwhyThread.failures;
    cuwhyThread.wasOutOfMemory = mayBeOutOfMemory(hook().api, status_);
    if (refusedBytes_ != 0) {
      recordPastCap<format::CapRefusal>(refusedBytes_, budget_->chargedBytes(device()));
    }
    const bool isCublas = hook().api == Api::Cublas || hook().api == Api::CublasLt;
    const Ask ask = cuwhyThread.wasOutOfMemory ? Ask::FreeMemory
                    : isCublas                 ? Ask::ContextStatus
                                               : Ask::Nothing;
    const FailureDescription failure = describeFailure(*log_, real(), device(), ask, failedKernel_);
    withDetail = std::string(tail) + failure.tail;
    note = static_cast<uint32_t>(failure.contextStatus);
    tail = withDetail;
    measurePools(*this);
    recordModules(*log_);
    // PyTorch may yet free its cache and succeed.
    if (cuwhyThread.tensorRequest == nullptr) askForNames();
  }
  const int outerCalls = cuwhyThread.depth - (hook().api == Api::Runtime ? 0 : 1);
  log_->append(format::Call{.origin = origin(),
                            .unknownArguments = unknown_,
                            .definition = definition(),
                            .status = status_,
                            .device = static_cast<int16_t>(device()),
                            .depth = static_cast<uint8_t>(outerCalls),
                            .argumentCount = static_cast<uint8_t>(count_),
                            .note = note},
               tail);
  if (!succeeded()) log_->copyHomeSoon();
}

int HookedCall::device() {
  if (!device_) device_ = context().device;
  return *device_;
}

const CurrentContext& HookedCall::context() {
  if (!context_) context_ = findCurrentContext(real());
  return *context_;
}

void HookedCall::add(const char* name, const char* type, std::optional<uint64_t> value) {
  if (!isRecorded_ || count_ == format::kMaxArguments) return;
  if (name == nullptr) name = std::exchange(nextParameter_, skipName(nextParameter_));
  if (!value) unknown_ |= uint64_t{1} << count_;
  arguments_[count_] = {name, type};
  values_[count_++] = value.value_or(0);
}

uint64_t HookedCall::argument(std::string_view name) const {
  for (size_t i = 0; i < count_; ++i) {
    const char* listed = arguments_[i].name;
    size_t same = 0;
    while (same < name.size() && listed[same] == name[same]) ++same;
    if (same == name.size() && (listed[same] == ' ' || listed[same] == '\0')) return values_[i];
  }
  return 0;
}

Ledger* HookedCall::ledger() {
  if (budget_ == nullptr) return nullptr;
  const int gpu = std::max(device(), 0);
  if (!budget_->knows(gpu)) {
    const GpuIdentity identity = identifyGpu(real(), gpu);
    if (identity.uuid.empty()) return nullptr;
    if (budget_->introduce(gpu, identity) && budget_->ledgerOf(gpu) != nullptr && log_ != nullptr) {
      log_->append(format::Cap{.bytes = budget_->ledgerOf(gpu)->cap(),
                               .device = gpu,
                               .onlyWarns = budget_->onlyWarns()},
                   format::joinTexts({budget_->group()}));
    }
  }
  return budget_->ledgerOf(gpu);
}

bool HookedCall::reserve(uint64_t bytes) {
  Ledger* capped = ledger();
  refusedBytes_ = 0;
  if (capped == nullptr || budget_->onlyWarns() || reservation_.take(*capped, bytes)) return true;
  // A pool may have shrunk since it was last asked.
  if (measurePools(*this) && reservation_.take(*capped, bytes)) return true;
  refusedBytes_ = bytes + reservation_.bytes();
  return false;
}

template <class Record>
void HookedCall::recordPastCap(uint64_t requestedBytes, uint64_t ownBytes) {
  const Ledger& capped = *ledger();
  const uint64_t sum = capped.sum();
  log_->append(Record{.origin = origin(),
                      .requestedBytes = requestedBytes,
                      .ownBytes = ownBytes,
                      .othersBytes = sum - std::min(sum, capped.ownBytes()),
                      .device = std::max(device(), 0)});
}

void HookedCall::beginBlock(format::BlockBegin block) {
  block.origin = origin();
  if (block.device == format::kNoDevice) block.device = static_cast<int16_t>(device());
  if (log_ != nullptr) log_->append(block);
  if (budget_ == nullptr || !(occupiesDevice(block.kind) || isContext(block.kind))) return;

  const auto callsDevice = std::exchange(device_, block.device);
  const uint64_t before = budget_->onlyWarns() ? budget_->chargedBytes(block.device) : 0;
  budget_->begin(block, reservation_);
  if (budget_->onlyWarns() && log_ != nullptr && budget_->chargedBytes(block.device) > before &&
      budget_->isFirstCrossing(block.device)) {
    const uint64_t added = std::min(block.bytes, budget_->chargedBytes(block.device) - before);
    recordPastCap<format::CapCrossing>(added, before);
  }
  device_ = callsDevice;
}

void HookedCall::endBlock(format::Space space, uint64_t name) {
  if (log_ != nullptr) {
    log_->append(format::BlockEnd{.name = name, .notAfter = enteredAfter_, .space = space});
  }
  if (budget_ != nullptr) {
    budget_->end(format::BlockEnd{.name = name, .notAfter = enteredAtTick_, .space = space});
  }
}

void HookedCall::endContext(uint64_t context) {
  if (log_ != nullptr)
    log_->append(format::ContextEnd{.context = context, .notAfter = enteredAfter_});
  if (budget_ != nullptr) {
    budget_->end(format::ContextEnd{.context = context, .notAfter = enteredAtTick_});
  }
}

const format::Origin& HookedCall::origin() {
  // GEMMs are frequent, and in Python their native frames say little.
  const bool isRoutine = succeeded() && (hook().api == Api::Cublas || hook().api == Api::CublasLt);
  if (!origin_) origin_ = log_ != nullptr ? recordOrigin(*log_, !isRoutine) : format::Origin{};
  return *origin_;
}

uint32_t HookedCall::definition() {
  const auto id = static_cast<uint32_t>(indexOf(hook()) + 1);
  auto& definitions = processState<Definitions>();
  std::atomic<bool>& isWritten = definitions.isWritten[id - 1];
  if (isWritten) return id;

  const std::scoped_lock lock(definitions.mutex);
  if (isWritten) return id;
  std::string tail = format::joinTexts({hook().name});
  for (size_t i = 0; i < count_; ++i) {
    format::appendText(tail, std::string(firstName(arguments_[i].name)) + ":" + arguments_[i].type);
  }
  log_->append(format::CallDefinition{.id = id, .api = hook().api}, tail);
  isWritten = true;
  return id;
}

}  // namespace cuwhy
