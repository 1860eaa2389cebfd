#include "frameworks/activity.h"

#include <sstream>

#include "base/text_lines.h"
#include "frameworks/frameworks.h"

namespace cuwhy {
namespace {

using Sign = std::pair<std::string_view, Activity>;

// What a line calls.
constexpr auto kCalls = std::to_array<Sign>({
    {"from_pretrained(", Activity::Loading},
    {"load_state_dict(", Activity::Loading},
    {"load_model(", Activity::Loading},
    {"model.to(", Activity::Loading},
    {"model.cuda(", Activity::Loading},
    {"net.to(", Activity::Loading},
    {"net.cuda(", Activity::Loading},
    {"pipe.to(", Activity::Loading},
    {".backward(", Activity::Training},
    {"trainer.train(", Activity::Training},
    {"model.fit(", Activity::Training},
    {".generate(", Activity::Generating},
    {".evaluate(", Activity::Evaluating},
    {".predict(", Activity::Inferring},
});

// The words in the name of a function or a script.
constexpr auto kWords = std::to_array<Sign>({
    {"train", Activity::Training},
    {"training", Activity::Training},
    {"finetune", Activity::Training},
    {"eval", Activity::Evaluating},
    {"evaluate", Activity::Evaluating},
    {"evaluation", Activity::Evaluating},
    {"val", Activity::Evaluating},
    {"valid", Activity::Evaluating},
    {"validate", Activity::Evaluating},
    {"validation", Activity::Evaluating},
    {"test", Activity::Evaluating},
    {"testing", Activity::Evaluating},
    {"predict", Activity::Inferring},
    {"prediction", Activity::Inferring},
    {"infer", Activity::Inferring},
    {"inference", Activity::Inferring},
    {"demo", Activity::Inferring},
    {"transcribe", Activity::Inferring},
});

// Unknown where its words disagree, as in train_and_evaluate.
Activity activityInName(const std::string& name) {
  std::set<Activity> found;
  std::istringstream words(name);
  for (std::string word; std::getline(words, word, '_');) {
    const auto* sign = std::ranges::find(kWords, word, &Sign::first);
    if (sign != kWords.end()) found.insert(sign->second);
  }
  return found.size() == 1 ? *found.begin() : Activity::Unknown;
}

Activity activityAt(const Frame& frame) {
  for (const Framework* framework : frameworks()) {
    for (const FrameSign& sign : framework->frames) {
      if (contains(frame.file, sign.file) && frame.function.starts_with(sign.function))
        return sign.activity;
    }
  }
  for (const auto& [call, activity] : kCalls) {
    if (contains(frame.source, call)) return activity;
  }
  if (frame.function != "<module>" && frame.function != "main")
    return activityInName(frame.function);
  const std::string script = frame.file.substr(frame.file.rfind('/') + 1);
  const Activity named = activityInName(script.substr(0, script.find('.')));
  // A training script also evaluates, and people call any script test.py.
  return named == Activity::Inferring || script.starts_with("eval") ? named : Activity::Unknown;
}

}  // namespace

Activity activityOf(const Facts& facts) {
  bool isInForward = false;
  for (const Frame& frame : stackOfError(facts)) {
    const Activity activity = activityAt(frame);
    // A loader may try the model out, and then it is not the weights that were refused.
    if (activity != Activity::Unknown && (activity != Activity::Loading || !isInForward))
      return activity;
    isInForward |= frame.function == "forward";
  }
  if (facts.error().is(ErrorKind::ModelDoesNotFit)) return Activity::Loading;
  return onlyInfers(facts) ? Activity::Inferring : Activity::Unknown;
}

bool mayBeTraining(Activity activity) {
  return activity == Activity::Unknown || activity == Activity::Training ||
         activity == Activity::Optimizing;
}

bool isNamedLikeEvaluation(const std::string& function) {
  return containsAny("_" + function, {"_eval", "_valid", "_test", "_predict", "_infer", "Eval",
                                      "Valid", "Test", "Predict", "Infer"});
}

bool isInAttention(const Stack& stack) {
  return !stack.empty() && SearchText(stack.front().function + " " + stack.front().source)
                               .hasAny({"attention", "attn"});
}

bool isInGenerate(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    return frame.file.ends_with("transformers/generation/utils.py");
  });
}

bool isInNotebook(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    return contains(frame.file, "ipykernel_") || contains(frame.file, "ipython-input") ||
           frame.file.starts_with("In[") || frame.file.starts_with("In [");
  });
}

}  // namespace cuwhy
