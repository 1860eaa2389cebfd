#include "replay/code_roles.h"

#include "frameworks/frameworks.h"

namespace cuwhy {

const StackRole& CodeRoles::lookUp(uint32_t pythonStack) {
  const auto [found, isNew] = roles_.try_emplace(pythonStack);
  StackRole& role = found->second;
  if (isNew) {
    for (const PythonFrame* frame : definitions_.pythonStack(pythonStack))
      addRole(*frame, role.code);
    role.loop = loopRoleOf(definitions_, pythonStack);
    role.number = roles_.size() - 1;
  }
  last_ = &role;
  lastStack_ = pythonStack;
  return role;
}

Phase CodeRoles::phaseOf(const format::Origin& origin) {
  const auto& [code, loop, number] = roleOf(origin.pythonStack);
  if (origin.node != 0 || code.startsBackward) return Phase::Backward;
  if (code.isInOptimizer) return Phase::Optimizer;
  if (code.module == nullptr)
    return loop.isInEvaluationLoop && !code.makesParameters ? Phase::Evaluation : Phase::Load;
  const bool mayTrain =
      !loop.isInEvaluationLoop && (code.isInCustomFunction || loop.isInTrainingStep);
  return origin.isWithoutGrad() && !mayTrain ? Phase::Evaluation : Phase::Forward;
}

const PythonFrame* CodeRoles::moduleOf(const format::Origin& origin) {
  const PythonFrame* running = of(origin.pythonStack).module;
  return running != nullptr ? running : of(origin.forwardStack).module;
}

}  // namespace cuwhy
