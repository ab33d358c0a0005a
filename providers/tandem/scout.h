/*
 * Looks out for RDMA devices that appear under a running job. libibverbs announces none, but each
 * gets a node in /dev/infiniband, and a later list of devices includes it.
 */
#pragma once

#include "common/worker.h"
#include "providers/tandem/shadow.h"

/* Zeroed, it is stopped. */
struct scout {
	struct loop *loop;
	struct timer timer;
	struct timespec seen, searched; /* times at which the directory changed */
	struct worker worker;
	struct job search;
	struct port_list list;
	int error;
	/* Takes over all ports that Tandem stands in for, new or not. NULL once it is stopping. */
	void (*found)(struct scout *scout, struct port_list list);
};

/* Must precede the caller's own first look at the devices. */
void scout_prepare(struct scout *scout);
void scout_start(struct scout *scout, struct loop *loop,
		 void (*found)(struct scout *, struct port_list));
void scout_stop(struct scout *scout);
