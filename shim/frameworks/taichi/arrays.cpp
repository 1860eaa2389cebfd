#include "frameworks/taichi/arrays.h"

#include "python/agent.h"
#include "python/api.h"
#include "python/stack.h"
#include "python/values.h"
#include "record/process.h"

namespace cuwhy::taichi {
namespace {

using python::Address;
using python::readSafely;

bool isOff = false;  // only a thread with the GIL touches it

// A DataType of pybind11's points to a C++ one, which is only a pointer to the sole Type of its
// kind. Python's == could start a collection, and so run the job's code inside Taichi's allocator.
bool isSameType(Address one, Address other) {
  constexpr size_t kValue = 16;
  if (one == other) return true;
  if (python::read(one, python::kObjectType) != python::read(other, python::kObjectType))
    return false;
  const Address type = readSafely(readSafely(one, kValue), 0);
  return type != 0 && type == readSafely(readSafely(other, kValue), 0);
}

// -1 for anything but one of Taichi's plain types.
int32_t dtypeOf(Address object) {
  const auto module = CALL(Address, PyDict_GetItemString, CALL(Address, PyImport_GetModuleDict),
                           "taichi.types.primitive_types");
  if (module == 0 || python::read(module, python::kObjectType) != PYTHON_TYPE(PyModule_Type))
    return -1;
  const auto members = CALL(Address, PyModule_GetDict, module);
  for (const format::Dtype& dtype : format::kDtypes) {
    const auto known = CALL(Address, PyDict_GetItemString, members, dtype.name);
    if (known != 0 && isSameType(known, object)) return dtype.number;
  }
  return -1;
}

}  // namespace

// __init__(self, dtype, shape), where a vector has n before dtype, and a matrix n and m.
std::optional<NewArray> arrayBeingMade(const Log& log, uint64_t bytes) {
  const auto call = findPythonCall(log, "__init__");
  if (!call || call->argumentCount() == 0 || CALL(int, PyGILState_Check) == 0 || isOff)
    return std::nullopt;
  const std::string file = fileOf(*call);
  if (!file.ends_with("/taichi/lang/_ndarray.py") && !file.ends_with("/taichi/lang/matrix.py"))
    return std::nullopt;
  const size_t last = call->argumentCount() - 1;
  const Address type = last >= 2 ? call->argument(last - 1) : 0;
  const bool isPythons = type == PYTHON_TYPE(PyFloat_Type) || type == PYTHON_TYPE(PyLong_Type);
  if (!isPythons && !python::typeNameOf(type).ends_with("DataType")) {
    isOff = python::typeNameOf(call->argument(0)).ends_with("Ndarray");
    if (isOff)
      Process::current().reportLayerOff("shapes",
                                        "this Taichi does not make its arrays as expected");
    return std::nullopt;
  }
  NewArray array{.unit = 4096};
  if (!python::addSizes(call->argument(last), array.sizes)) return std::nullopt;
  for (size_t i = 1; i < last - 1; ++i) {
    if (!python::addSizes(call->argument(i), array.sizes)) return std::nullopt;
  }
  if (!isPythons) {
    array.dtype = dtypeOf(type);
    return array;
  }
  // Python's own types are as wide as ti.init() says. The bytes of a tiny array do not show it.
  std::vector<NewArray> fitting;
  for (const char* bits : {"16", "32", "64"}) {
    array.dtype =
        format::dtypeNamed(std::string(type == PYTHON_TYPE(PyLong_Type) ? "int" : "float") + bits);
    if (array.hasBytes(bytes)) fitting.push_back(array);
  }
  return fitting.size() == 1 ? std::optional(fitting[0]) : std::nullopt;
}

void noteNewBlock(const Log& log) {
  const auto call = findPythonCall(log, "_finalize");
  if (call && fileOf(*call).ends_with("/taichi/_snode/fields_builder.py")) askForNewestNames();
}

}  // namespace cuwhy::taichi
