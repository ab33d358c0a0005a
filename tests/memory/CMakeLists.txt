# The stand-ins have the names of the vendors' libraries, so they are kept where no search finds them.
set(stand_ins ${CMAKE_CURRENT_BINARY_DIR}/vendors)
add_library(stand_ins SHARED stand_ins/devices.c)
target_compile_definitions(stand_ins PRIVATE STAND_INS="${stand_ins}")
target_link_libraries(stand_ins PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_library(specimen STATIC specimen.c)
target_link_libraries(specimen PUBLIC stand_ins PkgConfig::VERBS ${CMAKE_DL_LIBS})

function(stand_in vendor name version)
  add_library(stand_in_${vendor} SHARED stand_ins/${vendor}.c)
  set_target_properties(stand_in_${vendor} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY ${stand_ins})
  target_link_libraries(stand_in_${vendor} PRIVATE stand_ins Threads::Threads)
  add_dependencies(specimen stand_in_${vendor})
endfunction()

stand_in(cuda cuda 1)
stand_in(hsa hsa-runtime64 1)
stand_in(xrt xrt_coreutil 2)
