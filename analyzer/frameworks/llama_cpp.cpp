// llama.cpp, and other programs on ggml.
#include <regex>

#include "base/text_lines.h"
#include "errors/memory_messages.h"
#include "errors/messages.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

namespace {

bool readLlamaCpp(const SearchText& text, const SearchText& around, ErrorReport& report) {
  setRefused(report, nullptr,
             firstOf({around.sizeBefore("on device"), bytesAfter(around, "buffer of size")}));
  report.call = "cudaMalloc";
  report.device = deviceAfter(around, "on device");
  return text.part(0, 40).has("out of memory");
}

constexpr int64_t kUsualMicroBatch = 512;
constexpr int64_t kContextStep = 256;  // it rounds a context up to this

int64_t settingIn(const std::string& text) {
  return std::clamp(std::strtoll(text.c_str(), nullptr, 10), 0LL, 1LL << 32);
}

// The number after the last of these options in the job's command; 0 if there is none.
int64_t optionOf(const Facts& facts, std::string_view brief, std::string_view full) {
  int64_t value = 0;
  for (size_t i = 1; i < facts.command.size(); ++i) {
    if (facts.command[i - 1] == brief || facts.command[i - 1] == full)
      value = settingIn(facts.command[i]);
  }
  return value;
}

int64_t microBatchOf(const Facts& facts) {
  int64_t size = optionOf(facts, "-ub", "--ubatch-size");
  const auto& variables = facts.processes[facts.failure->process].environment;
  if (const auto set = variables.find("LLAMA_ARG_UBATCH"); size == 0 && set != variables.end())
    size = settingIn(set->second);
  return size != 0 ? size : kUsualMicroBatch;
}

// The cache's tensors are called cache_k_l0, cache_v_l0 and so on.
Label readGgmlLabel(const std::string& label) {
  static const std::regex kLayer("_l([0-9]+)$");
  if (label.starts_with("cache_"))
    return {std::regex_replace(label, kLayer, ".$1"), Category::KvCache};
  if (label == "compute buffer") return {label, Category::Activation};
  return {label,
          containsAny(label, {".weight", ".bias", "blk."}) ? Category::Parameter : Category::Other};
}

// What is not in a layer goes to the GPU first, and counts as one.
std::optional<Fix> offloadFewerLayers(double fraction, const Failure& failure) {
  const uint64_t layers = failure.poolFigure("layers").value_or(0);
  const uint64_t inLayers = failure.poolFigure("layer_bytes").value_or(0);
  if (layers == 0 || inLayers < layers || !failure.requested) return std::nullopt;
  const auto room = static_cast<uint64_t>(static_cast<double>(*failure.requested) * fraction);
  const uint64_t count =
      minusOrZero(room, minusOrZero(*failure.requested, inLayers)) / (inLayers / layers);
  return Fix{tr("Pass -ngl {layers} or less, or use a smaller quantisation.", count),
             {{}, {{"layers", static_cast<double>(count)}, {"fraction", fraction}}}};
}

// A cache's tensor has a row for each token, for each sequence.
int64_t contextOf(const Facts& facts) {
  const uint64_t rows = std::min(facts.failure->poolFigure("rows").value_or(0), uint64_t{1} << 32);
  return rows != 0 ? static_cast<int64_t>(rows) : optionOf(facts, "-c", "--ctx-size");
}

std::optional<Fix> shrinkBuffer(const RemedyDetails& details, const Facts& facts) {
  const auto partOf = [&](int64_t whole) {
    return static_cast<int64_t>(static_cast<double>(whole) * details.fraction);
  };
  const Change share{{}, {{"fraction", details.fraction}}};
  if (partOf(100) == 0) return std::nullopt;
  if (details.category == Category::Parameter) {
    if (auto fix = offloadFewerLayers(details.fraction, *facts.failure)) return fix;
    return Fix{tr("Lower -ngl to {percent}% of the layers that it has now, or use a smaller "
                  "quantisation.",
                  partOf(100)),
               share};
  }
  if (details.category == Category::KvCache) {
    const int64_t tokens = partOf(contextOf(facts)) / kContextStep * kContextStep;
    return tokens != 0 ? Fix{tr("Pass -c {tokens} or less.", tokens),
                             {{}, {{"tokens", static_cast<double>(tokens)}}}}
                       : Fix{tr("Shorten the context with -c, to {percent}% of its length or less.",
                                partOf(100)),
                             share};
  }
  const int64_t size = partOf(microBatchOf(facts));
  if (size == 0) return std::nullopt;
  return Fix{tr("Pass -ub {size} or less.", size), {{}, {{"size", static_cast<double>(size)}}}};
}

std::optional<Fix> llamaCppFix(Remedy remedy, const RemedyDetails& details, const Facts& facts) {
  if (remedy == Remedy::ShrinkBlock) return shrinkBuffer(details, facts);
  if (remedy == Remedy::UseLess)
    return Fix{tr("Put fewer layers on the GPU with -ngl, or shorten the context with -c.")};
  return std::nullopt;
}

}  // namespace

const Framework kLlamaCpp{
    .name = "llama.cpp",
    .messages = {{"cudaMalloc failed", 7, ErrorKind::None, readLlamaCpp},
                 {"to allocate CUDA0 buffer", 4, ErrorKind::None, readPlainRefusal},
                 {"has no device code compatible with CUDA arch", 9, ErrorKind::NoKernelsForGpu}},
    .signs = {"ggml", "llama.cpp", "llama_model_load", "CUDA0 buffer"},
    .logSigns = {"ggml_cuda", "ggml-cuda", "ggml_backend"},
    .gpuWords = {.names = {"ggml_"}, .nearRefusal = {"ggml"}},
    .blocks = {{"llama_kv_cache", Category::KvCache, "KV cache"},
               {"llama_model::load_tensors", Category::Parameter, "weights"},
               {"ggml_gallocr_reserve", Category::Activation, "compute buffer"}},
    .onlyInfers = true,
    .keepsKvCache = true,
    .readLabel = readGgmlLabel,
    .pool = Framework::Pool::Exact,
    .fixFor = llamaCppFix};

}  // namespace cuwhy
