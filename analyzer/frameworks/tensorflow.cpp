// TensorFlow.
#include <cuda.h>

#include "base/text_lines.h"
#include "errors/device_messages.h"
#include "errors/library_messages.h"
#include "errors/memory_messages.h"
#include "errors/messages.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

namespace {

constexpr const char* kCouldNotLoad = "Could not load dynamic library";

bool readTensorFlow(const SearchText& text, const SearchText& /*around*/, ErrorReport& report) {
  if (text.part(0, 250).hasAny({"by allocator cpu", "by allocator mklcpu"})) return false;
  setRefused(report, &kTensorFlow, std::nullopt);
  report.kinds.insert(ErrorKind::OwnLimit);
  report.device = deviceAfter(text, "device:GPU:");
  TensorShape shape{text.after("shape").leadingList()};
  if (shape.sizes.empty()) return true;
  const SearchText type = text.after("and type");
  double bytes = 0;
  for (const auto& [name, dtype, size] : {std::tuple{"float", "float32", 4},
                                          {"half", "float16", 2},
                                          {"bfloat16", "bfloat16", 2},
                                          {"double", "float64", 8},
                                          {"int32", "int32", 4},
                                          {"int64", "int64", 8},
                                          {"bool", "bool", 1},
                                          {"uint8", "uint8", 1}}) {
    if (type.startsWith(name)) std::tie(shape.dtype, bytes) = std::pair(dtype, size);
  }
  for (const int64_t size : shape.sizes)
    bytes = std::clamp(bytes * static_cast<double>(size), 0.0, 0x1p63);
  if (bytes != 0) report.requested = static_cast<uint64_t>(bytes);
  report.tensor = std::move(shape);
  return true;
}

// It goes on without a library that it cannot open, and looks for TensorRT and CUPTI whether needed
// or not.
bool reviewMissingLibrary(const SearchText& around, ErrorReport& report) {
  if (!report.is(ErrorKind::LibraryMissing) || report.library.empty() ||
      !around.hasAny({"dlerror", kCouldNotLoad}))
    return true;
  report.kinds.insert(ErrorKind::OnlyWarning);
  report.weight = std::min(report.weight, 3);
  return !containsAny(report.library, {"nvinfer", "cupti"});
}

// The paths of XLA's own source files may have "tensorflow" in them.
int claimForTensorFlow(const SearchText& around) {
  const bool isNamed =
      around.hasAny({"ResourceExhaustedError", "[Op:", "tensorflow.python.framework.errors"}) ||
      (around.has("tensorflow") && !around.has("RESOURCE_EXHAUSTED"));
  return isNamed ? 2 : 0;
}

// Before an error, its allocator prints its statistics.
void readPoolStatistics(const SearchText& log, ErrorReport& report) {
  const auto places = log.placesOf("InUse:");
  if (places.empty()) return;
  // The last is "MaxInUse:".
  const SearchText statistics = log.part(minusOrZero(places.back(), 200), places.back());
  report.poolLimit = plausible(bytesAfter(statistics, "Limit:"));
  report.live = report.reserved = plausible(bytesAfter(statistics, "InUse:"));
}

// A batch is copied to the GPU in the name of Keras's step, or else by the graph itself.
Label readTensorFlowLabel(const std::string& label) {
  return {.name = label,
          .isBatch =
              label.starts_with("__inference_one_step_on_data") || label == "SameWorkerRecvDone"};
}

void addTensorFlowRole(const PythonFrame& frame, CodeRole& role) {
  role.startsBackward |= frame.file.ends_with("/tensorflow/python/eager/imperative_grad.py");
  if (!contains(frame.file, "/keras/")) return;
  // Keras's layers tell one layer's line from another's, but have no names and no known phase.
  if (role.module == &frame) role.module = nullptr;
  role.isInOptimizer |= contains(frame.file, "/optimizers/");
  role.makesParameters |= frame.function == "add_weight";
}

// That operator copies an array to the GPU whole, as Keras's fit does with its data.
std::optional<Fix> keepDataOnHost(const Facts& facts) {
  constexpr std::string_view kCopy = "_EagerConst";
  uint64_t copied = 0, others = 0;
  if (facts.failure)
    (facts.failure->label == kCopy ? copied : others) += facts.failure->requested.value_or(0);
  for (const Holder& holder : facts.holders)
    (holder.name == kCopy && holder.count == 1 ? copied : others) += holder.bytes;
  const Exception* error = facts.exception();
  const bool isInLog = !facts.coverage.run && error != nullptr && contains(error->message, kCopy);
  if (copied <= others && !isInLog) return std::nullopt;
  return Fix{
      tr("A whole array is copied to the GPU. Keep it on the host and feed it in batches: call "
         "tf.data.Dataset.from_tensor_slices(...).batch(...) inside `with tf.device('CPU'):`.")};
}

bool isKeptByKerasPredict(const Facts& facts) {
  const auto* keeper = facts.holders.empty() ? nullptr : &facts.holders.front().keeper;
  return keeper != nullptr && *keeper && (*keeper)->function == "predict" &&
         (*keeper)->path.starts_with("outputs") && isInPackage(stackOfError(facts), "keras");
}

std::optional<Fix> tensorFlowFix(Remedy remedy, const RemedyDetails& details, const Facts& facts) {
  switch (remedy) {
    case Remedy::ResizeUpFrontBlock:
      return growOnDemand(kTensorFlow, "TF_FORCE_GPU_ALLOW_GROWTH", "true");
    case Remedy::RaiseOwnLimit:
      if (const uint64_t mebibytes = details.bytes / kMiB)
        return Fix{
            tr("Before the first tensor, call tf.config.set_logical_device_configuration(gpu, "
               "[tf.config.LogicalDeviceConfiguration(memory_limit={mebibytes})]).",
               mebibytes),
            {{}, {{"memory_limit", static_cast<double>(mebibytes)}}}};
      return Fix{
          tr("Raise memory_limit in the logical device's configuration, or "
             "per_process_gpu_memory_fraction.")};
    case Remedy::Defragment:
      return Fix{tr("Use an allocator that needs no single free piece."),
                 {{{"TF_GPU_ALLOCATOR", "cuda_malloc_async"}}}};
    case Remedy::KeepNumbers:
      return Fix{
          tr("Keep copies on the host between steps: call .numpy() on what is kept from {place}.",
             details.place)};
    case Remedy::EmptyContainer:
      if (isKeptByKerasPredict(facts))
        return Fix{
            tr("Keras's predict keeps every batch's results on the GPU until it returns: call it "
               "on parts of the data.")};
      return emptyContainer(details.place, ".numpy()");
    case Remedy::DropModels:
      return Fix{
          tr("Keep only the results of a finished model, and call "
             "tf.keras.backend.clear_session() before the next one is built.")};
    case Remedy::KeepDataOnHost:
      return keepDataOnHost(facts);
    case Remedy::UseLess:
      if (auto fix = keepDataOnHost(facts)) return fix;
      if (!facts.coverage.tensors || details.activity == Activity::Optimizing) return std::nullopt;
      return Fix{tr("Use a smaller batch, or tf.keras.mixed_precision, or tf.recompute_grad.")};
    default:
      return std::nullopt;
  }
}

}  // namespace

