#include "frameworks/cupy/arrays.h"

#include <array>

#include "base/time_share.h"
#include "python/gc_lists.h"
#include "python/stack.h"
#include "python/values.h"
#include "record/process.h"

namespace cuwhy::cupy {
namespace {

using python::Address;
using python::Object;

// Only a thread with the GIL touches it.
struct Arrays {
  Object type = nullptr;
  // The __get__ of CuPy's own `data`, `shape` and `dtype`: the job's subclass may have others.
  std::array<Object, 3> getters{};
  Object marker = nullptr;
  Object gc = nullptr;
  std::pair<int64_t, int64_t> counts{-1, -1};
  bool isOff = false;
} arrays;

// False while CuPy is being imported, and for one that is laid out otherwise.
bool findArrayType() {
  if (arrays.marker != nullptr || arrays.isOff) return !arrays.isOff;
  Object core =
      CALL(Object, PyDict_GetItemString, CALL(Object, PyImport_GetModuleDict), "cupy._core.core");
  if (core == nullptr) return false;
  const auto member = [](Object of, const char* name) {
    return of != nullptr ? CALL(Object, PyObject_GetAttrString, of, name) : nullptr;
  };
  Object type = member(core, "ndarray");
  size_t count = 0;
  for (const char* name : {"data", "shape", "dtype"}) {
    Object getter = member(member(type, name), "__get__");
    if (getter == nullptr) break;
    arrays.getters[count++] = getter;
  }
  if (count == arrays.getters.size()) arrays.gc = CALL(Object, PyImport_ImportModule, "gc");
  Object marker = arrays.gc != nullptr ? CALL(Object, PyList_New, ssize_t{0}) : nullptr;
  arrays.type = type;
  arrays.marker = marker;
  arrays.isOff = marker == nullptr || !python::hasExpectedGcLinks(marker);
  if (!arrays.isOff) return true;
  CALL(void, PyErr_Clear);
  ownWork([] {
    Process::current().reportLayerOff("shapes", "this CuPy's arrays are not laid out as expected");
  });
  return false;
}

// Empty unless it is an array that has no data, and needs those bytes.
std::optional<NewArray> readIfAsking(Object object, Request request) {
  const auto call = PYTHON_SYMBOL(PyObject_CallFunctionObjArgs, Address (*)(Object, ...));
  CALL(void, Py_IncRef, object);
  std::array<Address, 3> values{};
  for (size_t i = 0; i < values.size() && (i == 0 || values[i - 1] != 0); ++i)
    values[i] = call(arrays.getters[i], object, Object{});
  const auto [data, shape, dtype] = values;
  auto array = python::arrayOfType(dtype);
  if (array) array->unit = request.unit;
  const bool isAsking = array && data == PYTHON_TYPE(_Py_NoneStruct) &&
                        python::addSizes(shape, array->sizes) && array->hasBytes(request.bytes);
  if (dtype == 0) CALL(void, PyErr_Clear);
  for (const Address value : values) CALL(void, Py_DecRef, value);
  CALL(void, Py_DecRef, object);
  return isAsking ? std::move(array) : std::nullopt;
}

// A new reference, or null.
Object callGc(const char* function) {
  const auto callMethod =
      PYTHON_SYMBOL(PyObject_CallMethod, Object (*)(Object, const char*, const char*, ...));
  Object result = callMethod(arrays.gc, function, nullptr);
  if (result == nullptr) CALL(void, PyErr_Clear);
  return result;
}

// Since it was last asked. Each collection changes the counts of the two older generations.
bool hasCollected() {
  std::vector<int64_t> counts;
  Object tuple = callGc("get_count");
  python::addSizes(reinterpret_cast<Address>(tuple), counts);
  CALL(void, Py_DecRef, tuple);
  const auto older = counts.size() == 3 ? std::pair(counts[1], counts[2]) : arrays.counts;
  return std::exchange(arrays.counts, older) != older;
}

// A collection may have moved the array among the older objects.
std::optional<NewArray> searchAllObjects(Request request) {
  Object all = callGc("get_objects");
  if (all == nullptr) return std::nullopt;
  std::optional<NewArray> found;
  for (auto i = CALL(ssize_t, PyList_Size, all); i-- > 0 && !found;) {
    const auto object = CALL(Address, PyList_GetItem, all, i);
    if (CALL(int, PyType_IsSubtype, python::read(object, python::kObjectType), arrays.type) != 0)
      found = readIfAsking(reinterpret_cast<Object>(object), request);
  }
  CALL(void, Py_DecRef, all);
  return found;
}

}  // namespace

std::optional<NewArray> arrayBeingMade(Request request) {
  if (request.bytes == 0 || !isPythonLayoutKnown() || !findArrayType()) return std::nullopt;
  Object newest = python::findNewObject(arrays.marker, arrays.type);
  auto array = newest != nullptr ? readIfAsking(newest, request) : std::nullopt;
  static TimeShare share(std::chrono::milliseconds(500), 100);
  // After a refusal, CuPy collects in full and asks again. That may leave the counts as they were.
  if (!array && (hasCollected() || cuwhyThread.wasOutOfMemory))
    share.spend([&] { array = searchAllObjects(request); });
  return array;
}

}  // namespace cuwhy::cupy
