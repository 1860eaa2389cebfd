// A pool that is one block, as JAX's and TensorFlow's are: how large it must be for a job's
// tensors.
#pragma once

#include <cstdint>
#include <map>
#include <set>

namespace cuwhy {

class ArenaModel {
 public:
  // Takes the smallest gap that is large enough, or else goes at the top. Returns the offset.
  uint64_t allocate(uint64_t bytes);
  void free(uint64_t offset, uint64_t bytes);
  uint64_t highestTop() const { return highestTop_; }

 private:
  void addGap(uint64_t offset, uint64_t bytes);
  void removeGap(uint64_t offset);

  std::map<uint64_t, uint64_t> gaps_;               // by offset
  std::set<std::pair<uint64_t, uint64_t>> bySize_;  // each with its offset
  uint64_t top_ = 0;
  uint64_t highestTop_ = 0;
};

}  // namespace cuwhy
