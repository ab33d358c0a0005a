tandem_test(config SOURCES test_config.c)
