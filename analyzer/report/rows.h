// The rows of the sections about a failure and about memory. Each list is empty if there is
// nothing to say.
#pragma once

#include "facts/facts.h"
#include "report/document.h"

namespace cuwhy {

// The end for null.
inline Stack::Iterator positionOf(const Frame* frame, const Stack& stack) {
  return std::ranges::find(stack, frame, [](const Frame& each) { return &each; });
}

// The user's line, quoted, and where in the libraries it led. `callers` is how many to add.
Rows stackRows(const Stack& stack, const Facts& facts, size_t callers);

// These need `facts.failure`.
Rows failureRows(const Facts& facts, size_t callers);
Rows argumentRows(const RecordedCall& call);
Rows kernelRows(const Failure& failure);
Rows driverLogRows(const Failure& failure);

// What lay behind a failed GEMM's pointers, and how it differs from its last success.
Rows operandRows(const Facts& facts);
Rows lastSuccessRows(const Facts& facts);

// "in step 92, during backward"
Text describePosition(const Facts& facts);

// "train.py:41", without the function.
Text lineOf(Frame frame, const Facts& facts);

// Rows of a size and what it is. One of no bytes is left out.
void addSizeRow(Rows& rows, Bytes bytes, Text what);
// `when` stands beside the gauge, unless the job failed.
Rows memoryRows(const Facts& facts, const Text& when = tr("at the peak"));
Rows layerRows(const Facts& facts, size_t most);
Section holdersSection(const Facts& facts, size_t most, Wrap wrap);

Text wordFor(Category category);

// "tensors: activation 4.20 GiB, parameter 475 MiB"
Text describeTensors(const Facts& facts);

}  // namespace cuwhy
