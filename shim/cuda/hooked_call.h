// One call through a hook: what is done before the real function and after it.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "cap/budget.h"
#include "format/records.h"
#include "intercept/routes.h"
#include "record/process.h"

namespace cuwhy {

struct CurrentContext {
  int device = format::kNoDevice;
  uint64_t created = 0;  // its handle, unless it is a primary context
};

class HookedCall {
 public:
  // `failuresBefore` is the thread's count from before the real function was called.
  HookedCall(const Route& route, const void* caller, uint32_t failuresBefore);
  HookedCall(const HookedCall&) = delete;
  HookedCall& operator=(const HookedCall&) = delete;
  // Also runs when one of the job's exceptions unwinds through the hook.
  ~HookedCall();

  // False if there is nothing more to do.
  bool returned(int status);
  void finish();

  const Hook& hook() const { return route_.hook; }
  const void* real() const { return route_.real; }
  const void* caller() const { return caller_; }
  bool succeeded() const { return status_ == 0; }
  int status() const { return status_; }
  // For a body that has undone the real call, because the cap had no room for it after all.
  void refuse();
  bool isRecorded() const { return isRecorded_; }
  // Null where recording is off, and bodies run only for the cap.
  Log* log() const { return log_; }

  // The current context's, unless a body has named another.
  int device();
  void setDevice(int device) { device_ = device; }
  const CurrentContext& context();

  // A hook must add the same names in the same order every time. A null name stands for the next
  // of its listed parameters. docs/format.md lists the types.
  void add(const char* name, const char* type, std::optional<uint64_t> value);
  bool isNextParameterResult() const { return *nextParameter_ == '*'; }

  // The recorded value of one of the hook's listed parameters.
  uint64_t argument(std::string_view name) const;

  // Adds a kernel's name to the failure's detail, ahead of those that were launched.
  void setFailedKernel(const void* kernel) { failedKernel_ = kernel; }

  // The ledger of the call's device; null without a cap there.
  Ledger* ledger();
  // False if the cap denies that much more.
  bool reserve(uint64_t bytes);
  uint64_t reservedBytes() const { return reservation_.bytes(); }
  // What a gate leaves for its body.
  struct Handover {
    uint64_t name = 0;
    uint64_t bytes = 0;
  };
  Handover& handover() { return handover_; }

  const format::Origin& origin();
  void beginBlock(format::BlockBegin block);
  void endBlock(format::Space space, uint64_t name);
  void endContext(uint64_t context);

 private:
  struct Argument {
    const char* name;
    const char* type;
  };

  uint32_t definition();
  format::CallInFlight* inFlightSlot() const;
  template <class Record>
  void recordPastCap(uint64_t requestedBytes, uint64_t ownBytes);

  const Route route_;
  const void* caller_;
  const char* outerCall_;
  const uint32_t failuresBefore_;
  Log* log_ = nullptr;
  uint64_t enteredAfter_ = 0;
  Budget* budget_ = nullptr;
  uint64_t enteredAtTick_ = 0;
  Reservation reservation_;
  uint64_t refusedBytes_ = 0;
  Handover handover_;
  int status_ = 0;
  bool isRecorded_ = false;
  std::optional<int> device_;
  std::optional<CurrentContext> context_;
  std::optional<format::Origin> origin_;
  const void* failedKernel_ = nullptr;

  const char* nextParameter_;
  size_t count_ = 0;
  uint64_t unknown_ = 0;
  // Left unset: most calls succeed, and are not recorded.
  std::array<Argument, format::kMaxArguments> arguments_;
  std::array<uint64_t, format::kMaxArguments> values_;
};

}  // namespace cuwhy
