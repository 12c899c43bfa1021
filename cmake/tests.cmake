# One program for each tests/c/test_*.c, run from the checkout. `c_tests` builds them all.

file(GLOB support_sources CONFIGURE_DEPENDS tests/c/support/*.c)
add_library(test_dependencies INTERFACE)
target_include_directories(test_dependencies INTERFACE tests/c)
target_link_libraries(test_dependencies INTERFACE annfeed_internal system::cmocka)
set(test_libraries test_dependencies)
if(support_sources)
  add_library(test_support STATIC ${support_sources})
  target_link_libraries(test_support PUBLIC test_dependencies)
  set(test_libraries test_support)
endif()

add_custom_target(c_tests)
file(GLOB test_sources CONFIGURE_DEPENDS tests/c/test_*.c)
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${test_libraries})
  # It replaces functions of the C library, so it must stay out of the other programs.
  if(name MATCHES "^test_faults_")
    target_sources(${name} PRIVATE tests/c/interposer/disk_faults.c)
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
