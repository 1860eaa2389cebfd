// What cuwhy says about itself, on standard error.
#pragma once

#include <string>

namespace cuwhy {

// One line that starts with "cuwhy: ".
void complain(const std::string& message);

// Shown when CUWHY_DEBUG is set.
void trace(const std::string& message);

}  // namespace cuwhy
