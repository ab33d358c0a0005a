/* When a station sends beacons, and what it makes of its peers'. Under the engine's lock. */
#pragma once

#include "common/links.h"

struct engine;
struct station;
struct remote;

/* Zeroed, it is silent. It stays so until an interface changes, or a peer cannot be found. */
struct herald {
	struct timer timer;
	uint64_t interval;
	uint32_t doors; /* the set that is being announced */
	uint64_t broadcast_since;
	uint64_t broadcast_ports[4]; /* the set that has had one since, by the low byte */
	unsigned int queries;	     /* since then */
};

/* Hears beacons on the port of the open door. Without them, peers are only harder to find. */
void herald_listen(struct engine *engine);
/* @interface has come up with another index, hardware address or address, or for the first time. */
void herald_announce(struct station *station, const struct interface *interface);
/* @remote is being called, since no path works. */
void herald_seek(struct remote *remote);
/* Nothing has answered where the address of @remote, which has not been met, seems to lead. */
void herald_query(struct remote *remote);
void herald_stop(struct station *station);
