// Calls the driver through its linked symbols, many times over.
//   stress churn THREADS ROUNDS     allocate and free, in the stream-ordered way too
//   stress outlast KEPT ROUNDS      keep blocks, churn past a peak and a refusal, then fail
//   stress forever THREADS          print pid, thread and size once an allocation has returned
//   stress exit                     exit while other threads are inside the hooks
//   stress reload                   load and unload a library meanwhile
//   stress fork                     fork while another thread is inside the hooks
#include <cuda.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr size_t kMiB = size_t{1} << 20;
CUcontext context;

void check(CUresult status) {
  if (status == CUDA_SUCCESS) return;
  std::fprintf(stderr, "stress: error %d\n", status);
  std::exit(1);
}

__attribute__((noinline)) CUdeviceptr keep(size_t bytes) {
  CUdeviceptr block = 0;
  check(cuMemAlloc(&block, bytes));
  return block;
}

void churn(long rounds) {
  check(cuCtxSetCurrent(context));
  for (long round = 0; round < rounds; ++round) check(cuMemFree(keep(512)));
}

void churnInThreads(long count, long rounds) {
  std::vector<std::thread> threads(static_cast<size_t>(count));
  for (std::thread& thread : threads) thread = std::thread(churn, rounds);
  for (std::thread& thread : threads) thread.join();
  CUdeviceptr block = 0;
  check(cuMemAllocAsync(&block, kMiB, nullptr));
  check(cuMemFreeAsync(block, nullptr));
}

void outlast(long kept, long rounds) {
  churn(rounds);
  for (long i = 0; i < kept; ++i) keep(1024);
  check(cuMemFree(keep(700 * kMiB)));
  CUdeviceptr block = 0;
  if (cuMemAlloc(&block, 5000 * kMiB) != CUDA_ERROR_OUT_OF_MEMORY) std::exit(2);
  keep(600 * kMiB);
  churn(rounds);
  keep(500 * kMiB);
}

void forever(size_t threads) {
  for (size_t thread = 0; thread < threads; ++thread) {
    std::thread([=] {
      check(cuCtxSetCurrent(context));
      for (size_t bytes = thread + 1;; bytes += threads) {
        keep(bytes);
        dprintf(STDOUT_FILENO, "%d %zu %zu\n", getpid(), thread, bytes);
      }
    }).detach();
  }
  pause();
}

void churnUntilExit() {
  for (int thread = 0; thread < 3; ++thread) {
    std::thread([] {
      cuCtxSetCurrent(context);
      for (CUdeviceptr block = 0; cuMemAlloc(&block, 512) == CUDA_SUCCESS;) cuMemFree(block);
    }).detach();
  }
  churn(500);
}

void reload() {
  churnUntilExit();
  for (int i = 0; i < 50; ++i) {
    void* library = dlopen("libz.so.1", RTLD_NOW);
    churn(1);
    if (library == nullptr || dlclose(library) != 0) std::exit(2);
  }
}

void forkInsideHooks() {
  std::atomic<bool> isDone = false;
  std::thread busy([&] {
    while (!isDone) churn(1);
  });
  // The hook on this walks the loader's list, under a lock that a child would inherit.
  std::thread looking([&] {
    while (!isDone) {
      if (dlsym(RTLD_DEFAULT, "cuInit") == nullptr) std::exit(2);
    }
  });
  for (int i = 0; i < 20; ++i) {
    const pid_t child = fork();
    CUdeviceptr block = 0;
    if (child == 0) {
      alarm(10);
      _exit(cuMemAlloc(&block, 512) == CUDA_ERROR_NOT_INITIALIZED ? 0 : 1);
    }
    int status = 1;
    if (waitpid(child, &status, 0) != child || status != 0) std::exit(2);
  }
  isDone = true;
  busy.join();
  looking.join();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  const auto number = [&](int index) {
    return index < argc ? std::strtol(argv[index], nullptr, 10) : 1;
  };
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  if (mode == "churn") churnInThreads(number(2), number(3));
  if (mode == "outlast") outlast(number(2), number(3));
  if (mode == "forever") forever(static_cast<size_t>(number(2)));
  if (mode == "exit") churnUntilExit();
  if (mode == "reload") reload();
  if (mode == "fork") forkInsideHooks();
}
