// The report for people. The answer comes first, and it fits one screen.
#pragma once

#include <string>

#include "causes/verdict.h"
#include "facts/facts.h"

namespace cuwhy {

struct TerminalStyle {
  size_t width = 100;
  bool hasColour = false;
  bool hasUnicode = false;

  static TerminalStyle of(int descriptor);

  // Then a label stands above its section, and not beside it.
  bool isNarrow() const { return width < 76; }
  size_t textWidth() const;
  std::string bold(const std::string& text) const;
  // Makes the paragraphs printable. Empty if there are none.
  std::string section(std::string label, const std::vector<std::string>& paragraphs,
                      bool mayWrap = true) const;
};

enum class Detail : uint8_t {
  Brief,  // under a job's own output
  Full,   // with the machine, its libraries and the whole stack
};

std::string terminalReport(const Facts& facts, const Verdict& verdict, const TerminalStyle& style,
                           Detail detail);

// What `cuwhy run` prints for a job that succeeded.
std::string successLine(const Facts& facts, const Verdict& verdict);

// What a rank's launcher prints when another has the job's report.
std::string casualtyLine(const Facts& facts);

}  // namespace cuwhy
