# Pure: it links to nothing, so the simulator runs the very code that ships.
add_library(failover STATIC
  choice.c
  connection.c
  cursor.c
  handshake.c
  leaving.c
  locate.c
  log.c
  message.c
  objections.c
  order.c
  pace.c
  paths.c
  peer.c
  probes.c
  quality.c
  reports.c
  turns.c
)
