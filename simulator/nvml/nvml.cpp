// NVML's view of the machine: every GPU, whatever CUDA_VISIBLE_DEVICES says, and all who are on it.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "simulator/machine/machine.h"
#include "simulator/machine/occupancy.h"

using namespace cuwhy::sim;

namespace {

// Above every real process id, so that a neighbour is never taken for one of this machine's.
constexpr unsigned kFirstNeighbourPid = 5'000'000;

// In a container, NVML may give the ids that the job's processes have on the host.
constexpr unsigned kHostIdOffset = 10'000'000;

// A handle is the GPU's number plus one, with this bit for its MIG slice.
constexpr uintptr_t kSliceBit = 0x100;

std::atomic<int> users = 0;

int gpuOf(nvmlDevice_t device) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(device) & ~kSliceBit) - 1;
}

// Only root may ask about the memory and processes of a GPU that is sliced.
bool isAroundSlice(nvmlDevice_t device) {
  return machine().isMigSlice() && (reinterpret_cast<uintptr_t>(device) & kSliceBit) == 0;
}

void delay(uint64_t share) {
  std::this_thread::sleep_for(
      std::chrono::milliseconds(machine().driver.nvmlDelayMilliseconds / share));
}

bool isGpu(int gpu) { return gpu >= 0 && gpu < machine().gpuCount; }

constexpr Answer<NVML_ERROR_INVALID_ARGUMENT> answer;

nvmlReturn_t giveHandle(nvmlDevice_t* device, int gpu, bool isSlice = false) {
  if (!isGpu(gpu)) return NVML_ERROR_NOT_FOUND;
  return answer(device, reinterpret_cast<nvmlDevice_t>((static_cast<uintptr_t>(gpu) + 1) |
                                                       (isSlice ? kSliceBit : 0)));
}

