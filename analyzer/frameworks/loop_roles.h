// Which part of a trainer's loop a Python stack is in.
#pragma once

#include "dump/definitions.h"

namespace cuwhy {

struct LoopRole {
  bool isInTrainingStep = false;
  bool isInEvaluationLoop = false;  // of Hugging Face's Trainer, or of Lightning
  bool isNamedEvaluation = false;   // only a function's name says so
  bool makesPredictions = false;    // Trainer runs the model on one batch of an evaluation
  bool joinsPredictions = false;    // and adds the results to the earlier ones
  bool gathersShards = false;       // FSDP or ZeRO, which turn gradients off for that
  uint32_t modelCall = 0;           // the stack that calls the outermost module; 0 if none does
};

LoopRole loopRoleOf(const Definitions& definitions, uint32_t stack);

}  // namespace cuwhy
