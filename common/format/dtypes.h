// c10::ScalarType. Saved models depend on these numbers, so PyTorch only ever adds to them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace cuwhy::format {

struct Dtype {
  int32_t number;
  const char* name;
  uint64_t bytes;
};

constexpr std::array<Dtype, 25> kDtypes{{
    {0, "uint8", 1},
    {1, "int8", 1},
    {2, "int16", 2},
    {3, "int32", 4},
    {4, "int64", 8},
    {5, "float16", 2},
    {6, "float32", 4},
    {7, "float64", 8},
    {8, "complex32", 4},
    {9, "complex64", 8},
    {10, "complex128", 16},
    {11, "bool", 1},
    {12, "qint8", 1},
    {13, "quint8", 1},
    {14, "qint32", 4},
    {15, "bfloat16", 2},
    {23, "float8_e5m2", 1},
    {24, "float8_e4m3fn", 1},
    {25, "float8_e5m2fnuz", 1},
    {26, "float8_e4m3fnuz", 1},
    {27, "uint16", 2},
    {28, "uint32", 4},
    {29, "uint64", 8},
    {44, "float8_e8m0fnu", 1},
    {45, "float4_e2m1fn_x2", 1},
}};

// Null for one that is not listed.
constexpr const Dtype* findDtype(int32_t number) {
  for (const Dtype& dtype : kDtypes) {
    if (dtype.number == number) return &dtype;
  }
  return nullptr;
}

// For a framework that numbers its types otherwise. -1 for a name that is not listed.
constexpr int32_t dtypeNamed(std::string_view name) {
  for (const Dtype& dtype : kDtypes) {
    if (dtype.name == name) return dtype.number;
  }
  return -1;
}

// A table from a framework's own numbers, which are the places of the names, to these.
template <size_t kCount>
constexpr auto dtypeTable(const char* const (&names)[kCount]) {
  std::array<int32_t, kCount> numbers{};
  for (size_t i = 0; i < kCount; ++i) numbers[i] = dtypeNamed(names[i]);
  return [numbers](uint32_t own) { return own < kCount ? numbers[own] : -1; };
}

}  // namespace cuwhy::format
