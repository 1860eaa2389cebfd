#include "report/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/display.h"
#include "base/language.h"
#include "common/settings.h"

namespace cuwhy {
namespace {

constexpr size_t kLeastLabelWidth = 9;

std::string shown(const Text& text) { return printable(render(text)); }

std::string bold(const std::string& text, const TerminalStyle& style) {
  return style.hasColour && !text.empty() ? "\x1b[1m" + text + "\x1b[0m" : text;
}

std::string shown(const Cell& cell, const TerminalStyle& style) {
  const Gauge* gauge = std::get_if<Gauge>(&cell);
  if (gauge == nullptr) return shown(std::get<Text>(cell));
  const long width = style.isNarrow() ? 16 : 30;
  const auto cells = [&](double share) {
    return std::lround(std::min(share, 1.0) * static_cast<double>(width));
  };
  const long job = cells(gauge->job);
  const long used = gauge->free ? width - cells(*gauge->free) : job + cells(gauge->others);
  const auto shades = style.hasUnicode ? std::array{"█", "▓", "░"} : std::array{"#", "+", "."};
  std::string bar;
  for (long i = 0; i < width; ++i) bar += shades[i < job ? 0 : i < used ? 1 : 2];
  return bar;
}

std::vector<Column> measuredColumns(const Section& section, const TerminalStyle& style) {
  std::vector<Column> columns = section.columns;
  for (const Row& row : section.rows) {
    for (size_t i = 0; i < columns.size() && i + 1 < row.cells.size(); ++i) {
      if (section.columns[i].width == 0)
        columns[i].width = std::max(columns[i].width, displayWidth(shown(row.cells[i], style)));
    }
  }
  return columns;
}

}  // namespace

TerminalStyle TerminalStyle::of(int descriptor) {
  TerminalStyle style;
  if (winsize size{}; ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col != 0) {
    style.width = std::clamp<size_t>(size.ws_col, 40, style.width);
  }
  style.hasColour = isatty(descriptor) != 0 && environmentValue("NO_COLOR").empty() &&
                    environmentValue("TERM") != "dumb";
  for (const char* name : {"LANG", "LC_CTYPE", "LC_ALL"}) {
    const std::string locale = environmentValue(name);
    if (!locale.empty()) style.hasUnicode = strcasestr(locale.c_str(), "utf") != nullptr;
  }
  return style;
}

std::vector<std::string> alignedLines(const Section& section, const TerminalStyle& style,
                                      size_t room) {
  const std::vector<Column> columns = measuredColumns(section, style);
  std::vector<std::string> lines;
  for (const Row& row : section.rows) {
    std::string line = row.isCode ? "    " : "";
    for (size_t i = 0; i < row.cells.size(); ++i) {
      const std::string cell = shown(row.cells[i], style);
      if (i < columns.size() && i + 1 < row.cells.size()) {
        line += padded(cell, columns[i].width, columns[i].alignsRight);
        line.append(columns[i].gap, ' ');
      } else if (!cell.empty()) {
        line += cell + "  ";
      }
    }
    if (const std::string longer = line + shown(row.ifRoom); displayWidth(longer) <= room)
      line = longer;
    lines.push_back(line.substr(0, line.find_last_not_of(' ') + 1));
  }
  return lines;
}

std::string terminalText(const Document& document, const TerminalStyle& style) {
  // One line, however long, so that it can be searched for.
  std::string text = bold(shown(fromCuwhy(document.headline, document.isSimulated)), style);
  if (!document.tags.empty()) {
    text = render(tr("{headline} ({tags})", text, shown(join(document.tags, Separator::Phrases))));
  }
  text += '\n';

  size_t labelWidth = style.isNarrow() ? 0 : kLeastLabelWidth;
  for (const Section& section : document.sections) {
    if (!style.isNarrow() && !section.rows.empty())
      labelWidth = std::max(labelWidth, displayWidth(shown(section.label)) + 1);
  }
  const size_t room = style.width - std::min(2 + labelWidth, style.width);
  for (const Section& section : document.sections) {
    if (section.rows.empty()) continue;
    std::string label = shown(section.label);
    text += '\n';
    if (style.isNarrow()) text += bold(std::exchange(label, ""), style) + '\n';
    const bool wraps =
        section.wrap == Wrap::Always || (section.wrap == Wrap::OnNarrowScreens && style.isNarrow());
    for (const std::string& whole : alignedLines(section, style, room)) {
      for (const std::string& line : wraps ? wrap(whole, room) : std::vector{whole}) {
        text += "  " + bold(label, style) + std::string(labelWidth - displayWidth(label), ' ') +
                line + '\n';
        label.clear();
      }
    }
  }
  return text;
}

std::string terminalText(const Texts& lines) {
  std::string text;
  for (const Text& line : lines) text += shown(line) + '\n';
  return text;
}

}  // namespace cuwhy
