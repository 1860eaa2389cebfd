#include "report/text.h"

#include <gtest/gtest.h>

#include "common/secrets.h"

namespace cuwhy {
namespace {

using Words = std::vector<std::string>;

TEST(Text, EscapesWhatCouldSteerATerminal) {
  EXPECT_EQ(printable("a\x1b[0m\n\xff"), "a\\x1b[0m\\x0a\\xff");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");
  EXPECT_EQ(printable("训练 é 😀"), "训练 é 😀");
}

TEST(Text, WrapsAtSpacesAndKeepsLongWords) {
  EXPECT_EQ(wrap("one two three", 7), (Words{"one two", "three"}));
  EXPECT_EQ(wrap("  /a/long/path b", 5), (Words{"  /a/long/path", "b"}));
}

TEST(Text, ShortensFunctions) {
  EXPECT_EQ(shortFunction("void at::(anonymous namespace)::fill<float, 2>(int (*)(int)) const"),
            "at::fill");
  EXPECT_EQ(shortFunction("(anonymous namespace)::keep(unsigned long)"), "keep");
  EXPECT_EQ(shortFunction("<module>"), "<module>");
}

TEST(Secrets, AreMasked) {
  EXPECT_EQ(maskSecrets(Words{"--hf-token", "a b", "--password=c d", "API_KEY=e"}),
            (Words{"--hf-token", "***", "--password=***", "API_KEY=***"}));
  EXPECT_EQ(maskSecrets("sh -c 'train --token abc; x'"), "sh -c 'train --token ***; x'");
  EXPECT_EQ(maskSecrets("login(token = \"a b\")"), "login(token = \"***\")");
  EXPECT_EQ(maskSecrets("db://me:pw@host/x"), "db://***@host/x");
  EXPECT_EQ(maskSecrets("use hf_" + std::string(30, 'q')), "use ***");
}

TEST(Secrets, OrdinaryWordsAreKept) {
  const Words command{"train.py",     "--tokenizer", "gpt2",
                      "--max-tokens", "512",         "--out=run_2026_12_25_lr0.001_bs64"};
  EXPECT_EQ(maskSecrets(command), command);
  for (const char* line :
       {"key = self.k_proj(x)", "attend(query=q, key=k)", "x = hf_model(token_ids)"}) {
    EXPECT_EQ(maskSecrets(line), line);
  }
}

}  // namespace
}  // namespace cuwhy
