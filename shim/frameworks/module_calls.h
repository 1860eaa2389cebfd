// The Python functions through which frameworks call a module, which is their first variable.
#pragma once

#include <array>
#include <string_view>

namespace cuwhy {

struct ModuleCall {
  std::string_view file;  // the end of its path
  std::string_view function;
  int slot;
};

// In PyTorch, where `self` has moved into a cell, the other of the two functions has it. Every
// frame is compared with every slot, so frameworks that seldom meet in a process share one.
constexpr std::array kModuleCalls{ModuleCall{"module.py", "_call_impl", 0},
                                  ModuleCall{"module.py", "_wrapped_call_impl", 1},
                                  ModuleCall{"/paddle/nn/layer/layers.py", "__call__", 2},
                                  ModuleCall{"/keras/src/ops/operation.py", "__call__", 2}};

}  // namespace cuwhy
