// Where a run's files go. These throw std::system_error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cuwhy {

// Returns the run's absolute path. A run with an id joins the folder of that id; any other gets a
// new one, named for the time.
std::string createRunFolder(const std::string& out, const std::string& runId);

// Joins or creates `out`/`name`.
std::string joinRunFolder(const std::string& out, const std::string& name);

// Creates the empty file `prefix`NAME`suffix` in `folder`, and returns NAME: HOST-PID, with a
// number added if that is taken, as it is after exec or by the same id in another container.
std::string claimName(const std::string& folder, std::string_view prefix, std::string_view suffix);

// "2026-12-25-101500", in local time, for nanoseconds since 1970.
std::string timeStamp(uint64_t time);

// `text`, made fit to be part of a file name. Different texts stay different.
std::string fileNamePart(const std::string& text);

// Whether a store into a mapped file there cannot raise SIGBUS once the space is reserved.
bool isSafeToMap(const std::string& folder);

// A folder in local storage that only this user can enter, and that is safe to map.
std::string spoolFolder();

// The folder `parent`/cuwhy-UID, checked to be this user's alone.
std::string privateFolder(const std::string& parent);

}  // namespace cuwhy
