#include "dump/ownership.h"

#include <algorithm>

#include "base/text_lines.h"
#include "common/file.h"
#include "simulator/variables.h"

namespace cuwhy {
namespace {

using Parts = std::initializer_list<std::string_view>;

bool startsWithAny(std::string_view text, Parts starts) {
  return std::ranges::any_of(starts, [&](auto start) { return text.starts_with(start); });
}

bool isInstalled(std::string_view path) {
  return containsAny(path, {"/site-packages/", "/dist-packages/"}) ||
         startsWithAny(path, {"/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/", "/usr/include/"});
}

}  // namespace

bool isNvidiaLibrary(const Module& module) {
  return startsWithAny(module.soname.empty() ? baseName(module.path) : module.soname,
                       {"libcuda.", "libcudart", "libcublas", "libcudnn", "libcufft", "libcurand",
                        "libcusolver", "libcusparse", "libcutensor", "libcufile", "libcupti",
                        "libnccl", "libnvrtc", "libnvJitLink", "libnvshmem", "libnvidia-"});
}

bool isPlumbing(const std::string& pythonFile) {
  const bool isStandard = containsAny(pythonFile, {"/lib/python3", "/lib64/python3"}) &&
                          !containsAny(pythonFile, {"-packages/"});
  const bool isGenerated =
      containsAny(pythonFile, {"<frozen ", "<eval_with_key>", "/torchinductor_", sim::kValuesFile});
  return isStandard || isGenerated || isFrameworksPlumbing(pythonFile);
}

bool isUsersPythonFile(const std::string& file) { return !isPlumbing(file) && !isInstalled(file); }

const Frame* modelFrame(const Stack& stack) {
  const auto found = std::ranges::find_if(
      stack, [](const Frame& frame) { return frame.isPython && !isPlumbing(frame.file); });
  return found != stack.end() ? &*found : nullptr;
}

bool isUsersNativeCode(const Module& module, const Frame& frame) {
  const bool isRuntime = startsWithAny(
      baseName(module.path), {"python", "libpython", "libtorch", "libc10", "libstdc++", "libgomp",
                              "libffi", "_ctypes", "libc.so"});
  // Inline code from the toolkit's or the compiler's headers, and a static runtime.
  const bool isFromToolkit =
      containsAny(frame.file,
                  {"/include/c++/", "/include/cuda", "/include/cublas", "/include/crt/",
                   "/include/thrust/", "/include/cub/", "/include/cccl/", ".cudafe1.stub."}) ||
      (frame.file.empty() &&
       startsWithAny(frame.function, {"cuda", "__cuda", "libcudart_", "_start"}));
  return !isNvidiaLibrary(module) && !isRuntime && !isFromToolkit && !isInstalled(module.path) &&
         !isInstalled(frame.file) && !(frame.function.empty() && frame.file.empty());
}

}  // namespace cuwhy
