add_library(specimen STATIC specimen.c)
target_link_libraries(specimen PUBLIC PkgConfig::VERBS)
