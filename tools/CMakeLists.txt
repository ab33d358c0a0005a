add_subdirectory(testbed)
