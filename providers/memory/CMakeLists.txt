add_library(memory STATIC
  bar.c
  coyote.c
  cuda.c
  device.c
  dmabuf.c
  guard.c
  key_source.c
  kinds.c
  library.c
  mapping.c
  pages.c
  place.c
  region.c
  rocm.c
  route.c
  staging.c
  xrt.c
)
target_link_libraries(memory PUBLIC runtime PkgConfig::SODIUM PkgConfig::VERBS ${CMAKE_DL_LIBS})
