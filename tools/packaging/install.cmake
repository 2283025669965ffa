# Runs at `cmake --install`, with the variables that package.cmake gives it.

# Not in the build folder, where `sudo cmake --install` would leave files of root's.
execute_process(COMMAND mktemp -d OUTPUT_VARIABLE made OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT IS_DIRECTORY "${made}")
  message(FATAL_ERROR "Cannot make a temporary folder: check TMPDIR")
endif()

function(run_shoal output)
  execute_process(COMMAND "${binary}" ${ARGN} OUTPUT_FILE "${made}/${output}" RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${binary} ${ARGN}: ${status}")
  endif()
endfunction()

# A macro, so that the files reach install_manifest.txt.
macro(put folder)
  file(INSTALL ${ARGN} DESTINATION "${folder}"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
endmacro()

get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
foreach(folder bindir libexecdir datadir docdir mandir)
  get_filename_component(${folder} "${${folder}}" ABSOLUTE BASE_DIR "${prefix}")
endforeach()

run_shoal(nothing manual "${made}")
foreach(section 1 5)
  file(GLOB pages "${made}/*.${section}")
  put("${mandir}/man${section}" ${pages})
endforeach()

run_shoal(shoal completion bash)
put("${datadir}/bash-completion/completions" "${made}/shoal")
run_shoal(_shoal completion zsh)
if(prefix STREQUAL "/usr" AND EXISTS /etc/debian_version)
  put("${datadir}/zsh/vendor-completions" "${made}/_shoal")
else()
  put("${datadir}/zsh/site-functions" "${made}/_shoal")
endif()

configure_file("${packaging}/shoal.service.in" "${made}/shoal.service" @ONLY)
put("${prefix}/lib/systemd/system" "${made}/shoal.service")

configure_file("${packaging}/logind.conf" "${made}/shoal.conf" COPYONLY)
put("${prefix}/lib/systemd/logind.conf.d" "${made}/shoal.conf")

# A file that is there already is the operator's.
macro(put_in_etc folder name type)
  get_filename_component(base "${name}" NAME)
  if(NOT EXISTS "$ENV{DESTDIR}/etc/${folder}/${base}")
    file(INSTALL "${packaging}/${name}" DESTINATION "/etc/${folder}" TYPE ${type})
  endif()
endmacro()

# These paths are read under any prefix, but only an installation for the system writes there.
if(prefix MATCHES "^/usr(/local)?$")
  put_in_etc(shoal agent.conf FILE)
  put_in_etc(needrestart/conf.d needrestart/shoal.conf FILE)
  put_in_etc(needrestart/restart.d needrestart/shoal.service PROGRAM)
endif()

file(REMOVE_RECURSE "${made}")
