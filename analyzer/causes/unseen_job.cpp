// With nothing recorded, a program that ran without the shim may have done anything on the GPU.
#include "causes/causes.h"
#include "causes/phrases.h"
#include "common/visibility.h"

namespace cuwhy {
namespace {

std::string remedyFor(const Note& note) {
  if (note.kind == kStaticNote) {
    return "Link the program dynamically, or put 'cuwhy run' before the command that it starts.";
  }
  if (note.kind == kUnrecordedNote) {
    return "Give --out a folder that the job can write to, with a few MiB free.";
  }
  if (note.kind == kForeignNote) return "Run an x86-64 build of the program.";
  return "Put 'cuwhy run' after the command that changes the user or clears the environment.";
}

}  // namespace

std::optional<Verdict> findUnseenJob(const Facts& facts) {
  if (facts.coverage.driver || facts.unseen.empty()) return std::nullopt;
  Verdict verdict{"unknown", Confidence::Possible, describeUnseen(facts.unseen.front())};
  verdict.evidence.push_back("The job " + describeEnding(facts.ending) +
                             ". No CUDA call was recorded.");
  for (size_t i = 1; i < facts.unseen.size(); ++i) {
    verdict.evidence.push_back("cuwhy also " + describeUnseen(facts.unseen[i]) + ".");
  }
  verdict.fixes.push_back({remedyFor(facts.unseen.front())});
  return verdict;
}

}  // namespace cuwhy
