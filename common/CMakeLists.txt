add_library(common STATIC
  say.c
)
target_link_libraries(common PUBLIC Threads::Threads)
