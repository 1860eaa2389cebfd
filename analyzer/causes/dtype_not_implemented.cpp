// The framework has no kernel for an operator with that type.
#include "causes/rule.h"
#include "facts/framework.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

Fix castOperands(const std::string& type, const Text& place) {
  if (type == "ComplexHalf")
    return {tr(
        "A half-precision FFT makes that type. Cast its input to float32 with .float(), outside "
        "autocast, for {place}. Another version of the framework or CUDA does not reliably help.",
        place)};
  if (type == "Half" || type == "BFloat16")
    return {tr("Cast the operands to float32 with .float() at {place}, outside autocast.", place)};
  return {
      tr("Cast the operands to float32 with .float() at {place}, or to the type that the operator "
         "expects, such as .long() for indices.",
         place)};
}

}  // namespace

Answer rules::dtypeNotImplemented(const Facts& facts) {
  const ErrorReport& error = facts.error();
  if (error.is(ErrorKind::HalfFftSize)) {
    return Finding{Confidence::Proven,
                   tr("cuFFT takes half precision only for sizes that are powers of two"),
                   {},
                   {castOperands("Half", orFailedLine(placeOf(facts.exception()->stack, facts)))}};
  }
  if (error.is(ErrorKind::NeedsHalfType)) {
    return Finding{Confidence::Proven,
                   tr("FlashAttention has kernels only for float16 and bfloat16"),
                   {},
                   {{tr("Load the model in one of those types, or call it under autocast.")}}};
  }
  if (facts.failure || !error.is(ErrorKind::NoKernelForType))
    return No{"no kernel was missing for a type"};
  const Stack& stack = facts.exception()->stack;
  const auto node = std::ranges::find_if(stack, &Frame::isAutogradNode);
  const Stack forward(node != stack.end() ? node + 1 : stack.begin(), stack.end());
  const std::string framework =
      error.framework->name + (facts.frameworkVersion.empty() ? "" : " " + facts.frameworkVersion);
  Finding finding{Confidence::Proven,
                  tr("{framework} has no {kernel} for {type}; the GPU and the driver are fine",
                     framework, error.kernel, error.kernelType)};
  if (facts.coverage.driver) finding.evidence.push_back(tr("No CUDA call failed."));

  // Some kernels' names do not tell their device.
  if (!SearchText(error.kernel).hasAny({"cuda", "gpu"})) {
    finding.confidence = Confidence::Likely;
    finding.summary = tr("{framework} has no {kernel} for {type} on this tensor's device",
                         framework, error.kernel, error.kernelType);
    if (error.kernelType == "Half" || error.kernelType == "BFloat16") {
      finding.evidence.push_back(
          tr("The GPU's kernels nearly all take that type, so the tensor is probably on the CPU."));
      addFix(finding, fixFor(Remedy::CheckDevice, facts));
    }
  }
  if (node != stack.end())
    finding.evidence.push_back(tr("It was needed by {node}, the backward of {line}", node->function,
                                  describeLine(forward, facts)));
  const bool isInBackward =
      node == stack.end() && std::ranges::count(stack, "backward", &Frame::function) != 0;
  finding.fixes.push_back(
      castOperands(error.kernelType, isInBackward ? tr("that operator in the forward pass")
                                                  : orFailedLine(placeOf(forward, facts))));
  return finding;
}

}  // namespace cuwhy
