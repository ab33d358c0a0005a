# The provider as its clients see it: these tests use nothing but the interface of libibverbs.
add_library(verbs_fixture STATIC check.c fixture.c work.c)
target_link_libraries(verbs_fixture PUBLIC test_support PkgConfig::VERBS)

# The lab runs them all again over rxe.
add_custom_target(verbs_suite)

foreach(topic channels datagrams device extended limits operations ordering process protection
              retries shared states teardown threads unreliable)
  tandem_test(verbs_${topic} SOURCES test_${topic}.c LIBRARIES verbs_fixture UNDER_TANDEM)
  add_dependencies(verbs_suite test_verbs_${topic})
endforeach()

# Its reader sees a misplaced store only while it runs at the same time as the writer.
tandem_test(verbs_placement SOURCES test_placement.c LIBRARIES verbs_fixture UNDER_TANDEM
            SLOW SERIAL)
add_dependencies(verbs_suite test_verbs_placement)

# Within one process all of that takes the local rail. Between hosts it is tcp.
foreach(topic channels datagrams extended limits operations ordering placement process protection
              retries shared states teardown threads unreliable)
  tandem_test_again(verbs_${topic} tcp TANDEM_LOCAL=off)
endforeach()
