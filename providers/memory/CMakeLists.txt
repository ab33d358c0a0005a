add_library(memory STATIC
  bar.c
  dmabuf.c
  kinds.c
  mapping.c
  place.c
  region.c
  route.c
  staging.c
)
target_link_libraries(memory PUBLIC runtime PkgConfig::VERBS ${CMAKE_DL_LIBS})
