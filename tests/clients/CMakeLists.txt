add_library(stock_clients STATIC clients.c)
target_link_libraries(stock_clients PUBLIC test_support testbed)

# Serial, as the two ends of a job each keep a processor busy.
foreach(name pingpong bandwidth latency services first_contact defaults)
  tandem_test(clients_${name} SOURCES test_${name}.c LIBRARIES stock_clients
              DEPENDS tandem provider TIMEOUT 300 SERIAL)
endforeach()

tandem_test(clients_services_long SOURCES test_services.c LIBRARIES stock_clients
            DEPENDS tandem provider TIMEOUT 900 SERIAL LONG)
target_compile_definitions(test_clients_services PRIVATE LONG_SET=0)
target_compile_definitions(test_clients_services_long PRIVATE LONG_SET=1)
