// The Python functions through which frameworks call a module, which is their first variable.
#pragma once

#include <array>
#include <string_view>

namespace cuwhy {

struct ModuleCall {
  std::string_view file;  // the end of its path
  std::string_view function;
};

// In PyTorch, where `self` has moved into a cell, the other of the two functions has it.
constexpr std::array kModuleCalls{ModuleCall{"module.py", "_call_impl"},
                                  ModuleCall{"module.py", "_wrapped_call_impl"},
                                  ModuleCall{"/paddle/nn/layer/layers.py", "__call__"}};

}  // namespace cuwhy
