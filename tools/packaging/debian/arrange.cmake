# Runs in cpack, on the installed files: what Debian's policy asks of a package beyond them.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()
set(root "${CPACK_TEMPORARY_DIRECTORY}")
set(doc "${root}/usr/share/doc/shoal")

if(CPACK_SHOAL_RELINK_IN)
  execute_process(COMMAND "${CMAKE_COMMAND}" --build "${CPACK_SHOAL_RELINK_IN}" --target shoal-shared
                  COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND strip -o "${root}/usr/bin/shoal" "${CPACK_SHOAL_RELINK_IN}/shoal-shared"
                  COMMAND_ERROR_IS_FATAL ANY)
endif()

file(REMOVE "${doc}/LICENSE")
file(COPY "${CMAKE_CURRENT_LIST_DIR}/copyright" DESTINATION "${doc}")
string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE "${doc}/changelog"
     "shoal (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium\n\n"
     "  * Built from the source, whose git log lists the changes.\n\n"
     " -- ${CPACK_PACKAGE_CONTACT}  ${now}\n")

file(GLOB pages "${root}/usr/share/man/*/*")
execute_process(COMMAND gzip -9n ${pages} "${doc}/changelog" COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND chmod -R u=rwX,go=rX "${root}" COMMAND_ERROR_IS_FATAL ANY)
