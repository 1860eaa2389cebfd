// Questions to the real plugin. None of them waits for the GPU or allocates on it.
#pragma once

#include <string>
#include <vector>

#include "frameworks/jax/pjrt.h"

namespace cuwhy::jax {

// Set once, before any wrapper runs.
inline const pjrt::TableHead* realTable = nullptr;

// Null if the plugin is too old to have it.
pjrt::Function realFunction(pjrt::Slot slot);

// Destroys it. Empty for null.
std::string messageOf(pjrt::Handle error, bool destroys = true);

// Zeros if the plugin does not answer.
template <class Answer>
Answer ask(pjrt::Slot slot, pjrt::Handle of) {
  pjrt::Question<Answer> question{{sizeof question}, of};
  const pjrt::Function function = of != nullptr ? realFunction(slot) : nullptr;
  const pjrt::Handle error = function != nullptr ? function(&question) : nullptr;
  if (error == nullptr) return question.answer;
  messageOf(error);
  return {};
}

std::string askText(pjrt::Slot slot, pjrt::Handle of);

struct Array {
  std::vector<int64_t> sizes;
  int32_t dtype = -1;
  uint64_t bytes = 0;  // 0 if it lies in the host's memory
  int device = 0;
};

int32_t dtypeOf(uint32_t elementType);
Array describeBuffer(pjrt::Handle buffer);

// The error that a buffer holds in place of its values; empty if it has none yet. This may put a
// callback on the GPU's stream, so it is not for every buffer.
std::string errorIn(pjrt::Handle buffer);

struct Executable {
  std::string name;
  std::string label;  // of its temporaries
  size_t outputCount = 0;
  uint64_t temporaryBytes = 0;
  uint64_t aliasedBytes = 0;   // of the outputs that take the place of donated arguments
  std::vector<Array> outputs;  // of each device in turn, once it has run
};

Executable describeExecutable(pjrt::Handle loaded);

}  // namespace cuwhy::jax
