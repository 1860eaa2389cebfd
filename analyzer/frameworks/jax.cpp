// JAX.
#include "base/text_lines.h"
#include "errors/device_messages.h"
#include "errors/library_messages.h"
#include "errors/messages.h"
#include "frameworks/frameworks.h"

namespace cuwhy {

namespace {

// "Found cuSOLVER version 11405, but JAX was built against version 11502", and in later releases
// "Outdated cuDNN installation found. Version JAX was built against: 8907 ... Installed version:"
bool readJaxVersions(const SearchText& text, const SearchText& around, ErrorReport& report) {
  for (const std::string name :
       {"cuDNN", "cuBLAS", "cuSOLVER", "cuSPARSE", "cuFFT", "cuPTI", "CUDA"}) {
    const SearchText found = around.has("Outdated " + name)
                                 ? text.after("Installed version")
                                 : around.after("Found " + name + " version");
    if (leadingVersion(found).empty()) continue;
    report.library = name;
    report.foundVersion = leadingVersion(found);
    const SearchText wanted = text.after("against");
    report.wantedVersion =
        leadingVersion(wanted.startsWith("version") ? wanted.after("version") : wanted);
    break;
  }
  return true;
}

// Most bare messages of XLA's are JAX's.
int claimForJax(const SearchText& around) {
  return around.hasAny({"jax", "XlaRuntimeError"}) ? 3 : 1;
}

Label readJaxLabel(const std::string& label) {
  return {label,
          label.starts_with("temporaries") ? std::optional(Category::Activation) : std::nullopt};
}

void addJaxRole(const PythonFrame& frame, CodeRole& role) {
  role.isDifferentiated |=
      frame.function == "linearize" && frame.file.ends_with("/jax/_src/interpreters/ad.py");
  role.makesParameters |= frame.file.ends_with("/jax/_src/nn/initializers.py") ||
                          (contains(frame.file, "/flax/") && frame.function == "param") ||
                          (contains(frame.file, "/equinox/nn/") && frame.function == "__init__");
  role.isInOptimizer |= contains(frame.file, "/optax/") && frame.function == "init_fn";
}

// JAX refuses to have both of the variable's names.
Fix raiseJaxShare(const Facts& facts) {
  const bool hasNewName = std::ranges::any_of(facts.processes, [](const ProcessFacts& process) {
    return process.environment.contains("XLA_CLIENT_MEM_FRACTION");
  });
  return {tr("JAX keeps to 75% of the GPU unless it is given more."),
          {{{hasNewName ? "XLA_CLIENT_MEM_FRACTION" : "XLA_PYTHON_CLIENT_MEM_FRACTION", "0.95"}}}};
}

// Those of a compiled function, which exist beside its inputs.
bool areResultsRefused(const Facts& facts) {
  return facts.failure && facts.failure->poolFigure("beside") > facts.failure->requested;
}

std::optional<Fix> jaxFix(Remedy remedy, const RemedyDetails& details, const Facts& facts) {
  switch (remedy) {
    case Remedy::ResizeUpFrontBlock:
      return growOnDemand(kJax, "XLA_PYTHON_CLIENT_PREALLOCATE", "false");
    case Remedy::RaiseOwnLimit:
      return raiseJaxShare(facts);
    case Remedy::Defragment:  // "platform" has a pool like the usual one in some releases
      return Fix{tr("Use an allocator that needs no single free piece."),
                 {{{"XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async"}}}};
    case Remedy::ShrinkBlock:
      if (details.fraction <= 0) return std::nullopt;
      return Fix{tr("Call it on {percent}% of this batch or less. Or recompute its activations "
                    "with jax.checkpoint, or give up its inputs with donate_argnums.",
                    static_cast<int>(details.fraction * 100)),
                 {{}, {{"batch_fraction", details.fraction}}}};
    case Remedy::EmptyContainer:
      return emptyContainer(details.place, "jax.device_get");
    case Remedy::UseLess:
      if (areResultsRefused(facts))
        return Fix{
            tr("If the function's results replace its inputs, give those up with "
               "donate_argnums. If not, work on smaller arrays at a time.")};
      return Fix{
          tr("Work on smaller arrays at a time. JAX keeps to 75% of the GPU unless "
             "XLA_PYTHON_CLIENT_MEM_FRACTION gives it more.")};
    default:
      return std::nullopt;
  }
}

}  // namespace

const Framework kJax{
    .name = "JAX",
    .packages = {"jax", "jaxlib", "jax_plugins"},
    .messages = {unavailable("No GPU/TPU found"),
                 errorOrWarning("CUDA-enabled jaxlib is not installed", 3,
                                ErrorKind::PackageWithoutCuda),
                 missing("Unable to load cuDNN. Is it installed"),
                 missing("Unable to load cuSPARSE. Is it installed"),
                 missing("Unable to load cuBLAS. Is it installed"),
                 missing("Unable to load cuSOLVER. Is it installed"),
                 {"JAX was built against", 6, ErrorKind::LibraryMismatch, readJaxVersions}},
    .claimOnXla = claimForJax,
    .logSigns = {"XlaRuntimeError", "JaxRuntimeError"},
    .exceptions = {"XlaRuntimeError", "JaxRuntimeError"},
    .code = {{Code::DrawsRandomNumbers, "/jax/_src/random"}},
    .plumbing = {"-packages/jax/", "-packages/jaxlib/"},
    .readLabel = readJaxLabel,
    .pool = Framework::Pool::Arena,
    .poolLibrary = "xla_cuda_plugin",
    .isPoolKnownByLibrary = true,
    .addRole = addJaxRole,
    .upFront = Framework::UpFront::ShareByDefault,
    .defaultShares = {0.75},
    .fixFor = jaxFix};

}  // namespace cuwhy
