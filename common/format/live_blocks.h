// What the block records mean: which blocks are alive after a stream of them.
//
// Applying a stretch of records a second time leaves the same set. A reader relies on that when a
// process died while it was folding a chunk into its summary.
//
// The table lives in the job too. Its entries are chained through themselves, newest first: most
// blocks end soon, and then cost the same however many others are alive.
#pragma once

#include <array>
#include <deque>
#include <utility>
#include <vector>

#include "common/format/stream.h"

namespace cuwhy::format {

struct Usage {
  uint64_t deviceBytes = 0;
  uint64_t tensorBytes = 0;
  uint64_t contextBytes = 0;
};

// `Note` is whatever the owner keeps beside each block.
template <class Note>
class LiveBlocks {
 public:
  LiveBlocks() = default;
  LiveBlocks(const LiveBlocks&) = delete;
  LiveBlocks& operator=(const LiveBlocks&) = delete;

  // It stays in its place while its block is alive.
  struct Entry {
    BlockBegin block;
    Note note{};
  };

  // Each of these calls onEnd(Entry&) for each block that ends.
  template <class OnEnd>
  Entry& begin(const BlockBegin& block, const OnEnd& onEnd) {
    if (Node** link = linkTo(block.name, block.space); *link != nullptr) remove(link, onEnd);
    if (unused_ == nullptr) addNode();
    Node* node = std::exchange(unused_, unused_->next);
    node->block = block;
    node->note = {};
    node->next = std::exchange(chainOf(block.name), node);
    if (uint64_t* total = totalFor(block)) *total += block.bytes;
    return *node;
  }

  template <class OnEnd>
  void end(const BlockEnd& record, const OnEnd& onEnd) {
    Node** link = linkTo(record.name, record.space);
    if (*link != nullptr && (*link)->block.header.time <= record.notAfter) remove(link, onEnd);
  }

  template <class OnEnd>
  void end(const ContextEnd& record, const OnEnd& onEnd) {
    if (record.context == 0) return;
    for (Node*& chain : chains_) {
      for (Node** link = &chain; *link != nullptr;) {
        const BlockBegin& block = (*link)->block;
        if (block.context == record.context && block.header.time <= record.notAfter) {
          remove(link, onEnd);
        } else {
          link = &(*link)->next;
        }
      }
    }
  }

  const Usage& usage(int device) const { return usage_[indexOf(device)]; }

  Entry* find(uint64_t name, Space space) { return *linkTo(name, space); }

  template <class Visit>
  void forEach(const Visit& visit) const {
    for (const Node* node : chains_) {
      for (; node != nullptr; node = node->next) visit(static_cast<const Entry&>(*node));
    }
  }

  void clear() {
    chains_.assign(chains_.size(), nullptr);
    nodes_.clear();
    unused_ = nullptr;
    usage_ = {};
  }

  // A block whose device the driver would not name counts on the first.
  static size_t indexOf(int device) {
    return device > 0 && device < kMaxDevices ? static_cast<size_t>(device) : 0;
  }

 private:
  struct Node : Entry {
    Node* next = nullptr;
  };

  // Addresses end in zeros, so the product's high bits choose.
  Node*& chainOf(uint64_t name) { return chains_[name * 0x9e3779b97f4a7c15 >> shift_]; }

  // To null, if there is no such block.
  Node** linkTo(uint64_t name, Space space) {
    Node** link = &chainOf(name);
    while (*link != nullptr && ((*link)->block.name != name || (*link)->block.space != space)) {
      link = &(*link)->next;
    }
    return link;
  }

  // There is no unused node, so all of them are alive.
  [[gnu::noinline]] void addNode() {
    if (nodes_.size() >= chains_.size()) {
      chains_ = std::vector<Node*>(chains_.size() * 2);
      --shift_;
      for (Node& node : nodes_) node.next = std::exchange(chainOf(node.block.name), &node);
    }
    unused_ = &nodes_.emplace_back();
  }

  template <class OnEnd>
  void remove(Node** link, const OnEnd& onEnd) {
    Node* node = *link;
    if (uint64_t* total = totalFor(node->block)) *total -= node->block.bytes;
    onEnd(static_cast<Entry&>(*node));
    *link = std::exchange(node->next, unused_);
    unused_ = node;
  }

  uint64_t* totalFor(const BlockBegin& block) {
    Usage& usage = usage_[indexOf(block.device)];
    if (block.kind == BlockKind::Tensor) return &usage.tensorBytes;
    if (isContext(block.kind)) return &usage.contextBytes;
    return occupiesDevice(block.kind) ? &usage.deviceBytes : nullptr;
  }

  // A few hundred blocks, as in a short step, then seldom share a chain.
  static constexpr unsigned kFirstBits = 12;

  std::vector<Node*> chains_ = std::vector<Node*>(size_t{1} << kFirstBits);
  unsigned shift_ = 64 - kFirstBits;
  Node* unused_ = nullptr;
  std::array<Usage, kMaxDevices> usage_{};
  std::deque<Node> nodes_;
};

}  // namespace cuwhy::format
