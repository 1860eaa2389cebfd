// PyTorch's caching allocator under its default settings, on a GPU of a given size.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace cuwhy {

class PoolModel {
 public:
  explicit PoolModel(uint64_t gpuBytes) : free_(gpuBytes) {}

  // The block's address. Empty if there is no room, even after the cache has been emptied.
  std::optional<uint64_t> allocate(uint64_t bytes);
  void free(uint64_t address);
  void emptyCache();

  // For memory outside the pool, which no emptied cache makes room for.
  bool takeDirect(uint64_t bytes);
  void freeDirect(uint64_t bytes) { free_ += bytes; }

 private:
  struct Block {
    uint64_t bytes = 0;
    uint64_t segment = 0;
    bool isSmall = false;
    bool isFree = false;
  };
  using Blocks = std::map<uint64_t, Block>;
  using SizeAndAddress = std::pair<uint64_t, uint64_t>;

  std::set<SizeAndAddress>& idleOf(bool isSmall) { return isSmall ? idleSmall_ : idleLarge_; }
  bool joinWithNext(Blocks::iterator block);

  uint64_t free_;
  uint64_t nextAddress_ = 0;
  Blocks blocks_;
  std::map<uint64_t, uint64_t> segments_;
  std::set<SizeAndAddress> idleSmall_;
  std::set<SizeAndAddress> idleLarge_;
};

}  // namespace cuwhy
