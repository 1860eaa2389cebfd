// A call's arguments, as the dump keeps them: one word each. Their names and types are needed only
// until the hook's definition has been written.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string>
#include <type_traits>

#include "cuda/nvidia.h"
#include "format/stream.h"
#include "intercept/hook.h"

namespace cuwhy {

// The type under which the dump lists an argument; an enum's is its name in NVIDIA's headers.
template <class T>
constexpr const char* typeName() {
  if constexpr (std::is_same_v<T, cublasOperation_t>) return "cublasOperation_t";
  if constexpr (std::is_same_v<T, cudaDataType>) return "cudaDataType";
  if constexpr (std::is_same_v<T, cublasComputeType_t>) return "cublasComputeType_t";
  if constexpr (std::is_same_v<T, cublasGemmAlgo_t>) return "cublasGemmAlgo_t";
  if constexpr (std::is_same_v<T, cudaMemcpyKind>) return "cudaMemcpyKind";
  if constexpr (std::is_same_v<T, dim3>) return "dim3";
  if constexpr (std::is_pointer_v<T> || std::is_same_v<T, CUdeviceptr>) return "pointer";
  return std::is_unsigned_v<T> ? "unsigned" : "signed";
}

template <class T>
uint64_t toWord(T value) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<uintptr_t>(value);
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<uint64_t>(static_cast<int>(value));
  } else if constexpr (std::is_same_v<T, dim3>) {
    // Only x may pass 65535, so the other two saturate.
    return uint64_t{value.x} << 32 | std::min(value.y, 0xffffU) << 16 | std::min(value.z, 0xffffU);
  } else {
    return static_cast<uint64_t>(value);
  }
}

class CallArguments {
 public:
  // Keeps names and types from here on.
  void startDescribing() { description_.emplace(); }
  bool isDescribed() const { return description_.has_value(); }

  // The function's own parameters, which come first. Bit i of `kResults` marks a result.
  template <uint64_t kResults, class... Types>
  void list(bool hasSucceeded, Types... values) {
    [&]<size_t... kPlace>(std::index_sequence<kPlace...>) {
      (set<(kResults >> kPlace & 1) != 0>(kPlace, hasSucceeded, values), ...);
      static constexpr std::array<const char*, sizeof...(Types)> kTypes{
          typeName<Recorded<(kResults >> kPlace & 1) != 0, Types>>()...};
      if (description_) [[unlikely]] {
        description_->listedTypes = kTypes;
      }
    }(std::index_sequence_for<Types...>{});
    count_ = sizeof...(Types);
  }

  void add(const char* name, const char* type, std::optional<uint64_t> value) {
    if (count_ == format::kMaxArguments) return;
    if (description_) [[unlikely]] {
      describe(name, type, description_->added);
    }
    if (!value) unknown_ |= uint64_t{1} << count_;
    words_[count_++] = value.value_or(0);
  }

  std::optional<uint64_t> at(size_t place) const {
    return place < count_ ? std::optional(words_[place]) : std::nullopt;
  }
  size_t count() const { return count_; }
  uint64_t unknownBits() const { return unknown_; }
  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), count_ * sizeof(uint64_t)};
  }

  // The tail of the hook's CallDefinition.
  std::string definition(const Hook& hook) const {
    std::string tail = format::joinTexts({hook.name});
    std::string_view names = hook.parameters;
    for (const char* type : description_->listedTypes) {
      const std::string_view name = takeName(names);
      describe(name.substr(name.starts_with('*') ? 1 : 0), type, tail);
    }
    return tail + description_->added;
  }

 private:
  struct Description {
    std::span<const char* const> listedTypes;
    std::string added;
  };

  template <bool kIsResult, class T>
  using Recorded = std::conditional_t<kIsResult, std::remove_pointer_t<T>, T>;

  template <bool kIsResult, class T>
  void set(size_t place, [[maybe_unused]] bool hasSucceeded, T value) {
    if constexpr (kIsResult) {
      const bool isSet = hasSucceeded && value != nullptr;
      words_[place] = isSet ? toWord(*value) : 0;
      if (!isSet) unknown_ |= uint64_t{1} << place;
    } else {
      words_[place] = toWord(value);
    }
  }

  [[gnu::cold, gnu::noinline]] static void describe(std::string_view name, const char* type,
                                                    std::string& texts) {
    format::appendText(texts, std::string(name) + ":" + type);
  }

  size_t count_ = 0;
  uint64_t unknown_ = 0;
  std::optional<Description> description_;
  // Left unset: most calls succeed, and are not recorded.
  std::array<uint64_t, format::kMaxArguments> words_;
};

}  // namespace cuwhy
