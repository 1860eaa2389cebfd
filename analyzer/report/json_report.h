// `cuwhy explain --json`. Scripts depend on these keys: add, never rename or remove.
#pragma once

#include "base/json.h"
#include "causes/verdict.h"
#include "facts/facts.h"

namespace cuwhy {

std::string jsonReport(const Facts& facts, const Verdict& verdict);
Json jsonOfRegion(const Facts& facts);

Json englishJson(const Texts& texts);
Json verdictJson(const Verdict& verdict);
Json shapeJson(const std::optional<TensorShape>& shape);
Json stackJson(const Stack& stack);

// The fields of a decoded struct become an object, with its pointer under "address".
Json argumentsJson(const std::vector<Argument>& arguments);

}  // namespace cuwhy
