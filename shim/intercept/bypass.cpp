#include "intercept/bypass.h"

#include <pthread.h>

#include <array>
#include <atomic>

#include "intercept/elf_object.h"
#include "intercept/import_table.h"
#include "record/harmless.h"
#include "record/job_memory.h"

namespace cuwhy {
namespace {

struct Bypass {
  std::atomic<void**> slot;  // set last
  void* hook;
  void* real;
};

std::array<Bypass, 16> bypasses;
std::atomic<size_t> bypassesTaken = 0;

void restoreHooks() {
  const KeepErrno keepErrno;
  for (const Bypass& bypass : bypasses) {
    // Its object may have been unloaded.
    void** slot = bypass.slot;
    if (slot != nullptr && readJob(slot) == bypass.real) *slot = bypass.hook;
  }
}

void rebind(void** slot, void* hook, void* real) {
  if (std::atomic_ref(*slot).load() != hook) return;
  const size_t index = bypassesTaken++;
  if (index >= bypasses.size()) return;
  if (index == 0) pthread_atfork(nullptr, nullptr, restoreHooks);
  bypasses[index].hook = hook;
  bypasses[index].real = real;
  bypasses[index].slot = slot;
  std::atomic_ref(*slot).store(real);
}

}  // namespace

void bypassIfSettled(uint32_t entry, const Route& route, const void* caller) {
  if (!sameText(route.hook.symbol, "cudaGetDevice")) return;
  const auto table = ImportTable::around(caller);
  if (!table) return;
  table->forEach([&](const ImportTable::Import& import) {
    if (import.isOnlyCalled && !table->isSealed(import.slot) &&
        sameText(import.name, route.hook.symbol)) {
      rebind(import.slot, entryPoint(entry), route.real);
    }
  });
}

}  // namespace cuwhy