nvmlReturn_t giveText(char* buffer, unsigned length, const std::string& text) {
  if (buffer == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  if (length <= text.size()) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::memcpy(buffer, text.c_str(), text.size() + 1);
  return NVML_SUCCESS;
}

// The first version counts the reserve as used, and the second does not.
template <class Memory>
nvmlReturn_t giveMemory(nvmlDevice_t device, Memory* memory, uint64_t reserveShownApart) {
  if (memory == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  if (isAroundSlice(device)) return NVML_ERROR_NO_PERMISSION;
  memory->total = machine().gpuBytes + machine().driver.reserveBytes;
  memory->free = machine().gpuBytes - std::min(usedBytes(gpuOf(device)), machine().gpuBytes);
  memory->used = memory->total - memory->free - reserveShownApart;
  return NVML_SUCCESS;
}

bool drawsTheDesktop(const Neighbour& neighbour) {
  return neighbour.name == "Xorg" || neighbour.name == "Xwayland" ||
         neighbour.name == "gnome-shell";
}

template <class Info>
nvmlReturn_t giveProcesses(nvmlDevice_t device, bool graphics, unsigned* count, Info* infos) {
  if (count == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  if (isAroundSlice(device)) return NVML_ERROR_NO_PERMISSION;
  delay(2);
  const int gpu = gpuOf(device);
  std::vector<Occupant> occupants = graphics ? std::vector<Occupant>{} : occupantsOf(gpu);
  if (machine().driver.nvmlGivesHostIds) {
    for (Occupant& occupant : occupants) occupant.pid += kHostIdOffset;
  }
  unsigned pid = kFirstNeighbourPid;
  for (const Neighbour& neighbour : machine().neighbours) {
    if (neighbour.gpu == gpu && drawsTheDesktop(neighbour) == graphics) {
      occupants.push_back({pid, neighbour.bytes});
    }
    ++pid;
  }
  const bool fits = occupants.size() <= *count;
  *count = static_cast<unsigned>(occupants.size());
  if (!fits) return NVML_ERROR_INSUFFICIENT_SIZE;
  for (const Occupant& occupant : occupants)
    *infos++ = {occupant.pid, machine().driver.nvmlHidesSizes ? UINT64_MAX : occupant.bytes};
  return NVML_SUCCESS;
}

}  // namespace

#define BEGIN                 \
  RETURN_FAULT(nvmlReturn_t); \
  if (users <= 0) return NVML_ERROR_UNINITIALIZED
#define BEGIN_FOR(device) \
  BEGIN;                  \
  if (!isGpu(gpuOf(device))) return NVML_ERROR_INVALID_ARGUMENT

MISSING_CALLS_RETURN(NVML_ERROR_NOT_SUPPORTED)

nvmlReturn_t nvmlInit_v2() {
  RETURN_FAULT(nvmlReturn_t);
  if (users == 0) delay(1);
  ++users;
  return NVML_SUCCESS;
}
SAME_AS(nvmlInit, nvmlInit_v2);
SAME_AS(nvmlInitWithFlags, nvmlInit_v2);

nvmlReturn_t nvmlShutdown() {
  BEGIN;
  --users;
  return NVML_SUCCESS;
}

const char* nvmlErrorString(nvmlReturn_t status) {
  if (status == NVML_SUCCESS) return "Success";
  return status == NVML_ERROR_NOT_SUPPORTED ? "Not Supported" : "simulated NVML error";
}

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned length) {
  BEGIN;
  const int major = driverVersion().major;
  return giveText(version, length, major >= 13 ? "580.0" : major == 12 ? "525.0" : "450.0");
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int* version) {
  return answer(version, driverVersion().asCuda());
}
SAME_AS(nvmlSystemGetCudaDriverVersion, nvmlSystemGetCudaDriverVersion_v2);

nvmlReturn_t nvmlSystemGetProcessName(unsigned pid, char* name, unsigned length) {
  BEGIN;
  const size_t index = pid - kFirstNeighbourPid;
  if (index >= machine().neighbours.size()) return NVML_ERROR_NOT_FOUND;
  return giveText(name, length, machine().neighbours[index].name);
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  BEGIN;
  return answer(count, machine().gpuCount);
}
SAME_AS(nvmlDeviceGetCount, nvmlDeviceGetCount_v2);

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  BEGIN;
  const int gpu = static_cast<int>(index);
  return isGpu(gpu) ? giveHandle(device, gpu) : NVML_ERROR_INVALID_ARGUMENT;
}
SAME_AS(nvmlDeviceGetHandleByIndex, nvmlDeviceGetHandleByIndex_v2);

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  BEGIN;
  if (uuid == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  int gpu = 0;
  while (isGpu(gpu) && uuidTextOf(gpu) != uuid) ++gpu;
  return giveHandle(device, gpu, machine().isMigSlice());
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* id, nvmlDevice_t* device) {
  BEGIN;
  const char* bus = id != nullptr ? std::strchr(id, ':') : nullptr;
  if (bus == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  return giveHandle(device, static_cast<int>(std::strtol(bus + 1, nullptr, 16)) - pciBusOf(0));
}
SAME_AS(nvmlDeviceGetHandleByPciBusId, nvmlDeviceGetHandleByPciBusId_v2);

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) {
  BEGIN_FOR(device);
  return answer(index, gpuOf(device));
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  BEGIN_FOR(device);
  return giveText(name, length, machine().gpuName);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  BEGIN_FOR(device);
  std::string text = uuidTextOf(gpuOf(device));
  if (isAroundSlice(device)) text.replace(0, 5, "GPU-6");
  return giveText(uuid, length, text);
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int* major, int* minor) {
  BEGIN_FOR(device);
  RETURN_IF_FAILED(answer(major, machine().major));
  return answer(minor, machine().minor);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  BEGIN_FOR(device);
  return giveMemory(device, memory, 0);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  BEGIN_FOR(device);
  if (memory == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  memory->reserved = machine().driver.reserveBytes;
  return giveMemory(device, memory, memory->reserved);
}

// As on a card that is joined to no others.
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t* fabric) {
  BEGIN_FOR(device);
  return fabric != nullptr ? answer(&fabric->state, NVML_GPU_FABRIC_STATE_NOT_SUPPORTED)
                           : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned /*link*/,
                                      nvmlEnableState_t* /*state*/) {
  BEGIN_FOR(device);
  return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t* fields) {
  BEGIN_FOR(device);
  if (fields == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  for (int i = 0; i < count; ++i) fields[i].nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t device, unsigned* generation) {
  BEGIN_FOR(device);
  return answer(generation, 4);
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned* lanes) {
  BEGIN_FOR(device);
  return answer(lanes, 16);
}

// No simulated GPU is split.
nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending) {
  BEGIN_FOR(device);
  if (pending == nullptr) return NVML_ERROR_INVALID_ARGUMENT;
  *pending = NVML_DEVICE_MIG_DISABLE;
  return answer(current, NVML_DEVICE_MIG_DISABLE);
}

#define PROCESSES(name, Info, graphics)                                             \
  extern "C" nvmlReturn_t name(nvmlDevice_t device, unsigned* count, Info* infos) { \
    BEGIN_FOR(device);                                                              \
    return giveProcesses(device, graphics, count, infos);                           \
  }
PROCESSES(nvmlDeviceGetComputeRunningProcesses, nvmlProcessInfo_v1_t, false)
PROCESSES(nvmlDeviceGetComputeRunningProcesses_v2, nvmlProcessInfo_v2_t, false)
PROCESSES(nvmlDeviceGetComputeRunningProcesses_v3, nvmlProcessInfo_t, false)
PROCESSES(nvmlDeviceGetGraphicsRunningProcesses, nvmlProcessInfo_v1_t, true)
PROCESSES(nvmlDeviceGetGraphicsRunningProcesses_v2, nvmlProcessInfo_v2_t, true)
PROCESSES(nvmlDeviceGetGraphicsRunningProcesses_v3, nvmlProcessInfo_t, true)
