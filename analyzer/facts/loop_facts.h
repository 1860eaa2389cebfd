// What repeats in a job, and what changes from one time round to the next.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dump/definitions.h"
#include "dump/frame.h"

namespace cuwhy {

// What shows that a line is being run again, from the surest sign to the weakest.
enum class Loop : uint8_t {
  Step,    // a backward pass came between
  Call,    // the model was called again
  Round,   // other lines freed memory, or a GEMM was repeated
  Launch,  // only kernels ran
};

// A line whose memory, at its lowest, has risen time after time.
struct LeakingLine {
  Stack stack;
  std::optional<TensorShape> shape;
  uint64_t bytes = 0;
  uint64_t count = 0;
  uint64_t bytesEachTime = 0;
  bool isRegrown = false;  // one tensor that is replaced by a longer one, as torch.cat does
  bool hasOneShape = true;
};

struct Leak {
  size_t process = 0;
  std::vector<LeakingLine> lines;  // largest first
  uint64_t bytes = 0;
  uint64_t bytesEachTime = 0;
  Loop loop = Loop::Step;
  uint64_t times = 0;  // that the loop has run
  bool isInEvaluation = false;
  bool isOfModels = false;    // each time, it builds and trains a new one
  bool mayBeWeights = false;  // it keeps random matrices, and nothing has been trained yet
  uint64_t peakBytes = 0;     // of all that is live in that process
  int device = 0;
  bool isJoinRefused = false;  // the request was for the earlier results joined with the newest
  bool hasEnded = false;       // the request came from a line after the loop
};

// Tensors that are replaced by longer ones with each generated token.
struct KvCache {
  Stack stack;  // of a line that does so
  TensorShape shape;
  uint64_t bytes = 0;
  uint64_t bytesEachToken = 0;  // of the whole batch
  int64_t tokens = 0;           // the length that it has, or asks for
  int64_t firstTokens = 0;      // the length at which it began; 0 if that is not known
  int64_t batch = 0;            // 0 if it is not known
};

// A dimension of the refused tensor that first appeared just after a read from the GPU.
struct ReadSize {
  Stack read;
  Stack use;  // of the first tensor that has it
  TensorShape shape;
  int64_t size = 0;
  int64_t largestEarlier = 0;  // of the earlier tensors of that type with as many dimensions
  bool isOneLine = false;
};

// A line that asks for more than it ever got.
struct GrownInput {
  Stack stack;
  std::optional<TensorShape> earlierShape;
  std::optional<TensorShape> shape;
  uint64_t earlierBytes = 0;
  uint64_t bytes = 0;
  uint64_t excessBytes = 0;  // of all such lines together, live or refused
};

// Calls of a model that have built autograd graphs since the last backward pass.
struct ForwardCalls {
  Stack stack;  // of the line that makes them
  uint64_t module = 0;
  uint64_t count = 0;
  uint64_t liveBytes = 0;
  uint64_t keptBytes = 0;  // from all but the last call
  bool hasTrainedHere = false;
  bool hasTrained = false;
  Stack withoutTraining;  // from the user's innermost line that has not also trained; may be empty
};

}  // namespace cuwhy
