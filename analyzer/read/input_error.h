#pragma once

#include <stdexcept>

namespace cuwhy {

// Input that a command cannot use. The message is one line for the user, and names the cause.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace cuwhy
