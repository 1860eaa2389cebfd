cmake_minimum_required(VERSION 3.22)
project(cuwhy VERSION 0.1.0 LANGUAGES CXX ASM)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  message(FATAL_ERROR "cuwhy needs Linux on x86-64")
endif()

option(CUWHY_TESTS "Build the unit tests and the jobs that the other tests run" OFF)

set(CUWHY_SANITIZERS "" CACHE STRING "As for -fsanitize=; scripts/sanitize sets it")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)

if(CUWHY_SANITIZERS)
  add_compile_options(-fsanitize=${CUWHY_SANITIZERS} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${CUWHY_SANITIZERS})
endif()

find_package(Threads REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
include(cmake/nvidia.cmake)

add_subdirectory(shim)
add_subdirectory(analyzer)
if(NOT SKBUILD)
  add_subdirectory(tests)
endif()

# The command finds its libraries in ../lib. A wheel's scripts and data go to those two places.
if(SKBUILD)
  set(bin "${SKBUILD_SCRIPTS_DIR}")
  set(prefix "${SKBUILD_DATA_DIR}")
else()
  set(bin bin)
  set(prefix .)
endif()
install(PROGRAMS $<TARGET_FILE:cuwhy> DESTINATION "${bin}")
install(DIRECTORY "${PROJECT_BINARY_DIR}/lib" DESTINATION "${prefix}" USE_SOURCE_PERMISSIONS)
