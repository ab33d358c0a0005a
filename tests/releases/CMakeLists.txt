add_executable(expectations expectations.c)
target_link_libraries(expectations PRIVATE transport)

tandem_test(layout SOURCES test_layout.c copy.c ${PROJECT_SOURCE_DIR}/providers/tandem/abi_table.c
            LIBRARIES stock_clients test_installation ${CMAKE_DL_LIBS} DEPENDS tandem provider)
target_compile_definitions(test_layout PRIVATE LIBIBVERBS="${VERBS_LINK_LIBRARIES}")

set(programs test_verbs_channels test_verbs_datagrams test_verbs_device test_verbs_extended
             test_verbs_shared test_cm_connections)
# One for each table of operations, and for each name under which a provider is sought.
set(releases 53 57 59 63 64 65)
list(TRANSFORM releases PREPEND conda:rdma-core-)
tandem_test(releases SOURCES test_releases.c copy.c LIBRARIES stock_clients test_installation
            DEPENDS tandem provider ${programs} TIMEOUT 900 SERIAL LONG NEEDS ${releases})
