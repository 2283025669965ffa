# Each FOLDER/test_NAME.c is a cmocka program, FOLDER_NAME. Other C files there are its helpers.
function(shoal_tests folder)
  file(GLOB programs CONFIGURE_DEPENDS ${folder}/test_*.c)
  file(GLOB helpers CONFIGURE_DEPENDS ${folder}/*.c)
  list(FILTER helpers EXCLUDE REGEX "/test_[^/]*$")
  set(links ${ARGN} PkgConfig::cmocka)
  if(helpers)
    add_library(${folder}_helpers STATIC ${helpers})
    target_link_libraries(${folder}_helpers PUBLIC ${links})
    set(links ${folder}_helpers)
  endif()
  foreach(program ${programs})
    get_filename_component(name ${program} NAME_WE)
    string(REGEX REPLACE "^test_" "${folder}_" name ${name})
    add_executable(${name} ${program})
    target_link_libraries(${name} PRIVATE ${links})
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES LABELS ${folder} TIMEOUT 600)
  endforeach()
endfunction()

shoal_tests(unit shoal_cli)
add_library(thread_local MODULE unit/modules/thread_local.c)
target_compile_options(thread_local PRIVATE -fno-sanitize=all) # like the system's libraries
target_link_options(thread_local PRIVATE -fno-sanitize=all)
add_dependencies(unit_leak_check thread_local)
target_compile_definitions(unit_leak_check PRIVATE THREAD_LOCAL_MODULE="$<TARGET_FILE:thread_local>")

shoal_tests(sim shoal_hunt)

# Fixed seeds of the fault hunt, in parts that run side by side. Longer hunts: docs/hunting.md.
foreach(seeds 1-75 76-150 151-225 226-300)
  add_test(NAME sim_hunt_${seeds} COMMAND shoal-hunt --seeds ${seeds})
  set_tests_properties(sim_hunt_${seeds} PROPERTIES LABELS sim TIMEOUT 1200)
endforeach()
# Seeds that reach rare cases.
foreach(seed
    2278    # an eviction loop
    2106    # a needless eviction
    568     # room kept in vain under a cap
    5712    # a cancel that overtakes a retry
    19158   # a result that overtakes a retry
    18631   # a takeover of a steward whose disk has recovered
    33216   # a start after the last failure
    61792   # an unnoticed drop
    33190   # groups that have not met
    56250   # the same
    35260   # the last machine to leave loses its disk
    502397  # a seed machine that is wiped
    717389  # a steward that is paused over its own claim
    734488  # a running job with a twin of the same idempotency key
    740912  # a failure that overtakes its forgiveness
    818671  # a late result after a fatal crash
    903812  # a job passed over since its class is capped
    906941  # a grant that is handed over, but comes late
    931789  # twins after a takeover
    940719  # a late failure that forgives many others
    941125  # a suspected heir, and a steward that recovers behind a short cut
    969376  # two groups whose seed machine has gone
    1021128 # a job that backs off, ahead of a wide one under a cap
    1033291 # a drop by a machine that has missed a retry
    1155794 # a cap's heir that has a permit, but not its job
    1208479 # a steward whose disk is full until its heirs have gone
    1213638 # a grant that overtakes its gate, after the dependency was dropped
    1219344 # an at-most-once job that few agents understand, and whose steward is gone
    1242786 # the permit of a cancelled at-most-once job whose steward has left
    1273698) # two machines that await each other, and meet only through others
  add_test(NAME sim_hunt_${seed} COMMAND shoal-hunt --seed ${seed})
  set_tests_properties(sim_hunt_${seed} PROPERTIES LABELS sim TIMEOUT 120)
endforeach()
add_test(NAME sim_hunt_scale COMMAND shoal-hunt --scale --nodes 100 --jobs 500)
add_test(NAME sim_hunt_shares COMMAND shoal-hunt --shares --nodes 20)
add_test(NAME sim_fleet COMMAND bench-fleet --nodes 16 --joiners 4 --minutes 0.2 --rate 1 --load 0.5)
add_test(NAME sim_fleet_array COMMAND bench-fleet --nodes 12 --array 200)
set_tests_properties(sim_hunt_scale sim_hunt_shares sim_fleet sim_fleet_array
                     PROPERTIES LABELS sim TIMEOUT 600)

shoal_tests(fuzz shoal_cli)

# For tools/fuzz. Only clang can link the fuzzers, but every build compiles their entry points.
add_executable(fuzz-seeds fuzz/programs/seeds.c)
target_link_libraries(fuzz-seeds PRIVATE fuzz_helpers)
foreach(target wire records expr control import config files)
  if(CMAKE_C_FLAGS MATCHES "fuzzer-no-link")
    add_executable(fuzzer-${target} fuzz/programs/fuzzer.c)
    target_link_options(fuzzer-${target} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzzer-${target} OBJECT fuzz/programs/fuzzer.c)
  endif()
  target_compile_definitions(fuzzer-${target} PRIVATE FUZZ_TARGET=fuzz_${target})
  target_link_libraries(fuzzer-${target} PRIVATE fuzz_helpers)
endforeach()

# Their users build these themselves. This gives them the warnings, and the linters their flags.
add_library(slow_sync OBJECT ../tools/bench/slow_sync.c)
add_library(stuck_accounts OBJECT cluster/stuck_accounts.c)
add_library(nvml_stand_in OBJECT cluster/nvml_stand_in.c)
target_compile_options(nvml_stand_in PRIVATE -Wno-missing-prototypes) # all are found by dlsym
