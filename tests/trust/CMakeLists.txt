add_library(stranger STATIC stranger.c)
target_link_libraries(stranger PUBLIC scenario transport)

foreach(topic secret strangers)
  tandem_test(trust_${topic} SOURCES test_${topic}.c LIBRARIES stranger
              DEPENDS checker tandem provider TIMEOUT 300)
endforeach()
