# Pure: it links to nothing, so the simulator runs the very code that ships.
add_library(failover STATIC
  connection.c
  cursor.c
  handshake.c
  locate.c
  log.c
  message.c
  paths.c
  peer.c
  probes.c
  reports.c
)
