#include "fit/observer.h"

#include "frameworks/frameworks.h"

namespace cuwhy {

void Observer::noteWork() {
  workTime = process.time;
  if (stepTime == 0) stepTime = process.time;
}

void Observer::onCall(const ProcessState& /*now*/, const CallEvent& /*call*/) { noteWork(); }

void Observer::onDeviceRead(const ProcessState& now, const format::Origin& origin) {
  lastRead = origin.pythonStack;
  readTime = now.time;
  ++reads[lastRead];
}

void Observer::onBlockBegin(const ProcessState& now, const LiveBlock& live) {
  noteWork();
  if (now.isInGap) return;
  if (live.block.kind == format::BlockKind::Tensor) addTensor(live.block);
  const format::Usage usage = now.blocks.usage(live.block.device);
  format::Usage& peak = peaks[live.block.device];
  // A list of losses gains a few bytes in every step.
  if (usage.tensorBytes > peak.tensorBytes + peak.tensorBytes / 1000 ||
      usage.deviceBytes > peak.deviceBytes) {
    peak = {std::max(usage.deviceBytes, peak.deviceBytes),
            std::max(usage.tensorBytes, peak.tensorBytes)};
    peakStep = step();
    peakTime = now.time;
  }
}

void Observer::addTensor(const format::BlockBegin& tensor) {
  const Phase phase = process.steps.phase();
  phases.insert(phase);
  const uint64_t before = std::exchange(lastStep_, step());
  if (step() != before) stepTime = process.time;
  // The count falls when passes turn out to be accumulated.
  peakStep = std::min(peakStep, step());
  newShapeStep = std::min(newShapeStep, step());
  if (process.roles.of(tensor.origin.pythonStack).module != nullptr) modelTime = process.time;
  if (std::exchange(shapeCount_, definitions.shapes.size()) != definitions.shapes.size() &&
      phase == Phase::Forward)
    newShapeStep = step();
}

void Observer::onTensorName(const ProcessState& /*now*/, const TensorName& tensor) {
  if (tensor.kind == format::NameKind::Parameter && !tensor.isFrozen) trainable.insert(tensor.name);
  if (tensor.kind == format::NameKind::Gradient)
    withGradient.insert(tensor.name.substr(0, tensor.name.rfind('.')));
}

void Observer::onModel(const ProcessState& /*now*/, const Model& model) {
  const Model oneByte{.trainedBytes = 1,
                      .optimizer = model.optimizer,
                      .options = model.options,
                      .framework = model.framework};
  hasStatefulOptimizer = hasStatefulOptimizer || stateBytesOf(oneByte) != 0U;
  mayKeepState = hasStatefulOptimizer;
}

}  // namespace cuwhy
