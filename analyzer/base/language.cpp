#include "base/language.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <sstream>
#include <unordered_map>

#include "base/display.h"
#include "base/embed.h"
#include "common/settings.h"
#include "common/size.h"

CUWHY_EMBED(cuwhyChineseCatalogue, CUWHY_CHINESE_CATALOGUE);

namespace cuwhy {
namespace {

using Catalogue = std::unordered_map<std::string_view, std::string_view>;

// gettext's .mo format: a count, and two tables of lengths and offsets. A plural's key begins with
// its singular, and Chinese has one form for every count.
Catalogue readCatalogue(const char* file) {
  const auto word = [&](size_t offset) {
    uint32_t value = 0;
    std::memcpy(&value, file + offset, sizeof value);
    return size_t{value};
  };
  Catalogue catalogue;
  for (size_t i = 0; i < word(8); ++i)
    catalogue[file + word(word(12) + 8 * i + 4)] = file + word(word(16) + 8 * i + 4);
  return catalogue;
}

// As gettext does: LANGUAGE lists preferences, unless the locale is plain C.
Language languageOfEnvironment() {
  std::string locale;
  for (const char* name : {"LC_ALL", "LC_MESSAGES", "LANG"}) {
    if (locale.empty()) locale = environmentValue(name);
  }
  if (locale == "C" || locale == "POSIX") return Language::English;
  std::istringstream preferences(environmentValue("LANGUAGE") + ":" + locale);
  for (std::string name; std::getline(preferences, name, ':');) {
    if (const auto language = languageNamed(name)) return *language;
  }
  return Language::English;
}

Language& chosenLanguage() {
  static Language language = languageOfEnvironment();
  return language;
}

std::string renderValue(const Text::Value& value, std::string_view specification,
                        Language language) {
  return std::visit(
      [&]<class T>(const T& held) {
        const std::string form = fmt::format("{{{}}}", specification);
        if constexpr (std::same_as<T, Text>) {
          return render(held, language);
        } else if constexpr (std::same_as<T, Size>) {
          return fmt::format(fmt::runtime(form), formatSize(held.bytes));
        } else {
          return fmt::format(fmt::runtime(form), held);
        }
      },
      value);
}

std::string_view templateOf(const Text::Content& content, Language language) {
  if (language == Language::Chinese) {
    static const Catalogue chinese = readCatalogue(cuwhyChineseCatalogue);
    if (const auto found = chinese.find(content.singular); found != chinese.end())
      return found->second;
  }
  const bool isPlural = content.plural != nullptr && std::get<uint64_t>(content.values.back()) != 1;
  return isPlural ? content.plural : content.singular;
}

std::string renderList(const Text::Content& content, Language language) {
  constexpr std::array kEnglish{"", ", ", ", ", "; ", " "};
  constexpr std::array kChinese{"", "、", "，", "；", ""};
  std::string result;
  for (const Text::Value& value : content.values) {
    if (!result.empty()) {
      result += (language == Language::Chinese ? kChinese
                                               : kEnglish)[static_cast<size_t>(content.separator)];
    }
    result += renderValue(value, "", language);
  }
  return result;
}

// A Chinese template has a space beside a placeholder, for a value in Latin letters. Between two
// Chinese characters it is dropped.
void appendPiece(std::string& result, std::string_view piece, bool isValue, Language language) {
  std::string_view before = result;
  std::string_view after = piece;
  if (isValue && before.ends_with(' ')) before.remove_suffix(1);
  if (!isValue && after.starts_with(' ')) after.remove_prefix(1);
  constexpr size_t kWideBytes = 3;
  const bool joinsWide = language == Language::Chinese &&
                         std::min(before.size(), after.size()) >= kWideBytes &&
                         displayWidth(before.substr(before.size() - kWideBytes)) == 2 &&
                         displayWidth(after.substr(0, kWideBytes)) == 2;
  if (joinsWide) result.resize(before.size());
  result += joinsWide ? after : piece;
}

}  // namespace

std::optional<Language> languageNamed(std::string_view name) {
  const std::string_view code = name.substr(0, name.find_first_of("_-.@"));
  if (code == "zh") return Language::Chinese;
  if (code == "en" || code == "C" || code == "POSIX") return Language::English;
  return std::nullopt;
}

Language readersLanguage() { return chosenLanguage(); }

void setLanguage(Language language) { chosenLanguage() = language; }

std::string render(const Text& text, Language language) {
  if (text.empty()) return "";
  const Text::Content& content = *text.content();
  if (content.singular == nullptr) return renderList(content, language);
  const Placeholders names(content.plural != nullptr ? content.plural : content.singular);
  std::string_view rest = templateOf(content, language);
  std::string result;
  for (size_t open = rest.find('{'); open != std::string_view::npos; open = rest.find('{')) {
    const size_t close = rest.find('}', open);
    const std::string_view placeholder = rest.substr(open + 1, close - open - 1);
    const std::string_view name = placeholder.substr(0, placeholder.find(':'));
    appendPiece(result, rest.substr(0, open), false, language);
    // {n} is not among the names, and the count follows their values.
    const Text::Value& value = content.values.at(names.indexOf(name));
    appendPiece(result, renderValue(value, placeholder.substr(name.size()), language), true,
                language);
    rest.remove_prefix(close + 1);
  }
  appendPiece(result, rest, false, language);
  return result;
}

}  // namespace cuwhy
