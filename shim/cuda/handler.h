// The function behind a hook's entry points, made from its signature and its body.
#pragma once

#include <tuple>
#include <type_traits>

#include "cuda/hooked_call.h"
#include "cuda/nvidia.h"
#include "intercept/loaded_objects.h"

namespace cuwhy {

// The type under which the dump lists an argument; an enum's is its name in NVIDIA's headers.
template <class T>
constexpr const char* typeName() {
  if constexpr (std::is_same_v<T, cublasOperation_t>) return "cublasOperation_t";
  if constexpr (std::is_same_v<T, cudaDataType>) return "cudaDataType";
  if constexpr (std::is_same_v<T, cublasComputeType_t>) return "cublasComputeType_t";
  if constexpr (std::is_same_v<T, cublasGemmAlgo_t>) return "cublasGemmAlgo_t";
  if constexpr (std::is_same_v<T, cudaMemcpyKind>) return "cudaMemcpyKind";
  if constexpr (std::is_same_v<T, dim3>) return "dim3";
  if constexpr (std::is_pointer_v<T> || std::is_same_v<T, CUdeviceptr>) return "pointer";
  return std::is_unsigned_v<T> ? "unsigned" : "signed";
}

template <class T>
uint64_t toWord(T value) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<uintptr_t>(value);
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<uint64_t>(static_cast<int>(value));
  } else if constexpr (std::is_same_v<T, dim3>) {
    // Only x may pass 65535, so the other two saturate.
    return uint64_t{value.x} << 32 | std::min(value.y, 0xffffU) << 16 | std::min(value.z, 0xffffU);
  } else {
    return static_cast<uint64_t>(value);
  }
}

template <class T>
void addArgument(HookedCall& call, T value) {
  using Target = std::remove_pointer_t<T>;
  if constexpr (std::is_pointer_v<T> && std::is_scalar_v<Target>) {
    if (call.isNextParameterResult()) {
      const bool isSet = call.succeeded() && value != nullptr;
      call.add(nullptr, typeName<Target>(), isSet ? std::optional(toWord(*value)) : std::nullopt);
      return;
    }
  }
  call.add(nullptr, typeName<T>(), toWord(value));
}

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

template <class Signature, auto kBody, auto kGate = nullptr>
struct Handler;

template <class Status, class... Arguments, auto kBody, auto kGate>
struct Handler<Status (*)(Arguments...), kBody, kGate> {
  static constexpr size_t kParameterCount = sizeof...(Arguments);

  static Status run(Arguments... arguments) {
    const void* caller = __builtin_return_address(0);
    if constexpr (std::is_same_v<Status, cudaError_t> && !kHasBody<kBody>) {
      return runLightly(caller, arguments...);
    } else {
      return runFully(caller, arguments...);
    }
  }

  // PyTorch asks for its device several times in every operator, so a success must cost next to
  // nothing.
  static Status runLightly(const void* caller, Arguments... arguments) {
    const uint32_t entry = cuwhyThread.route;
    auto& last = cuwhyThread.lastLightCall;
    const bool isRepeated =
        last.entry == entry && last.caller == caller && last.unloads == unloadCount();
    void* function = isRepeated ? last.real : takeRoute(caller).real;
    if (function == nullptr) return notLoaded(Status{});
    if (!isRepeated) last = {entry, unloadCount(), caller, function};

    static std::atomic<void*> noted = nullptr;
    const uint32_t failuresBefore = cuwhyThread.failures;
    const Status status = reinterpret_cast<Status (*)(Arguments...)>(function)(arguments...);
    if ((status == Status{} && noted.load(std::memory_order_relaxed) == function) ||
        cuwhyThread.inOwnWork)
      return status;
    noted.store(function, std::memory_order_relaxed);
    HookedCall call({allHooks()[entry >> CUWHY_ROUTE_BITS], function}, caller, failuresBefore);
    return finish(call, status, arguments...);
  }

  static Status runFully(const void* caller, Arguments... arguments) {
    const Route route = takeRoute(caller);
    const auto real = reinterpret_cast<Status (*)(Arguments...)>(route.real);
    if (real == nullptr) return notLoaded(Status{});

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
      // The same call comes twice when the real function is a stub or another interposer.
      if (cuwhyThread.inOwnWork || cuwhyThread.innermostCall == route.hook.name) {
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

  static Status finish(HookedCall& call, int status, Arguments... arguments) {
    ownWork([&] {
      if (!call.returned(status)) return;
      if (call.isRecorded()) (addArgument(call, arguments), ...);
      runBody(kBody, call, arguments...);
      call.finish();
    });
    return static_cast<Status>(call.status());
  }
};

}  // namespace cuwhy
