// What the hooks on Paddle know about the calling thread, and of its backward pass.
#pragma once

#include <optional>

#include "record/log.h"

namespace cuwhy::paddle {

struct NewTensor {
  const void* object;  // a phi::DenseTensor
  uint32_t dtype;
};

struct Thread {
  const NewTensor* newTensor;
  const void* allocator;  // that is running
  uint32_t forwardStack;  // of the running node
  uint16_t node;
  bool isInPass;
  bool isWithoutGrad;
  std::optional<uint32_t> stackOfNewNode;  // until the next allocation
};

inline constinit thread_local Thread thread __attribute__((tls_model("initial-exec"))){};

void addBackwardState(Log& log, format::Origin& origin);

}  // namespace cuwhy::paddle
