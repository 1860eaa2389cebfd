#include "frameworks/tensor_makers.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

const TensorMaker* makerAt(const PythonFrame& frame, bool isInnermost) {
  for (const Framework* framework : frameworks()) {
    for (const TensorMaker& maker : framework->makers) {
      if (frame.file.ends_with(maker.file) && frame.function.starts_with(maker.function) &&
          (!maker.isInnermost || isInnermost))
        return &maker;
    }
  }
  return nullptr;
}

}  // namespace

const TensorMaker* findTensorMaker(const std::vector<const PythonFrame*>& stack) {
  for (const PythonFrame* frame : stack) {
    if (frame->module != 0) break;
    if (const TensorMaker* maker = makerAt(*frame, frame == stack.front())) return maker;
  }
  return findMakerWithOwnPool(stack);
}

const TensorMaker* findMakerWithOwnPool(const std::vector<const PythonFrame*>& stack) {
  for (const PythonFrame* frame : stack) {
    if (const TensorMaker* maker = makerAt(*frame, false); maker != nullptr && maker->hasOwnPool)
      return maker;
  }
  return nullptr;
}

bool namesKvCache(std::string_view name) {
  // With an underscore around each word, so that "k_cache" is not found in "mask_cache".
  std::string words = "_";
  for (const unsigned char c : name)
    words += std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : '_';
  words += '_';
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{
          "_kv_cache", "_kvcache", "_k_cache", "_v_cache", "_cache_k_", "_cache_v_", "_key_cache",
          "_value_cache", "_past_key", "_past_value", "_past_kv", "_layer_past_"},
      [&](std::string_view word) { return words.find(word) != std::string::npos; });
}

}  // namespace cuwhy
