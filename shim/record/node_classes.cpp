#include "record/node_classes.h"

#include "record/id_cache.h"
#include "record/interner.h"
#include "record/process.h"

namespace cuwhy {
namespace {

struct NodeClasses {
  IdCache frequent;
  Interner all;
};

[[gnu::cold, gnu::noinline]] uint32_t internNodeClass(Log& log, const void* node, uint64_t vtable) {
  return processState<NodeClasses>().all.intern(log, Definition::Other, vtable, [&](uint32_t id) {
    log.append(format::AutogradNode{.id = id}, classOf(node));
  });
}

}  // namespace

uint16_t recordNodeClass(Log& log, const void* node) {
  const uint64_t vtable = *static_cast<const uintptr_t*>(node);
  return static_cast<uint16_t>(processState<NodeClasses>().frequent.find(
      vtable, [&] { return internNodeClass(log, node, vtable); }));
}

}  // namespace cuwhy
