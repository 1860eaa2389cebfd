// A CUDA library, or the toolkit's compiler, cannot be found.
#include "causes/rule.h"

namespace cuwhy {
namespace {

// What a shell or the loader exits with, when it cannot start a program.
constexpr int kCannotStart = 127;

// One of NVIDIA's libraries, by how the names of its files begin.
struct Product {
  std::string_view stem;
  const char* name;
  const char* wheel;
  bool hasCudasMajor;  // in its file's name
};

constexpr std::array kProducts = std::to_array<Product>({
    {"cudart", "CUDA", "nvidia-cuda-runtime", true},
    {"cublas", "cuBLAS", "nvidia-cublas", true},
    {"cudnn", "cuDNN", "nvidia-cudnn", false},
    {"cufft", "cuFFT", "nvidia-cufft", false},
    {"curand", "cuRAND", "nvidia-curand", false},
    {"cusolver", "cuSOLVER", "nvidia-cusolver", false},
    {"cusparseLt", "cuSPARSELt", "nvidia-cusparselt", false},
    {"cusparse", "cuSPARSE", "nvidia-cusparse", false},
    {"cupti", "CUPTI", "nvidia-cuda-cupti", true},
    {"nvrtc", "NVRTC", "nvidia-cuda-nvrtc", true},
    {"nvJitLink", "nvJitLink", "nvidia-nvjitlink", true},
    {"nccl", "NCCL", "nvidia-nccl", false},
    {"nvinfer", "TensorRT", "tensorrt", false},
});

const Product* productOf(std::string_view file) {
  if (file.starts_with("lib")) file.remove_prefix(3);
  const auto* found = std::ranges::find_if(
      kProducts, [&](const Product& product) { return file.starts_with(product.stem); });
  return found != kProducts.end() ? found : nullptr;
}

// 11 for libcudart.so.11.0 and cudart64_110.dll; 0 if the name has none.
int majorInFileName(const std::string& file) {
  const size_t mark = file.ends_with(".dll") ? file.find("64_") : file.find(".so.");
  if (mark == std::string::npos) return 0;
  const int number = parseVersion(file.substr(mark + 3)).first;
  // Some DLLs join the minor version to the major one.
  constexpr int kLeastJoined = 20;
  return number >= kLeastJoined ? number / 10 : number;
}

Fix installProduct(const Product& product, const std::string& file) {
  const int major = majorInFileName(file);
  if (major == 0)
    return {tr("Install {library}; pip has it among the {wheel} packages.", product.name,
               product.wheel)};
  if (product.hasCudasMajor) {
    return {tr("Install {library} of CUDA {major}, or a build of the failing package for the CUDA "
               "that you have. Another major version cannot take its place.",
               file, major),
            {{}, {{"major", major}}}};
  }
  return {tr("Install {library} {major}, as from pip's {wheel} packages, or a build of the failing "
             "package for the version that you have.",
             product.name, major, product.wheel),
          {{}, {{"major", major}}}};
}

std::vector<Fix> adviseOnFile(const ErrorReport& error) {
  const std::string& file = error.library;
  if (error.is(ErrorKind::BuiltForOtherFramework))
    return {
        {tr("Install a CUDA build of the framework, and the build of this extension that was made "
            "for it.")}};
  if (file == "libcuda.so") {
    return {
        {tr("That is a link to the driver's libcuda.so.1. Add its folder to LD_LIBRARY_PATH (on "
            "WSL, /usr/lib/wsl/lib), or make the link.")}};
  }
  std::vector<Fix> fixes;
  if (const Product* product = productOf(file)) {
    fixes.push_back(installProduct(*product, file));
  } else {
    fixes.push_back(
        {tr("Install the versions of CUDA and cuDNN that this package was built for.")});
  }
  fixes.push_back(
      {file.ends_with(".dll")
           ? tr("If it is installed, add its folder to PATH, or with os.add_dll_directory.")
           : tr("If it is installed, add its folder to LD_LIBRARY_PATH. `cuwhy doctor` "
                "lists the libraries that are found.")});
  return fixes;
}

}  // namespace

Answer rules::libraryMissing(const Facts& facts) {
  const ErrorReport& error = facts.error();
  if (wasRefusedMemory(facts)) return No{"memory was refused"};
  if (error.is(ErrorKind::ToolkitMissing)) {
    return Finding{Confidence::Likely,
                   tr("the job compiles CUDA code, and cannot find the CUDA Toolkit"),
                   {citeFailure(facts)},
                   {{tr("Install the toolkit of the framework's CUDA version, and set CUDA_HOME to "
                        "its folder. In a container, use a devel image.")}}};
  }
  if (!error.is(ErrorKind::LibraryMissing) &&
      !failedWith(facts, {"JIT_COMPILER_NOT_FOUND", "JitCompilerNotFound"}))
    return No{"no library failed to load"};
  // For the others, the library that is named may be there, and what it needs may be wrong.
  const bool isSure = productOf(error.library) != nullptr;
  const Text summary = error.library.empty() ? tr("a CUDA library cannot be loaded")
                                             : tr("{library} cannot be loaded", error.library);
  return Finding{isSure ? Confidence::Likely : Confidence::Possible,
                 summary,
                 {citeFailure(facts)},
                 adviseOnFile(error)};
}

Answer rules::mayLackLibrary(const Facts& facts) {
  return suspectIf(facts.ending.exitCode == kCannotStart && !facts.coverage.driver,
                   "the loader started the job");
}

}  // namespace cuwhy
