# What `cmake --install` gives, and what pip puts into a wheel beside the Python sources.

if(SKBUILD)
  install(TARGETS annfeed_extension DESTINATION annfeed)
  return()
endif()

include(GNUInstallDirs)
install(TARGETS annfeed annfeed_program)
install(DIRECTORY include/annfeed TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

file(RELATIVE_PATH headers_from_library ${CMAKE_INSTALL_FULL_LIBDIR}
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/annfeed.pc.in annfeed.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/annfeed.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
