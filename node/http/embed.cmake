# Writes OUTPUT, a C file that holds the OpenAPI document and every file of the dashboard.
# Run with cmake -DROOT=... -DOUTPUT=... -P, so that building needs no other tool.
file(GLOB_RECURSE names RELATIVE ${ROOT}/node/web ${ROOT}/node/web/*)
list(FILTER names INCLUDE REGEX "^[A-Za-z0-9][A-Za-z0-9_./-]*$")

set(arrays "")
set(rows "")
set(number 0)
macro(embed name path)
  file(READ "${path}" hex HEX)
  string(REGEX REPLACE "(................................)" "\\1\n" hex "${hex}")
  string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," bytes "${hex}")
  # The files get a section of their own, so that an agent pages them in only if it serves them.
  string(APPEND arrays "__attribute__((section(\".assets\")))\n"
                       "static const unsigned char file_${number}[] = {\n${bytes}0};\n")
  string(APPEND rows "    {\"/${name}\", file_${number}, sizeof(file_${number}) - 1},\n")
  math(EXPR number "${number} + 1")
endmacro()

embed(openapi.json ${ROOT}/node/http/openapi.json)
foreach(name IN LISTS names)
  embed(${name} ${ROOT}/node/web/${name})
endforeach()
file(WRITE ${OUTPUT} "#include \"node/http/assets.h\"\n${arrays}"
                     "const struct asset assets[] = {\n${rows}    {0},\n};\n")
