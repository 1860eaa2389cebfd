#include "commands/command_line.h"

#include <utility>

#include "base/input_error.h"
#include "base/language.h"
#include "commands/parser.h"
#include "commands/parser_text.h"

namespace cuwhy {
namespace {

bool takesJob(const std::string& subcommand) {
  return subcommand == "run" || subcommand == "fit" || subcommand == "fix";
}

void chooseLanguage(const std::string& name) {
  const auto language = languageNamed(name);
  if (!language) throw InputError(tr("--lang: '{value}' is neither zh nor en", name));
  setLanguage(*language);
}

}  // namespace

Invocation scanArguments(const std::vector<std::string>& words) {
  Parser parser;
  const CLI::App* command = &parser.app;
  Invocation found;
  bool hasSeenName = false;
  auto word = words.begin() + 1;
  for (; word != words.end() && *word != "--"; ++word) {
    if (!word->starts_with('-')) {
      if (takesJob(found.subcommand)) break;
      if (std::exchange(hasSeenName, true)) continue;
      for (const CLI::App* each : parser.app.get_subcommands({})) {
        if (each->get_name() == *word) command = each;
      }
      if (command != &parser.app) found.subcommand = *word;
      continue;
    }
    const std::string name = word->substr(0, word->find('='));
    const CLI::Option* option = command->get_option_no_throw(name);
    if (option == nullptr) {
      if (takesJob(found.subcommand) && found.unknownOption.empty()) found.unknownOption = *word;
    } else if (name != *word) {
      if (name == "--lang") found.language = word->substr(name.size() + 1);
    } else if (option->get_expected_min() > 0 && word + 1 != words.end()) {
      ++word;
      if (name == "--lang") found.language = *word;
    }
  }
  if (!takesJob(found.subcommand)) word = words.end();
  found.own.assign(words.begin(), word);
  found.job.assign(word != words.end() && *word == "--" ? word + 1 : word, words.end());
  return found;
}

int execute(const Invocation& invocation) {
  if (invocation.language) chooseLanguage(*invocation.language);
  if (!invocation.unknownOption.empty()) {
    throw InputError(tr("{command} has no option {option}; see cuwhy {command} --help",
                        invocation.subcommand, invocation.unknownOption));
  }
  Parser parser;
  parser.options.command = invocation.job;
  parser.options.isCapModeTyped = std::ranges::any_of(
      invocation.own, [](const std::string& word) { return word.starts_with("--cap-mode"); });
  try {
    // CLI11 takes them in reverse.
    parser.app.parse(std::vector<std::string>(invocation.own.rbegin(), invocation.own.rend() - 1));
  } catch (const CLI::Success& request) {
    return parser.app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw InputError(tr("{problem}; see cuwhy --help", describeParseError(error)));
  }
  if (parser.app.get_subcommands().empty()) {
    throw InputError(tr("name a command, such as run or explain; see cuwhy --help"));
  }
  return parser.exitCode;
}

}  // namespace cuwhy
