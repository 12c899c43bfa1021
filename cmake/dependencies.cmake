# Finds each library of libraries.txt as the target system::<name>, and reports all that are
# missing at once. pkg-config only gives hints: some distributions rename or omit its files.

find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)

# Libraries from a prefix of the user's own are still found after installing.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

function(annfeed_find_library name header libraries modules)
  if(PKG_CONFIG_FOUND)
    pkg_search_module(${name}_hint QUIET ${modules})
  endif()
  find_path(${name}_INCLUDE_DIR ${header} HINTS ${${name}_hint_INCLUDE_DIRS}
            PATH_SUFFIXES ${name}/serial ${name})
  find_library(${name}_LIBRARY NAMES ${libraries} NAMES_PER_DIR
               HINTS ${${name}_hint_LIBRARY_DIRS})
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    # An imported target's headers are system headers, exempt from our warnings.
    add_library(system::${name} UNKNOWN IMPORTED)
    set_target_properties(system::${name} PROPERTIES
                          IMPORTED_LOCATION ${${name}_LIBRARY}
                          INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
  endif()
endfunction()

add_library(annfeed_dependencies INTERFACE)
target_link_libraries(annfeed_dependencies INTERFACE Threads::Threads m ${CMAKE_DL_LIBS})
if(APPLE) # elsewhere it is part of the C library
  find_package(Iconv REQUIRED)
  target_link_libraries(annfeed_dependencies INTERFACE Iconv::Iconv)
endif()
set(missing_names "")
set(missing_packages "")

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/libraries.txt)
file(STRINGS cmake/libraries.txt rows REGEX "^[a-z]")
foreach(row ${rows})
  string(REGEX REPLACE " +" ";" row "${row}")
  list(POP_FRONT row purpose name header libraries modules package)
  if(purpose STREQUAL "tests" AND NOT ANNFEED_TESTS)
    continue()
  endif()
  string(REPLACE "," ";" libraries "${libraries}")
  string(REPLACE "," ";" modules "${modules}")
  annfeed_find_library(${name} ${header} "${libraries}" "${modules}")
  if(NOT TARGET system::${name})
    list(APPEND missing_names ${name})
    list(APPEND missing_packages ${package})
  elseif(purpose STREQUAL "library")
    target_link_libraries(annfeed_dependencies INTERFACE system::${name})
  endif()
endforeach()

if(ANNFEED_PYTHON)
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
  if(NOT Python_FOUND)
    list(APPEND missing_names "the headers of Python 3.11 or later")
    list(APPEND missing_packages python3-dev)
  endif()
endif()

if(missing_packages)
  list(JOIN missing_names ", " missing_names)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR
          "annfeed needs development files that were not found: ${missing_names}.\n"
          "On Debian or Ubuntu:\n"
          "    sudo apt-get install ${missing_packages}\n"
          "On macOS:\n"
          "    brew install hdf5 c-blosc lz4 zstd libdeflate json-c cmocka\n"
          "Elsewhere, install the same libraries, and name their prefix in CMAKE_PREFIX_PATH if "
          "it is not a standard one.")
endif()
