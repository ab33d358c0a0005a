add_library(common STATIC
  config.c
  config_file.c
  config_value.c
  prefix.c
  say.c
)
target_link_libraries(common PUBLIC Threads::Threads)
target_link_libraries(common PRIVATE PkgConfig::INIH ${CMAKE_DL_LIBS})
