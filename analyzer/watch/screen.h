// The whole terminal, through ncurses. It is given back as it was.
#pragma once

#include <memory>
#include <string>

#include "report/terminal.h"

namespace cuwhy {

class Screen {
 public:
  // Null where there is no terminal that can be drawn on.
  static std::unique_ptr<Screen> open();
  Screen() = default;
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  TerminalStyle style() const;
  // What does not fit is cut, and the arrow keys scroll.
  void show(const Document& document);
  // Returns early if the terminal changes its size. False if the user has quit.
  bool wait(int milliseconds);

 private:
  void draw();

  std::vector<std::string> lines_;
  size_t firstLine_ = 0;
};

}  // namespace cuwhy
