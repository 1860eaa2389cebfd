#include "frameworks/loop_roles.h"

#include "frameworks/activity.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
LoopRole loopRoleOf(const std::vector<const PythonFrame*>& stack) {
  LoopRole role;
  bool isInModule = false;
  for (const PythonFrame* frame : stack) {
    const std::string& file = frame->file;
    const std::string& function = frame->function;
    role.gathersShards |= !isInModule && frameworkThat(Code::Shards, file, function) != nullptr;
    if (frame->module != 0) {
      isInModule = true;
      role.modelCall = frame->caller;
    }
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
