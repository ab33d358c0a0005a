# Calls go one way: tandem uses rails, rails use queues, queues use memory and failover.
add_subdirectory(memory)

add_library(transport STATIC
  queues/completion_queue.c
  queues/feed.c
  queues/offload.c
  queues/requester.c
  queues/responder.c
  queues/shared_queue.c
  rails/beacon.c
  rails/call.c
  rails/challenge.c
  rails/credentials.c
  rails/door.c
  rails/framer.c
  rails/greeting.c
  rails/local/channel.c
  rails/local/lend.c
  rails/local/notes.c
  rails/local/path.c
  rails/local/rail.c
  rails/local/receive.c
  rails/local/send.c
  rails/port_rate.c
  rails/tcp/channel.c
  rails/tcp/control.c
  rails/tcp/path.c
  rails/tcp/rail.c
  rails/tcp/receive.c
  rails/tcp/send.c
  rails/verbs/adapt.c
  rails/verbs/atomics.c
  rails/verbs/bounce.c
  rails/verbs/channel.c
  rails/verbs/completions.c
  rails/verbs/datagram.c
  rails/verbs/drawer.c
  rails/verbs/feed.c
  rails/verbs/fence.c
  rails/verbs/gid.c
  rails/verbs/joins.c
  rails/verbs/keys.c
  rails/verbs/loopback.c
  rails/verbs/nic.c
  rails/verbs/path.c
  rails/verbs/post.c
  rails/verbs/probe.c
  rails/verbs/rail.c
  rails/verbs/reach.c
  rails/verbs/receipts.c
  rails/verbs/remote_keys.c
  rails/verbs/srq.c
  rails/verbs/staged.c
  rails/verbs/stall.c
  rails/verbs/wire.c
)
target_link_libraries(transport PUBLIC memory failover runtime PkgConfig::SODIUM PkgConfig::VERBS)

# How peers find each other and choose their paths. It needs no device, so tests link it too.
add_library(peering STATIC tandem/address.c tandem/backups.c tandem/card_pieces.c tandem/pairing.c
            tandem/roster.c)
target_link_libraries(peering PUBLIC transport)

# What rdma_cm takes from librdmacm and from peers. The same goes for it.
add_library(cm_formats STATIC tandem/cm/command.c tandem/cm/letter.c tandem/cm/service.c)
target_link_libraries(cm_formats PUBLIC transport)

add_library(provider SHARED
  tandem/abi.c
  tandem/abi_table.c
  tandem/actions.c
  tandem/cm/attributes.c
  tandem/cm/binding.c
  tandem/cm/channel.c
  tandem/cm/descriptors.c
  tandem/cm/directory.c
  tandem/cm/execute.c
  tandem/cm/handshake.c
  tandem/cm/homes.c
  tandem/cm/id.c
  tandem/cm/inbox.c
  tandem/cm/leads.c
  tandem/cm/netdev.c
  tandem/cm/ports.c
  tandem/cm/search.c
  tandem/cm/vendor.c
  tandem/claims.c
  tandem/connection.c
  tandem/context.c
  tandem/courier.c
  tandem/cq.c
  tandem/cq_extended.c
  tandem/device.c
  tandem/drains.c
  tandem/driver.c
  tandem/dv.c
  tandem/dv_copy.c
  tandem/editions.c
  tandem/engine.c
  tandem/event_queue.c
  tandem/fork_ranges.c
  tandem/herald.c
  tandem/host.c
  tandem/kernel.c
  tandem/mr.c
  tandem/order_watch.c
  tandem/pd.c
  tandem/post.c
  tandem/progress.c
  tandem/publish.c
  tandem/qp.c
  tandem/qp_extended.c
  tandem/qp_modify.c
  tandem/qp_state.c
  tandem/rebind.c
  tandem/remote.c
  tandem/report.c
  tandem/resolve.c
  tandem/scout.c
  tandem/scribe.c
  tandem/shadow.c
  tandem/snapshot.c
  tandem/spares.c
  tandem/srq.c
  tandem/station.c
  tandem/tree.c
  tandem/ucx_defaults.c
  tandem/ud.c
  tandem/unclaimed.c
  tandem/vendor_match.c
  tandem/vendor_quirks.c
)
set_target_properties(provider PROPERTIES
  OUTPUT_NAME tandem-rdmav34
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
)
target_link_libraries(provider PRIVATE cm_formats orders peering transport ${CMAKE_DL_LIBS})
target_compile_definitions(provider PRIVATE PROVIDER_FILE="$<TARGET_FILE_NAME:provider>")
# It cannot be unloaded, since libibverbs has no way to forget a provider.
target_link_options(provider PRIVATE LINKER:-z,nodelete LINKER:-z,now)
bring_sanitizer(provider)
install(TARGETS provider LIBRARY DESTINATION lib)

# For programs that use tandemdv.h. As in rdma-core, the library that they link is the provider.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/tandem/libtandem.map)
target_link_options(provider PRIVATE LINKER:--version-script=${exports})
set_target_properties(provider PROPERTIES LINK_DEPENDS ${exports})
configure_file(tandem/tandemdv.h ${PROJECT_BINARY_DIR}/include/infiniband/tandemdv.h COPYONLY)
configure_file(tandem/libtandem.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/libtandem.pc @ONLY)
install(FILES tandem/tandemdv.h DESTINATION include/infiniband)
install(FILES ${PROJECT_BINARY_DIR}/lib/pkgconfig/libtandem.pc DESTINATION lib/pkgconfig)
add_library(tandemdv INTERFACE)
target_include_directories(tandemdv INTERFACE ${PROJECT_BINARY_DIR}/include)
target_link_libraries(tandemdv INTERFACE provider PkgConfig::VERBS)

# Later releases of libibverbs look for their providers under other names, and so does -ltandem.
foreach(suffix -rdmav57 -rdmav59 -rdmav64 -rdmav65 "")
  set(alias ${PROJECT_BINARY_DIR}/lib/libtandem${suffix}.so)
  add_custom_command(TARGET provider POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE_NAME:provider> ${alias})
  install(FILES ${alias} DESTINATION lib)
endforeach()

# Its getenv() may be called before a sanitizer is ready, so it links no instrumented library.
add_library(loader SHARED loader.c ../common/prefix.c ../common/say.c)
set_target_properties(loader PROPERTIES
  OUTPUT_NAME tandem-loader
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
)
target_compile_definitions(loader PRIVATE PROVIDER_FILE="$<TARGET_FILE_NAME:provider>")
target_compile_options(loader PRIVATE -fno-sanitize=all)
target_link_libraries(loader PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
bring_sanitizer(loader)
add_dependencies(provider loader)
install(TARGETS loader LIBRARY DESTINATION lib)
