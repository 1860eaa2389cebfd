// What the shim knows about the calling thread. A framework keeps its own state in its folder.
#pragma once

#include <cstdint>

namespace cuwhy {

// Kept small: it takes static TLS, of which the loader has little to spare under LD_AUDIT. What
// most hooks need comes first.
struct ThreadState {
  uint32_t route;     // first, because the entry points store it from assembly
  uint16_t failures;  // recorded so far; it wraps around
  uint8_t pool;       // the TensorPool whose allocator is running; 0 outside one, and in PyTorch's
  uint32_t id;
  uint8_t depth;
  uint8_t inFlightSlot;
  bool inOwnWork;        // hooks pass straight through while cuwhy itself is calling
  bool wasOutOfMemory;   // the last failure
  const class Log* log;  // for which `id` and `inFlightSlot` were set; a forked child has another
  int* errnoAddress;
  struct TensorRequest* tensorRequest;  // the tensor that a framework is making
  const char* innermostCall;
  struct {
    const void* handle;
    uint32_t changes;
    int16_t device;
    bool isCreated;
  } lastContext;
  struct RecentStacks* recentStacks;
  // The object that last looked up driver functions, and what it asked for.
  const void* lookupCaller;
  bool askedForExportTable;
  bool askedForVersionFirst;
  uint16_t newestAskedFor;
  uint64_t lastHandle;  // the name of the tensor that a framework last asked its backend about
};

extern "C" __thread ThreadState cuwhyThread __attribute__((tls_model("initial-exec"), aligned(64)));

}  // namespace cuwhy
