#include "python/values.h"

#include "common/format/dtypes.h"
#include "python/api.h"

namespace cuwhy::python {
namespace {

// These places are the same in NumPy 1 and 2.
constexpr size_t kScalarValue = 16;
constexpr size_t kScalarType = 16, kCharacter = 25;                                // PyArray_Descr
constexpr size_t kData = 16, kRank = 24, kSizes = 32, kStrides = 40, kDtype = 56;  // PyArrayObject

Address typeOf(Address object) { return object != 0 ? read(object, kObjectType) : 0; }

// Of a type such as "numpy.int32", whose value lies at that address.
bool addNumpySize(std::string_view type, Address value, std::vector<int64_t>& sizes) {
  if (!type.starts_with("numpy.")) return false;
  const std::string_view name = type.substr(type.find('.') + 1);
  const format::Dtype* dtype = format::findDtype(format::dtypeNamed(name));
  if (dtype == nullptr || !(name.starts_with("int") || name.starts_with("uint"))) return false;
  std::memcpy(&sizes.emplace_back(0), reinterpret_cast<const void*>(value), dtype->bytes);
  return sizes.back() >= 0;
}

bool addSize(Address object, std::vector<int64_t>& sizes) {
  if (typeOf(object) != PYTHON_TYPE(PyLong_Type))
    return addNumpySize(typeNameOf(object), object + kScalarValue, sizes);
  int overflows = 0;
  sizes.push_back(CALL(long long, PyLong_AsLongLongAndOverflow, object, &overflows));
  return sizes.back() >= 0;
}

std::string_view scalarNameOf(Address dtype) {
  return read<const char*>(read(dtype, kScalarType), kTypeName);
}

bool addItemsOfNumpy(Address array, std::vector<int64_t>& sizes) {
  if (read<int>(array, kRank) != 1) return false;
  const std::string_view type = scalarNameOf(read(array, kDtype));
  for (size_t i = 0; i < read(read(array, kSizes), 0); ++i) {
    if (!addNumpySize(type, read(array, kData) + i * read(read(array, kStrides), 0), sizes))
      return false;
  }
  return true;
}

}  // namespace

std::string_view typeNameOf(Address object) {
  return object != 0 ? read<const char*>(typeOf(object), kTypeName) : "";
}

bool addSizes(Address object, std::vector<int64_t>& sizes) {
  const bool isTuple = typeOf(object) == PYTHON_TYPE(PyTuple_Type);
  const bool mayReadMutable = !isTuple && CALL(int, PyGILState_Check) != 0;
  if (mayReadMutable && typeNameOf(object) == "numpy.ndarray")
    return addItemsOfNumpy(object, sizes);
  const bool isList = mayReadMutable && typeOf(object) == PYTHON_TYPE(PyList_Type);
  if (!isTuple && !isList) return addSize(object, sizes);
  for (ssize_t i = 0; i < read<ssize_t>(object, kObjectLength); ++i) {
    const Address item = isTuple ? CALL(Address, PyTuple_GetItem, object, i)
                                 : CALL(Address, PyList_GetItem, object, i);
    if (!addSize(item, sizes)) return false;
  }
  return true;
}

std::optional<NewArray> arrayOfType(Address dtype) {
  constexpr std::string_view kCharacters = "?bBhHiIlLqQefdFD";
  static constexpr auto kDtypeOf = format::dtypeTable(
      {"bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "int64",
       "uint64", "float16", "float32", "float64", "complex64", "complex128"});
  if (!typeNameOf(dtype).starts_with("numpy.dtype")) return std::nullopt;
  // Another package's type, such as bfloat16, may have any character.
  const std::string_view scalar = scalarNameOf(dtype);
  const std::string_view name = scalar.substr(scalar.rfind('.') + 1);
  const auto place = static_cast<uint32_t>(kCharacters.find(read<char>(dtype, kCharacter)));
  NewArray array{.dtype =
                     scalar.starts_with("numpy.") ? kDtypeOf(place) : format::dtypeNamed(name)};
  if (array.dtype < 0) array.label.dtype = name == "void" ? "record" : name;
  return array;
}

std::optional<NewArray> layoutOfNumpy(Address object) {
  if (typeNameOf(object) != "numpy.ndarray") return std::nullopt;
  auto array = arrayOfType(read(object, kDtype));
  const auto* sizes = read<const int64_t*>(object, kSizes);
  if (array) array->sizes.assign(sizes, sizes + read<int>(object, kRank));
  return array;
}

}  // namespace cuwhy::python
