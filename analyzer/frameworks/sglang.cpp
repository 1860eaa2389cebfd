// SGLang. Its share of the GPU holds the weights and the KV cache, and the rest is for activations.
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

bool readSglang(const SearchText& /*text*/, const SearchText& /*around*/, ErrorReport& report) {
  report.framework = &kSglang;
  return true;
}

std::optional<Fix> sglangFix(Remedy remedy, const RemedyDetails& details, const Facts& /*facts*/) {
  if (remedy == Remedy::RaiseOwnLimit)
    return Fix{tr(
        "Raise --mem-fraction-static, use a smaller or quantised model, or split it with --tp.")};
  if (remedy != Remedy::UseLess) return std::nullopt;
  if (details.activity == Activity::Loading)
    return Fix{tr("Use a smaller or quantised model, or split it with --tp.")};
  return Fix{
      tr("Lower --mem-fraction-static, which leaves more for activations. Or lower "
         "--chunked-prefill-size, --max-running-requests or --cuda-graph-max-bs.")};
}

}  // namespace

const Framework kSglang{
    .name = "SGLang",
    .packages = {"sglang"},
    .messages = {{"try to increase --mem-fraction-static", 7, ErrorKind::ServerCacheTooSmall,
                  readSglang},
                 {"leave no GPU memory for the KV cache", 7, ErrorKind::ServerCacheTooSmall,
                  readSglang},
                 {"Prefill out of memory", 7, ErrorKind::ServerCacheTooSmall, readSglang},
                 {"Decode out of memory", 7, ErrorKind::ServerCacheTooSmall, readSglang},
                 {"The memory capacity is unbalanced", 7, ErrorKind::ServerShareTaken, readSglang}},
    .logSigns = {"sglang/srt/", "sglang.launch_server"},
    .gpuWords = {.names = {"sgl_kernel"}, .workerEndings = {"Received sigquit from a child"}},
    .frames = {{"/sglang/", "load_model", Activity::Loading},
               {"/sglang/", "create_weights", Activity::Loading},
               {"/sglang/", "init_memory_pool", Activity::WarmingUp},
               {"/sglang/", "capture", Activity::WarmingUp}},
    .onlyInfers = true,
    .isServer = true,
    .makers = {{"/mem_cache/memory_pool.py", "_create_buffers", Category::KvCache}},
    .fixFor = sglangFix};

}  // namespace cuwhy
