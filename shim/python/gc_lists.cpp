#include "python/gc_lists.h"

#include "base/job_memory.h"
#include "python/frames.h"

namespace cuwhy::python {
namespace {

// PyGC_Head, which lies just before its object. The low bits of both links are flags.
struct GcHead {
  Address next;
  Address previous;
};

const GcHead* follow(Address link) { return reinterpret_cast<const GcHead*>(link & ~Address{3}); }

const GcHead* headOf(Object object) { return static_cast<const GcHead*>(object) - 1; }

}  // namespace

bool hasExpectedGcLinks(Object member) {
  const auto links = readJob(headOf(member));
  const auto next = links ? readJob(follow(links->next)) : std::nullopt;
  return next && follow(next->previous) == headOf(member);
}

Object findNewObject(Object marker, Object type) {
  constexpr int kMostObjects = 32;
  // This makes it the last of the youngest generation, and starts no collection.
  CALL(void, PyObject_GC_UnTrack, marker);
  CALL(void, PyObject_GC_Track, marker);
  const GcHead* end = follow(headOf(marker)->next);
  const GcHead* head = follow(headOf(marker)->previous);
  for (int i = 0; i < kMostObjects && head != end; ++i, head = follow(head->previous)) {
    const auto object = reinterpret_cast<Address>(head + 1);
    if (CALL(int, PyType_IsSubtype, read(object, kObjectType), type) != 0)
      return reinterpret_cast<Object>(object);
  }
  return nullptr;
}

bool findInGcList(Object member, Object types, Object found) {
  if (!hasExpectedGcLinks(member)) return false;
  const GcHead* first = headOf(member);

  // Nothing in this loop runs Python code or starts a collection, so the list cannot change. Its
  // head is no object: in place of a type it has a counter, which is not in `types`.
  for (const GcHead* head = follow(first->next); head != first; head = follow(head->next)) {
    const auto object = reinterpret_cast<Address>(head + 1);
    Object type = PYTHON_SYMBOL(PyLong_FromSize_t, Object (*)(size_t))(read(object, kObjectType));
    if (type == nullptr) break;
    const int isWanted = PYTHON_SYMBOL(PySet_Contains, int (*)(Object, Object))(types, type);
    PYTHON_SYMBOL(Py_DecRef, void (*)(Object))(type);
    const auto append = PYTHON_SYMBOL(PyList_Append, int (*)(Object, Address));
    if (isWanted == 1 && append(found, object) != 0) break;
  }
  return true;
}

}  // namespace cuwhy::python
