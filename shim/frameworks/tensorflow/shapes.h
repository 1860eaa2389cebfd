// Reads TensorFlow's shapes. `library` is an address in the copy of it that made them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/format/dtypes.h"
#include "frameworks/hook.h"

namespace cuwhy::tensorflow {

constexpr auto kDtypeOf = format::dtypeTable(
    {"",         "float32",   "float64", "int32",       "uint8",        "int16",   "int8",
     "",         "complex64", "int64",   "bool",        "qint8",        "quint8",  "qint32",
     "bfloat16", "",          "",        "uint16",      "complex128",   "float16", "",
     "",         "uint32",    "uint64",  "float8_e5m2", "float8_e4m3fn"});

// Of a TensorShape.
std::optional<std::vector<int64_t>> sizesOf(const void* shape, const void* library);

// An element-wise kernel's request for its result.
struct KernelCall {
  Word context;
  uint64_t count;
  uint64_t elementBytes;
};

struct ResultShape {
  std::vector<int64_t> sizes;
  int32_t dtype = -1;
  std::string width;  // such as "4-byte", where the type is not known
};

// What the kernel's inputs broadcast to; empty unless that has `count` elements. It is for a
// refusal, as it leaves one of TensorFlow's error messages unfreed.
std::optional<ResultShape> resultOf(const KernelCall& call, const std::string& operatorName,
                                    const void* library);

}  // namespace cuwhy::tensorflow
