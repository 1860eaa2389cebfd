// Tensors: the blocks that a framework hands out from its pool, and their shapes. A framework's
// hooks call these inside ownWork.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "common/format/dtypes.h"
#include "record/log.h"

namespace cuwhy {

// What a framework calls a block.
struct TensorLabel {
  std::string_view name;
  std::string_view dtype;  // for one that format::kDtypes lacks
  bool hasShape = true;
};

// A framework points cuwhyThread.tensorRequest at one while it makes a tensor, so that the
// allocation, or its failure, is recorded with the shape.
struct TensorRequest {
  std::span<const int64_t> sizes;
  int32_t dtype = format::kUnknownDtype;
  bool hasStrides = false;  // then its bytes need not follow from its sizes
  uint16_t failuresBefore = 0;
  bool isRefusalRecorded = false;
  const TensorLabel* label = nullptr;
};

// Without padding. format::kUnknown if it overflows.
uint64_t denseBytes(const TensorRequest& request);

// An array that a framework is making.
struct NewArray {
  std::vector<int64_t> sizes;
  int32_t dtype = -1;
  TensorLabel label;  // has the name of a type that format::kDtypes lacks
  uint64_t unit = 1;  // its bytes are rounded up to this

  TensorRequest request() const;
  bool hasBytes(uint64_t bytes) const;
};

// The id of its shape, for a block from the driver; 0 unless it has those bytes.
uint32_t shapeOfBlock(Log& log, const NewArray& array, uint64_t bytes);
void recordRefusedArray(Log& log, const NewArray& array);

// Before the allocator runs: fetches into the CPU cache what beginTensor will need.
void expectTensor(const TensorRequest& request);

void beginTensor(Log& log, const void* pointer, uint64_t bytes, int device);
// For a caller that makes several tensors at one place, or that has no use for a native stack.
void beginTensor(Log& log, const format::Origin& origin, uint64_t name, uint64_t bytes, int device);

// What a compiled function knows of an output once it has run.
struct KnownTensor {
  uint64_t bytes = 0;  // 0 if it is not to be recorded
  uint32_t shape = 0;
  int device = 0;
};

// Of cuwhyThread.tensorRequest. Empty if the id holds only for now, as a late one does.
std::optional<uint32_t> lastingShape(Log& log, uint64_t blockBytes);
// The tensors that one call has returned, named by their handles.
void beginTensors(Log& log, const format::Origin& origin, const void* const* handles,
                  std::span<const KnownTensor> tensors);

// Call it before the address can be handed out again.
void endTensor(Log& log, const void* pointer);

// What a pool knows of a refusal, beside its size. docs/format.md lists the names.
struct PoolFigure {
  const char* name;
  uint64_t value;  // may be format::kUnknown
};

// The framework has no memory for a tensor. `bytes` may be format::kUnknown. One pool must always
// give the same figures.
void refuseTensor(Log& log, uint64_t bytes, int device,
                  std::initializer_list<PoolFigure> figures = {}, uint16_t flags = 0);

}  // namespace cuwhy
