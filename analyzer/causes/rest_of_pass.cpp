#include "causes/rest_of_pass.h"

#include <span>

#include "base/text_lines.h"
#include "causes/rule.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

// A module and everything below it.
using Tree = std::span<const ModelPart>;

// A linear layer's output in float32, with an activation function and a dropout after it.
constexpr uint64_t kMostBytesOfAnOutput = 12;
constexpr Share kLayersAlike{9, 10};
constexpr int kDeepest = 64;

bool isBelow(const ModelPart& part, const ModelPart& parent) {
  return part.model == parent.model &&
         (parent.path.empty() || part.path.starts_with(parent.path + "."));
}

std::vector<Tree> splitIntoTrees(Tree parts) {
  std::vector<Tree> trees;
  for (size_t begin = 0, end = 0; begin < parts.size(); begin = end) {
    for (++end; end < parts.size() && isBelow(parts[end], parts[begin]);) ++end;
    trees.push_back(parts.subspan(begin, end - begin));
  }
  return trees;
}

uint64_t sumOf(Tree tree, uint64_t ModelPart::* bytes) {
  uint64_t sum = 0;
  for (const ModelPart& part : tree) sum += part.*bytes;
  return sum;
}

uint64_t keptBy(Tree tree) { return sumOf(tree, &ModelPart::activations); }
bool hasFailure(Tree tree) { return std::ranges::any_of(tree, &ModelPart::hasFailed); }
bool hasRun(Tree tree) { return keptBy(tree) != 0 || hasFailure(tree); }

bool isNumbered(const ModelPart& part) {
  const std::string name = part.path.substr(part.path.rfind('.') + 1);
  return !name.empty() && std::ranges::all_of(name, isDigit);
}

bool areAlike(Tree a, Tree b) {
  return std::ranges::equal(a, b, [](const ModelPart& x, const ModelPart& y) {
    return x.className == y.className && x.parameters == y.parameters;
  });
}

// Null if it has none with so many dimensions.
const TensorShape* weightOf(const ModelPart& part, size_t dimensions) {
  const auto found = std::ranges::find_if(
      part.parameters, [&](const TensorShape& shape) { return shape.sizes.size() >= dimensions; });
  return found != part.parameters.end() ? &*found : nullptr;
}

bool changesResolution(const ModelPart& part) {
  return containsAny(part.className, {"Upsampl", "PixelShuffle", "ConvTranspose"}) ||
         part.className.starts_with("MaxPool") || part.className.starts_with("AvgPool");
}

// Under FSDP, each rank has only its part of a weight's rows.
int64_t shardsOf(const Facts& facts) {
  if (!hasHolderIn(Code::Shards, facts)) return 1;
  std::set<int> ranks;
  for (const ProcessFacts& process : facts.processes) ranks.insert(process.rank.value_or(0));
  return std::ssize(ranks);
}

class Projection {
 public:
  Projection(const Facts& facts, uint64_t rows) : facts_(facts), rows_(rows) {}

  std::optional<RestOfPass> run() {
    const std::vector<Tree> models = splitIntoTrees(facts_.modelParts);
    if (keptBy(facts_.modelParts) == 0) return std::nullopt;
    rest_.weightCopies = sumOf(facts_.modelParts, &ModelPart::weightCopies);
    for (const Tree model : models) {
      if (!hasRun(model) && !isTrained(model)) continue;
      findHead(model);
      const bool isThrough =
          facts_.position->phase == Phase::Backward || (hasRun(model) && !hasFailure(model));
      if (!isThrough && !addRestOf(model, 0)) return std::nullopt;
    }
    return rest_;
  }

 private:
  bool isTrained(Tree model) const {
    const auto found = std::ranges::find(facts_.models, model.front().model, &Model::address);
    return found != facts_.models.end() && found->trainedBytes != 0;
  }

  // It has a row for each of an embedding's, or no weight of its own if it shares that one.
  void findHead(Tree model) {
    const TensorShape* words = nullptr;
    for (const ModelPart& part : model) {
      const TensorShape* table =
          contains(part.className, "Embedding") ? weightOf(part, 2) : nullptr;
      if (table != nullptr && (words == nullptr || table->sizes[0] > words->sizes[0]))
        words = table;
    }
    for (const ModelPart& part : model) {
      const TensorShape* weight = weightOf(part, 2);
      if (words == nullptr || !part.className.ends_with("Linear") ||
          (weight != nullptr ? weight->sizes[0] != words->sizes[0] : !mayShareWeight(part, model)))
        continue;
      head_ = &part;
      rest_.vocabulary = words->sizes[0] * shards_;
    }
  }

