#include "read/log_lines.h"

#include <algorithm>
#include <regex>

#include "read/encoding.h"

namespace cuwhy {
namespace {

void replaceAll(std::string& text, std::string_view from, std::string_view to) {
  std::string result;
  size_t done = 0;
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, done)) {
    result.append(text, done, at - done).append(to);
    done = at + from.size();
  }
  if (done != 0) text = result + text.substr(done);
}

std::string withoutColours(std::string text) {
  // As they look once a page, a notebook's JSON or syslog has spelt the escape out.
  for (const char* spelling :
       {"\\u001b[", "\\x1b[", "\\033[", "#033[", "^[[", "\u241b[", "\ufffd["}) {
    replaceAll(text, spelling, "\x1b[");
  }
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.compare(at, 2, "\x1b[") == 0) {
      at = std::min(text.find_first_not_of("0123456789;:?", at + 2), text.size());
    } else {
      plain += text[at];
    }
  }
  return plain;
}

// Takes one prefix off the line. False if it has none.
bool takePrefix(LogLine& line) {
  static const std::regex kPrefix(
      R"(\s*(?:)"
      // A rank, from PyTorch, torchrun, Open MPI or srun.
      R"(\[(?:rank|default|Rank |RANK )(\d{1,6})\]:?|\[\d+,(\d{1,6})\]<std\w+>:|(\d{1,4}): |)"
      // Quoting, and the sides of a box.
      R"(>+(?= |$)|│|E(?=   )|)"
      // A time, with a logger's level and place.
      R"((?:(?:INFO|ERROR|WARNING|DEBUG|CRITICAL) +|[IWEF]\d{4} )?)"
      R"((?:\d{4}[-/]\d\d[-/]\d\d[T ]|\d\d[-/]\d\d(?:/\d\d(?:\d\d)?)? |[A-Z][a-z]{2} +\d\d? )?)"
      R"(\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?:?(?: +[\w /.]{1,40}:\d+\])?|)"
      R"(\[[^\]]{0,60}(?:\d:\d\d|\d\.\d{3}|\.py:)[^\]]{0,60}\]:?|)"
      R"(\[(?:INFO|ERROR|WARNING|DEBUG|stderr|stdout)\]:?|- (?=[A-Z]{4})|(?:INFO|ERROR|WARNING) +[-|] |)"
      // A worker of Ray or vLLM, and a service of Docker Compose.
      R"(\([\w .-]{0,40}pid=[^)]{0,40}\)|[\w.-]{1,40}[-_]\d{1,3} +\| ))");
  // The matcher recurses for each character.
  constexpr size_t kLongestPrefix = 200;
  const auto end =
      line.text.cbegin() + static_cast<ptrdiff_t>(std::min(line.text.size(), kLongestPrefix));
  std::smatch match;
  if (!std::regex_search(line.text.cbegin(), end, match, kPrefix,
                         std::regex_constants::match_continuous))
    return false;
  const auto length = static_cast<size_t>(match.length());
  // A wrapped line may begin with the "0:" of "device 0:".
  if (match[3].matched && line.text.compare(length, 10, "cudaMalloc") == 0) return false;
  for (const size_t group : {1U, 2U, 3U}) {
    if (match[group].matched) line.rank = std::stoi(match[group]);
  }
  line.text.erase(0, length + (line.text.compare(length, 1, " ") == 0 ? 1 : 0));
  return true;
}

// A bar that is never finished has the next message on its line.
void removeProgressBar(std::string& line) {
  const size_t bar = line.find("%|");
  const size_t end = bar != std::string::npos ? line.find(']', bar) : bar;
  if (end == std::string::npos) return;
  const size_t start = line.find_last_not_of("0123456789 ", bar - 1) + 1;
  line.erase(std::min(start, bar), end + 1 - std::min(start, bar));
}

// A log that was written as JSON has a whole traceback in one string.
void unescapeJson(std::string& text) {
  if (text.find("\\\", line") == std::string::npos || text.find("\\n") == std::string::npos) return;
  for (const auto& [from, to] : {std::pair{"\\\\", "/"}, {"\\n", "\n"}, {"\\\"", "\""}})
    replaceAll(text, from, to);
}

}  // namespace

std::vector<LogLine> cleanLines(const std::string& log) {
  std::string text = withoutColours(log);
  unescapeJson(text);
  for (const auto& [from, to] : {std::pair{"\r\n", "\n"},
                                 {"\r", "\n"},
                                 {"\xef\xbb\xbf", ""},
                                 {"&quot;", "\""},
                                 {"&#39;", "'"},
                                 {"&#x27;", "'"},
                                 {"&gt;", ">"},
                                 {"&lt;", "<"},
                                 {"&nbsp;", " "}}) {
    replaceAll(text, from, to);
  }
  constexpr int kMostPrefixes = 8;
  std::vector<LogLine> lines;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find('\n', begin), text.size());
    if (end == begin) continue;
    LogLine line{lineAsUtf8(text.substr(begin, end - begin))};
    for (const auto& [from, to] : {std::pair{"\u00a0", " "},
                                   {"\u201c", "\""},
                                   {"\u201d", "\""},
                                   {"\u2018", "'"},
                                   {"\u2019", "'"}}) {
      replaceAll(line.text, from, to);
    }
    removeProgressBar(line.text);
    for (int count = 0; count < kMostPrefixes && takePrefix(line);) ++count;
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace cuwhy
