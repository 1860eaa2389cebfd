#include "errors/gpu_words.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text_lines.h"
#include "errors/status_messages.h"

namespace cuwhy {
namespace {

constexpr size_t kLongestErrorLine = 2000;

std::string inLowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

bool hasFrameworks(GpuWords::List GpuWords::* list, std::string_view text) {
  return std::ranges::any_of(frameworksWords(list),
                             [&](std::string_view words) { return contains(text, words); });
}

bool hasGpuName(std::string_view lower) {
  const bool hasName = containsAny(
      lower,
      {"cuda",       "gpu",      "cublas",   "cudnn",    "cufft",        "cusolver",   "cusparse",
       "curand",     "cutlass",  "cutensor", "cupti",    "cubin",        "nccl",       "nvml",
       "nvrtc",      "nvcc",     "nvvm",     "nvidia",   "nvjitlink",    "nvlink",     "nvshmem",
       "ptx",        "triton",   "vram",     "xformers", "bitsandbytes", "flash_attn", "flashatt",
       "flashinfer", "cumem",    "cuinit",   "cuctx",    "cumodule",     "culaunch",   "custream",
       "cudevice",   "curesult", "cu_mem",   "cuvid",    "nvenc",        "nvdec",      "nvjpeg",
       "nvbuf",      "optix",    "thrust::", "cub::",    "geforce",      "deepgemm",   "deep_gemm",
       "vulkan"});
  return (hasName || hasFrameworks(&GpuWords::names, lower)) &&
         !containsAny(lower, {"barracuda", "pptx"});
}

// Not a convolution's, a notebook's or Linux's.
bool namesKernel(std::string_view lower) {
  return (lower.starts_with("kernel ") || containsAny(lower, {" kernel ", " kernel."}) ||
          lower.ends_with(" kernel")) &&
         !containsAny(
             lower, {"kernel size", "kernel shape", "kernel dim", "kernel version", "kernel died",
                     "kernel crashed", "kernel appears", "restart", "jupyter", "linux", ".kernel"});
}

// What GPU libraries say where they do not give their own name.
bool hasGpuTerm(std::string_view lower) {
  constexpr std::array kTerms{"compute capability", "flash attention", "device-side",
                              "device memory", "device index", "device pointer", "device context",
                              "graphics card", "video memory", "tensor core", "kv cache", "显卡",
                              "is_sm8", "is_sm9", "out of resources", "workspace size",
                              "magma error", "memory_efficient_attention",
                              // Building kernels.
                              "error building extension", "jit compilation failed",
                              "unable to jit load", "passmanager::run"};
  return std::ranges::any_of(kTerms, [&](const char* term) { return contains(lower, term); }) ||
         hasFrameworks(&GpuWords::terms, lower);
}

// NVIDIA names its functions and libraries as in cuGraphLaunch or cuDF, and architectures as in
// sm_86.
bool hasNvidiasSpelling(std::string_view words) {
  for (size_t i = 0; i + 4 < words.size(); ++i) {
    if (i != 0 && (isInIdentifier(words[i - 1]) || words[i - 1] == '/' || words[i - 1] == '\\'))
      continue;
    const std::string_view word = words.substr(i, 5);
    if ((word.starts_with("cu") && word[2] >= 'A' && word[2] <= 'Z') ||
        (word.starts_with("sm_") && isDigit(word[3]) && isDigit(word[4])))
      return true;
  }
  return false;
}

// Only compiled code and its sources say by their names where an error arose.
bool isGpuWord(std::string_view word) {
  const std::string_view file = word.substr(word.find_last_of("/\\") + 1);
  const std::string_view name = file.substr(0, file.find_first_of(":()]"));
  constexpr std::array kEndings{".py",  ".yaml", ".yml", ".json", ".jsonl", ".txt",
                                ".csv", ".log",  ".pt",  ".pth",  ".ckpt"};
  const std::string_view bare = name.substr(0, name.find_last_not_of(".;`") + 1);
  const bool isPath =
      file.size() != word.size() ||
      std::ranges::any_of(kEndings, [&](const char* ending) { return bare.ends_with(ending); });
  if (name.ends_with(".cu") || name.ends_with(".cuh")) return true;
  if (!isPath) return hasGpuName(word);
  return contains(word, "/dev/nvidia") || name == "nvcc" || name == "ptxas" ||
         (hasGpuName(name) && (containsAny(name, {".so", ".dll", ".pyd", ".cpp", ".cc"}) ||
                               name.ends_with(".h") || name.ends_with(".hpp")));
}

// The words of Python's own errors quote the program's names, which may be anything.
bool quotesOnlyNames(std::string_view line) {
  return containsAny(line, {"KeyError", "NameError", "SyntaxError", "UnboundLocalError",
                            "object has no attribute", "unexpected keyword argument",
                            "required positional argument", "unrecognized arguments"});
}

// Healthy jobs print these, some as errors.
bool isHarmless(std::string_view lower) {
  return containsAny(lower,
                     {"falling back", "fall back", "fallback to", "using cpu", "using the cpu",
                      "no error", "failed: 0", " 0 failed", "error: 0.", "nccl info"}) ||
         hasFrameworks(&GpuWords::harmless, lower);
}

bool isExceptionLine(std::string_view line) {
  const std::string_view name = line.substr(0, std::min(line.find(':'), line.find(" (see above")));
  return !contains(name, " ") && (name.ends_with("Error") || name.ends_with("Exception"));
}

bool isMarkedAsError(std::string_view line) {
  return containsAny(
      line, {"Error:", "error:", "error :", "Exception:", "ERROR", "FATAL", "fatal", "CRITICAL",
             "[E]", "[F]", "what():", "Check failed", "Assertion", "panicked"});
}

bool soundsLikeFailure(std::string_view lower) {
  return containsAny(lower,
                     {"fail", "abort", "crash", "exception", "terminate called", "timed out"}) ||
         containsAny(lower, {"cannot", "can't", "could not", "couldn't", "unable to", "did not",
                             "didn't"}) ||
         containsAny(lower, {"not supported", "unsupported", "not found", "not available",
                             "invalid", "illegal"}) ||
         containsAny(lower, {"mismatch", "incompatible", "not compatible", "insufficient",
                             "not enough", "exceed"}) ||
         (contains(lower, "error") &&
          !containsAny(lower, {"error rate", "error=0", "_error", "error 0."}));
}

// These are enough only where nothing else went wrong.
bool soundsLikeTrouble(std::string_view lower) {
  return containsAny(lower, {" not ", " no ", " too ", " must ", "requires", "missing", "denied",
                             "refused", "unexpected", "overflow", "violation", "stuck", " lost"});
}

// Where a line says that memory ran out; npos if it does not.
size_t findLackOfMemory(std::string_view line, std::string_view lower) {
  constexpr size_t kLongestPhrase = 28;  // "not enough GPU video memory"
  const auto findPair = [&](std::initializer_list<std::string_view> starts,
                            std::initializer_list<std::string_view> ends) {
    for (const std::string_view start : starts) {
      const size_t at = lower.find(start);
      if (at != std::string_view::npos && containsAny(lower.substr(at, kLongestPhrase), ends))
        return at;
    }
    return std::string_view::npos;
  };
  size_t first =
      std::min({findPair({"out of ", "not enough ", "insufficient ", "no more ", "lack of "},
                         {" memory", " vram"}),
                findPair({"fail to ", "failed to ", "unable to ", "could not ", "couldn't ",
                          "cannot ", "can not ", "can't "},
                         {" alloc", " malloc", " realloc"}),
                findPair({"allocation ", "malloc ", "alloc "}, {" fail", " error"}),
                findPair({"memory ", "resource"}, {"exhausted"}),
                findPair({"outof", "out_of_"}, {"memory"})});
  for (const char* phrase : {"no executable batch size", "allocation on device", "显存不足",
                             "显存不够", "显存溢出", "爆显存"})
    first = std::min(first, lower.find(phrase));
  if (first != std::string_view::npos) return first;
  const size_t at = line.find("OOM");
  const bool isWord = at != std::string_view::npos && (at == 0 || !isInIdentifier(line[at - 1])) &&
                      (at + 3 == line.size() || !isInIdentifier(line[at + 3]));
  return isWord ? at : std::string_view::npos;
}

// Most such lines are about the GPU's memory, also where they do not say whose it is.
bool saysNoMemory(std::string_view line, std::string_view lower) {
  const size_t at = findLackOfMemory(line, lower);
  if (at == std::string_view::npos) return false;
  const bool isAdvice = containsAny(lower.substr(0, at), {"if ", "avoid", "prevent", "no "});
  return !isAdvice && !containsAny(lower, {"mps ", "hip ", "xpu ", "npu ", "metal", "java", "heap",
                                           "cpu ", "kill", " port", "quota", "address"});
}

bool isNativeFrame(std::string_view line) {
  return line.starts_with("frame #") || line.starts_with("Exception raised from");
}

// A frame of a traceback, or the source that it quotes.
bool isTracebackCode(std::string_view line, std::string_view before) {
  const size_t afterNumber = line.find_first_not_of("-> 0123456789");
  const bool isNumbered = afterNumber != std::string_view::npos && afterNumber >= 2 &&
                          line[afterNumber - 1] == ' ' && !isMarkedAsError(line);
  return line.starts_with("File ") || line.starts_with("raise ") || isNativeFrame(line) ||
         isNumbered ||
         (before.starts_with("File \"") && !isExceptionLine(line) && !contains(line, "Error: "));
}

// The line of the exception whose message runs on into line `index`.
std::optional<std::string_view> exceptionAbove(const std::vector<std::string_view>& lines,
                                               size_t index) {
  constexpr size_t kMostLines = 6;
  constexpr size_t kShortestWrapped = 60;
  for (size_t up = 1; up <= std::min(index, kMostLines); ++up) {
    const std::string_view line = withoutTrailingSpace(withoutLeadingSpace(lines[index - up]));
    if (line.size() < kShortestWrapped && !line.ends_with(':')) break;
    if (isExceptionLine(line)) return quotesOnlyNames(line) ? std::nullopt : std::optional(line);
    if (line.ends_with('.')) break;
  }
  return std::nullopt;
}

}  // namespace

bool namesOtherGpuApi(std::string_view words) {
  return containsAny(words, {"MPS backend", "MPS device", "HIP out of", "HIP error", "hipError",
                             "rocblas_status", "miopenStatus", "XPU out of", "vk::", "VK_ERROR",
                             "CL_MEM_OBJECT", "CL_OUT_OF", "DirectML"});
}

bool namesGpu(std::string_view words) {
  if (namesOtherGpuApi(words) || hasNvidiasSpelling(words)) return true;
  std::string lower = inLowerCase(words);
  if (namesKernel(lower) || hasGpuTerm(lower)) return true;
  if (!hasGpuName(lower) && !contains(lower, ".cu")) return false;
  replaceAll(lower, "\\_", "_");
  // These only say where a tensor is that the message describes.
  replaceAll(lower, "[torch.cuda.", "");
  replaceAll(lower, "device='cuda", "");
  for (size_t begin = 0, end = 0; begin < lower.size(); begin = end + 1) {
    end = std::min(lower.find_first_of(" \t\n'\",", begin), lower.size());
    if (isGpuWord(std::string_view(lower).substr(begin, end - begin))) return true;
  }
  return false;
}

bool isWarning(std::string_view lead) {
  lead = lead.substr(0, kLongestErrorLine);
  return containsAny(lead, {"Warning", "WARNING", "warning:", "warn(", "[W", "WARN]", "level=WARN",
                            ": W ", "INFO", "DEBUG ", "DEBUG]"}) &&
         !containsAny(lead, {"Error: ", "NCCL_DEBUG"});
}

bool isAboutGpu(const Exception& exception) {
  const std::string words = exception.type + ": " + exception.message;
  if (quotesOnlyNames(words)) return false;
  if (namesGpu(words)) return true;
  if (exception.stack.empty()) return false;
  const Frame& raiser = exception.stack.front();
  if (exception.type == "AssertionError" && contains(raiser.source, "cuda.is_available"))
    return true;
  const size_t packages = raiser.file.rfind("-packages/");
  if (packages == std::string::npos) return false;
  const std::string_view file = std::string_view(raiser.file).substr(packages);
  return containsAny(file, {"s/triton/", "s/flash_attn/", "s/bitsandbytes/", "s/xformers/",
                            "s/pycuda/", "s/pynvml"}) ||
         hasFrameworks(&GpuWords::files, file);
}

std::optional<UnknownGpuError> findUnknownGpuError(const SearchText& log, bool takesWarnings) {
  const std::string_view text = log.text();
  const std::vector<std::string_view> lines = splitLines(text);
  const auto errorAt = [&](std::string_view line) {
    const size_t place =
        squeezed(text.substr(0, static_cast<size_t>(line.data() - text.data()))).size();
    return UnknownGpuError{place, {.weight = 1}};
  };
  std::optional<UnknownGpuError> ending;
  std::optional<UnknownGpuError> frame;
  // Before an exception about something else, only what is marked as an error counts.
  bool isBeforeException = false;
  for (size_t i = lines.size(); i-- > 0;) {
    const std::string_view line = withoutLeadingSpace(lines[i]).substr(0, kLongestErrorLine);
    if (hasFrameworks(&GpuWords::workerEndings, line) && !namesGpu(line)) {
      if (!ending) ending = errorAt(line);
      continue;
    }
    // The error's own line may have been left out of what was pasted.
    if (takesWarnings && isNativeFrame(line) && namesGpu(line)) frame = errorAt(line);
    const std::string lower = inLowerCase(line);
    const bool lacksMemory = saysNoMemory(line, lower);
    if ((lacksMemory || namesGpu(line)) && !quotesOnlyNames(line) &&
        !isTracebackCode(line, i != 0 ? withoutLeadingSpace(lines[i - 1]) : "")) {
      const bool isFailure = isMarkedAsError(line) || (takesWarnings && soundsLikeTrouble(lower)) ||
                             (!isBeforeException && (lacksMemory || soundsLikeFailure(lower)));
      if (isExceptionLine(line) ||
          (isFailure && (takesWarnings || !isWarning(line)) && !isHarmless(lower))) {
        UnknownGpuError found = errorAt(line);
        readStatusInLine(SearchText(std::string(line)), found.report);
        if (lacksMemory) found.report.kinds.insert(ErrorKind::SaysNoMemory);
        return found;
      }
      if (const auto exception = exceptionAbove(lines, i);
          exception && !isBeforeException && !isWarning(line) && !isHarmless(lower))
        return errorAt(*exception);
    }
    isBeforeException = isBeforeException || isExceptionLine(line);
  }
  if (ending) ending->report.kinds.insert(ErrorKind::HidesCause);
  if (ending || frame || !takesWarnings) return ending ? ending : frame;
  // A terminal may have broken an allocator's long warning in the middle of these words.
  const auto places = log.placesOf("out of memory trying to allocate");
  if (places.empty()) return std::nullopt;
  UnknownGpuError warning{places.back(), {.weight = 1}};
  warning.report.kinds = {ErrorKind::SaysNoMemory, ErrorKind::OnlyWarning};
  return warning;
}

}  // namespace cuwhy