  // An adapter that wraps a linear layer has no weight either.
  static bool mayShareWeight(const ModelPart& part, Tree model) {
    return &part == &model.back() || !isBelow(*std::next(&part), part);
  }

  // An earlier layer that shows what this one keeps. The same convolution may run at another
  // resolution, so that takes two layers that agree.
  static std::optional<Tree> findTwin(std::span<const Tree> earlier, Tree layer) {
    std::vector<Tree> twins;  // the nearest two
    for (auto other = earlier.rbegin(); other != earlier.rend() && twins.size() < 2; ++other) {
      if (areAlike(*other, layer) && keptBy(*other) != 0 && !hasFailure(*other))
        twins.push_back(*other);
    }
    const bool hasConvolution =
        std::ranges::any_of(layer, [](const ModelPart& part) { return weightOf(part, 3); });
    if (twins.size() < (hasConvolution ? 2U : 1U)) return std::nullopt;
    const auto [less, more] = std::minmax({keptBy(twins.front()), keptBy(twins.back())});
    if (hasConvolution && less < kLayersAlike.of(more)) return std::nullopt;
    return twins.front();
  }

  void addTwin(Tree layer, Tree twin) {
    // What the failed layer holds includes its temporaries.
    rest_.least += minusOrZero(keptBy(twin), keptBy(layer));
    rest_.most += minusOrZero(keptBy(twin), keptBy(layer));
    rest_.largestLayer = std::max(rest_.largestLayer, keptBy(twin));
    rest_.weightCopies +=
        minusOrZero(sumOf(twin, &ModelPart::weightCopies), sumOf(layer, &ModelPart::weightCopies));
  }

  bool addLeaf(const ModelPart& part) {
    if (&part == head_) return true;
    if (changesResolution(part) || weightOf(part, 3) != nullptr) return false;
    const TensorShape* weight = weightOf(part, 2);
    if (weight == nullptr) weight = weightOf(part, 1);
    // The older FSDP and ZeRO keep a layer's weight elsewhere.
    if (weight == nullptr) return part.parameters.empty() && !part.className.ends_with("Linear");
    // Packed 4-bit weights are one column.
    if (weight->sizes.size() == 2 && (!part.className.ends_with("Linear") || weight->sizes[1] == 1))
      return false;
    rest_.most += rows_ * static_cast<uint64_t>(weight->sizes[0] * shards_) * kMostBytesOfAnOutput;
    return true;
  }

  // Of a module that has failed, or has not begun. False if that cannot be told.
  bool addRestOf(Tree tree, int depth) {
    if (tree.size() == 1) return addLeaf(tree.front());
    if (depth > kDeepest) return false;
    const std::vector<Tree> children = splitIntoTrees(tree.subspan(1));
    size_t next = 0;
    for (size_t i = 0; i < children.size(); ++i) {
      if (hasRun(children[i])) next = i + 1;
      if (hasFailure(children[i])) break;
    }
    for (size_t i = 0; i < children.size(); ++i) {
      const Tree child = children[i];
      // A second tower may be defined first, and run last.
      const bool isAhead =
          !hasRun(child) && (i >= next || std::ranges::any_of(child.subspan(1), isNumbered));
      if (!isAhead && !hasFailure(child)) continue;
      const auto twin = isNumbered(child.front())
                            ? findTwin(std::span(children).first(std::min(i, next)), child)
                            : std::nullopt;
      if (twin && std::ranges::none_of(child, changesResolution)) {
        addTwin(child, *twin);
      } else if (!addRestOf(child, depth + 1)) {
        return false;
      }
    }
    return true;
  }

  const Facts& facts_;
  const uint64_t rows_;
  const int64_t shards_ = shardsOf(facts_);
  const ModelPart* head_ = nullptr;
  RestOfPass rest_;
};

}  // namespace

std::optional<RestOfPass> projectRestOfPass(const Facts& facts, uint64_t rows) {
  return Projection(facts, rows).run();
}

}  // namespace cuwhy
