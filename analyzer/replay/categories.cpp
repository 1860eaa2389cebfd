#include "replay/categories.h"

#include "frameworks/frameworks.h"

namespace cuwhy {

void Categories::addParameter(const format::BlockBegin& tensor) {
  if (parameterSizes_.insert(sortedSizes(definitions_.shape(tensor.shape))).second) {
    fitsParameter_.clear();
  }
}

const Label& Categories::labelOf(const format::BlockBegin& tensor) {
  static const Label kNone;
  if (tensor.origin.pool() == 0) return kNone;
  const auto [found, isNew] = labels_.try_emplace(tensor.shape);
  if (const std::string label = isNew ? definitions_.labelOf(tensor.shape) : ""; !label.empty()) {
    const auto read = ownerOfTensor(definitions_, tensor.origin).readLabel;
    found->second = read != nullptr ? read(label) : Label{label};
  }
  return found->second;
}

Category Categories::of(const format::BlockBegin& tensor) {
  if (const auto category = labelOf(tensor).category) return *category;
  if (const TensorMaker* maker = makerOf(tensor.origin)) return maker->category;
  if (tensor.shape == 0 && !definitions_.shapes.empty()) return Category::Other;
  const CodeRole& role = roles_.of(tensor.origin.pythonStack);
  switch (roles_.phaseOf(tensor.origin)) {
    case Phase::Optimizer:
      return Category::Optimizer;
    case Phase::Backward: {
      const bool isRecomputed = role.module != nullptr;
      return !isRecomputed && fitsParameter(tensor.shape) ? Category::Gradient
                                                          : Category::Activation;
    }
    case Phase::Load:
      return role.makesParameters ? Category::Parameter : Category::Other;
    default:
      return Category::Activation;
  }
}

const TensorMaker* Categories::makerOf(const format::Origin& origin) {
  const auto [found, isNew] = makers_.try_emplace(origin.pythonStack);
  if (isNew) found->second = findTensorMaker(definitions_.pythonStack(origin.pythonStack));
  const TensorMaker* maker = found->second;
  return maker != nullptr && maker->category == Category::KvCache && !mayBeKvCache(origin) ? nullptr
                                                                                           : maker;
}

bool Categories::mayBeKvCache(const format::Origin& origin) {
  const Phase phase = roles_.phaseOf(origin);
  return phase == Phase::Load || (phase != Phase::Backward && origin.isWithoutGrad());
}

bool Categories::fitsParameter(uint32_t shape) {
  const auto [found, isNew] = fitsParameter_.try_emplace(shape);
  if (isNew) found->second = parameterSizes_.contains(sortedSizes(definitions_.shape(shape)));
  return found->second;
}

}  // namespace cuwhy
