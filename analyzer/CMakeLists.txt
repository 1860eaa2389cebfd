find_package(CLI11 QUIET)
if(NOT CLI11_FOUND)
  message(FATAL_ERROR "Libraries that cuwhy needs are missing. `scripts/setup system` installs them.")
endif()
find_package(nlohmann_json REQUIRED)
find_path(SPDLOG_INCLUDE_DIR spdlog/spdlog.h REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)

# Linked in, so that a built tree runs on a machine where nothing can be installed.
set(elfutils "")
foreach(name dw elf z lzma bz2 zstd)
  find_library(${name}_LIBRARY NAMES lib${name}.a ${name} REQUIRED)
  list(APPEND elfutils "${${name}_LIBRARY}")
endforeach()

read_headers(enums "${CMAKE_CURRENT_BINARY_DIR}/nvidia_enums.h"
  HEADERS cuda-13/include/cuda.h cuda-13/include/driver_types.h cuda-13/include/library_types.h
          cuda-13/include/cublas_api.h cuda-13/include/cublasLt.h cuda-13/include/nvml.h
  OPTIONS --types CUresult CUmemLocationType cudaError cudaDataType cudaMemcpyKind cublasStatus_t
          cublasOperation_t cublasComputeType_t cublasGemmAlgo_t cublasPointerMode_t cublasLtOrder_t
          cublasLtPointerMode_t cublasLtEpilogue_t nvmlReturn_t)

add_library(cuwhy_settings INTERFACE)
target_include_directories(cuwhy_settings INTERFACE . "${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(cuwhy_settings SYSTEM INTERFACE "${SPDLOG_INCLUDE_DIR}" "${FMT_INCLUDE_DIR}")
target_compile_definitions(cuwhy_settings INTERFACE CUWHY_VERSION="${PROJECT_VERSION}" SPDLOG_FMT_EXTERNAL)
target_link_libraries(cuwhy_settings INTERFACE cuwhy_common nlohmann_json::nlohmann_json)

# These run once for a report, and not for each event. Optimising them fully takes minutes.
file(GLOB cold_sources CONFIGURE_DEPENDS causes/*.cpp doctor/*.cpp facts/pasted/*.cpp launch/*.cpp report/*.cpp)
list(FILTER cold_sources EXCLUDE REGEX "/(call_log|fmt_code|json_report|text).cpp$")
add_library(cuwhy_cold OBJECT ${cold_sources})
compile_by_folder(cuwhy_cold)
target_compile_options(cuwhy_cold PRIVATE "$<$<CONFIG:Release>:-Og;-Wno-maybe-uninitialized>")
target_link_libraries(cuwhy_cold PRIVATE cuwhy_settings cuda13_headers)

file(GLOB sources CONFIGURE_DEPENDS facts/*.cpp fit/*.cpp read/*.cpp report/*.cpp)
list(REMOVE_ITEM sources ${cold_sources})
add_library(cuwhy_analyzer STATIC ${sources} nvidia_enums.h $<TARGET_OBJECTS:cuwhy_cold>)
compile_by_folder(cuwhy_analyzer)
# In a unit this large GCC would stop inlining, even of std::min.
target_compile_options(cuwhy_analyzer PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=inline-unit-growth=400>)
target_link_libraries(cuwhy_analyzer PUBLIC cuwhy_settings
  PRIVATE cuda13_headers ${elfutils} Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(read/constants.cpp PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)

find_file(CHART_LIBRARY dygraph.min.js PATHS /usr/share/javascript/dygraphs REQUIRED)
file(GLOB page_files report/page/*)
set_source_files_properties(report/html_report.cpp PROPERTIES
  COMPILE_DEFINITIONS "CUWHY_PAGE=\"${CMAKE_CURRENT_SOURCE_DIR}/report/page\";CUWHY_CHART_LIBRARY=\"${CHART_LIBRARY}\""
  OBJECT_DEPENDS "${page_files};${CHART_LIBRARY}")

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(cuwhy ${command_sources})
compile_by_folder(cuwhy)
target_link_libraries(cuwhy PRIVATE cuwhy_analyzer CLI11::CLI11)
target_link_options(cuwhy PRIVATE -static-libstdc++ -static-libgcc)
# Parsing options is not worth a minute of optimisation.
target_compile_options(cuwhy PRIVATE -O0)
