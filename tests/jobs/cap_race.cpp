// Threads that allocate and free by several routes as fast as they can, and never yield.
//   cap_race FILE SLOT THREADS
// FILE is shared with the other racers and the test. A racer counts a block there only while it
// surely holds it, so a sum above the cap is a real overshoot.
#include <cuda.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;

struct Board {
  std::atomic<uint64_t> held;  // by all; it means nothing once one has been killed
  std::atomic<uint64_t> mostHeld, refusals, contexts;
  std::array<std::atomic<uint64_t>, 8> attempts;
};

struct Block {
  unsigned route = 0;
  uint64_t bytes = 0;
  CUdeviceptr name = 0;
};

Board* board;
CUcontext context;

CUresult take(unsigned route, uint64_t bytes, CUdeviceptr& block) {
  if (route == 0) return cuMemAlloc(&block, bytes);
  if (route == 1) return cuMemAllocAsync(&block, bytes, nullptr);
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  return cuMemCreate(&block, bytes, &properties, 0);
}

CUresult giveBack(unsigned route, CUdeviceptr block) {
  if (route == 0) return cuMemFree(block);
  if (route == 2) return cuMemRelease(block);
  const CUresult status = cuMemFreeAsync(block, nullptr);
  return status == CUDA_SUCCESS ? cuStreamSynchronize(nullptr) : status;
}

// Each block is kept while the next is asked for, so the budget is nearly always full.
void race(size_t slot, unsigned seed) {
  cuCtxSetCurrent(context);
  Block kept;
  for (std::minstd_rand random(seed);; ++board->attempts[slot]) {
    Block next{static_cast<unsigned>(random() % 3), (1 + random() % 40) * 2 * kMiB};
    const CUresult status = take(next.route, next.bytes, next.name);
    if (status == CUDA_ERROR_OUT_OF_MEMORY) {
      ++board->refusals;
      next = {};
    } else if (status != CUDA_SUCCESS) {
      std::abort();
    }
    const uint64_t sum = board->held += next.bytes;
    for (uint64_t most = board->mostHeld;
         most < sum && !board->mostHeld.compare_exchange_weak(most, sum);) {
    }
    board->held -= kept.bytes;
    if (kept.bytes != 0 && giveBack(kept.route, kept.name) != CUDA_SUCCESS) std::abort();
    kept = next;
  }
}

}  // namespace

int main(int /*argc*/, char** argv) {
  board = static_cast<Board*>(
      mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0));
  const size_t slot = std::strtoul(argv[2], nullptr, 10);
  cuInit(0);
  while (cuDevicePrimaryCtxRetain(&context, 0) != CUDA_SUCCESS) ++board->attempts[slot];
  // The first four all get their contexts before the budget fills.
  for (++board->contexts; board->contexts < 4;) std::this_thread::yield();
  std::vector<std::thread> threads(std::strtoul(argv[3], nullptr, 10));
  unsigned seed = static_cast<unsigned>(slot) * 1000;
  for (std::thread& thread : threads) thread = std::thread(race, slot, ++seed);
  threads.front().join();
}
