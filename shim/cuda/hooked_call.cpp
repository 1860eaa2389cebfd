#include "cuda/hooked_call.h"

#include <algorithm>
#include <cstring>

#include "cuda/contexts.h"
#include "cuda/failure_detail.h"
#include "cuda/inventory.h"
#include "cuda/nvidia.h"
#include "cuda/pools.h"
#include "python/agent.h"
#include "python/block_owners.h"
#include "record/native_stack.h"
#include "record/origin.h"
#include "record/upcalls.h"

namespace cuwhy {
namespace {

using format::Api;

struct HookStates {
  struct State {
    std::atomic<const void*> lastReal;  // whose library has been recorded
    std::atomic<bool> isDefined;
  };
  std::array<State, kMaxHooks> byHook{};
  std::mutex defining;
};

uint32_t definitionOf(const Hook& hook) { return static_cast<uint32_t>(indexOf(hook) + 1); }

HookStates::State& stateOf(const Hook& hook) {
  return processState<HookStates>().byHook[indexOf(hook)];
}

uint32_t launchesSoFar(const Log& log) {
  return static_cast<uint32_t>(
      std::atomic_ref(log.header().launches).load(std::memory_order_relaxed));
}

// The fixed part of the record; the arguments follow it.
format::Call callRecord(const Hook& hook, const format::Origin& origin, int status, int device,
                        uint8_t depth, const CallArguments& arguments, uint32_t note) {
  return {.origin = origin,
          .unknownArguments = arguments.unknownBits(),
          .definition = definitionOf(hook),
          .status = status,
          .device = static_cast<int16_t>(device),
          .depth = depth,
          .argumentCount = static_cast<uint8_t>(arguments.count()),
          .note = note};
}

// A call of the runtime does not open the log until it has returned.
Log* logFor(const Hook& hook) {
  Log* log = Process::current().logIfOpen();
  if (log == nullptr && hook.api != Api::Runtime) ownWork([&] { log = Process::current().log(); });
  return log;
}

bool mayBeOutOfMemory(Api api, int status) {
  if (api == Api::Driver) return status == CUDA_ERROR_OUT_OF_MEMORY;
  if (api == Api::Runtime) return status == cudaErrorMemoryAllocation;
  return status == CUBLAS_STATUS_ALLOC_FAILED || status == CUBLAS_STATUS_NOT_INITIALIZED ||
         status == CUBLAS_STATUS_EXECUTION_FAILED || status == CUBLAS_STATUS_INTERNAL_ERROR;
}

}  // namespace

[[gnu::hot]] HookedCall::HookedCall(Route route, const void* caller, uint32_t failuresBefore)
    : route_(route),
      caller_(caller),
      failuresBefore_(failuresBefore),
      log_(logFor(route.hook)),
      inProgress_(route.hook, log_),
      memoryCall_(route.hook) {
  if (log_ != nullptr) enteredAfter_ = log_->lastTime();
  if (hook().api != Api::Driver || !Budget::isWanted()) return;
  budget_ = Process::current().stateIfMade<Budget>();
  if (budget_ == nullptr) ownWork([&] { budget_ = Budget::current(); });
  if (budget_ != nullptr) enteredAtTick_ = budget_->tick();
}

[[gnu::hot]] bool HookedCall::returned(int status) {
  status_ = status;
  log_ = Process::current().log();
  if (log_ == nullptr) return budget_ != nullptr;
  auto& state = stateOf(hook());
  if (state.lastReal.load(std::memory_order_relaxed) != real()) {
    state.lastReal = real();
    recordLibraryOf(*this);
  }

  // The driver and the runtime give these answers one number each, and neither is a failure.
  const bool isAnswer =
      status == CUDA_ERROR_NOT_READY || status == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
  const bool failed = status != 0 && !isAnswer;
  const bool driverSaidWhy = hook().api == Api::Runtime && cuwhyThread.failures != failuresBefore_;
  isRecorded_ = hook().recorded == When::Always || (failed && !driverSaidWhy);
  return true;
}

void HookedCall::refuse() { status_ = CUDA_ERROR_OUT_OF_MEMORY; }

[[gnu::hot]] void HookedCall::record() {
  reservation_.cancel();
  if (!stateOf(hook()).isDefined.load(std::memory_order_acquire)) define();
  if (!succeeded()) {
    recordFailure();
    return;
  }
  append(arguments_.bytes(), launchesSoFar(*log_));
}

[[gnu::cold, gnu::noinline]] void HookedCall::recordFailure() {
  log_->markFailure();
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
  measurePools(*this);
  recordModules(*log_);
  // PyTorch may yet free its cache and succeed.
  if (cuwhyThread.tensorRequest == nullptr) askForNames(cuwhyThread.wasOutOfMemory);
  append(std::string(arguments_.bytes()) + failure.tail,
         static_cast<uint32_t>(failure.contextStatus));
  if (cuwhyThread.wasOutOfMemory) upcall::describeRefusedBlock(*log_);
  log_->copyToDump();
}

[[gnu::hot, gnu::flatten]] void HookedCall::append(std::string_view tail, uint32_t note) {
  // These may write definitions, or call the driver.
  const format::Origin& where = origin();
  const int gpu = device();

  Log::Writer writer(*log_);
  if (begun_) writer.append([&] { return *begun_; });
  if (endedAddress_) {
    writer.append(
        [&] { return format::BlockEnd{.name = *endedAddress_, .notAfter = enteredAfter_}; });
  }
  writer.append(
      [&] {
        return callRecord(hook(), where, status_, gpu, inProgress_.depth(), arguments_, note);
      },
      tail);
}

[[gnu::cold, gnu::noinline]] void HookedCall::define() {
  auto& states = processState<HookStates>();
  const std::scoped_lock lock(states.defining);
  std::atomic<bool>& isDefined = states.byHook[indexOf(hook())].isDefined;
  if (isDefined) return;
  log_->append(format::CallDefinition{.id = definitionOf(hook()), .api = hook().api},
               arguments_.definition(hook()));
  isDefined = true;
}

int HookedCall::device() {
  if (!device_) device_ = context().device;
  return *device_;
}

const CurrentContext& HookedCall::context() {
  if (!context_) context_ = findCurrentContext(real());
  return *context_;
}

Ledger* HookedCall::ledger() {
  if (budget_ == nullptr) return nullptr;
  const int gpu = std::max(device(), 0);
  if (!budget_->knows(gpu)) addGpu(gpu);
  return budget_->ledgerOf(gpu);
}

[[gnu::cold, gnu::noinline]] void HookedCall::addGpu(int gpu) {
  GpuIdentity identity = identifyGpu(real(), gpu);
  if (identity.uuid.empty()) return;
  identity.pageBytes = readPageBytes(real(), gpu);
  if (budget_->addDevice(gpu, identity) && budget_->ledgerOf(gpu) != nullptr && log_ != nullptr) {
    log_->append(format::Cap{.bytes = budget_->ledgerOf(gpu)->cap(),
                             .device = gpu,
                             .onlyWarns = budget_->onlyWarns()},
                 format::joinTexts({budget_->group()}));
  }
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

bool HookedCall::reserveBlock(uint64_t bytes) {
  return reserve(ledger() != nullptr ? roundedByDriver(bytes, budget_->pageBytesOf(device()))
                                     : bytes);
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

[[gnu::hot]] void HookedCall::beginBlock(const format::BlockBegin& described) {
  const bool isCallsOwn = isRecorded_ && described.space == format::Space::Address && !begun_;
  std::optional<format::BlockBegin> other;
  format::BlockBegin& block = (isCallsOwn ? begun_ : other).emplace(described);
  if (block.device == format::kNoDevice) block.device = static_cast<int16_t>(device());
  if (log_ != nullptr) {
    // The first origin checks the interpreter's layout, which the two calls below need.
    block.origin = origin();
    if (block.space == format::Space::Address) {
      noteOwnerOfBlock(*log_, block.name);
      block.shape = upcall::describeNewBlock(*log_, block.bytes);
    }
    if (!isCallsOwn) log_->append(block);
  }
  if (budget_ == nullptr || !(occupiesDevice(block.kind) || isContext(block.kind))) return;
  if (budget_->onlyWarns()) {
    beginPastWarningCap(block);
  } else {
    budget_->begin(block, reservation_);
  }
}

[[gnu::noinline]] void HookedCall::beginPastWarningCap(const format::BlockBegin& block) {
  const auto callsDevice = std::exchange(device_, block.device);
  const uint64_t before = budget_->chargedBytes(block.device);
  budget_->begin(block, reservation_);
  if (log_ != nullptr && budget_->chargedBytes(block.device) > before &&
      budget_->isFirstCrossing(block.device)) {
    const uint64_t added = budget_->chargedBytes(block.device) - before;
    recordPastCap<format::CapCrossing>(added, before);
  }
  device_ = callsDevice;
}

[[gnu::hot]] void HookedCall::endBlock(format::Space space, uint64_t name) {
  if (space == format::Space::Address) forgetOwnerOfBlock(name);
  if (isRecorded_ && space == format::Space::Address && !endedAddress_) {
    endedAddress_ = name;
  } else if (log_ != nullptr) {
    log_->append(format::BlockEnd{.name = name, .notAfter = enteredAfter_, .space = space});
  }
  if (budget_ != nullptr) {
    budget_->end(format::BlockEnd{.name = name, .notAfter = enteredAtTick_, .space = space});
  }
}

void HookedCall::growContext(uint64_t context, uint64_t processBytes) {
  if (log_ != nullptr)
    log_->append(format::ProcessBytes{.bytes = processBytes, .device = device()});
  if (ledger() != nullptr) budget_->growContext(device(), context, processBytes);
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
  const bool isPlain = succeeded() && (hook().api == Api::Cublas || hook().api == Api::CublasLt);
  if (!origin_)
    origin_ = log_ != nullptr ? recordOrigin(*log_, !isPlain, caller_) : format::Origin{};
  return *origin_;
}

bool isFastPathReady(const Route& route) {
  const auto* states = Process::current().stateIfMade<HookStates>();
  if (states == nullptr) return false;
  const HookStates::State& state = states->byHook[indexOf(route.hook)];
  return state.lastReal.load(std::memory_order_relaxed) == route.real &&
         (route.hook.recorded != When::Always || state.isDefined.load(std::memory_order_acquire));
}

[[gnu::hot, gnu::flatten, gnu::noinline]] void recordFastCall(Log& log, Route route,
                                                              const void* caller, uint8_t depth,
                                                              const CallArguments& arguments) {
  const format::Origin origin = recordOrigin(log, false, caller);
  const int device = currentDevice(route.real);
  Log::Writer(log).append(
      [&] {
        return callRecord(route.hook, origin, 0, device, depth, arguments, launchesSoFar(log));
      },
      arguments.bytes());
}

}  // namespace cuwhy
