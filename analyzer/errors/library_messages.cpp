#include "errors/library_messages.h"

#include <cuda.h>

#include <algorithm>
#include <array>

#include "base/text_lines.h"
#include "common/secrets.h"
#include "errors/gpu_words.h"
#include "errors/messages.h"

namespace cuwhy {
namespace {

constexpr std::string_view kFileNameLetters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.+-";

// A line may be broken anywhere, and escaped for Markdown.
std::string unbroken(std::string_view words) {
  std::string whole(words);
  std::erase(whole, '\n');
  replaceAll(whole, "\\_", "_");
  return whole;
}

// The names of shared libraries and DLLs, in their order.
std::vector<std::string> libraryFilesIn(std::string_view words) {
  const std::string whole = unbroken(words);
  std::vector<std::string> files;
  for (size_t begin = 0, end = 0; begin < whole.size(); begin = end + 1) {
    end = std::min(whole.find_first_not_of(kFileNameLetters, begin), whole.size());
    std::string name = whole.substr(begin, end - begin);
    name.erase(name.find_last_not_of('.') + 1);
    if (name.ends_with(".so") || contains(name, ".so.") || name.ends_with(".dll"))
      files.push_back(maskSecrets(name));
  }
  return files;
}

// What leads up to the phrase that `text` begins with, on its line or else on those above.
std::string leadUpTo(const SearchText& text, const SearchText& around) {
  const std::string_view all = around.text();
  const auto length = static_cast<size_t>(text.text().data() - all.data());
  return std::string(all.substr(0, length));
}

std::string lastFileBefore(const SearchText& text, const SearchText& around) {
  auto files = libraryFilesIn(text.lineSoFar());
  if (files.empty() || text.lineSoFar().starts_with(files.back()))
    files = libraryFilesIn(leadUpTo(text, around));
  return files.empty() ? "" : files.back();
}

bool isGpuLibrary(const std::string& file) {
  // cuDNN 8 needs zlibwapi on Windows.
  return namesGpu(file) || file.starts_with("libnpp") || file.starts_with("libnv") ||
         file.starts_with("libcufile") || file.starts_with("nvToolsExt") || file == "zlibwapi.dll";
}

bool setMissingLibrary(const std::string& file, const SearchText& around, ErrorReport& report) {
  // torchvision looks for its decoder, whether needed or not.
  if (!isGpuLibrary(file) || around.hasAny({"Failed to load image Python", "paging file"}))
    return false;
  if (!report.library.empty()) return true;
  report.library = file;
  if (file == "libcuda.so.1" || file == "nvcuda.dll" || file.starts_with("libnvidia-ml") ||
      file == "nvml.dll")
    report.kinds.insert(ErrorKind::DriverMissing);
  if (contains(file, "torch_cuda") || contains(file, "c10_cuda"))
    report.kinds.insert(ErrorKind::BuiltForOtherFramework);
  return true;
}

bool readMissingFileBefore(const SearchText& text, const SearchText& around, ErrorReport& report) {
  return setMissingLibrary(lastFileBefore(text, around), around, report);
}

// Windows names the library that was asked for, though what it lacks may be one that this needs.
bool readMissingDependency(const SearchText& text, const SearchText& around, ErrorReport& report) {
  // 1455 is a page file that is too small, and 127 and 182 a function that is missing.
  if (around.has("WinError 1455") || !readMissingFileBefore(text, around, report)) return false;
  if (around.hasAny({"WinError 127", "WinError 182"}))
    report.kinds.insert(ErrorKind::LibraryMismatch);
  return true;
}

// "DLL load failed while importing flash_attn_2_cuda"
bool readFailedImport(const SearchText& text, const SearchText& around, ErrorReport& report) {
  const std::string rest = unbroken(text.after("importing").part(0, 60).text());
  const std::string module = rest.substr(0, rest.find_first_not_of(kFileNameLetters));
  // Most of PyTorch's extensions are called _C or _ext.
  const bool isExtension = namesGpu(module) || module == "C" || module == "ext";
  if (!isExtension || around.has("paging file")) return false;
  if (report.library.empty() && namesGpu(module)) report.library = maskSecrets(module);
  report.kinds.insert(ErrorKind::BuiltForOtherFramework);
  return true;
}

// "libcusparse.so.12: undefined symbol: __nvJitLinkAddData_12_1, version libnvJitLink.so.12"
bool readUndefinedSymbol(const SearchText& text, const SearchText& around, ErrorReport& report) {
  const SearchText rest = text.after(":");
  std::string symbol = unbroken(rest.part(0, 200).text());
  if (!contains(rest.part(0, 200).text(), ", version")) symbol = rest.part(0, 200).text();
  symbol.erase(std::min(symbol.find_first_not_of(kFileNameLetters), symbol.size()));
  // The search has skipped the underscores that it begins with.
  const std::string_view lead = rest.lineSoFar();
  symbol.insert(0, lead.size() - (lead.find_last_not_of('_') + 1), '_');
  const std::string user = lastFileBefore(text, around);
  const bool isPyTorchs =
      symbol.starts_with("_Z") && rest.part(0, 12).hasAny({"3c10", "2at", "5torch", "6caffe2"});
  if (around.has("Failed to load image Python") || user == "libbitsandbytes_cpu.so" ||
      (!isPyTorchs && !namesGpu(symbol) && !isGpuLibrary(user)))
    return false;
  const auto owners = libraryFilesIn(rest.part(0, 260).after(", version").part(0, 40).text());
  report.library = owners.empty() ? user : owners.front();
  report.symbol = maskSecrets(symbol);
  if (isPyTorchs) report.kinds.insert(ErrorKind::BuiltForOtherFramework);
  return true;
}

// "symbol cublasLtGetStatusString version libcublasLt.so.11 not defined in file libcublasLt.so.11"
bool readUndefinedVersion(const SearchText& text, const SearchText& around, ErrorReport& report) {
  const std::string file = lastFileBefore(text, around);
  if (!isGpuLibrary(file)) return false;
  report.library = file;
  return true;
}

constexpr std::array kVersionLeads = std::to_array<VersionLeads>({
    {"cuDNN", "found runtime version", "was compiled against"},  // PyTorch
    {"cuDNN", "but linked against", "was compiled against"},
    {"CUDA", "detected CUDA version", "used to compile PyTorch"},
    {"CUDA", "Installed CUDA version", "torch was compiled with"},  // DeepSpeed
    {"CUDA", "torchvision has CUDA Version", "PyTorch has CUDA Version"},
    {"CUDA", "TorchAudio has CUDA version", "PyTorch has CUDA version"},
    {"PTX", "current version is", "Unsupported .version"},
    {"TensorRT", "expecting library version", "got"},
});

// DeepSpeed goes on where only the minor versions differ.
bool readDeepSpeedVersions(const SearchText& text, const SearchText& around, ErrorReport& report) {
  return !text.part(0, 140).has("APIs are compatible") && readVersions(text, around, report);
}

constexpr MessageForm forOtherFramework(std::string_view words) {
  return errorOrWarning(words, 6, ErrorKind::BuiltForOtherFramework, readVersions);
}

bool isPtxTooNew(const SearchText& text, const SearchText& /*around*/, ErrorReport& /*report*/) {
  return text.part(0, 80).has("Unsupported .version");
}

constexpr std::array kLibraryMessages = std::to_array<MessageForm>({
    // The loaders of Linux and Windows.
    missing("cannot open shared object file", readMissingFileBefore, 6),
    missing("or one of its dependencies", readMissingDependency),
    missing("DLL load failed while importing", readFailedImport),
    // cuDNN, for its own parts.
    missing("Could not load library", readMissingFileNext),
    missing("Could not locate", readMissingFileNext),
    missing("Unable to load any of", readMissingFileNext),
    missing("is not found or cannot be loaded", readMissingFileBefore),  // CTranslate2
    missing("not found in the system path", readMissingFileBefore),      // PyTorch
    missing("error: failed to open", readMissingFileNext),               // NVRTC
    missing("Failure finding", readMissingFileNext),                     // cuda-python
    missing("libcuda.so cannot found"),                                  // Triton
    missing("cannot find -lcuda"),
    missing("CUDA Setup failed despite", nullptr, 3),  // bitsandbytes
    missing("CUDA binary not found at", nullptr, 3),
    missing("libbitsandbytes_cpu.so: undefined symbol", nullptr, 3),
    missing("'NoneType' object has no attribute 'cquantize", nullptr, 3),

    lacksToolkit("CUDA_HOME environment variable is not set"),
    lacksToolkit("CUDA_HOME does not exist"),
    lacksToolkit("CUDA was not found on the system"),
    lacksToolkit("nvcc: not found"),
    lacksToolkit("nvcc: command not found"),
    lacksToolkit("cuda_runtime.h: No such file"),
    lacksToolkit("cuda_runtime_api.h: No such file"),

    errorOrWarning("undefined symbol:", 7, ErrorKind::LibraryMismatch, readUndefinedSymbol),
    errorOrWarning("not defined in file", 7, ErrorKind::LibraryMismatch, readUndefinedVersion),
    errorOrWarning("not found (required by", 7, ErrorKind::LibraryMismatch, readUndefinedVersion),
    {"cuDNN version incompatibility", 7, ErrorKind::LibraryMismatch, readVersions},
    {"cuDNN version mismatch", 7, ErrorKind::LibraryMismatch, readVersions},
    {"mismatches the version that was used to compile", 7, ErrorKind::ToolkitMismatch,
     readVersions},
    {"does not match the version torch was compiled", 7, ErrorKind::ToolkitMismatch,
     readDeepSpeedVersions},
    {"compiled with a version of Cuda that does not match", 7, ErrorKind::ToolkitMismatch},  // Apex
    // The driver's own compiler calls its input so.
    {"application ptx input", 8, ErrorKind::None, isPtxTooNew, CUDA_ERROR_UNSUPPORTED_PTX_VERSION},
    {"Unsupported .version", 7, ErrorKind::ToolkitMismatch, readVersions},  // ptxas
    forOtherFramework("were compiled with different CUDA"),
    forOtherFramework("operator torchvision::nms does not exist"),
    forOtherFramework("torchvision::nms' with arguments from the 'CUDA'"),
    forOtherFramework("xFormers wasn't build with CUDA support"),
    forOtherFramework("xFormers wasn't built with CUDA support"),
    {"not compatible with this version of TensorRT", 7, ErrorKind::EngineMismatch, readVersions},
    {"Version tag does not match", 7, ErrorKind::EngineMismatch},
});

}  // namespace

std::string leadingVersion(const SearchText& text) {
  std::string version = unbroken(text.part(0, 16).text());
  version.erase(0, version.find_first_not_of(" :(="));
  if (text.startsWith("(")) replaceAll(version, ", ", ".");
  version.erase(std::min(version.find_first_not_of("0123456789."), version.size()));
  version.erase(version.find_last_not_of('.') + 1);
  return version;
}

bool readMissingFileAfter(const SearchText& text, const SearchText& around, ErrorReport& report) {
  const auto files = libraryFilesIn(text.part(0, 260).text());
  return !files.empty() && setMissingLibrary(files.front(), around, report);
}

bool readMissingFileNext(const SearchText& text, const SearchText& around, ErrorReport& report) {
  return readMissingFileAfter(text.part(0, 60), around, report);
}

bool setVersions(const VersionLeads& leads, const SearchText& text, const SearchText& around,
                 ErrorReport& report) {
  const auto versionAfter = [&](const char* lead) {
    return leadingVersion((text.has(lead) ? text : around).after(lead));
  };
  std::string found = versionAfter(leads.found);
  std::string wanted = versionAfter(leads.wanted);
  if (found.empty() || wanted.empty()) return false;
  report.library = leads.library;
  report.foundVersion = std::move(found);
  report.wantedVersion = std::move(wanted);
  return true;
}

bool readVersions(const SearchText& text, const SearchText& around, ErrorReport& report) {
  for (const VersionLeads& leads : kVersionLeads) {
    if (setVersions(leads, text, around, report)) break;
  }
  return true;
}

std::span<const MessageForm> libraryMessages() { return kLibraryMessages; }

}  // namespace cuwhy
