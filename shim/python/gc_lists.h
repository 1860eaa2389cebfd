// Follows the links of the garbage collector's own lists. All of it needs the GIL.
#pragma once

#include "python/api.h"

namespace cuwhy::python {

// Checks those of an object that the collector tracks, by reads that cannot fault.
bool hasExpectedGcLinks(Object member);

// The newest object of that type, if it is among the last few that were made and no collection has
// run since. A borrowed reference, or null. `marker` is a list of our own, which passed that check.
Object findNewObject(Object marker, Object type);

// Appends to the list `found` each object on the collector's list that `member` is on, if the
// address of its type is in the set `types`. False if the links are not laid out as expected.
// Python has no way to read the list of gc.freeze(), and unfreezing and freezing again would also
// freeze the job's newer objects.
bool findInGcList(Object member, Object types, Object found);

}  // namespace cuwhy::python
