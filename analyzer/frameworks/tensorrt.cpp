// TensorRT.
#include "errors/messages.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

bool readTensorRtRefusal(const SearchText& text, const SearchText& /*around*/,
                         ErrorReport& report) {
  setRefused(report, &kTensorRt,
             firstOf({text.after("GPU memory (").leadingSize(),
                      text.after("Requested size was").leadingSize()}));
  return true;
}

bool readSmallWorkspace(const SearchText& /*text*/, const SearchText& around, ErrorReport& report) {
  report.framework = &kTensorRt;
  setOwnLimit(report);
  return around.has("Could not find any implementation");
}

std::optional<Fix> tensorRtFix(Remedy remedy, const RemedyDetails& /*details*/,
                               const Facts& /*facts*/) {
  if (remedy == Remedy::RaiseOwnLimit)
    return Fix{
        tr("Give the builder a larger workspace, with set_memory_pool_limit or trtexec's "
           "--memPoolSize.")};
  if (remedy == Remedy::RebuildEngine)
    return Fix{
        tr("Build the TensorRT engine again, on the GPU and with the TensorRT that will run it.")};
  if (remedy != Remedy::UseLess) return std::nullopt;
  return Fix{
      tr("Build the engine with smaller largest shapes in its optimization profile, in FP16, or "
         "with a smaller workspace.")};
}

}  // namespace

const Framework kTensorRt{
    .name = "TensorRT",
    .packages = {"tensorrt", "nvinfer"},
    .messages = {{"Requested amount of GPU memory (", 6, ErrorKind::None, readTensorRtRefusal},
                 {"Error Code 2: OutOfMemory", 5, ErrorKind::None, readTensorRtRefusal},
                 {"due to insufficient workspace", 5, ErrorKind::None, readSmallWorkspace}},
    .logSigns = {"[TRT]", "[TensorRT]"},
    .gpuWords = {.names = {"tensorrt", "nvinfer", "[trt]"},
                 .terms = {"] error code ", "any implementation for node"},
                 .files = {"s/tensorrt"}},
    .onlyInfers = true,
    .fixFor = tensorRtFix};

}  // namespace cuwhy
