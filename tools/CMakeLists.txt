add_subdirectory(checker)
add_subdirectory(testbed)

add_executable(tandem
  demo/demo.c
  demo/display.c
  env.c
  host.c
  launch.c
  main.c
  run.c
  setup.c
)
target_link_libraries(tandem PRIVATE common testbed ${CMAKE_DL_LIBS})
target_include_directories(tandem PRIVATE ${VERBS_INCLUDE_DIRS})
set_target_properties(tandem PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
install(TARGETS tandem DESTINATION bin)
