add_library(common STATIC
  client_files.c
  config.c
  config_file.c
  config_options.c
  config_type.c
  config_value.c
  devices.c
  digest.c
  event_log.c
  event_text.c
  ip.c
  libnl_guard.c
  mappings.c
  nearest.c
  prefix.c
  rail_names.c
  release.c
  record.c
  run_directory.c
  say.c
  secret.c
  status_file.c
  unmap_events.c
)
target_link_libraries(common PUBLIC Threads::Threads)
target_link_libraries(common PRIVATE PkgConfig::INIH ${CMAKE_DL_LIBS})

# rte_ring is used from DPDK's headers alone, and so are libbsd's trees: neither library is linked.
find_path(DPDK_RING_DIR rte_ring_elem.h PATH_SUFFIXES dpdk REQUIRED)
find_path(DPDK_CONFIG_DIR rte_config.h PATH_SUFFIXES dpdk REQUIRED)

# What runs inside a job.
add_library(runtime STATIC
  chains.c
  choice.c
  descriptor.c
  key_map.c
  leaf_lock.c
  links.c
  lock.c
  loop.c
  netdevs.c
  queue_lock.c
  ring.c
  table.c
  thread.c
  worker.c
)
target_link_libraries(runtime PUBLIC common PkgConfig::NETLINK)
target_include_directories(runtime SYSTEM PRIVATE ${DPDK_RING_DIR} ${DPDK_CONFIG_DIR})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  set_source_files_properties(ring.c PROPERTIES COMPILE_OPTIONS -msse4.2)
endif()

# Physical ports, and the orders to keep off them.
add_library(orders STATIC identity.c orders.c rdma_ports.c)
target_link_libraries(orders PUBLIC common PkgConfig::NETLINK)
