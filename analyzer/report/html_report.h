// `cuwhy explain --html`: one file that works offline. page/ has its markup, style and script.
#pragma once

#include "causes/verdict.h"
#include "replay/process_views.h"
#include "report/document.h"

namespace cuwhy {

constexpr std::string_view kHtmlStart = "<!doctype html><!-- cuwhy -->";
constexpr size_t kHtmlProcesses = 64;
constexpr size_t kHtmlSamples = 20000;

std::string htmlReport(const Facts& facts, const Verdict& verdict,
                       const std::vector<ProcessView>& views);

// Any document, as tables with no script.
std::string plainPage(const Document& document);

}  // namespace cuwhy
