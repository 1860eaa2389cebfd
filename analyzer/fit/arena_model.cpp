#include "fit/arena_model.h"

#include <algorithm>

namespace cuwhy {

void ArenaModel::addGap(uint64_t offset, uint64_t bytes) {
  if (bytes == 0) return;
  gaps_[offset] = bytes;
  bySize_.emplace(bytes, offset);
}

void ArenaModel::removeGap(uint64_t offset) {
  bySize_.erase({gaps_[offset], offset});
  gaps_.erase(offset);
}

uint64_t ArenaModel::allocate(uint64_t bytes) {
  if (const auto best = bySize_.lower_bound({bytes, 0}); best != bySize_.end()) {
    const auto [size, offset] = *best;
    removeGap(offset);
    addGap(offset + bytes, size - bytes);
    return offset;
  }
  top_ += bytes;
  highestTop_ = std::max(highestTop_, top_);
  return top_ - bytes;
}

void ArenaModel::free(uint64_t offset, uint64_t bytes) {
  if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
    bytes += next->second;
    removeGap(next->first);
  }
  if (const auto before = std::make_reverse_iterator(gaps_.lower_bound(offset));
      before != gaps_.rend() && before->first + before->second == offset) {
    offset = before->first;
    bytes += before->second;
    removeGap(offset);
  }
  if (offset + bytes == top_) {
    top_ = offset;
  } else {
    addGap(offset, bytes);
  }
}

}  // namespace cuwhy
