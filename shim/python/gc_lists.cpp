#include "python/frozen_objects.h"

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

}  // namespace

bool findInGcList(Object member, Object types, Object found) {
  const GcHead* first = static_cast<const GcHead*>(member) - 1;
  const auto links = readJob(first);
  const auto second = links ? readJob(follow(links->next)) : std::nullopt;
  if (!second || follow(second->previous) != first) return false;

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
