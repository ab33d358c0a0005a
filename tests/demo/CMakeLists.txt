tandem_test(demo SOURCES test_demo.c LIBRARIES testbed DEPENDS tandem provider TIMEOUT 240 SERIAL)
