# Chooses between Linux's own calls and the portable ones, which AF_POSIX selects.

add_compile_definitions(_FILE_OFFSET_BITS=64)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # macOS declares lgamma_r only with the second.
  add_compile_definitions(AF_POSIX _REENTRANT)
elseif(NOT ANNFEED_POSIX)
  add_compile_definitions(_GNU_SOURCE)
else()
  # As near to macOS as Linux gets. GNU's extensions do not compile, and these calls do not link.
  add_compile_definitions(AF_POSIX _DEFAULT_SOURCE _XOPEN_SOURCE=700 __STDC_WANT_LIB_EXT2__=1)
  add_compile_options(-Werror=implicit-function-declaration)
  foreach(call clock_nanosleep fdatasync posix_fadvise64 posix_fallocate64 pthread_barrier_init
               pthread_condattr_setclock pthread_mutex_timedlock pthread_spin_init sem_init)
    add_link_options(LINKER:--wrap=${call})
  endforeach()
  # Linux refuses this request of macOS, as some of its own file systems do. The tests watch for it.
  add_compile_definitions(F_FULLFSYNC=51)
endif()
