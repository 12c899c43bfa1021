# The language, warnings, optimisation and sanitizers of every target.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Results are the same on every processor, so a product is rounded before it is added. In ISO C,
# GCC does that unasked.
add_compile_options($<$<NOT:$<C_COMPILER_ID:GNU>>:-ffp-contract=off>)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla)
# In C, the members of an enum are plain numbers.
add_compile_options($<$<NOT:$<C_COMPILER_ID:GNU>>:-Wno-enum-float-conversion>)
if(ANNFEED_WERROR)
  add_compile_options(-Werror)
endif()

if(ANNFEED_SANITIZE)
  # With AddressSanitizer, -O1 would cost the tests more in compiling than it saves in running.
  set(level -O1)
  if(ANNFEED_SANITIZE STREQUAL "address,undefined")
    set(level -Og)
  endif()
  add_compile_options(${level} -fsanitize=${ANNFEED_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  # Line numbers for the reports, at a fraction of the cost of full debugging information.
  add_compile_options($<$<CONFIG:Release>:-g1>)
  add_link_options(-fsanitize=${ANNFEED_SANITIZE})
else()
  # The same code as a release, so that profiles and tests are of what users run.
  add_compile_options($<$<CONFIG:RelWithDebInfo>:-O3>)
endif()
