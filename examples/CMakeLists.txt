# Clients like any other: they use only what is installed, and nothing depends on them.
set_directory_properties(PROPERTIES INCLUDE_DIRECTORIES "")

add_executable(scatter scatter/scatter.c)
set_target_properties(scatter PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(scatter PRIVATE tandemdv PkgConfig::RDMACM)
