// The framework has no kernel for an operator with that type. No CUDA call failed.
#include <fmt/core.h>

#include <algorithm>
#include <regex>

#include "causes/causes.h"
#include "causes/phrases.h"

namespace cuwhy {

std::optional<Verdict> findDtypeNotImplemented(const Facts& facts) {
  const Exception* exception = facts.exception();
  if (exception == nullptr || facts.failure) return std::nullopt;
  static const std::regex kForm(R"re("([^"]{1,80})"notimplementedfor'(\w{1,40})')re");
  std::smatch parts;
  std::string text = exception->message + exception->causes;
  // A pasted text may be wrapped anywhere, and escaped for Markdown.
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n' || c == '\\'; });
  if (!std::regex_search(text, parts, kForm) || parts.str(1).find("cpu") != std::string::npos)
    return std::nullopt;
  const std::string type = parts[2];

  const Stack& stack = exception->stack;
  const auto node = std::ranges::find_if(stack, &Frame::isAutogradNode);
  const Stack forward(node != stack.end() ? node + 1 : stack.begin(), stack.end());
  Verdict verdict{
      "dtype-not-implemented",
      Confidence::Proven,
      fmt::format("PyTorch{} has no {} for {}; the GPU and the driver are fine",
                  facts.torchVersion.empty() ? "" : " " + facts.torchVersion, parts.str(1), type),
      {"No CUDA call failed."}};
  if (node != stack.end()) {
    verdict.evidence.push_back(fmt::format("It was needed by {}, the backward of {}",
                                           node->function, describeLine(forward, facts)));
  }
  const bool isInBackward =
      node == stack.end() && std::ranges::count(stack, "backward", &Frame::function) != 0;
  const std::string place =
      isInBackward ? "that operator in the forward pass" : placeOf(forward, facts);
  if (type == "ComplexHalf") {
    verdict.fixes.push_back(
        {"A half-precision FFT makes that type. Cast its input to float32 with .float(), outside "
         "autocast, for " +
         place + ". Another version of PyTorch or CUDA does not reliably help."});
  } else {
    verdict.fixes.push_back(
        {"Cast the operands to float32 with .float() at " + place +
         (type == "Half" || type == "BFloat16"
              ? ", outside autocast."
              : ", or to the type that the operator expects, such as .long() for indices.")});
  }
  return verdict;
}

}  // namespace cuwhy
