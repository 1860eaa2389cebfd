#include "cuda/context_size.h"

#include <algorithm>

#include "common/size.h"
#include "cuda/driver.h"
#include "cuda/inventory.h"
#include "record/watcher_client.h"

namespace cuwhy {
namespace {

// Reported contexts take from 100 MiB on small cards to 600 MiB on large ones.
uint64_t typicalBytes(uint64_t totalBytes) {
  return std::clamp(totalBytes / 16 / kMiB * kMiB, 100 * kMiB, 600 * kMiB);
}

// Without NVML, the driver tells what is in use only once there is a context. All of that which the
// ledger lacks is the context's, unless it is so much that some must be a neighbour's.
uint64_t estimateBytes(HookedCall& call, Ledger& ledger, CUcontext context) {
  size_t free = 0;
  size_t total = 0;
  {
    const RelaxedCapture relaxed(call.real());
    if (DRIVER_CALL(call.real(), cuCtxPushCurrent, _v2, 4000)(context) == CUDA_SUCCESS) {
      DRIVER_CALL(call.real(), cuMemGetInfo, _v2, 3020)(&free, &total);
      DRIVER_CALL(call.real(), cuCtxPopCurrent, _v2, 4000)(&context);
    }
  }
  if (total == 0) return call.reservation().bytes();
  const uint64_t used = total - std::min(free, total);
  const uint64_t counted = ledger.sumOfTheLiving() - call.reservation().bytes();
  const uint64_t rest = used - std::min(counted, used);
  return rest <= std::min(kGiB, total * 3 / 10) ? rest : std::min(rest, typicalBytes(total));
}

}  // namespace

bool admitContext(HookedCall& call) {
  const GpuIdentity gpu = identifyGpu(call.real(), call.device());
  askWatcher(format::Occasion::BeforeContext, gpu.uuid);
  Ledger* ledger = call.ledger();
  if (ledger == nullptr) return true;
  const uint64_t room = ledger->cap() - std::min(ledger->sumOfTheLiving(), ledger->cap());
  if (const uint64_t known = ledger->knownContextBytes()) return call.reserve(known);
  // A guess may hold room against others, but is no reason to refuse.
  const uint64_t typical = typicalBytes(gpu.totalBytes);
  return call.reserve(room != 0 ? std::min(typical, room) : typical);
}

bool chargeContext(HookedCall& call, CUcontext context, uint64_t name) {
  const std::string uuid = identifyGpu(call.real(), call.device()).uuid;
  const uint64_t measured = askWatcher(format::Occasion::AfterContext, uuid).contextBytes;
  uint64_t bytes = measured;
  if (Ledger* ledger = call.ledger()) {
    if (measured == 0) bytes = estimateBytes(call, *ledger, context);
    if (bytes > call.reservation().bytes() && !call.reserve(bytes - call.reservation().bytes()))
      return false;
    ledger->noteContext(measured);
  }
  call.beginBlock(
      {.name = name,
       .bytes = bytes,
       .context = name,
       .space = format::Space::Context,
       .kind = measured != 0 ? format::BlockKind::Context : format::BlockKind::UnmeasuredContext});
  if (call.log() != nullptr) call.log()->copyHomeSoon();
  return true;
}

}  // namespace cuwhy
