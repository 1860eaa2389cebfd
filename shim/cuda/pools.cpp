#include "cuda/pools.h"

#include <map>
#include <vector>

#include "cuda/driver.h"
#include "record/job_memory.h"

namespace cuwhy {
namespace {

using format::BlockKind;
using format::Space;

struct Pool {
  int device = format::kNoDevice;
  bool isOnDevice = true;
  bool isUsed = false;
  uint64_t reservedBytes = 0;
  uint64_t measurement = 0;  // which reading `reservedBytes` came from
};

struct Pools {
  std::atomic<bool> areUsed = false;
  std::atomic<uint64_t> measurements = 0;
  std::mutex mutex;
  std::map<uint64_t, Pool> byName;
};

uint64_t nameOf(CUmemoryPool pool) { return reinterpret_cast<uintptr_t>(pool); }

// What graphs allocate comes from one hidden pool on each device.
uint64_t graphPoolOf(int device) { return static_cast<uint64_t>(std::max(device, 0)) + 1; }

std::optional<uint64_t> readReserved(const void* anchor, uint64_t name) {
  cuuint64_t bytes = 0;
  const CUresult status =
      name <= format::kMaxDevices
          ? DRIVER_CALL(anchor, cuDeviceGetGraphMemAttribute, , 11040)(
                static_cast<CUdevice>(name - 1), CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes)
          : DRIVER_CALL(anchor, cuMemPoolGetAttribute, , 11020)(
                reinterpret_cast<CUmemoryPool>(name), CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes);
  return status == CUDA_SUCCESS ? std::optional(bytes) : std::nullopt;
}

// False if the driver would not say. The caller holds a RelaxedCapture.
bool measure(HookedCall& call, uint64_t name) {
  auto& pools = processState<Pools>();
  const uint64_t measurement = ++pools.measurements;
  const auto reserved = readReserved(call.real(), name);
  if (!reserved) return false;

  const auto isNews = [&](const Pool& pool) {
    return pool.measurement < measurement && pool.reservedBytes != *reserved;
  };
  std::unique_lock lock(pools.mutex);
  if (!pools.byName.contains(name) || !isNews(pools.byName[name])) return true;
  // These take the loader's lock, which must come before ours. The call keeps their answers.
  lock.unlock();
  call.origin();
  call.device();
  lock.lock();

  Pool& pool = pools.byName[name];
  if (!isNews(pool)) return true;
  pool.measurement = measurement;
  pool.reservedBytes = *reserved;
  call.beginBlock({.name = name,
                   .bytes = *reserved,
                   .space = Space::Pool,
                   .kind = BlockKind::PoolReserve,
                   .device = static_cast<int16_t>(pool.device)});
  return true;
}

Pool use(uint64_t name, int likelyDevice) {
  auto& pools = processState<Pools>();
  const std::scoped_lock lock(pools.mutex);
  Pool& pool = pools.byName[name];
  if (pool.device == format::kNoDevice) pool.device = likelyDevice;
  pool.isUsed = true;
  pools.areUsed = true;
  return pool;
}

void describe(CUmemoryPool name, int device, bool isOnDevice) {
  auto& pools = processState<Pools>();
  const std::scoped_lock lock(pools.mutex);
  pools.byName.try_emplace(nameOf(name), Pool{.device = device, .isOnDevice = isOnDevice});
}

}  // namespace

void measurePools(HookedCall& call) {
  auto& pools = processState<Pools>();
  if (!pools.areUsed.load(std::memory_order_relaxed)) return;
  std::vector<uint64_t> names;
  {
    const std::scoped_lock lock(pools.mutex);
    for (const auto& [name, pool] : pools.byName) {
      if (pool.isUsed && pool.isOnDevice) names.push_back(name);
    }
  }
  const RelaxedCapture relaxed(call.real());
  for (const uint64_t name : names) measure(call, name);
}

void onAllocAsync(HookedCall& call, CUdeviceptr* dptr, size_t bytesize) {
  if (!call.succeeded()) return;
  CUmemoryPool pool = nullptr;
  {
    const RelaxedCapture relaxed(call.real());
    if (DRIVER_CALL(call.real(), cuDeviceGetMemPool, , 11020)(&pool, call.device()) !=
        CUDA_SUCCESS) {
      DRIVER_CALL(call.real(), cuDeviceGetDefaultMemPool, , 11020)(&pool, call.device());
    }
  }
  onAllocFromPool(call, dptr, bytesize, pool);
}

void onAllocFromPool(HookedCall& call, CUdeviceptr* dptr, size_t bytesize, CUmemoryPool pool) {
  if (!call.succeeded() || bytesize == 0) return;
  BlockKind kind = BlockKind::UnmeasuredPool;
  if (pool != nullptr) {
    const Pool known = use(nameOf(pool), call.device());
    call.setDevice(known.device);
    // During a capture the block is the graph's, and we may not ask whether there is one.
    use(graphPoolOf(known.device), known.device);
    const RelaxedCapture relaxed(call.real());
    if (!known.isOnDevice) {
      kind = BlockKind::Host;
    } else if (measure(call, nameOf(pool))) {
      kind = BlockKind::PoolBlock;
    }
  }
  call.beginBlock({.name = *dptr, .bytes = bytesize, .kind = kind});
}

void onDevicePool(HookedCall& call, CUmemoryPool* pool, CUdevice dev) {
  if (call.succeeded()) describe(*pool, dev, true);
}

void onPoolCreate(HookedCall& call, CUmemoryPool* pool, const CUmemPoolProps* properties) {
  if (!call.succeeded()) return;
  const bool isOnDevice = properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
                          properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED;
  describe(*pool, isOnDevice ? properties->location.id : format::kNoDevice, isOnDevice);
}

void onPoolDestroy(HookedCall& call, CUmemoryPool pool) {
  if (!call.succeeded()) return;
  call.endBlock(Space::Pool, nameOf(pool));
  auto& pools = processState<Pools>();
  const std::scoped_lock lock(pools.mutex);
  pools.byName.erase(nameOf(pool));
}

void onGraphAllocNode(HookedCall& call, CUgraphNode* /*node*/, CUgraph /*graph*/,
                      const CUgraphNode* /*dependencies*/, size_t /*dependencyCount*/,
                      CUDA_MEM_ALLOC_NODE_PARAMS* parameters) {
  const auto node = readJob(parameters);
  call.add("bytes", "unsigned", node ? std::optional(node->bytesize) : std::nullopt);
  if (call.succeeded() && node) {
    use(graphPoolOf(node->poolProps.location.id), node->poolProps.location.id);
  }
}

}  // namespace cuwhy
