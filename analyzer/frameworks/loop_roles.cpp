#include "frameworks/loop_roles.h"

#include "frameworks/activity.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

LoopRole loopRoleOf(const Definitions& definitions, uint32_t stack) {
  LoopRole role{.modelCall = definitions.modelCall(stack).caller};
  bool isInModule = false;
  for (const PythonFrame* frame : definitions.pythonStack(stack)) {
    const std::string& file = frame->file;
    const std::string& function = frame->function;
    role.gathersShards |= !isInModule && frameworkThat(Code::Shards, file, function) != nullptr;
    isInModule |= frame->module != 0;
    role.isInTrainingStep |= function == "training_step" || function == "train_step";
    role.isInEvaluationLoop |= function == "evaluation_loop" || function == "prediction_loop" ||
                               file.ends_with("/loops/evaluation_loop.py") ||
                               file.ends_with("/loops/prediction_loop.py");
    role.isNamedEvaluation |= isNamedLikeEvaluation(function);
    role.makesPredictions |= function == "prediction_step";
    role.joinsPredictions |= function == "nested_concat" && file.ends_with("/trainer_pt_utils.py");
  }
  return role;
}

}  // namespace cuwhy
