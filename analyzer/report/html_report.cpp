#include "report/html_report.h"

#include <cmath>

#include "base/display.h"
#include "base/embed.h"
#include "base/json.h"
#include "base/language.h"
#include "base/text_lines.h"
#include "causes/phrases.h"
#include "common/size.h"
#include "dump/frame_text.h"
#include "dump/ownership.h"
#include "report/report.h"
#include "report/rows.h"
#include "report/terminal.h"

CUWHY_EMBED(cuwhyPageMarkup, CUWHY_PAGE "/page.html");
CUWHY_EMBED(cuwhyPageStyle, CUWHY_PAGE "/page.css");
CUWHY_EMBED(cuwhyPageScript, CUWHY_PAGE "/page.js");
CUWHY_EMBED(cuwhyChartLibrary, CUWHY_CHART_LIBRARY);

namespace cuwhy {
namespace {

// With the bound on samples, these keep the file under 5 MB.
constexpr size_t kHoldersInAll = 3000;
constexpr size_t kSegmentsInAll = 400;
constexpr size_t kDeepestFlame = 24;
constexpr size_t kLongestLabel = 120;
constexpr size_t kMostLabels = 8000;

// The script fills in the placeholders, so each is given itself as its value.
Json wordsJson() {
  const std::map<std::string, Text> words{
      {"theme", tr("Light or dark")},
      {"simulated", tr("simulated")},
      {"fix", tr("Fix")},
      {"why", tr("Why")},
      {"notes", tr("Notes")},
      {"chart", tr("Memory over time on GPU {device}", "{device}")},
      {"show", tr("Show")},
      {"keys", tr("Drag or press + and − to zoom; ← and → move.")},
      {"reset", tr("Whole run")},
      {"step", tr("step {step}", "{step}")},
      {"seconds", tr("{seconds} s", "{seconds}")},
      {"at", tr("at {seconds} s", "{seconds}")},
      {"capRoom", tr("room under the cap: {size}", "{size}")},
      {"gpuRoom", tr("room on the GPU: {size}", "{size}")},
      {"failed", tr("failed")},
      {"segments", tr("The pool's segments, the most idle first")},
      {"segmentsHint", tr("Coloured parts hold tensors. A segment goes back to the GPU only when "
                          "all of it is idle.")},
      {"idle", tr("{idle} idle of {total}", "{idle}", "{total}")},
      {"atPeak", tr("Holders at the peak")},
      {"atFailure", tr("Holders at the failure")},
      {"flame", tr("Flame graph of the holders")},
      {"flameHint", tr("Choose a bar to widen it.")},
      {"all", tr("all")},
      {"bytes", tr("Bytes")},
      {"count", tr("Count")},
      {"category", tr("Category")},
      {"name", tr("Name")},
      {"shape", tr("Shape")},
      {"line", tr("Line")},
      {"call", tr("What failed")},
      {"memory", tr("The whole GPU")},
      {"ranks", tr("Ranks")},
      {"job", tr("Job")}};
  Json json;
  for (const auto& [key, word] : words) json[key] = render(word);
  return json;
}

Json partsJson() {
  constexpr std::array kAfterCategories{phrase("tensors, in outline"), phrase("cached, unused"),
                                        phrase("outside any pool")};
  constexpr size_t kCategories = kTimelineParts.size() - kAfterCategories.size();
  Json json;
  for (size_t i = 0; i < kTimelineParts.size(); ++i) {
    json[kTimelineParts[i]] = render(i < kCategories ? wordFor(static_cast<Category>(i))
                                                     : kAfterCategories[i - kCategories].text());
  }
  return json;
}

// The lines of the sections with these ids.
Json linesJson(const Document& document, std::initializer_list<std::string_view> ids) {
  Json json = Json::array();
  for (const std::string_view id : ids) {
    for (const Section& section : document.sections) {
      if (section.id != id) continue;
      for (const std::string& line : alignedLines(section, {.hasUnicode = true}))
        json.push_back(line);
    }
  }
  return json;
}

// Each paragraph in a list with the code below it.
Json fixesJson(const Document& document) {
  Json json = Json::array();
  for (const Row& row : std::ranges::find(document.sections, "fixes", &Section::id)->rows) {
    if (!row.isCode) json.push_back(Json::array());
    json.back().push_back(printable(render(std::get<Text>(row.cells.front()))));
  }
  return json;
}

// Each text once, and its number wherever it is used.
class Labels {
 public:
  size_t numberOf(const Text& text) { return numberOf(render(text)); }
  size_t numberOf(const std::string& text) {
    const std::string label = texts_.size() < kMostLabels || numbers_.contains(text) ? text : "...";
    const auto [found, isNew] = numbers_.try_emplace(label, texts_.size());
    if (isNew) texts_.push_back(printable(label).substr(0, kLongestLabel));
    return found->second;
  }
  const std::vector<std::string>& texts() const { return texts_; }

