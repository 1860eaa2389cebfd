// What the shim knows about the calling thread.
#pragma once

#include <cstdint>

namespace cuwhy {

// Kept small: it takes static TLS, of which the loader has little to spare under LD_AUDIT.
struct ThreadState {
  uint32_t route;  // first, because the entry points store it from assembly
  uint32_t id;
  const void* process;  // the process in which `id` was read; another after a fork
  const char* innermostCall;
  const void* asker;  // the object whose driver lookups the next two fields are about
  struct TensorRequest* tensorRequest;  // the tensor that PyTorch is making
  const struct RunningNode* runningNode;
  struct ForwardLines* forwardLines;
  uint64_t lastEmptyTensors[4];
  struct {
    const void* handle;
    uint32_t changes;
    int16_t device;
    bool isCreated;
  } lastContext;
  struct {
    uint32_t entry;
    uint32_t unloads;
    const void* caller;
    void* real;
  } lastLightCall;
  uint16_t newestAskedFor;
  bool askedForPrivateTables;
  bool wasOutOfMemory;  // the last failure
  uint32_t failures;    // recorded so far
  uint16_t depth;
  uint16_t inFlightSlot;
  bool hasMadeNode;  // since its last tensor
  bool inOwnWork;    // hooks pass straight through while cuwhy itself is calling
};

extern "C" __thread ThreadState cuwhyThread __attribute__((tls_model("initial-exec")));

}  // namespace cuwhy
