// ONNX Runtime.
#include <regex>

#include "base/text_lines.h"
#include "errors/memory_messages.h"
#include "errors/messages.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

namespace {

constexpr size_t kLongestName = 200;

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
  if (remedy != Remedy::UseLess) return std::nullopt;
  if (details.activity == Activity::Loading)
    return Fix{
        tr("The weights do not fit, so smaller inputs cannot help: convert the model to "
           "float16, or keep fewer sessions open.")};
  const Exception* error = facts.exception();
  const bool isInConvolution = error != nullptr && contains(error->message, "Conv node");
  return Fix{sentences(
      {tr("Give the model smaller inputs, or set arena_extend_strategy=kSameAsRequested in the "
          "CUDA provider's options."),
       isInConvolution ? tr("There, cudnn_conv_algo_search=HEURISTIC saves a convolution's trials.")
                       : Text()})};
}

}  // namespace

const Framework kOnnxRuntime{
    .name = "ONNX Runtime",
    .packages = {"onnxruntime"},
    .messages = {{"Failed to allocate memory for requested buffer", 7, ErrorKind::None,
                  readOnnxRefusal},
                 {"is smaller than requested bytes", 7, ErrorKind::None, readOnnxLimit}},
    .logSigns = {"[ONNXRuntimeError]"},
    .frames = {{"/onnxruntime/", "_create_inference_session", Activity::Loading}},
    .onlyInfers = true,
    .plumbing = {"-packages/onnxruntime/"},
    .poolLibrary = "libonnxruntime_providers_cuda",
    .fixFor = onnxRuntimeFix};

}  // namespace cuwhy
