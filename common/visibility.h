// Whether the shim will be loaded into a program that is about to start.
//
// This runs between vfork and exec, so it allocates nothing and takes no lock.
#pragma once

namespace cuwhy {

// The first field of a line in the launcher's notes.
constexpr const char* kStaticNote = "static";
constexpr const char* kSetuidNote = "setuid";
constexpr const char* kForeignNote = "foreign";
constexpr const char* kEnvironmentNote = "environment";
constexpr const char* kUnrecordedNote = "unrecorded";
constexpr const char* kSilentRuntimeNote = "silent-runtime";
constexpr const char* kRescuedNote = "rescued";
constexpr const char* kStoppedByFitNote = "stopped-by-fit";
constexpr const char* kWarnedNote = "warned";  // of that kind, while the job ran

// Appends "kind<TAB>subject" to the notes file.
void appendNote(const char* notesPath, const char* kind, const char* subject);

// The kind of note that would say why the loader will not preload into it; null if it will.
const char* whyProgramIsUnseen(const char* program);

// Whether NVIDIA's runtime is linked into it statically. This reads the whole file.
bool embedsRuntime(const char* program);

// Adds a note if the program would run without the shim. `searchPath` is as for execvp.
void noteIfUnseen(const char* notesPath, const char* program, bool searchPath,
                  char* const* environment);

}  // namespace cuwhy
