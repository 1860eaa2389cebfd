// Reads the plain values that describe an array. It runs no Python code and counts no reference, so
// it needs no GIL. Each object must be alive, or 0.
#pragma once

#include <vector>

#include "python/frames.h"
#include "record/tensors.h"

namespace cuwhy::python {

// As C has it, such as "numpy.ndarray". Empty for 0.
std::string_view typeNameOf(Address object);

// Appends an integer, Python's or NumPy's, or those of a tuple. With the GIL it also reads a list,
// or a NumPy array of them. False for anything else.
bool addSizes(Address object, std::vector<int64_t>& sizes);

// An array of that numpy.dtype, with no sizes yet. Empty for any other object.
std::optional<NewArray> arrayOfType(Address dtype);

// Empty for anything but a plain numpy.ndarray.
std::optional<NewArray> layoutOfNumpy(Address object);

}  // namespace cuwhy::python
