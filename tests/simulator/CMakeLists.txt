add_library(simulation STATIC
  atomics.c
  model.c
  network.c
  nic.c
  packet_rail.c
  process.c
  rail.c
  scenario.c
  stream_rail.c
  world.c
)
target_link_libraries(simulation PUBLIC failover)

tandem_test(leaving SOURCES test_leaving.c LIBRARIES failover)
tandem_test(log SOURCES test_log.c LIBRARIES failover)
tandem_test(locate SOURCES test_locate.c LIBRARIES failover)
tandem_test(pace SOURCES test_pace.c LIBRARIES failover)
tandem_test(failover_scripts SOURCES test_scripts.c story.c LIBRARIES simulation)
tandem_test(failover_choice SOURCES test_choice.c story.c LIBRARIES simulation)
tandem_test(failover_order SOURCES test_order.c LIBRARIES simulation)

add_executable(simulator main.c)
target_link_libraries(simulator PRIVATE simulation)
tandem_command_test(simulator COMMAND simulator --count 10000 TIMEOUT 900)

# Rare cases at the edge of the rules. In the last, the only path falls silent whenever it opens.
foreach(seed 269811 389926 411976 465581 593405)
  tandem_command_test(simulator_seed_${seed} COMMAND simulator --first ${seed} --count 1)
endforeach()

# Why PSN mode is not used where placement is out of order.
tandem_command_test(simulator_always_by_psn COMMAND simulator --count 1000 --always-by-psn)
set_tests_properties(simulator_always_by_psn PROPERTIES
  PASS_REGULAR_EXPRESSION "promise 1 is violated: .* landed out of order, and is placed twice"
)

# A simulator in which one file of failover/ has been sabotaged. The mutant defines all of that
# file's symbols, so the linker never takes the original from the library.
function(simulate_mutant name file old new)
  set(source ${PROJECT_SOURCE_DIR}/failover/${file})
  set(mutant ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/mutate.cmake)
  add_custom_command(OUTPUT ${mutant} DEPENDS ${source} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DSOURCE=${source} -DMUTANT=${mutant} "-DOLD=${old}" "-DNEW=${new}"
            -DHEADER=tests/simulator/rail.h -P ${script}
  )
  add_executable(simulator_${name} main.c ${mutant})
  target_link_libraries(simulator_${name} PRIVATE simulation)
  tandem_command_test(simulator_${name} COMMAND simulator_${name} --count 1000 --keep-going)
  set_tests_properties(simulator_${name} PROPERTIES PASS_REGULAR_EXPRESSION "promise 1 is violated")
endfunction()

simulate_mutant(without_fence handshake.c "actions->fence_channel(" "channel_peek(")
simulate_mutant(without_waiting_for_fence handshake.c
  "&token))" "&token) && false)")
simulate_mutant(without_atomic_cache cursor.c "cursor->result_count++" "cursor->result_count")
simulate_mutant(without_psn_offset locate.c "arrived > 0 &&" "false &&")
simulate_mutant(without_doubt locate.c "!= OPERATION_READ" "== OPERATION_COUNT")
