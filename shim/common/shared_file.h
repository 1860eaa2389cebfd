// Files that this user's processes share on one host. A lock on one belongs to the open file, so it
// lasts as long as a descriptor or a mapping does, and ends with its process however that dies.
// Nothing here waits for another process.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "common/file.h"

namespace cuwhy {

// In local storage, private, and the same whatever the environment says. Throws std::system_error.
std::string sharedFolder();

std::string sharedPath(const std::string& name);

// Creates the file if need be, and keeps it from being removed. Throws std::system_error.
Descriptor joinSharedFile(const std::string& path, size_t bytes);

// Removes those that nobody has joined.
void removeIdleSharedFiles();

enum class Lock : uint8_t { Shared, Exclusive };
bool lockByte(const Descriptor& file, off_t offset, Lock kind);

// Where another open file has a lock within [begin, end).
std::optional<off_t> findLock(const Descriptor& file, off_t begin, off_t end);

}  // namespace cuwhy
