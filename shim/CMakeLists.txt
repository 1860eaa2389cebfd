file(GLOB_RECURSE shim_sources CONFIGURE_DEPENDS *.cpp *.S)
file(GLOB_RECURSE python_files CONFIGURE_DEPENDS *.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${python_files})
foreach(file ${python_files})
  cmake_path(GET file STEM name)
  file(READ "${file}" text)
  string(APPEND python_sources "Source{\"${name}\", R\"python(${text})python\"},\n")
endforeach()
file(CONFIGURE OUTPUT embedded/sources.cpp @ONLY CONTENT [[
#include "python/sources.h"
std::span<const cuwhy::python::Source> cuwhy::python::sources() {
  static constexpr Source kAll[] = {@python_sources@};
  return kAll;
}
]])
add_library(cuwhy_shim SHARED ${shim_sources} "${CMAKE_CURRENT_BINARY_DIR}/embedded/sources.cpp")
compile_by_folder(cuwhy_shim)
set_target_properties(cuwhy_shim PROPERTIES OUTPUT_NAME cuwhy
                      LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/hooks/exports.map")
target_include_directories(cuwhy_shim PRIVATE .)
target_link_libraries(cuwhy_shim PRIVATE cuwhy_common cuda13_headers Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(cuwhy_shim PRIVATE -ffunction-sections -fdata-sections -fno-plt -fno-tree-vectorize -U_FORTIFY_SOURCE)
# Between two hooks the job pushes our code out of the cache, so each line of it counts: a function
# begins one, has no padding inside, and is inlined across files.
target_compile_options(cuwhy_shim PRIVATE $<$<CXX_COMPILER_ID:GNU>:-falign-functions=64 -falign-jumps=1 -falign-loops=1>)
include(CheckIPOSupported)
check_ipo_supported(RESULT can_inline_across_files LANGUAGES CXX)
set_target_properties(cuwhy_shim PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ${can_inline_across_files})
# The job's exceptions unwind through the hooks, so the unwinder must be the job's: libgcc_s.
# Binding at load keeps the loader out of hooks that run after vfork.
target_link_options(cuwhy_shim PRIVATE
  -static-libstdc++ -shared-libgcc
  "LINKER:--exclude-libs,ALL,--gc-sections,--as-needed,-Bsymbolic-functions,-z,now,-z,defs,-z,nodelete"
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hooks/exports.map")

# A sanitizer calls dlsym before instrumented code can run. Unoptimised, these two would share
# instrumented inline functions.
if(CUWHY_SANITIZERS)
  set_source_files_properties(hooks/loader_hooks.cpp intercept/elf_object.cpp PROPERTIES
                              COMPILE_OPTIONS "-fno-sanitize=all;-O2")
endif()

