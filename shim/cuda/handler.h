// The function behind a hook's entry points, made from its signature and its body.
#pragma once

#include <tuple>
#include <type_traits>

#include "cuda/arguments.h"
#include "cuda/hooked_call.h"
#include "cuda/kernels.h"
#include "cuda/nvidia.h"
#include "intercept/known_function.h"
#include "intercept/shortcut.h"

namespace cuwhy {

template <class Result, class... Wanted, class... Arguments>
Result runBody(Result (*body)(HookedCall&, Wanted...), HookedCall& call, Arguments... arguments) {
  return [&, all = std::tuple(arguments...)]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return body(call, std::get<kIndex>(all)...);
  }(std::index_sequence_for<Wanted...>{});
}

// What a job gets that calls through a weak reference, with no such library loaded.
inline CUresult notLoaded(CUresult /*type*/) { return CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND; }
inline cudaError_t notLoaded(cudaError_t /*type*/) { return cudaErrorSharedObjectSymbolNotFound; }
inline cublasStatus_t notLoaded(cublasStatus_t /*type*/) { return CUBLAS_STATUS_NOT_INITIALIZED; }
inline nvmlReturn_t notLoaded(nvmlReturn_t /*type*/) { return NVML_ERROR_LIBRARY_NOT_FOUND; }

inline void noBody(HookedCall& /*call*/) {}

template <auto kBody>
constexpr bool kHasBody = true;
template <>
inline constexpr bool kHasBody<&noBody> = false;

template <auto kBody>
constexpr bool kIsLaunch = false;
template <>
inline constexpr bool kIsLaunch<&onLaunch> = true;
template <>
inline constexpr bool kIsLaunch<&onLaunchEx> = true;

// The same call comes twice when the real function is a stub or another interposer.
inline bool passesThrough(const Route& route) {
  return cuwhyThread.inOwnWork || cuwhyThread.innermostCall == route.hook.name;
}

// Bit i of `kResults` is set if parameter i is a result. Hooks with one `kOwner` share a handler.
template <uint64_t kOwner, class Signature, uint64_t kResults, auto kBody, auto kGate = nullptr>
struct Handler;

template <uint64_t kOwner, class Status, class... Arguments, uint64_t kResults, auto kBody,
          auto kGate>
struct Handler<kOwner, Status (*)(Arguments...), kResults, kBody, kGate> {
  using Function = Status (*)(Arguments...);
  static constexpr size_t kParameterCount = sizeof...(Arguments);

  static constexpr Function function() {
    if constexpr (kIsLaunch<kBody>) {
      return runLaunch;
    } else if constexpr (std::is_same_v<Status, cudaError_t> && !kHasBody<kBody>) {
      return runLightly;
    } else {
      return run;
    }
  }

 private:
  // Calls whose library has been recorded.
  static inline KnownFunctions<6> usualCalls;
  // Those of the first such call. They are set before any shortcut is bound, and never change.
  static inline std::atomic<void*> shortcutReal = nullptr;
  static inline std::atomic<const Hook*> shortcutHook = nullptr;

  static Status run(Arguments... arguments) {
    const void* caller = __builtin_return_address(0);
    return runFully(takeRoute(cuwhyThread.route, caller), caller, arguments...);
  }

  // These are frequent, and only their failures are recorded.
  static Status runLightly(Arguments... arguments) {
    const void* caller = __builtin_return_address(0);
    const uint32_t entry = cuwhyThread.route;
    void* real = usualCalls.find(caller, entry);
    if (real == nullptr) return runUnusually(entry, caller, arguments...);
    const uint32_t failuresBefore = cuwhyThread.failures;
    const Status status = reinterpret_cast<Function>(real)(arguments...);
    if (status == Status{}) [[likely]] {
      return status;
    }
    return finishLate(takeRoute(entry, caller), caller, failuresBefore, status, arguments...);
  }

  [[gnu::hot]] static Status runByShortcut(Arguments... arguments) {
    const uint32_t failuresBefore = cuwhyThread.failures;
    const Status status = reinterpret_cast<Function>(shortcutReal.load())(arguments...);
    if (status == Status{}) [[likely]] {
      return status;
    }
    return finishLate({*shortcutHook, shortcutReal}, __builtin_return_address(0), failuresBefore,
                      status, arguments...);
  }

