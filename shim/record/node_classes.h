// The C++ classes of autograd nodes, by which a report names the step of a backward pass.
#pragma once

#include <typeinfo>

#include "record/log.h"

namespace cuwhy {

// Entry -1 of a polymorphic object's vtable is its type_info.
inline const char* classOf(const void* node) {
  return (*static_cast<const std::type_info* const* const*>(node))[-1]->name();
}

uint16_t recordNodeClass(Log& log, const void* node);

}  // namespace cuwhy
