/*
 * Standing in for RDMA NICs. Tandem claims a real device under its own name, ahead of its vendor's
 * provider, and has that provider make a second device that only the verbs rail ever opens.
 */
#pragma once

#include "providers/rails/rail.h"
#include "providers/tandem/abi.h"

bool is_tandem0(const struct abi_found_device *found);
/* Whether @found is a NIC that `rails` names and Tandem can serve. If it cannot, that is said. */
bool shadow_match(struct abi_found_device *found);
struct abi_device *shadow_create(struct abi_found_device *found);
void shadow_destroy(struct abi_device *device);

/* Lists the ports that Tandem stands in for, best first. Returns how many, or -1 with errno set. */
int shadow_ports(struct rdma_port ports[MAX_RAILS]);
/* Opens the vendor's device of that name, as it is now. Returns NULL with errno set. */
struct ibv_context *shadow_open(const char *name);
