#include "common/secrets.h"

#include <algorithm>
#include <array>
#include <cctype>

namespace cuwhy {
namespace {

constexpr const char* kMask = "***";
constexpr const char* kWordCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+";

// Only the end of a name counts: --hf-token holds a secret, --token-count and --tokenizer do not.
bool namesASecret(std::string name) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const std::string last = name.substr(name.find_last_of("-_") + 1);
  constexpr std::array kEndings{"token",      "secret", "password",    "passwd",    "passphrase",
                                "credential", "apikey", "credentials", "accesskey", "secretkey"};
  return last == "key" || last == "pass" || last == "auth" || last == "bearer" ||
         std::ranges::any_of(kEndings, [&](const char* ending) { return last.ends_with(ending); });
}

bool looksLikeAToken(std::string_view word) {
  constexpr std::array kStarts{"hf_",         "sk-",    "ghp_", "gho_", "ghs_",
                               "github_pat_", "glpat-", "xox",  "AKIA", "eyJ"};
  const bool hasKnownStart =
      std::ranges::any_of(kStarts, [&](const char* start) { return word.starts_with(start); });
  // A name made of words is broken up by dashes or underscores; a token has a long unbroken run.
  size_t longestRun = 0;
  for (size_t begin = 0; begin < word.size();) {
    const size_t end = std::min(word.find_first_of("-_", begin), word.size());
    const auto run = word.substr(begin, end - begin);
    const auto digits = std::ranges::count_if(run, [](char c) { return c >= '0' && c <= '9'; });
    if (hasKnownStart || digits >= 4) longestRun = std::max(longestRun, run.size());
    begin = end + 1;
  }
  return longestRun >= (hasKnownStart ? 12 : 32);
}

// The value after a secret's name, as a range of `text`; empty if none follows.
std::pair<size_t, size_t> valueAfter(const std::string& text, size_t nameBegin, size_t nameEnd) {
  const size_t begin = std::min(text.find_first_not_of(" \t=:\"'", nameEnd), text.size());
  const std::string_view between = std::string_view(text).substr(nameEnd, begin - nameEnd);
  if (between.empty()) return {};
  if (between.back() == '"' || between.back() == '\'') {
    if (between.find_first_of("=:") == std::string_view::npos && text[nameBegin] != '-') return {};
    return {begin, std::min(text.find(between.back(), begin), text.size())};
  }
  // In code, `key = self.k(x)` is no secret; in a command, KEY=value and --key value are.
  const bool isOption = text[nameBegin] == '-' || text.compare(nameBegin, 6, "Bearer") == 0;
  const std::string_view before = std::string_view(text).substr(0, nameBegin);
  const bool isKeywordArgument = before.ends_with('(') || before.ends_with(", ");
  if (!isOption && (between != "=" || isKeywordArgument)) return {};
  return {begin, std::min(text.find_first_of(" \t\"';&", begin), text.size())};
}

void maskUrlPasswords(std::string& text) {
  for (size_t at = 0; (at = text.find("://", at)) != std::string::npos;) {
    at += 3;
    const size_t end = text.rfind('@', text.find_first_of("/ \t\"'", at));
    if (end != std::string::npos && end > at) text.replace(at, end - at, kMask);
  }
}

}  // namespace

std::string maskSecrets(const std::string& text) {
  std::string masked = text;
  maskUrlPasswords(masked);
  for (size_t begin = 0;
       (begin = masked.find_first_of(kWordCharacters, begin)) != std::string::npos;) {
    const size_t end = std::min(masked.find_first_not_of(kWordCharacters, begin), masked.size());
    const std::string word = masked.substr(begin, end - begin);
    std::pair<size_t, size_t> secret;
    if (looksLikeAToken(word)) {
      secret = {begin, word.starts_with("eyJ")
                           ? std::min(masked.find_first_of(" \t\"'", end), masked.size())
                           : end};
    } else if (namesASecret(word)) {
      secret = valueAfter(masked, begin, end);
    }
    if (secret.first < secret.second) {
      masked.replace(secret.first, secret.second - secret.first, kMask);
    }
    begin = secret.first < secret.second ? secret.first : end;
  }
  return masked;
}

std::vector<std::string> maskSecrets(const std::vector<std::string>& command) {
  std::vector<std::string> masked;
  for (size_t i = 0; i < command.size(); ++i) {
    const bool followsName = i > 0 && command[i - 1].starts_with('-') &&
                             command[i - 1].find('=') == std::string::npos &&
                             namesASecret(command[i - 1]) && !command[i].starts_with("--");
    const size_t equals = command[i].find('=');
    const bool isNamed = equals != std::string::npos && command[i].find(' ') > equals &&
                         command[i].starts_with('-') && namesASecret(command[i].substr(0, equals));
    masked.push_back(followsName ? kMask
                     : isNamed   ? command[i].substr(0, equals + 1) + kMask
                                 : maskSecrets(command[i]));
  }
  return masked;
}

}  // namespace cuwhy
