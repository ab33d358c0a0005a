/* This process's side of the network: its rails, and the interfaces where it listens. */
#pragma once

#include "common/config.h"
#include "providers/rails/rail.h"

struct host {
	uint64_t guid;
	struct links links;
	const struct interface *doors[MAX_RAILS];
	struct rail *rails[MAX_RAILS]; /* in the order of `rails`, NICs first, local last */
	unsigned int door_count, rail_count;
};

/* Returns 0 or an errno. The rails report to @events, with @owner. */
int host_create(struct host *host, struct loop *loop, const struct config *config,
		void (*changed)(struct links *, struct interface *),
		const struct rail_events *events, void *owner);
void host_destroy(struct host *host);

/* The same for all processes of one network namespace, and for no others. */
uint64_t host_guid(void);
