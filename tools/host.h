/* What libibverbs will find on this host, which decides how Tandem has to be loaded. */
#pragma once

#include <stdbool.h>

#define HOST_DEVICE_DIRECTORY "/dev/infiniband"
#define HOST_DEVICE_NAME "tandem0"
#define HOST_DEVICE_NODE HOST_DEVICE_DIRECTORY "/" HOST_DEVICE_NAME

/* Whether there is an RDMA device other than Tandem's, with a node by which to open it. */
bool host_has_real_device(void);

/* Whether IBV_DRIVERS is not enough to load Tandem. */
bool host_needs_preload(void);
