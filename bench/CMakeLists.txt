add_executable(stream stream.c)
target_link_libraries(stream PRIVATE checker_job)

add_executable(pause pause.c)
target_link_libraries(pause PRIVATE checker_job test_support watch)
target_compile_definitions(pause PRIVATE STREAM="$<TARGET_FILE:stream>")
add_dependencies(pause checker stream tandem provider)

# One round, to see that the benchmark works. Its figures are not judged.
add_test(NAME bench_pause COMMAND pause 1)
set_tests_properties(bench_pause PROPERTIES RUN_SERIAL TRUE SKIP_RETURN_CODE 77 TIMEOUT 120)
