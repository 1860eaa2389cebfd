#include "python/values.h"

#include "common/format/dtypes.h"
#include "python/api.h"

namespace cuwhy::python {
namespace {

Address typeOf(Address object) { return object != 0 ? read(object, kObjectType) : 0; }

std::string_view typeNameOf(Address object) {
  return object != 0 ? read<const char*>(typeOf(object), kTypeName) : "";
}

bool addSize(Address object, std::vector<int64_t>& sizes) {
  if (typeOf(object) != PYTHON_TYPE(PyLong_Type)) return false;
  int overflows = 0;
  sizes.push_back(CALL(long long, PyLong_AsLongLongAndOverflow, object, &overflows));
  return sizes.back() >= 0;
}

}  // namespace

bool addSizes(Address object, std::vector<int64_t>& sizes) {
  const bool isTuple = typeOf(object) == PYTHON_TYPE(PyTuple_Type);
  const bool isList =
      typeOf(object) == PYTHON_TYPE(PyList_Type) && CALL(int, PyGILState_Check) != 0;
  if (!isTuple && !isList) return addSize(object, sizes);
  for (ssize_t i = 0; i < read<ssize_t>(object, kObjectLength); ++i) {
    const Address item = isTuple ? CALL(Address, PyTuple_GetItem, object, i)
                                 : CALL(Address, PyList_GetItem, object, i);
    if (!addSize(item, sizes)) return false;
  }
  return true;
}

int32_t dtypeOfNumpy(Address object) {
  constexpr size_t kCharacter = 25;  // of PyArray_Descr, in NumPy 1 and 2
  constexpr std::string_view kCharacters = "?bBhHiIlLqQefdFD";
  static constexpr auto kDtypeOf = format::dtypeTable(
      {"bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "int64",
       "uint64", "float16", "float32", "float64", "complex64", "complex128"});
  if (!typeNameOf(object).starts_with("numpy.dtype")) return -1;
  return kDtypeOf(static_cast<uint32_t>(kCharacters.find(read<char>(object, kCharacter))));
}

std::optional<NewArray> layoutOfNumpy(Address object) {
  constexpr size_t kRank = 24, kSizes = 32, kDtype = 56;  // of PyArrayObject
  if (typeNameOf(object) != "numpy.ndarray") return std::nullopt;
  const auto* sizes = read<const int64_t*>(object, kSizes);
  return NewArray{{sizes, sizes + read<int>(object, kRank)}, dtypeOfNumpy(read(object, kDtype))};
}

}  // namespace cuwhy::python
