// gc.freeze() moves objects to a list that Python has no way to read. Unfreezing and freezing again
// would also freeze the job's newer objects, so this follows the collector's own links instead.
#pragma once

#include "python/api.h"

namespace cuwhy::python {

// Appends to the list `found` each object on the collector's list that `member` is on, if the
// address of its type is in the set `types`. Needs the GIL. False if the links are not laid out as
// expected.
bool findInGcList(Object member, Object types, Object found);

}  // namespace cuwhy::python
