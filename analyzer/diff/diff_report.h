// The answer of `cuwhy diff`.
#pragma once

#include "base/json.h"
#include "diff/changes.h"
#include "report/document.h"

namespace cuwhy {

struct Comparison {
  const Facts& first;
  const Facts& second;
  std::vector<HolderChange> changes = findChanges(first, second);
  Bytes mostGrowth;  // that is allowed

  int64_t growth() const {
    return static_cast<int64_t>(bytesCompared(second) - bytesCompared(first));
  }
  bool hasGrownTooMuch() const {
    return mostGrowth && minusOrZero(bytesCompared(second), bytesCompared(first)) > *mostGrowth;
  }
};

// "5%" of the first run, or a size. Throws InputError.
uint64_t parseGrowth(const std::string& text, uint64_t firstBytes);

Document diffReport(const Comparison& comparison, size_t mostChanges);
Json diffJson(const Comparison& comparison);

}  // namespace cuwhy
