// Modules and launches. Any image loads and has every name; a kernel does nothing,
// unless its PTX begins with a trap. A module's code takes memory at its first launch.
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "simulator/driver/images.h"
#include "simulator/driver/state.h"

using namespace cuwhy::sim;

struct CUfunc_st {
  std::string name;
  CUmodule module = nullptr;
  CUresult fault = CUDA_SUCCESS;
};

struct CUmod_st {
  std::map<std::string, CUfunc_st> functions;
  std::map<std::string, CUdeviceptr> globals;
  ImageFacts image;
};

namespace {

constexpr unsigned kMostThreads = 1024;

CUresult load(CUmodule* module, const void* image) {
  if (module == nullptr || image == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return answer(module, new CUmod_st{.image = readImage(image)});
}

CUresult launch(CUfunction function, const CUlaunchConfig& shape) {
  if (function == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  const uint64_t threads = uint64_t{shape.blockDimX} * shape.blockDimY * shape.blockDimZ;
  if (threads == 0 || threads > kMostThreads || shape.blockDimZ > 64 ||
      std::min({shape.gridDimX, shape.gridDimY, shape.gridDimZ}) == 0 ||
      shape.gridDimX > INT32_MAX || std::max(shape.gridDimY, shape.gridDimZ) > 65535) {
    return refuse(CUDA_ERROR_INVALID_VALUE,
                  "the grid or block of " + function->name + " is not valid");
  }
  RETURN_IF_FAILED(loadCode(function->module, function->module->image.isLibrary));
  RETURN_IF_FAILED(growStack(function->module->image.stackBytes));
  if (!isCapturing(shape.hStream)) currentContext()->stickyError = function->fault;
  addToCapture(shape.hStream);
  if (function->name == kSolverKernel) isSolverUnchecked = true;
  if (function->name == kSlowKernel) ++slowKernels;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  ENTER(Context);
  return load(module, image);
}
SAME_AS(cuModuleLoadDataEx, cuModuleLoadData);
SAME_AS(cuModuleLoadFatBinary, cuModuleLoadData);

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  ENTER(Context);
  return path == nullptr || access(path, R_OK) == 0 ? load(module, path)
                                                    : CUDA_ERROR_FILE_NOT_FOUND;
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option* /*jitOptions*/,
                           void** /*jitValues*/, unsigned /*jitCount*/,
                           CUlibraryOption* /*options*/, void** /*values*/, unsigned /*count*/) {
  ENTER(Init);
  return load(reinterpret_cast<CUmodule*>(library), image);
}

// Its functions stay: a launch through a stale one must not crash the simulator.
CUresult cuModuleUnload(CUmodule module) {
  ENTER(Init);
  return module != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}
SAME_AS(cuLibraryUnload, cuModuleUnload);

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  ENTER(Init);
  if (module == nullptr || name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUresult fault = module->image.traps                  ? CUDA_ERROR_LAUNCH_FAILED
                         : std::strcmp(name, kStrayGemm) == 0 ? CUDA_ERROR_ILLEGAL_ADDRESS
                                                              : CUDA_SUCCESS;
  return answer(function,
                &module->functions.try_emplace(name, CUfunc_st{name, module, fault}).first->second);
}
SAME_AS(cuLibraryGetKernel, cuModuleGetFunction);

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  ENTER(Context);
  return answer(function, reinterpret_cast<CUfunction>(kernel));
}

// The image is not read, so every variable is given the same generous size.
CUresult cuModuleGetGlobal_v2(CUdeviceptr* address, size_t* bytes, CUmodule module,
                              const char* name) {
  constexpr uint64_t kBytes = 16 * kMiB;
  ENTER(Context);
  if (module == nullptr || name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUdeviceptr& global = module->globals[name];
  if (global == 0) {
    global = reserveAddresses(kBytes, false);
    driver().blocks[global] = {.bytes = kBytes, .device = currentContext()->device};
  }
  answer(address, global);
  answer(bytes, kBytes);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return answer(mode, CU_MODULE_LAZY_LOADING);
}

CUresult cuFuncGetName(const char** name, CUfunction function) {
  ENTER(Init);
  return function != nullptr ? answer(name, function->name.c_str()) : CUDA_ERROR_INVALID_VALUE;
}
SAME_AS(cuKernelGetName, cuFuncGetName);

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  ENTER(Context);
  if (function == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return answer(value, kMostThreads);
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return answer(value, 32);
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return answer(value, function->module->image.architecture);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return answer(value, function->module->image.stackBytes);
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return answer(value, 48 << 10);
    default:
      return answer(value, 0);
  }
}

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel kernel,
                              CUdevice /*device*/) {
  return cuFuncGetAttribute(value, attribute, reinterpret_cast<CUfunction>(kernel));
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute /*attribute*/,
                            int /*value*/) {
  ENTER(Context);
  return function != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}
SAME_AS(cuFuncSetCacheConfig, cuFuncSetAttribute);

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction /*function*/,
                                                     int threads, size_t /*sharedBytes*/) {
  ENTER(Context);
  return threads > 0 ? answer(blocks, std::min(2048 / threads, 32)) : CUDA_ERROR_INVALID_VALUE;
}
SAME_AS(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
        cuOccupancyMaxActiveBlocksPerMultiprocessor);

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ,
                        unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                        CUstream stream, void** /*arguments*/, void** /*extra*/) {
  ENTER(Context);
  return launch(function, {gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes, stream});
}
SAME_AS(cuLaunchCooperativeKernel, cuLaunchKernel);

CUresult cuLaunchKernelEx(const CUlaunchConfig* shape, CUfunction function, void** /*arguments*/,
                          void** /*extra*/) {
  ENTER(Context);
  return shape != nullptr ? launch(function, *shape) : CUDA_ERROR_INVALID_VALUE;
}
