# What `cmake --install` puts where, and how `cpack -G DEB` makes a package of that.
include(GNUInstallDirs)
set(packaging ${CMAKE_CURRENT_LIST_DIR})

install(TARGETS shoal RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})
install(PROGRAMS ${packaging}/task-limits DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/shoal)
install(FILES README.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ${packaging}/agent.conf DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)

# The rest is made by the binary, or depends on the prefix, which --prefix and cpack choose later.
install(CODE "
  set(binary [[$<TARGET_FILE:shoal>]])
  set(packaging [[${packaging}]])
  set(bindir [[${CMAKE_INSTALL_BINDIR}]])
  set(libexecdir [[${CMAKE_INSTALL_LIBEXECDIR}]])
  set(datadir [[${CMAKE_INSTALL_DATADIR}]])
  set(docdir [[${CMAKE_INSTALL_DOCDIR}]])
  set(mandir [[${CMAKE_INSTALL_MANDIR}]])")
install(SCRIPT ${packaging}/install.cmake)

# The package is to get the system's security updates, so cpack links the program again if it must.
get_target_property(links_archives shoal LINKS_ARCHIVES)
if(links_archives)
  add_executable(shoal-shared EXCLUDE_FROM_ALL tools/cli/main.c)
  target_link_libraries(shoal-shared PRIVATE shoal_cli)
  set(CPACK_SHOAL_RELINK_IN ${PROJECT_BINARY_DIR})
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "Shoal maintainers <maintainers@shoal.example>"
    CACHE STRING "Who answers for the package")
set(CPACK_PACKAGE_DESCRIPTION "\
Every machine runs the same agent, and any of them takes any command. Jobs run
where their requirements are met, higher priority first, in queues with quotas.
It has job arrays, pipelines, GPUs, a REST API, metrics and a dashboard.")
set(CPACK_PRE_BUILD_SCRIPTS ${packaging}/debian/arrange.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# dlopen leaves no trace for dpkg-shlibdeps. Debian 13 and Ubuntu 24.04 use the second name.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libmicrohttpd12 (>= 0.9.71) | libmicrohttpd12t64")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${packaging}/debian/)
include(CPack)
