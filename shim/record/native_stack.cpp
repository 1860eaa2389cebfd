#include "record/native_stack.h"

#include <array>
#include <map>

#include "common/file.h"
#include "intercept/loaded_objects.h"
#include "record/interner.h"
#include "record/process.h"
#include "record/unwinder.h"

namespace cuwhy {
namespace {

constexpr size_t kDeepestStack = 96;

struct Stacks {
  Interner interner;
};

struct Modules {
  std::mutex mutex;
  uint64_t changesSeen = 0;
  std::map<uintptr_t, uint64_t> hashByBegin;
};

}  // namespace

uint32_t recordNativeStack(Log& log) {
  std::array<uint64_t, kDeepestStack> addresses;
  const std::string_view tail(reinterpret_cast<const char*>(addresses.data()),
                              unwind(addresses) * sizeof(uint64_t));
  // After an unload, the same addresses may be other code.
  const uint64_t hash = Interner::hashOf(tail) + unloadCount();

  Interner& interner = processState<Stacks>().interner;
  if (const uint32_t id = interner.find(hash)) return id;
  recordModules(log);
  return interner.intern(log, hash,
                         [&](uint32_t id) { log.append(format::NativeStack{.id = id}, tail); });
}

void recordModules(Log& log) {
  auto& modules = processState<Modules>();
  const uint64_t changes = loaderChangeCount();
  {
    const std::scoped_lock lock(modules.mutex);
    if (changes == modules.changesSeen || !log.hasRoomForDefinitions()) return;
  }
  // The loader's lock is taken before ours, as it is when a constructor calls CUDA.
  const std::vector<ObjectDescription> objects = describeLoadedObjects();

  const HarmlessIo harmless;
  const std::scoped_lock lock(modules.mutex);
  modules.changesSeen = changes;
  for (const ObjectDescription& object : objects) {
    const uint64_t hash = Interner::hashOf(object.path + object.buildId);
    if (std::exchange(modules.hashByBegin[object.begin], hash) == hash) continue;
    log.append(
        format::Module{.bias = object.bias, .begin = object.begin, .end = object.end},
        format::joinTexts({realPath(object.path), object.soname, object.buildId, object.path}));
  }
}

}  // namespace cuwhy
