// What a tensor is for, judged by where it was made. The interpreter's names are better, where
// there are any.
#pragma once

#include <set>
#include <unordered_map>
#include <vector>

#include "frameworks/tensor_makers.h"
#include "replay/code_roles.h"

namespace cuwhy {

class Categories {
 public:
  Categories(const Definitions& definitions, CodeRoles& roles)
      : definitions_(definitions), roles_(roles) {}

  // A gradient is known by its parameter's shape.
  void addParameter(const format::BlockBegin& tensor);

  Category of(const format::BlockBegin& tensor);

  // Empty unless its framework names it.
  const Label& labelOf(const format::BlockBegin& tensor);

  // May be null.
  const TensorMaker* makerOf(const format::Origin& origin);
  // In training, cached keys and values are saved for the backward pass like any activation.
  bool mayBeKvCache(const format::Origin& origin);

 private:
  bool fitsParameter(uint32_t shape);

  const Definitions& definitions_;
  CodeRoles& roles_;
  std::set<std::vector<int64_t>> parameterSizes_;
  std::unordered_map<uint32_t, bool> fitsParameter_;
  std::unordered_map<uint32_t, const TensorMaker*> makers_;
  std::unordered_map<uint32_t, Label> labels_;  // by shape
};

}  // namespace cuwhy
