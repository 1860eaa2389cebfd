#include "watch/screen.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <clocale>
#include <sstream>

#include "common/settings.h"
#include "common/size.h"

#define NCURSES_NOMACROS
#include <curses.h>

namespace cuwhy {

std::unique_ptr<Screen> Screen::open() {
  if (isatty(STDOUT_FILENO) == 0 || isatty(STDIN_FILENO) == 0 || environmentValue("TERM") == "dumb")
    return nullptr;
  // The reader's own locale may not be installed.
  if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) std::setlocale(LC_CTYPE, "");
  if (newterm(nullptr, stdout, stdin) == nullptr) return nullptr;
  cbreak();
  noecho();
  keypad(stdscr, true);
  curs_set(0);
  return std::make_unique<Screen>();
}

Screen::~Screen() { endwin(); }

TerminalStyle Screen::style() const {
  TerminalStyle style = TerminalStyle::of(STDOUT_FILENO);
  style.hasColour = false;
  return style;
}

void Screen::show(const Document& document) {
  lines_.clear();
  std::istringstream text(terminalText(document, style()));
  for (std::string line; std::getline(text, line);) lines_.push_back(line);
  if (lines_.size() > static_cast<size_t>(LINES)) std::erase(lines_, "");
  draw();
}

void Screen::draw() {
  // The terminal's own size, which $LINES and $COLUMNS may not be.
  if (winsize size{};
      ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && is_term_resized(size.ws_row, size.ws_col)) {
    resize_term(size.ws_row, size.ws_col);
    clearok(curscr, true);
  }
  const auto height = static_cast<size_t>(LINES);
  firstLine_ = std::min(firstLine_, minusOrZero(lines_.size(), height));
  werase(stdscr);
  for (size_t row = 0; row < height && firstLine_ + row < lines_.size(); ++row) {
    // What runs over is overwritten by the next row.
    wmove(stdscr, static_cast<int>(row), 0);
    wclrtobot(stdscr);
    wattrset(stdscr, firstLine_ + row == 0 ? A_BOLD : A_NORMAL);
    waddstr(stdscr, lines_[firstLine_ + row].c_str());
  }
  wrefresh(stdscr);
}

bool Screen::wait(int milliseconds) {
  using std::chrono::steady_clock;
  const auto end = steady_clock::now() + std::chrono::milliseconds(milliseconds);
  for (;;) {
    wtimeout(
        stdscr,
        std::max(static_cast<int>((end - steady_clock::now()) / std::chrono::milliseconds(1)), 0));
    const int key = wgetch(stdscr);
    // A terminal that has gone gives no key, at once.
    if (key == 'q' || isatty(STDIN_FILENO) == 0) return false;
    if (key == ERR || key == KEY_RESIZE) return true;
    if (key == KEY_DOWN) ++firstLine_;
    if (key == KEY_UP) firstLine_ = minusOrZero(firstLine_, 1);
    draw();
  }
}

}  // namespace cuwhy
