// Dumps get attached to bug reports, so what looks like a secret is masked before it is written.
#pragma once

#include <string>
#include <vector>

namespace cuwhy {

std::string maskSecrets(const std::string& text);

// Also masks an argument that follows an option such as --token.
std::vector<std::string> maskSecrets(const std::vector<std::string>& command);

}  // namespace cuwhy
