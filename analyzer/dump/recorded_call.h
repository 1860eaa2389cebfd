// A call record, decoded with its definition.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dump/definitions.h"

namespace cuwhy {

// A call as it is in the dump. Decoding it costs more than most readers need.
struct CallEvent : format::Call {
  // Null if it was lost.
  const CallDefinition* definitionIn(const Definitions& definitions) const {
    const auto found = definitions.calls.find(definition);
    return found != definitions.calls.end() ? &found->second : nullptr;
  }
  // 0 if it has no such argument.
  uint64_t word(size_t index) const {
    return index < tail.size() / 8 ? format::load<uint64_t>(tail.substr(8 * index)) : 0;
  }

  std::string_view tail;  // valid until the next event is read
};

// A copy that stays valid.
class SavedCall {
 public:
  SavedCall() = default;
  explicit SavedCall(const CallEvent& call)
      : fixed_(call), tail_(call.tail) {}  // NOLINT(*-slicing)
  CallEvent event() const { return {fixed_, tail_}; }

 private:
  format::Call fixed_;
  std::string tail_;
};

struct Argument {
  std::string name;
  std::string type;
  std::optional<uint64_t> word;  // empty if it could not be read

  // As a person reads it: a constant's name, a hexadecimal pointer or a number.
  std::string text() const;
};

// What a call returned. An error's words may give this much too, though often without the name.
struct CallResult {
  std::string name;
  format::Api api = format::Api::Driver;
  int status = 0;
  uint64_t time = 0;
  int device = format::kNoDevice;

  std::string statusName() const;
  bool isCublas() const { return api == format::Api::Cublas || api == format::Api::CublasLt; }
};

struct RecordedCall : CallResult {
  uint32_t thread = 0;
  int depth = 0;
  format::Origin origin;
  std::vector<Argument> arguments;

  std::optional<TensorShape> shape;  // for tensorAlloc and tensorFree
  std::string label;                 // likewise

  // Only for a failure.
  format::FailureDetail detail;
  int contextStatus = 0;  // what the driver said of the context just afterwards
  std::string driverLog;
  std::vector<std::string> lastKernels;
  std::optional<format::CapRefusal> capRefusal;  // set by whoever has read the record before it

  // "m=64, n=32", of those that could be read.
  std::string argumentsText() const;
  const CallResult& result() const { return *this; }
  const Argument* find(std::string_view argumentName) const;
  std::optional<int64_t> integer(std::string_view argumentName) const;
};

// A tensor's block as the call tensorAlloc.
RecordedCall decodeTensor(const format::BlockBegin& block, const Definitions& definitions);

RecordedCall decodeCall(const CallEvent& event, const Definitions& definitions);

}  // namespace cuwhy
