/* This process's side of the network: its rails, the interfaces where it listens, and its card. */
#pragma once

#include "common/config.h"
#include "providers/rails/rail.h"

struct host {
	struct links links;
	const struct interface *doors[MAX_RAILS];
	struct rail *rails[MAX_RAILS]; /* in order of preference */
	struct card card;	       /* has the counts of both; no port until the door is open */
};

/* Returns 0 or an errno. */
int host_create(struct host *host, struct loop *loop, const struct config *config,
		void (*changed)(struct links *, struct interface *));
void host_destroy(struct host *host);

/* Why a rail on an interface in @state is down, or CAUSE_NONE. */
enum cause link_cause(enum link_state state);

/* The same for all processes of one network namespace, and for no others. */
uint64_t host_guid(void);
