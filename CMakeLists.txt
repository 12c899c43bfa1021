cmake_minimum_required(VERSION 3.18)

file(STRINGS include/annfeed/common.h version REGEX "define ANNFEED_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(annfeed VERSION ${version} LANGUAGES C)

option(ANNFEED_TESTS "Build the C tests" ON)
option(ANNFEED_PYTHON "Build the Python extension" OFF)
option(ANNFEED_POSIX "On Linux, make only the calls that macOS has too" OFF)
option(ANNFEED_WERROR "Treat warnings as errors" OFF)
set(ANNFEED_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
set(ANNFEED_LAYERS "[a-z]" CACHE STRING "A pattern for the folders of src to compile, for a few tests")
set(ANNFEED_PYTHON_DIR "" CACHE PATH "Where to put the extension, if not in the build folder")

include(cmake/compiler.cmake)
include(cmake/platform.cmake)
include(cmake/dependencies.cmake)

# The library is compiled once, and offered in three forms:
#   annfeed           shared, exporting the public API
#   annfeed_static    the same API, for what must run without a libannfeed beside it
#   annfeed_internal  static, with the private headers, for tests
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources INCLUDE REGEX "/src/(${ANNFEED_LAYERS})")
add_library(annfeed_objects OBJECT ${library_sources})
target_include_directories(annfeed_objects PRIVATE include src)
target_link_libraries(annfeed_objects PRIVATE annfeed_dependencies)

# Structs grow between minor versions, so programs must be compiled again.
add_library(annfeed SHARED $<TARGET_OBJECTS:annfeed_objects>)
set_target_properties(annfeed PROPERTIES VERSION ${PROJECT_VERSION}
                                         SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
add_library(annfeed_static STATIC $<TARGET_OBJECTS:annfeed_objects>)
foreach(library annfeed annfeed_static)
  target_include_directories(${library} INTERFACE include)
  target_link_libraries(${library} PRIVATE annfeed_dependencies)
endforeach()

add_library(annfeed_internal INTERFACE)
target_include_directories(annfeed_internal INTERFACE src)
target_link_libraries(annfeed_internal INTERFACE annfeed_static annfeed_dependencies)

# The commands, for the bare program and for the one that the Python package installs.
file(GLOB command_sources CONFIGURE_DEPENDS cli/*/*.c)
add_library(annfeed_commands STATIC cli/program.c ${command_sources})
target_include_directories(annfeed_commands PUBLIC cli)
target_link_libraries(annfeed_commands PUBLIC annfeed_static)

add_executable(annfeed_program cli/main.c)
set_target_properties(annfeed_program PROPERTIES OUTPUT_NAME annfeed)
target_link_libraries(annfeed_program PRIVATE annfeed_commands)

file(GLOB example_sources CONFIGURE_DEPENDS examples/*.c)
foreach(source ${example_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE annfeed)
endforeach()

if(ANNFEED_PYTHON)
  include(cmake/extension.cmake)
endif()
include(cmake/install.cmake)

if(ANNFEED_TESTS)
  enable_testing()
  include(cmake/tests.cmake)
endif()

add_executable(bench_decompress bench/loading/decompress.c)
target_link_libraries(bench_decompress PRIVATE system::blosc system::lz4 Threads::Threads)
add_executable(bench_copy bench/loading/copy.c)
target_link_libraries(bench_copy PRIVATE Threads::Threads)
add_custom_target(bench_ceilings DEPENDS bench_copy bench_decompress)
add_executable(bench_epochs bench/arm/epochs.c)
target_link_libraries(bench_epochs PRIVATE annfeed_static)
add_library(bench_counter MODULE EXCLUDE_FROM_ALL bench/arm/counter.c)
