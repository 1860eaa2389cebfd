# NVIDIA's headers for each CUDA major, as the targets cuda11_headers, cuda12_headers and
# cuda13_headers. They come from NVIDIA's wheels, so no toolkit is needed and none is used.

execute_process(COMMAND bash -c "source scripts/lib.sh && printf %s \"$cache\""
                WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE CUWHY_CACHE)
execute_process(COMMAND "${PROJECT_SOURCE_DIR}/scripts/setup" headers COMMAND_ERROR_IS_FATAL ANY)

foreach(major 11 12 13)
  add_library(cuda${major}_headers INTERFACE)
  target_include_directories(cuda${major}_headers SYSTEM INTERFACE
                             "${CUWHY_CACHE}/cuda-${major}/include")
endforeach()

# read_headers(TABLE OUTPUT HEADERS patterns... [OPTIONS for read_headers.py...])
# A pattern is relative to the cache: cuda-13/include/cuda.h
function(read_headers table output)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "HEADERS;OPTIONS")
  list(TRANSFORM arg_HEADERS PREPEND "${CUWHY_CACHE}/")
  file(GLOB headers ${arg_HEADERS})
  set(script "${PROJECT_SOURCE_DIR}/cmake/read_headers.py")
  add_custom_command(OUTPUT "${output}" DEPENDS "${script}" ${headers} VERBATIM
    COMMAND Python3::Interpreter "${script}" ${table} "${output}" --headers ${headers} ${arg_OPTIONS})
endfunction()
