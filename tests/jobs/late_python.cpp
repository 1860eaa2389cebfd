// Uses CUDA, and only then loads a Python and runs a script in it. Usage: late_python LIBRARY CODE
#include <cuda.h>
#include <dlfcn.h>

int main(int argc, char** argv) {
  CUcontext context = nullptr;
  CUdeviceptr block = 0;
  if (argc != 3 || cuInit(0) != 0 || cuDevicePrimaryCtxRetain(&context, 0) != 0 ||
      cuCtxSetCurrent(context) != 0 || cuMemAlloc(&block, 1) != 0) {
    return 2;
  }
  void* python = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
  if (python == nullptr) return 3;
  reinterpret_cast<void (*)()>(dlsym(python, "Py_Initialize"))();
  return reinterpret_cast<int (*)(const char*)>(dlsym(python, "PyRun_SimpleString"))(argv[2]);
}
