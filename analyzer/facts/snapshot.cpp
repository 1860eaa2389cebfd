#include "facts/snapshot.h"

#include <algorithm>
#include <numeric>

#include "common/size.h"

namespace cuwhy {
namespace {

Bytes known(uint64_t bytes) { return bytes != format::kUnknown ? Bytes(bytes) : std::nullopt; }

// Drivers give a block of over 1 MiB whole pages of 2 MiB.
uint64_t roundingOf(uint64_t bytes) { return bytes > kMiB ? -bytes % (2 * kMiB) : 0; }

// Stacks that differ only below the user's own frames are one holder.
Stack groupingOf(const Stack& stack) {
  Stack own;
  std::ranges::copy_if(stack, std::back_inserter(own), &Frame::isUsers);
  return own.empty() ? stack : own;
}

}  // namespace

Bytes totalBytesOf(const Definitions& definitions, int device) {
  const auto gpu = definitions.gpus.find(device);
  return gpu != definitions.gpus.end() ? known(gpu->second.totalBytes) : std::nullopt;
}

void addSnapshot(const MemoryReplay& replay, const Moment& moment, const Definitions& definitions,
                 const format::FailureDetail& sample, Symbols& symbols, Facts& facts) {
  const Blocks& blocks = replay.blocksOf(moment.process);
  const auto siblings = replay.siblingsOn(moment);
  Memory memory{.device = moment.device,
                .total = known(sample.totalBytes),
                .siblingProcesses = std::accumulate(siblings.begin(), siblings.end(), uint64_t{0}),
                .direct = blocks.usage(moment.device).deviceBytes,
                .free = known(sample.freeBytes),
                .processCount = 1 + siblings.size()};
  if (!memory.total) memory.total = totalBytesOf(definitions, moment.device);

  std::map<format::Origin, Holder> byOrigin;
  blocks.forEach([&](const Blocks::Entry& entry) {
    const format::BlockBegin& block = entry.block;
    if (!format::occupiesDevice(block.kind) || block.bytes == 0 ||
        Blocks::indexOf(block.device) != Blocks::indexOf(moment.device)) {
      return;
    }
    memory.possibleRounding += roundingOf(block.bytes);
    byOrigin[block.origin].bytes += block.bytes;
    ++byOrigin[block.origin].count;
  });

  std::map<Stack, Holder> grouped;
  for (const auto& [origin, part] : byOrigin) {
    Stack stack = symbols.stackOf(definitions, origin);
    Holder& holder = grouped[groupingOf(stack)];
    holder.bytes += part.bytes;
    holder.count += part.count;
    if (holder.stack.empty()) holder.stack = std::move(stack);
  }
  for (auto& [stack, holder] : grouped) facts.holders.push_back(std::move(holder));
  std::ranges::stable_sort(facts.holders, std::greater{}, &Holder::bytes);

  // Another process may have freed memory between our last record of it and the driver's answer.
  if (memory.total && memory.jobBytes() <= *memory.total) {
    const uint64_t rest = *memory.total - memory.jobBytes();
    if (memory.free) memory.free = std::min(*memory.free, rest);
    memory.unexplained = rest - memory.free.value_or(0);
  }
  facts.memory = memory;
}

}  // namespace cuwhy
