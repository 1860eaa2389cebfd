// Sorts live blocks into categories, and groups the alike ones.
#pragma once

#include <map>
#include <set>

#include "dump/symbols.h"
#include "facts/facts.h"
#include "replay/code_roles.h"

namespace cuwhy {

struct HeldTensor {
  format::BlockBegin block;
  bool hasEnded = false;
  // From the interpreter, if it was asked.
  std::optional<format::NameKind> kind;
  std::string name;
  std::string owner;
  std::optional<TensorShape> shape;  // where the hooks saw none
  std::optional<PythonFrame> line;   // that declared it, if it is only part of a block
  const Keeper* keeper = nullptr;
  Category category = Category::Other;  // addHolders sets it
};

struct HeldBlocks {
  std::map<uint64_t, HeldTensor> tensors;
  // The driver's blocks outside any pool whose tensors are known.
  std::multimap<uint64_t, HeldTensor> direct;
  std::set<Keeper> keepers;
  std::vector<const Keeper*> keepersOfUnreadGraphs;
  std::map<std::pair<uint64_t, std::string>, std::string> modulePaths;  // by address and class
  std::optional<uint64_t> backwardStart;
  bool areNamesComplete = false;  // the interpreter was asked after they had all been made

  // Empty if it is unknown, or the model itself.
  std::string pathOf(const PythonFrame* module) const;
};

// Gives each tensor that only an autograd graph can be keeping to the keeper of such a graph.
void assignUnreadGraphs(HeldBlocks& held, CodeRoles& roles);

void addHolders(HeldBlocks& held, const Definitions& definitions, CodeRoles& roles,
                Symbols& symbols, Facts& facts);

// "layers.3.fc1" becomes "layers.*.fc1".
std::string patternOf(const std::string& path);

// With a star where two paths differ. Of paths of different lengths, only the start that they
// share.
std::string commonPattern(const std::string& a, const std::string& b);

}  // namespace cuwhy
