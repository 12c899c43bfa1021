# One program for each tests/c/test_*.c, run from the checkout. `c_tests` builds them all.

file(GLOB support_sources CONFIGURE_DEPENDS tests/c/support/*.c)
add_library(test_dependencies INTERFACE)
target_include_directories(test_dependencies INTERFACE tests/c)
target_link_libraries(test_dependencies INTERFACE annfeed_internal system::cmocka)
target_compile_definitions(test_dependencies INTERFACE _GNU_SOURCE)
set(test_libraries test_dependencies)
if(support_sources)
  add_library(test_support STATIC ${support_sources})
  target_link_libraries(test_support PUBLIC test_dependencies)
  set(test_libraries test_support)
endif()

# The linker sends our calls of each function that this file wraps through it.
set(call_faults tests/c/interposer/call_faults.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${call_faults})
file(READ ${call_faults} text)
string(REGEX MATCHALL "\nWRAP[A-Z_]*\\([A-Za-z0-9_]+" wrapped_calls "${text}")
list(TRANSFORM wrapped_calls REPLACE ".*\\(" "LINKER:--wrap=")

file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.c)
add_library(fuzz_targets STATIC ${fuzz_sources})
target_include_directories(fuzz_targets PUBLIC tests)
target_link_libraries(fuzz_targets PUBLIC ${test_libraries})
if(ANNFEED_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer tests/fuzz/libfuzzer.c)
  target_link_libraries(fuzzer PRIVATE fuzz_targets -fsanitize=fuzzer)
  # With every specialisation inlined and instrumented, clang takes many minutes over one file.
  file(GLOB_RECURSE kernel_sources src/kernel/*.c)
  set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_DEFINITIONS always_inline=)
endif()

add_custom_target(c_tests)
file(GLOB test_sources CONFIGURE_DEPENDS tests/c/*/test_*.c)
if(APPLE) # its linker cannot wrap calls
  list(FILTER test_sources EXCLUDE REGEX test_faults_each_call)
endif()
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${test_libraries})
  # It replaces functions of the C library, so it must stay out of the other programs.
  if(name MATCHES "^test_faults_")
    target_sources(${name} PRIVATE tests/c/interposer/disk_faults.c)
  endif()
  if(name STREQUAL "test_faults_each_call")
    target_sources(${name} PRIVATE ${call_faults})
    target_link_options(${name} PRIVATE ${wrapped_calls})
  endif()
  if(name STREQUAL "test_tune_search")
    target_sources(${name} PRIVATE cli/tune/search.c)
    target_include_directories(${name} PRIVATE cli)
  endif()
  if(name MATCHES "^test_(fuzz_corpus|faults_each_call)$")
    target_link_libraries(${name} PRIVATE fuzz_targets)
  endif()
  add_dependencies(c_tests ${name})
  if(NOT name STREQUAL "test_faults_each_step")
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300)
  endif()
endforeach()

# The longest tests by far: they start first, and run side by side.
foreach(prefix append_s append_w creation)
  add_test(NAME test_faults_each_step_${prefix} COMMAND test_faults_each_step "${prefix}*"
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(test_faults_each_step_${prefix} PROPERTIES TIMEOUT 600 COST 100)
endforeach()
# The next longest follow, so that none is left to run alone at the end.
set_tests_properties(test_faults_annotate test_faults_damage test_faults_each_call
                     test_faults_resume test_remote_commit PROPERTIES COST 10)
