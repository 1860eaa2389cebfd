// The hook for the functions of failure_hooks.def, of which only a failure's status is recorded.
//
// Some of those take other arguments in each CUDA major under one symbol, so the hook does not go
// by a signature. It passes on the six registers that hold integer arguments, and more of the
// caller's stack than any of them reads.
#pragma once

#include <array>
#include <cstdint>

#include "base/arch.h"
#include "hooks/handler.h"

namespace cuwhy {

static_assert(arch::kIntegerArgumentRegisters == 6);

struct StackArguments {
  std::array<uint64_t, 16> words;
};

// The words beyond the real arguments are the caller's variables, which sanitizers must not check.
__attribute__((hot, no_sanitize("address", "thread"))) inline int runAnyCall(
    uint64_t first, uint64_t second, uint64_t third, uint64_t fourth, uint64_t fifth,
    uint64_t sixth, StackArguments rest) {
  const void* caller = __builtin_return_address(0);
  const Route route = takeRoute(cuwhyThread.route, caller);
  // The driver and the runtime give this status one number.
  if (route.real == nullptr) return notLoaded(CUresult{});
  const bool isOurs = !passesThrough(route);
  const uint32_t failuresBefore = cuwhyThread.failures;
  int status = 0;
  {
    const CallInProgress inProgress(route.hook, isOurs ? Process::current().logIfOpen() : nullptr);
    status = reinterpret_cast<decltype(&runAnyCall)>(route.real)(first, second, third, fourth,
                                                                 fifth, sixth, rest);
  }
  if (status == 0 || !isOurs) return status;
  return Handler<CUresult (*)(), 0, &noBody>::finishSlowPath(route, caller, failuresBefore,
                                                             static_cast<CUresult>(status));
}

}  // namespace cuwhy
