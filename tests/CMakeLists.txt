pkg_check_modules(CUNIT REQUIRED IMPORTED_TARGET cunit)

add_subdirectory(support)
add_subdirectory(config)
add_subdirectory(testbed)
add_subdirectory(simulator)
add_subdirectory(verbs)
add_subdirectory(checker)
add_subdirectory(faults)
