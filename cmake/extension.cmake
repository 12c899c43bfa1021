# annfeed._core: one binary for every CPython from 3.11 on, with the library and the commands linked in.

file(GLOB_RECURSE extension_sources CONFIGURE_DEPENDS python/extension/*.c)
add_library(annfeed_extension MODULE ${extension_sources})
set_target_properties(annfeed_extension PROPERTIES OUTPUT_NAME _core PREFIX "" SUFFIX .abi3.so)
target_compile_definitions(annfeed_extension PRIVATE Py_LIMITED_API=0x030B0000)
# Python's slot tables hold functions as void pointers, which ISO C leaves undefined.
target_compile_options(annfeed_extension PRIVATE -Wno-pedantic)
target_link_libraries(annfeed_extension PRIVATE annfeed_commands Python::Module)
target_include_directories(annfeed_extension PRIVATE python/extension)

# h5py brings its own HDF5 into the same process. Exporting only the entry point keeps whatever is
# linked in statically, ours or not, from binding to another copy in either direction.
if(APPLE)
  target_link_options(annfeed_extension PRIVATE LINKER:-exported_symbol,_PyInit__core)
else()
  target_link_options(annfeed_extension PRIVATE LINKER:--exclude-libs,ALL)
endif()

if(ANNFEED_PYTHON_DIR)
  set_target_properties(annfeed_extension PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                                     ${ANNFEED_PYTHON_DIR})
endif()
