// Preloaded in front of the simulator's NVML, to give the answers of other machines. ODD_NVML is
//   container   the host's process ids
//   hidden      only the container's own processes
//   wsl         no sizes
//   unlisted    no processes
//   hang, crash
//   real:PID    that real process in the first neighbour's place
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dlfcn.h>
#include <nvml.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace {

constexpr unsigned kFirstNeighbour = 5'000'000;

std::string_view mode() { return std::getenv("ODD_NVML"); }

using Lister = nvmlReturn_t (*)(nvmlDevice_t, unsigned*, nvmlProcessInfo_v2_t*);
using LookUp = void* (*)(void*, const char*);
Lister realLister;

nvmlReturn_t list(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_v2_t* infos) {
  if (mode() == "hang") pause();
  if (mode() == "crash") std::abort();
  const nvmlReturn_t status = realLister(device, count, infos);
  if (mode() == "unlisted") *count = 0;
  const auto isNeighbour = [](const auto& info) { return info.pid >= kFirstNeighbour; };
  if (mode() == "hidden")
    *count = static_cast<unsigned>(std::remove_if(infos, infos + *count, isNeighbour) - infos);
  for (auto* info = infos; info != infos + *count; ++info) {
    if (mode() == "wsl") info->usedGpuMemory = ~0ULL;
    if (mode() == "container" && !isNeighbour(*info)) info->pid += 2 * kFirstNeighbour;
    if (mode().starts_with("real:") && info->pid == kFirstNeighbour) {
      info->pid = static_cast<unsigned>(std::strtoul(&mode()[5], nullptr, 10));
    }
  }
  return status;
}

}  // namespace

extern "C" void* dlsym(void* handle, const char* name) noexcept {
  static const auto real = reinterpret_cast<LookUp>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
  void* found = real(handle, name);
  if (std::strcmp(name, "nvmlDeviceGetComputeRunningProcesses_v2") != 0) return found;
  realLister = reinterpret_cast<Lister>(found);
  return reinterpret_cast<void*>(&list);
}
