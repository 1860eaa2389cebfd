#include "intercept/deep_binding.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <cstring>
#include <span>

#include "intercept/libc_function.h"
#include "intercept/loaded_objects.h"
#include "intercept/routes.h"
#include "record/harmless.h"

namespace cuwhy {
namespace {

constexpr uintptr_t kPageBytes = 4096;

struct Library {
  const link_map* map;
  uintptr_t readOnlyBegin = 0;  // what the loader has sealed after relocating it
  uintptr_t readOnlyEnd = 0;

  uintptr_t entry(int64_t tag) const {
    for (const Elf64_Dyn* each = map->l_ld; each->d_tag != DT_NULL; ++each) {
      if (each->d_tag == tag) return each->d_un.d_val;
    }
    return 0;
  }

  // The loader has added the bias, unless the dynamic section is read-only.
  template <class T>
  const T* table(int64_t tag) const {
    const uintptr_t address = entry(tag);
    return reinterpret_cast<const T*>(address < map->l_addr ? address + map->l_addr : address);
  }

  void store(void** slot, void* value) const {
    const uintptr_t page = reinterpret_cast<uintptr_t>(slot) / kPageBytes * kPageBytes;
    const bool isSealed = page >= readOnlyBegin && page < readOnlyEnd;
    auto* start = reinterpret_cast<void*>(page);
    if (isSealed && mprotect(start, kPageBytes, PROT_READ | PROT_WRITE) != 0) return;
    *slot = value;
    if (isSealed) mprotect(start, kPageBytes, PROT_READ);
  }
};

int findSealedPart(dl_phdr_info* info, size_t /*size*/, void* data) {
  auto& library = *static_cast<Library*>(data);
  if (info->dlpi_name != library.map->l_name) return 0;
  for (const Elf64_Phdr& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    const uintptr_t begin = info->dlpi_addr + segment.p_vaddr;
    library.readOnlyBegin = begin / kPageBytes * kPageBytes;
    library.readOnlyEnd = (begin + segment.p_memsz) / kPageBytes * kPageBytes;
  }
  return 1;
}

// Null if the import should stay as it is.
void* replacementFor(const char* name, void* bound, void* const* slot) {
  if (std::strcmp(name, "dlsym") == 0) {
    const bool isPastUs = bound == reinterpret_cast<void*>(REAL_LIBC(dlsym));
    return isPastUs ? reinterpret_cast<void*>(&dlsym) : nullptr;
  }
  const Hook* hook =
      std::strncmp(name, "cu", 2) == 0 && bound != nullptr ? findHook(name) : nullptr;
  if (hook == nullptr) return nullptr;
  // One that is bound lazily still points into its own library.
  const auto target = objectAt(bound);
  const auto own = objectAt(slot);
  return target && own && target->identity() != own->identity() ? handOut(*hook, bound) : nullptr;
}

}  // namespace

void catchDeepBinding(void* handle) noexcept {
  const KeepErrno keepErrno;
  Library library{static_cast<const link_map*>(handle)};
  if (dl_iterate_phdr(findSealedPart, &library) == 0) return;
  const auto* symbols = library.table<Elf64_Sym>(DT_SYMTAB);
  const auto* names = library.table<char>(DT_STRTAB);
  for (const auto& [start, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    for (const Elf64_Rela& relocation :
         std::span(library.table<Elf64_Rela>(start), library.entry(size) / sizeof(Elf64_Rela))) {
      const auto type = ELF64_R_TYPE(relocation.r_info);
      if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) continue;
      auto** slot = reinterpret_cast<void**>(library.map->l_addr + relocation.r_offset);
      const char* name = names + symbols[ELF64_R_SYM(relocation.r_info)].st_name;
      void* hook = replacementFor(name, *slot, slot);
      if (hook != nullptr && hook != *slot) library.store(slot, hook);
    }
  }
}

}  // namespace cuwhy
