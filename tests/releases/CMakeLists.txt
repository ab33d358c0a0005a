add_executable(expectations expectations.c ${PROJECT_SOURCE_DIR}/providers/tandem/abi_table.c)
target_link_libraries(expectations PRIVATE transport)

set(programs test_verbs_channels test_verbs_datagrams test_verbs_device test_verbs_extended
             test_verbs_shared test_cm_connections)
# One for each layout, and for each name under which a provider is sought.
set(releases 53 57 59 63 64 65)
list(TRANSFORM releases PREPEND conda:rdma-core-)
tandem_test(releases SOURCES test_releases.c LIBRARIES stock_clients
            DEPENDS tandem provider ${programs} TIMEOUT 900 SERIAL LONG NEEDS ${releases})
