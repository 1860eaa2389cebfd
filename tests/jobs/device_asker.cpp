// Asks for its device over and over, as PyTorch does, and then wrongly: itself and in a child.
#include <cuda_runtime_api.h>
#include <sys/wait.h>
#include <unistd.h>

int main() {
  int device = -1;
  for (int round = 0; round < 100; ++round) {
    if (cudaGetDevice(&device) != cudaSuccess || device != 0) return 2;
  }
  if (cudaGetDevice(nullptr) == cudaSuccess) return 2;
  const pid_t child = fork();
  if (child == 0) _exit(cudaGetDevice(nullptr) == cudaSuccess ? 0 : 1);
  int status = 0;
  return waitpid(child, &status, 0) == child ? WEXITSTATUS(status) : 2;
}
