#include "frameworks/jax/table.h"

#include <cstring>

#include "common/file.h"
#include "frameworks/jax/arrays.h"
#include "frameworks/jax/plugin.h"
#include "intercept/loaded_objects.h"
#include "record/process.h"

namespace cuwhy::jax {
namespace {

// The first whose table has all that is asked of it, at today's places.
constexpr int kOldestMinor = 54;

using GetTable = const pjrt::TableHead* (*)();
std::atomic<GetTable> getRealTable = nullptr;

template <pjrt::Slot kSlot, size_t kWord>
constexpr std::pair<pjrt::Slot, pjrt::Function> kMakesBuffer{
    kSlot, [](void* arguments) { return makeBuffer(kSlot, arguments, kWord); }};

template <pjrt::Slot kSlot>
constexpr std::pair<pjrt::Slot, pjrt::Function> kDropsBuffer{
    kSlot, [](void* arguments) { return dropBuffer(kSlot, arguments); }};

const pjrt::TableHead* copyTable(const pjrt::TableHead* real) {
  using pjrt::Slot;
  if (real->major != 0 || real->minor < kOldestMinor) {
    Process::current().reportLayerOff(
        "arrays", "this JAX has version " + std::to_string(real->major) + "." +
                      std::to_string(real->minor) + " of PJRT, which cuwhy does not know");
    return real;
  }
  realTable = real;
  static auto* copy = static_cast<pjrt::TableHead*>(operator new(real->size));
  std::memcpy(static_cast<void*>(copy), real, real->size);
  for (const auto& [slot, wrapper] : std::initializer_list<std::pair<Slot, pjrt::Function>>{
           {Slot::Execute, execute},
           {Slot::Compile, compile},
           {Slot::DestroyLoaded, destroyExecutable},
           {Slot::IsBufferDeleted, isBufferDeleted},
           kMakesBuffer<Slot::BufferFromHost, 14>,
           kMakesBuffer<Slot::CopyToDevice, 4>,
           kMakesBuffer<Slot::CopyToMemory, 4>,
           kMakesBuffer<Slot::RetrieveBuffer, 4>,
           kMakesBuffer<Slot::UninitialisedBuffer, 9>,
           kDropsBuffer<Slot::DeleteBuffer>,
           kDropsBuffer<Slot::DestroyBuffer>}) {
    if (realFunction(slot) != nullptr)
      reinterpret_cast<pjrt::Function*>(copy + 1)[static_cast<size_t>(slot)] = wrapper;
  }
  return copy;
}

const pjrt::TableHead* getTable() {
  static const pjrt::TableHead* const table = [] {
    const pjrt::TableHead* chosen = getRealTable.load()();
    if (chosen != nullptr) ownWork([&] { chosen = copyTable(chosen); });
    return chosen;
  }();
  return table;
}

}  // namespace

void* wrapPlugin(void* getPluginsTable) noexcept {
  bool isForCuda = false;
  ownWork([&] {
    const auto plugin = headersAt(getPluginsTable);
    isForCuda = plugin && baseName(plugin->dlpi_name) == "xla_cuda_plugin.so";
  });
  // There is one copy, so a second CUDA plugin stays as it is.
  const auto own = reinterpret_cast<GetTable>(getPluginsTable);
  GetTable first = nullptr;
  const bool wraps =
      isForCuda && (getRealTable.compare_exchange_strong(first, own) || first == own);
  return wraps ? reinterpret_cast<void*>(getTable) : getPluginsTable;
}

}  // namespace cuwhy::jax
