// What the interpreter called tensors before some moment. A name still holds while its block lives.
#pragma once

#include "replay/pools.h"

namespace cuwhy {

class EarlierNames {
 public:
  void add(const TensorName& name, uint64_t time) { names_[name.address] = {name, time}; }

  // To those that have no name. With `onlyEnded`, a later answer covers the others.
  void applyTo(HeldBlocks& held, bool onlyEnded) const {
    for (auto& [address, tensor] : held.tensors) {
      if (tensor.kind || (onlyEnded && !tensor.hasEnded)) continue;
      for (auto inside = names_.lower_bound(address);
           inside != names_.end() && inside->first - address < tensor.block.bytes; ++inside) {
        const auto& [name, time] = inside->second;
        if (time < tensor.block.header.time) continue;
        tensor.kind = name.kind;
        tensor.name = name.name;
        tensor.owner = name.owner;
        break;
      }
    }
  }

 private:
  std::map<uint64_t, std::pair<TensorName, uint64_t>> names_;  // by address, each with its time
};

}  // namespace cuwhy