 private:
  std::map<std::string, size_t> numbers_;
  std::vector<std::string> texts_;
};

Json holdersJson(const Facts& facts, size_t most, Labels& labels) {
  Json rows = Json::array();
  Holder rest{.name = render(tr("smaller groups"))};
  const auto add = [&](const Holder& holder) {
    std::vector<size_t> path;
    const bool hasPython = std::ranges::any_of(holder.stack, &Frame::isPython);
    for (const Frame& frame : holder.stack) {
      const bool isShown = hasPython ? frame.isPython && !isPlumbing(frame.file)
                                     : frame.isUsers || &frame == leadingFrame(holder.stack);
      if (isShown && path.size() < kDeepestFlame)
        path.insert(path.begin(), labels.numberOf(describeFrame(frame, facts.directory)));
    }
    rows.push_back({holder.bytes, holder.count,
                    labels.numberOf(holder.isTensor ? nameOf(holder.category) : "direct"),
                    labels.numberOf(holder.isTensor ? wordFor(holder.category) : tr("direct")),
                    labels.numberOf(holder.name),
                    labels.numberOf(holder.shape ? holder.shape->text() : ""),
                    labels.numberOf(placeOf(holder.stack, facts)), path});
  };
  for (const Holder& holder : facts.holders) {
    if (rows.size() < most) {
      add(holder);
    } else {
      rest.bytes += holder.bytes;
      rest.count += holder.count;
      rest.isTensor = holder.isTensor;
    }
  }
  if (rest.count != 0) add(rest);
  return rows;
}

Json segmentsJson(const PoolLayout& pool) {
  Json rows = Json::array();
  for (const Segment& segment : pool.segments) {
    if (rows.size() < kSegmentsInAll)
      rows.push_back({{"bytes", segment.bytes}, {"used", segment.used}, {"runs", segment.runs}});
  }
  return rows;
}

Json viewJson(const ProcessView& view, const Facts& job, size_t viewCount, Labels& labels) {
  const Facts& facts = view.facts ? *view.facts : job;
  const auto seconds = [&](uint64_t time) {
    return std::round(static_cast<double>(minusOrZero(time, job.startTime)) / 1e3) / 1e6;
  };
  Json samples = Json::array();
  for (const Timeline::Sample& sample : view.timeline.samples) {
    samples.push_back(Json::array({seconds(sample.time)}));
    for (const uint64_t bytes : sample.bytes) samples.back().push_back((bytes + kKiB - 1) / kKiB);
  }
  Json steps = Json::array();
  const size_t stride = viewCount / 8 + 1;
  for (size_t i = 0; i < view.timeline.steps.size(); i += stride)
    steps.push_back({seconds(view.timeline.steps[i].time), view.timeline.steps[i].number});
  const std::optional<Room> room = roomOf(facts);
  return {{"name", render(nameOfProcess(job, view.process, true))},
          {"order", job.processes[view.process].rank.value_or(INT32_MAX)},
          {"device", facts.memory ? facts.memory->device : 0},
          {"limit", room ? Json(room->bytes) : Json()},
          {"isCapped", room && room->isUnderCap},
          {"failedAt", facts.failure ? Json(seconds(facts.failure->call.time)) : Json()},
          {"samples", samples},
          {"steps", steps},
          {"holders", holdersJson(facts, kHoldersInAll / std::max<size_t>(viewCount, 3), labels)}};
}

std::string dataOf(const Facts& facts, const Verdict& verdict,
                   const std::vector<ProcessView>& views) {
  Labels labels;
  const Document report = reportOf(facts, verdict, Detail::Page);
  Json data{{"title", printable(render(fromCuwhy(report.headline, false)))},
            {"summary", printable(render(report.headline))},
            {"tags", Json::array()},
            {"simulated", report.isSimulated},
            {"evidence", linesJson(report, {"evidence", "alternatives"})},
            {"fixes", fixesJson(report)},
            {"notes", linesJson(report, {"gaps", "warning"})},
            {"call", linesJson(report, {"failed", "arguments", "operands", "before"})},
            {"memory", linesJson(report, {"memory"})},
            {"ranks", linesJson(report, {"ranks"})},
            {"job", linesJson(report, {"job"})},
            {"segments", verdict.showsSegments ? segmentsJson(facts.pool) : Json::array()},
            {"words", wordsJson()},
            {"parts", partsJson()},
            {"views", Json::array()}};
  for (const Text& tag : report.tags) data["tags"].push_back(render(tag));
  if (views.size() == kHtmlProcesses) {
    data["notes"].push_back(
        render(tr("Only the {count} processes that matter most are drawn.", kHtmlProcesses)));
  }
  for (const ProcessView& view : views)
    data["views"].push_back(viewJson(view, facts, views.size(), labels));
  data["labels"] = labels.texts();

  // With no "<" in it, nothing from the job can end the element that it stands in.
  std::string text = jsonText(data);
  replaceAll(text, "<", "\\u003c");
  return text;
}

std::string escaped(const Text& text) {
  std::string markup = printable(render(text));
  replaceAll(markup, "&", "&amp;");
  replaceAll(markup, "<", "&lt;");
  return markup;
}

std::string pageStart() {
  const char* language = readersLanguage() == Language::Chinese ? "zh-CN" : "en";
  return std::string(kHtmlStart) + "\n<html lang=\"" + language + "\">\n";
}

}  // namespace

std::string plainPage(const Document& document) {
  const std::string title = escaped(fromCuwhy(document.headline, document.isSimulated));
  std::string page = pageStart() + R"(<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>)" + cuwhyPageStyle +
                     "</style>\n<title>" + title + "</title>\n<main class=\"plain\"><h1>" + title +
                     "</h1>\n";
  for (const Section& section : document.sections) {
    if (section.rows.empty()) continue;
    page +=
        "<h2>" + escaped(section.label) + "</h2><table id=\"" + std::string(section.id) + "\">\n";
    for (const Row& row : section.rows) {
      page += "<tr>";
      for (const Cell& cell : row.cells) {
        if (const Text* text = std::get_if<Text>(&cell)) page += "<td>" + escaped(*text) + "</td>";
      }
      page += "</tr>\n";
    }
    page += "</table>\n";
  }
  return page + "</main>\n";
}

std::string htmlReport(const Facts& facts, const Verdict& verdict,
                       const std::vector<ProcessView>& views) {
  std::string library = cuwhyChartLibrary;
  library.erase(std::min(library.rfind("//# sourceMappingURL"), library.size()));
  return pageStart() + cuwhyPageMarkup + "<noscript>" +
         render(tr("This page needs JavaScript. It loads nothing from the network.")) +
         "</noscript>\n<style>" + cuwhyPageStyle + "</style>\n" +
         R"(<script type="application/json" id="data">)" + dataOf(facts, verdict, views) +
         "</script>\n<script>" + library + "\n</script>\n<script>" + cuwhyPageScript +
         "</script>\n";
}

}  // namespace cuwhy
