// For each count on its input, allocates and frees that often ten frames deep, and prints the mean
// seconds and the resident bytes. Usage: timed_allocations cuda|malloc|mapped THREADS BLOCKS_ALIVE
// `mapped` is malloc with the simulator's two system calls, which leave a recorder's code cold.
#include <cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

namespace {

bool isCuda = false;
bool isMapped = false;
CUcontext context;

void check(CUresult status) {
  if (status != CUDA_SUCCESS) std::abort();
}

__attribute__((noinline)) void churn(int depth, long rounds) {
  if (depth != 0) churn(depth - 1, rounds);
  for (long round = 0; depth == 0 && round < rounds; ++round) {
    if (isCuda) {
      CUdeviceptr block = 0;
      check(cuMemAlloc(&block, 512));
      check(cuMemFree(block));
    } else {
      void* page = isMapped ? mmap(nullptr, 512, PROT_NONE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                            : nullptr;
      void* volatile block = std::malloc(512);
      if (isMapped) munmap(page, 512);
      std::free(block);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  isCuda = argv[1] == std::string("cuda");
  isMapped = argv[1] == std::string("mapped");
  if (isCuda) {
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
  }
  CUdeviceptr block = 0;
  for (long alive = std::stol(argv[3]); alive > 0; --alive) check(cuMemAlloc(&block, 512));

  std::vector<std::thread> threads(std::stoul(argv[2]));
  for (long rounds = 0; std::cin >> rounds;) {
    const auto start = std::chrono::steady_clock::now();
    for (std::thread& thread : threads) {
      thread = std::thread([&] {
        if (isCuda) check(cuCtxSetCurrent(context));
        churn(5, rounds / static_cast<long>(threads.size()));
      });
    }
    for (std::thread& thread : threads) thread.join();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    long pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    std::cout << "= " << time.count() / static_cast<double>(rounds) << ' ' << pages * getpagesize()
              << '\n'
              << std::flush;
  }
}
