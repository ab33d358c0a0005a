add_library(stock_clients STATIC clients.c)
target_link_libraries(stock_clients PUBLIC test_support testbed)

# Serial, as the two ends of a job each keep a processor busy.
foreach(name pingpong bandwidth latency services first_contact defaults)
  tandem_test(clients_${name} SOURCES test_${name}.c LIBRARIES stock_clients
              DEPENDS tandem provider TIMEOUT 300 SERIAL)
endforeach()