  [[gnu::cold, gnu::noinline]] static Status runUnusually(uint32_t entry, const void* caller,
                                                          Arguments... arguments) {
    const uint32_t unloads = unloadCount();
    const Route route = takeRoute(entry, caller);
    if (route.real == nullptr) return notLoaded(Status{});
    const uint32_t failuresBefore = cuwhyThread.failures;
    const Status status = reinterpret_cast<Function>(route.real)(arguments...);
    if (cuwhyThread.inOwnWork) return status;
    if (status == Status{} && usualCalls.remember(caller, route.real, unloads, entry)) {
      shortcutHook = &route.hook;
      void* first = nullptr;
      if (shortcutReal.compare_exchange_strong(first, route.real) || first == route.real) {
        bindShortcut(entry, route, caller, reinterpret_cast<void*>(&runByShortcut));
      }
    }
    return finishLate(route, caller, failuresBefore, status, arguments...);
  }

  // For a call that was made without a HookedCall.
  [[gnu::cold, gnu::noinline]] static Status finishLate(Route route, const void* caller,
                                                        uint32_t failuresBefore, Status status,
                                                        Arguments... arguments) {
    if (cuwhyThread.inOwnWork) return status;
    HookedCall call(route, caller, failuresBefore);
    return finish(call, status, arguments...);
  }

  static Status runFully(Route route, const void* caller, Arguments... arguments) {
    const auto real = reinterpret_cast<Function>(route.real);
    if (real == nullptr) [[unlikely]] {
      return notLoaded(Status{});
    }
    if constexpr (std::is_invocable_v<decltype(kBody), const Route&, const void*, const char*,
                                      void**, int>) {
      // A lookup is not a use of CUDA: it leaves no trace, and only its answer is changed.
      const Status status = real(arguments...);
      const std::tuple all(arguments...);
      if (!cuwhyThread.inOwnWork) {
        kBody(route, caller, std::get<0>(all), status == 0 ? std::get<1>(all) : nullptr,
              std::get<2>(all));
      }
      return status;
    } else if constexpr (std::is_same_v<Status, nvmlReturn_t>) {
      const Status status = real(arguments...);
      if (status == NVML_SUCCESS && !cuwhyThread.inOwnWork) {
        ownWork([&] { kBody(route, arguments...); });
      }
      return status;
    } else {
      if (passesThrough(route)) [[unlikely]] {
        return real(arguments...);
      }
      HookedCall call(route, caller, cuwhyThread.failures);
      bool isAdmitted = true;
      if constexpr (!std::is_null_pointer_v<decltype(kGate)>) {
        ownWork([&] { isAdmitted = runBody(kGate, call, arguments...); });
      }
      const int status =
          isAdmitted ? static_cast<int>(real(arguments...)) : int{CUDA_ERROR_OUT_OF_MEMORY};
      return finish(call, status, arguments...);
    }
  }

  // The most frequent of the driver's calls is only counted, unless it fails.
  [[gnu::hot, gnu::flatten]] static Status runLaunch(Arguments... arguments) {
    const void* caller = __builtin_return_address(0);
    const Route route = takeRoute(cuwhyThread.route, caller);
    Log* log = Process::current().logIfOpen();
    // Until then a launch is a full call, which records the driver.
    if (log == nullptr || !knowsKernels() || route.real == nullptr || passesThrough(route))
        [[unlikely]] {
      return runLaunchFully(route, caller, arguments...);
    }
    const Status status = [&] {
      const CallInProgress inProgress(route.hook, log);
      return reinterpret_cast<Function>(route.real)(arguments...);
    }();
    if (status != Status{}) [[unlikely]] {
      return finishLate(route, caller, cuwhyThread.failures, status, arguments...);
    }
    countLaunch(std::get<CUfunction>(std::tuple(arguments...)));
    return status;
  }

  [[gnu::cold, gnu::noinline]] static Status runLaunchFully(Route route, const void* caller,
                                                            Arguments... arguments) {
    return runFully(route, caller, arguments...);
  }

  static Status finish(HookedCall& call, int status, Arguments... arguments) {
    ownWork([&] {
      if (!call.returned(status)) return;
      if (call.isRecorded()) call.arguments().list<kResults>(status == 0, arguments...);
      runBody(kBody, call, arguments...);
      if (call.isRecorded()) call.record();
    });
    return static_cast<Status>(call.status());
  }
};

}  // namespace cuwhy
