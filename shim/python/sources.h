// The shim's Python files. The build puts them into the library.
#pragma once

#include <span>

namespace cuwhy::python {

struct Source {
  const char* name;  // without its folder and suffix
  const char* text;
};

std::span<const Source> sources();

}  // namespace cuwhy::python
