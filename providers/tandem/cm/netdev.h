/* Which RDMA port is behind a network interface, as sysfs tells it, whether or not the link is up.
 */
#pragma once

#include <infiniband/verbs.h>

#include "common/base.h"

bool netdev_is_on_port(const char *interface, const char *device, unsigned int port);
/* Looks at every RDMA device of the host. Returns whether one is behind @interface. */
bool netdev_find_device(const char *interface, char device[IBV_SYSFS_NAME_MAX]);
