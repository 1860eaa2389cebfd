// Looks up symbols in a loaded object's own tables.
//
// dlsym would do this too, but every call to it changes what the job's next dlerror() says. This
// also works before any constructor has run and inside a sanitizer's start-up, because it calls
// nothing in the C library.
#pragma once

#include <link.h>

#include <cstdint>

namespace cuwhy {

constexpr bool sameText(const char* a, const char* b) {
  for (; *a != '\0' && *a == *b; ++b) ++a;
  return *a == *b;
}

class ElfObject {
 public:
  ElfObject(uintptr_t bias, const Elf64_Dyn* dynamic);

  // What a reference to `name` would bind to here. `version` may be null.
  void* find(const char* name, const char* version = nullptr) const;

  // The same for every view of one object.
  const void* identity() const { return dynamic_; }

  // Empty if it has none.
  const char* soname() const { return soname_; }

  template <class Visit>
  void forEachDependency(const Visit& visit) const {
    for (const Elf64_Dyn* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_NEEDED) visit(strings_ + entry->d_un.d_val);
    }
  }

 private:
  void* match(uint32_t index, const char* name, const char* version) const;
  bool hasVersion(uint32_t index, const char* version) const;

  uintptr_t bias_;
  const Elf64_Dyn* dynamic_;
  const char* strings_ = nullptr;
  const char* soname_ = "";
  const Elf64_Sym* symbols_ = nullptr;
  const uint32_t* gnuHash_ = nullptr;
  const uint32_t* classicHash_ = nullptr;
  const Elf64_Half* versions_ = nullptr;
  const Elf64_Verdef* versionNames_ = nullptr;
};

// The next definition after the shim's, of a function in the C library. Takes no lock.
void* findNextInStartupObjects(const char* name);

}  // namespace cuwhy
