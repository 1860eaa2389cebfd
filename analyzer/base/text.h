// A message for a person: a whole sentence or label, kept as its English template and its values.
// Only a renderer turns it into a string, in the reader's language.
//
//   tr("{idle} is idle in {framework}'s pool.", Size{idle}, framework.name)
//   trn(count, "The job got past {n} failed call.", "The job got past {n} failed calls.")
//
// Values are given in the order in which their names first occur, and the compiler counts them.
// A placeholder may have one of fmt's specifications, as in {share:.2f}. `scripts/translations`
// collects the templates, so each must be a literal.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace cuwhy {

// A value that is written as "1.50 GiB".
struct Size {
  uint64_t bytes = 0;
  bool operator==(const Size&) const = default;
};

// What stands between the parts of a list. Each language has its own marks.
enum class Separator : uint8_t {
  None,
  Comma,      // names: "a, b"
  Phrases,    // about one thing: "a, b"
  Semicolon,  // clauses: "a; b"
  Sentence,   // whole sentences
};

class Text {
 public:
  // A string is never translated: it is a name, a path, code, or the job's own words.
  using Value = std::variant<int64_t, uint64_t, double, Size, std::string, Text>;

  Text() = default;
  // For a count, `plural` is set and the last value is the count.
  Text(const char* singular, const char* plural, std::vector<Value> values);
  Text(std::vector<Text> parts, Separator separator);

  bool empty() const { return content_ == nullptr; }
  bool operator==(const Text& other) const;

  struct Content;
  // For renderers. Null if it is empty.
  const Content* content() const { return content_.get(); }

 private:
  std::shared_ptr<const Content> content_;
};

using Texts = std::vector<Text>;

// With no template, the values follow each other with the separator between them.
struct Text::Content {
  const char* singular = nullptr;
  const char* plural = nullptr;
  std::vector<Value> values;
  Separator separator = Separator::None;
};

// Words that are the same in every language. Empty for an empty string.
Text verbatim(std::string words);

// Empty parts are left out.
inline Text join(Texts parts, Separator separator) { return {std::move(parts), separator}; }
inline Text sentences(Texts parts) { return join(std::move(parts), Separator::Sentence); }
Text joinNames(const std::vector<std::string>& names);

// The names of a template's placeholders in the order of their first use, without {n}.
struct Placeholders {
  constexpr explicit Placeholders(std::string_view pattern) {
    for (size_t at = pattern.find('{'); at < pattern.size(); at = pattern.find('{', at + 1)) {
      const auto name = pattern.substr(at + 1, pattern.find_first_of(":}", at) - at - 1);
      if (name != "n" && indexOf(name) == count) names.at(count++) = name;
    }
  }
  // `count` if there is none of that name.
  constexpr size_t indexOf(std::string_view name) const {
    size_t index = 0;
    while (index < count && names[index] != name) ++index;
    return index;
  }

  std::array<std::string_view, 12> names{};
  size_t count = 0;
};

void theTemplateHasAnotherNumberOfValues();

// A literal with that many placeholders.
template <size_t kValues>
struct Template {
  consteval Template(const char* literal) : pattern(literal) {  // NOLINT(*-explicit-*)
    if (Placeholders(literal).count != kValues) theTemplateHasAnotherNumberOfValues();
  }
  const char* pattern;
};

template <class T>
Text::Value valueOf(const T& value) {
  if constexpr (std::signed_integral<T>) {
    return static_cast<int64_t>(value);
  } else if constexpr (std::unsigned_integral<T>) {
    return static_cast<uint64_t>(value);
  } else if constexpr (std::constructible_from<std::string, T>) {
    return std::string(value);
  } else {
    return value;
  }
}

template <class... Values>
Text tr(Template<sizeof...(Values)> message, const Values&... values) {
  return {message.pattern, nullptr, {valueOf(values)...}};
}

// {n} is the count. The values are those of the plural's other placeholders.
template <class... Values>
Text trn(uint64_t count, const char* singular, Template<sizeof...(Values)> plural,
         const Values&... values) {
  return {singular, plural.pattern, {valueOf(values)..., count}};
}

// A template with no values, for a table of constants. Write phrase("..."), so that it is
// collected.
struct Phrase {
  Text text() const { return english != nullptr ? Text(english, nullptr, {}) : Text(); }
  const char* english = nullptr;
};

constexpr Phrase phrase(const char* english) { return {english}; }

}  // namespace cuwhy
