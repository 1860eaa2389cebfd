find_package(CLI11 QUIET)
if(NOT CLI11_FOUND)
  message(FATAL_ERROR "Libraries that cuwhy needs are missing. `scripts/setup system` installs them.")
endif()
find_package(nlohmann_json REQUIRED)
find_path(SPDLOG_INCLUDE_DIR spdlog/spdlog.h REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)

# Linked in, so that a built tree runs on a machine where nothing can be installed.
# scripts/wheel names shared ones, which whoever gets the wheel can replace, as the LGPL asks.
set(CUWHY_ELFUTILS "" CACHE STRING "The shared libdw and libelf, in place of the system's archives")
set(elfutils ${CUWHY_ELFUTILS})
if(NOT elfutils)
  foreach(name dw elf z lzma bz2 zstd)
    find_library(${name}_LIBRARY NAMES lib${name}.a ${name} REQUIRED)
    list(APPEND elfutils "${${name}_LIBRARY}")
  endforeach()
endif()

read_headers(enums "${CMAKE_CURRENT_BINARY_DIR}/nvidia_enums.h"
  HEADERS cuda.h driver_types.h library_types.h cublas_api.h cublasLt.h "${NVML_HEADER}"
  OPTIONS --types CUresult CUmemLocationType cudaError cudaDataType cudaMemcpyKind cublasStatus_t
          cublasOperation_t cublasComputeType_t cublasGemmAlgo_t cublasPointerMode_t cublasLtOrder_t
          cublasLtPointerMode_t cublasLtEpilogue_t nvmlReturn_t)
add_custom_target(nvidia_enums DEPENDS "${CMAKE_CURRENT_BINARY_DIR}/nvidia_enums.h")

add_library(cuwhy_settings INTERFACE)
target_include_directories(cuwhy_settings INTERFACE . "${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(cuwhy_settings SYSTEM INTERFACE "${SPDLOG_INCLUDE_DIR}" "${FMT_INCLUDE_DIR}")
target_compile_definitions(cuwhy_settings INTERFACE CUWHY_VERSION="${PROJECT_VERSION}" SPDLOG_FMT_EXTERNAL)
target_link_libraries(cuwhy_settings INTERFACE cuwhy_common nlohmann_json::nlohmann_json)

find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc REQUIRED)
find_library(NCURSES_LIBRARY NAMES libncursesw.a ncursesw REQUIRED)
find_library(TERMINFO_LIBRARY NAMES libtinfo.a tinfow tinfo REQUIRED)
find_program(MSGFMT msgfmt REQUIRED)
set(catalogue "${CMAKE_CURRENT_BINARY_DIR}/zh_CN.mo")
add_custom_command(OUTPUT "${catalogue}" DEPENDS po/zh_CN.po VERBATIM
  COMMAND "${MSGFMT}" --check-format -o "${catalogue}" "${CMAKE_CURRENT_SOURCE_DIR}/po/zh_CN.po")
set_source_files_properties(base/language.cpp PROPERTIES
  COMPILE_DEFINITIONS "CUWHY_CHINESE_CATALOGUE=\"${catalogue}\"" OBJECT_DEPENDS "${catalogue}")

find_file(CHART_LIBRARY dygraph.min.js PATHS ${CMAKE_PREFIX_PATH} ${CMAKE_SYSTEM_PREFIX_PATH}
          PATH_SUFFIXES share/javascript/dygraphs share/dygraphs lib/node_modules/dygraphs/dist)
if(NOT CHART_LIBRARY)
  message(FATAL_ERROR "dygraphs is missing. Install your system's package or npm's, or name its file: "
                      "-DCHART_LIBRARY=PATH/dygraph.min.js")
endif()
file(GLOB page_files report/page/*)
set_source_files_properties(report/html_report.cpp PROPERTIES
  COMPILE_DEFINITIONS "CUWHY_PAGE=\"${CMAKE_CURRENT_SOURCE_DIR}/report/page\";CUWHY_CHART_LIBRARY=\"${CHART_LIBRARY}\""
  OBJECT_DEPENDS "${page_files};${CHART_LIBRARY}")

file(GLOB_RECURSE remedy_files fix/python/*.py)
set_source_files_properties(fix/python_files.cpp PROPERTIES
  COMPILE_DEFINITIONS "CUWHY_FIX_PYTHON=\"${CMAKE_CURRENT_SOURCE_DIR}/fix/python\"" OBJECT_DEPENDS "${remedy_files}")

set_source_files_properties(dump/constants.cpp PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER sources EXCLUDE REGEX "/commands/[^/]*$")

# These folders run for each event. The others run once for a report, and optimising them fully would
# take minutes.
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  set(per_event "/(base|logs|dump|facts|replay|export|fit)/[^/]*$")
  set(cold_sources ${sources})
  list(FILTER cold_sources EXCLUDE REGEX "${per_event}")
  list(FILTER sources INCLUDE REGEX "${per_event}")
  add_library(cuwhy_cold OBJECT ${cold_sources})
  compile_by_folder(cuwhy_cold fmt/format.h)
  target_compile_options(cuwhy_cold PRIVATE -Og -Wno-maybe-uninitialized)
  target_link_libraries(cuwhy_cold PRIVATE cuwhy_settings cuda13_headers)
  list(APPEND sources $<TARGET_OBJECTS:cuwhy_cold>)
  # In a unit as large as a folder, GCC would stop inlining, even of std::min.
  set(inlining $<$<CXX_COMPILER_ID:GNU>:--param=inline-unit-growth=400>)
endif()

add_library(cuwhy_analyzer STATIC ${sources})
add_dependencies(cuwhy_analyzer nvidia_enums)
compile_by_folder(cuwhy_analyzer fmt/format.h)
target_compile_options(cuwhy_analyzer PRIVATE ${inlining})
target_link_libraries(cuwhy_analyzer PUBLIC cuwhy_settings
  PRIVATE cuda13_headers ${elfutils} "${UTF8PROC_LIBRARY}" "${NCURSES_LIBRARY}" "${TERMINFO_LIBRARY}"
          Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB command_sources CONFIGURE_DEPENDS commands/*.cpp)
add_executable(cuwhy ${command_sources})
compile_by_folder(cuwhy)
target_link_libraries(cuwhy PRIVATE cuwhy_analyzer CLI11::CLI11)
target_link_options(cuwhy PRIVATE -static-libstdc++ -static-libgcc)
# Parsing options is not worth a minute of optimisation.
target_compile_options(cuwhy PRIVATE -O0)

if(NOT CUWHY_SANITIZERS)
  set(manual "${PROJECT_BINARY_DIR}/share/man/man1/cuwhy.1")
  add_custom_command(OUTPUT "${manual}" DEPENDS cuwhy ../cmake/write_manual.py VERBATIM
    COMMAND Python3::Interpreter "${PROJECT_SOURCE_DIR}/cmake/write_manual.py" $<TARGET_FILE:cuwhy> "${manual}")
  add_custom_target(manual ALL DEPENDS "${manual}")
endif()
