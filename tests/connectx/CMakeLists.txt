# The emulator stands for a kernel and a NIC, which no sanitizer would see into.
function(leave_uninstrumented target)
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  set_target_properties(${target} PROPERTIES LINK_OPTIONS "" LINK_LIBRARIES "")
endfunction()

add_library(connectx_device MODULE
  device/cq.c
  device/entry.c
  device/event.c
  device/firmware.c
  device/hardware.c
  device/memory.c
  device/netlink.c
  device/object.c
  device/pages.c
  device/port.c
  device/qp.c
  device/reorder.c
  device/requester.c
  device/responder.c
  device/srq.c
  device/uverbs.c
  device/wire.c
  device/wqe.c
  host.c
  link.c
)
leave_uninstrumented(connectx_device)
target_link_libraries(connectx_device PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_executable(connectx launcher/files.c launcher/main.c launcher/sysfs.c host.c link.c)
leave_uninstrumented(connectx)
target_compile_definitions(connectx PRIVATE CONNECTX_DEVICE="$<TARGET_FILE:connectx_device>")
add_dependencies(connectx connectx_device)

add_library(nics STATIC nics.c host.c)
target_link_libraries(nics PUBLIC scenario)
target_compile_definitions(nics PUBLIC CONNECTX="$<TARGET_FILE:connectx>")
add_dependencies(nics connectx checker tandem provider)

tandem_test(connectx_bare SOURCES test_bare.c LIBRARIES nics)

tandem_test(connectx_contact SOURCES test_contact.c LIBRARIES nics DEPENDS mesh TIMEOUT 300
            NEEDS ucx
            SLOW_CASES devices_meet_where_only_like_rails_are_joined
                       a_link_is_dead_at_launch_on_roce a_link_is_dead_at_launch_on_infiniband)
target_compile_definitions(test_connectx_contact PRIVATE MESH="$<TARGET_FILE:mesh>")
tandem_test(connectx_loading SOURCES test_loading.c LIBRARIES nics checking
            SLOW_CASES an_xdr_port_has_its_full_speed
            SLOW_NEEDS conda:rdma-core-53 conda:rdma-core-65)
