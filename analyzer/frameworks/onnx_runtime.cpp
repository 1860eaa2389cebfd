// ONNX Runtime.
#include <regex>

#include "base/text_lines.h"
#include "errors/library_messages.h"
#include "errors/memory_messages.h"
#include "errors/messages.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

namespace {

constexpr size_t kLongestName = 200;
constexpr std::string_view kOpensSession = "_create_inference_session";

void readNode(const SearchText& around, ErrorReport& report) {
  const std::string name(around.after("node. Name:").part(0, kLongestName).text());
  std::smatch parts;
  if (std::regex_search(name, parts, std::regex("([^' ]+)'"))) report.node = parts[1];
}

bool readOnnxRefusal(const SearchText& text, const SearchText& around, ErrorReport& report) {
  setRefused(report, &kOnnxRuntime, bytesAfter(text, "of size"));
  readNode(around, report);
  return true;
}

bool readOnnxLimit(const SearchText& text, const SearchText& around, ErrorReport& report) {
  report.requested = bytesAfter(text, "bytes of");
  report.framework = &kOnnxRuntime;
  setOwnLimit(report);
  readNode(around, report);
  return true;
}

std::optional<Fix> onnxRuntimeFix(Remedy remedy, const RemedyDetails& details, const Facts& facts) {
  if (remedy == Remedy::RaiseOwnLimit)
    return Fix{tr("Raise gpu_mem_limit in the CUDA provider's options.")};
  if (remedy == Remedy::MakeOnce && leaksIn(kOpensSession, facts))
    return Fix{
        tr("Each InferenceSession has an arena of its own. Make one and use it again, or drop "
           "each before the next is made.")};
  if (remedy != Remedy::UseLess) return std::nullopt;
  if (details.activity == Activity::Loading)
    return Fix{
        tr("The weights do not fit, so smaller inputs cannot help: convert the model to "
           "float16, or keep fewer sessions open.")};
  return Fix{
      tr("Give the model smaller inputs, or set arena_extend_strategy=kSameAsRequested in the "
         "CUDA provider's options.")};
}

}  // namespace

const Framework kOnnxRuntime{
    .name = "ONNX Runtime",
    .packages = {"onnxruntime"},
    .messages = {{"Failed to allocate memory for requested buffer", 7, ErrorKind::None,
                  readOnnxRefusal},
                 {"is smaller than requested bytes", 7, ErrorKind::None, readOnnxLimit},
                 missing("LoadLibrary failed with error 126", readMissingFileAfter)},
    .logSigns = {"[ONNXRuntimeError]"},
    .frames = {{"/onnxruntime/", kOpensSession, Activity::Loading}},
    .onlyInfers = true,
    .plumbing = {"-packages/onnxruntime/"},
    .poolLibrary = "libonnxruntime_providers_cuda",
    .fixFor = onnxRuntimeFix};

}  // namespace cuwhy
