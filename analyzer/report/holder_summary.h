// Merges a job's many holders into the few that a terminal has lines for.
#pragma once

#include <vector>

#include "facts/facts.h"

namespace cuwhy {

struct HolderLine {
  const Holder* largest = nullptr;
  uint64_t bytes = 0;
  uint64_t count = 0;
  size_t holders = 0;
  std::string name;  // what their names have in common
  std::string owner;
  bool hasOneShape = true;
  bool hasOneType = true;
  bool hasOnePlace = true;
  std::optional<Keeper> keeper;  // of most of them
};

struct HolderSummary {
  std::vector<HolderLine> lines;      // largest first
  std::vector<HolderLine> remainder;  // one for each category that has much left
  HolderLine rest;
};

// Parameters, gradients and optimizer state get a line each, other tensors one for each shape.
HolderSummary summariseHolders(const std::vector<Holder>& holders, size_t mostLines);

// "base_model.model.model.layers.*.mlp.up_proj" becomes "layers.*.mlp.up_proj".
std::string shortName(const std::string& name);

// A keeper's long path ends at its first private attribute: "dataset._input._input" is "dataset".
std::string shortPath(const std::string& path);

}  // namespace cuwhy