const Framework kTensorFlow{
    .name = "TensorFlow",
    .packages = {"tensorflow"},
    .messages = {{"OOM when allocating", 7, ErrorKind::None, readTensorFlow},
                 {"Failed to get convolution algorithm", 2, ErrorKind::LibraryCannotStart},
                 {"failed to allocate memory [Op:", 4, ErrorKind::None, readTensorFlow},
                 // The target of a copy was refused.
                 {"Dst tensor is not initialized", 4, ErrorKind::None, readTensorFlow},
                 {"}} failed to allocate memory", 4, ErrorKind::None, readTensorFlow},
                 {"failed to allocate memory [[", 4, ErrorKind::None, readTensorFlow},
                 standsFor("cuInit: UNKNOWN ERROR (303)", 4, CUDA_ERROR_NO_DEVICE),
                 {"does not match DSO version", 6, ErrorKind::DriverPartsDiffer},
                 {"minimum required Cuda capability is", 3, ErrorKind::NeedsLaterGpu,
                  readLeastCapability},
                 missing(kCouldNotLoad, readMissingFileNext),
                 missing("Could not find 'cudart", readMissingFileNext),
                 missing("Could not find 'cudnn", readMissingFileNext),
                 missing("Could not find 'nvcuda", readMissingFileNext),
                 missing("Cannot dlopen some GPU libraries", nullptr, 1)},
    .reviewMessage = reviewMissingLibrary,
    .claimOnXla = claimForTensorFlow,
    .warnings = {kCouldNotLoad},
    .startUpNoise = {"Unable to register cu", "TF-TRT Warning", "libnvinfer",
                     "missing libraries mentioned"},
    .logSigns = {"tensorflow.python.framework.errors", "Could not create cudnn handle",
                 "Failed to get convolution algorithm", "failed to create cublas handle",
                 "GEMM launch failed", "Dst tensor is not initialized"},
    .gpuWords = {.terms = {"device:gpu", "failed to create session"},
                 .harmless = {"tf-trt", "dlerror", "could not find cuda drivers"}},
    .readLog = readPoolStatistics,
    .exceptions = {"InternalError", "UnknownError"},
    .frames = {{"/keras/", "fit", Activity::Training}},
    .code = {{Code::DrawsRandomNumbers, "/tensorflow/python/ops/random_ops.py"},
             {Code::DrawsRandomNumbers, "/tensorflow/python/ops/stateless_random_ops.py"}},
    .plumbing = {"-packages/tensorflow/", "-packages/keras/"},
    .readLabel = readTensorFlowLabel,
    .pool = Framework::Pool::Arena,
    .poolLibrary = "libtensorflow_framework",
    .hasAdapter = true,
    .addRole = addTensorFlowRole,
    .upFront = Framework::UpFront::ShareByDefault,
    .fixFor = tensorFlowFix};

}  // namespace cuwhy
