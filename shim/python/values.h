// Reads the plain values that describe an array. It runs no Python code and counts no reference, so
// it needs no GIL. Each object must be alive, or 0.
#pragma once

#include <vector>

#include "python/frames.h"
#include "record/tensors.h"

namespace cuwhy::python {

// Appends an int, or those of a tuple. With the GIL it reads a list too. False for anything else.
bool addSizes(Address object, std::vector<int64_t>& sizes);

// The number in format::kDtypes of a numpy.dtype; -1 for any other type or object.
int32_t dtypeOfNumpy(Address object);

// Empty for anything but a plain numpy.ndarray.
std::optional<NewArray> layoutOfNumpy(Address object);

}  // namespace cuwhy::python
