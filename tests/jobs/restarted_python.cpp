// Starts a Python, runs a script and ends it, three times. The script may call allocate(bytes).
// With `unload`, the library is at another address each time.
// Usage: restarted_python LIBRARY keep|unload CODE
#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <string_view>

namespace {

void* python = nullptr;

template <class Result = void*, class... Arguments>
Result call(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(python, name))(arguments...);
}

// An extension module, such as ctypes, would keep the library loaded.
void* allocate(void* /*self*/, void* bytes) {
  CUdeviceptr block = 0;
  return call("PyLong_FromLong", long{cuMemAlloc(&block, call<size_t>("PyLong_AsSize_t", bytes))});
}

struct {
  const char* name = "allocate";
  void* (*function)(void*, void*) = allocate;
  int takesOneArgument = 8;
  const char* doc = nullptr;
} definition;

bool unload() {
  Dl_info library{};
  return dladdr(dlsym(python, "Py_Initialize"), &library) != 0 && dlclose(python) == 0 &&
         mmap(library.dli_fbase, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
              -1, 0) == library.dli_fbase;
}

}  // namespace

int main(int argc, char** argv) {
  CUcontext context = nullptr;
  if (argc != 4 || cuInit(0) != 0 || cuDevicePrimaryCtxRetain(&context, 0) != 0 ||
      cuCtxSetCurrent(context) != 0) {
    return 2;
  }
  for (int round = 0; round < 3; ++round) {
    python = dlopen(argv[1], RTLD_NOW);
    if (python == nullptr) return 3;
    call<void>("Py_Initialize");
    call<int>("PyObject_SetAttrString", call("PyImport_AddModule", "__main__"), definition.name,
              call("PyCFunction_NewEx", &definition, nullptr, nullptr));
    if (call<int>("PyRun_SimpleString", argv[3]) != 0) return 4;
    call<void>("Py_Finalize");
    if (argv[2] == std::string_view("unload") && !unload()) return 5;
  }
}
