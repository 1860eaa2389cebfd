#include "read/ownership.h"

#include <algorithm>

#include "common/file.h"

namespace cuwhy {
namespace {

using Texts = std::initializer_list<std::string_view>;

bool startsWithAny(std::string_view text, Texts starts) {
  return std::ranges::any_of(starts, [&](auto start) { return text.starts_with(start); });
}

bool containsAny(std::string_view text, Texts parts) {
  return std::ranges::any_of(parts,
                             [&](auto part) { return text.find(part) != std::string_view::npos; });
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

bool isUsersNativeCode(const Module& module, const Frame& frame) {
  const bool isRuntime = startsWithAny(
      baseName(module.path),
      {"python", "libpython", "libtorch", "libc10", "libstdc++", "libgomp", "libc.so"});
  // Inline code from the toolkit's or the compiler's headers, and a static runtime.
  const bool isFromToolkit =
      containsAny(frame.file, {"/include/c++/", "/include/cuda", "/include/cublas", "/include/crt/",
                               "/include/thrust/", "/include/cub/", "/include/cccl/"}) ||
      (frame.file.empty() &&
       startsWithAny(frame.function, {"cuda", "__cuda", "libcudart_", "_start"}));
  return !isNvidiaLibrary(module) && !isRuntime && !isFromToolkit && !isInstalled(module.path) &&
         !isInstalled(frame.file) && !(frame.function.empty() && frame.file.empty());
}

}  // namespace cuwhy
