/*
 * Another process that runs Tandem, and the glue between its failover state and the rails. Until
 * it has been met, a remote is only an address to call. Everything here needs the engine's lock.
 */
#pragma once

#include "providers/rails/call.h"
#include "providers/tandem/engine.h"

struct remote {
	struct peer peer;
	struct engine *engine;
	struct list node;
	struct card card; /* no more than an address while its incarnation is 0 */
	struct timer timer;
	struct call call;
	uint64_t needed_at;
	struct rail_path *rail_paths[MAX_PATHS];
	struct path paths[];
};

static inline struct remote *remote_of(const struct peer *peer)
{
	return container_of(peer, struct remote, peer);
}

static inline bool remote_is_on_this_host(const struct remote *remote)
{
	return remote->card.host == remote->engine->host.card.host;
}

/* remote.c */
/* The process at @address, met or not. NULL if memory ran out. */
struct remote *remote_at(struct engine *engine, const struct address *address);
/* Must follow every event given to the remote's peer. */
void remote_schedule(struct remote *remote);
void remote_greeted(struct door *door, struct greeter *greeter, const struct listener *listener);
void remotes_rail_changed(struct engine *engine, unsigned int rail);
/* Whether every peer has all that this process had to say. */
bool remotes_idle(struct engine *engine);
void remotes_destroy(struct engine *engine);
void remote_call(struct peer *peer);
void remote_greeting(const struct remote *remote, enum purpose purpose, struct greeting *greeting);

/* actions.c */
extern const struct actions remote_actions;
/* The leader has dialled a path. Returns whether the connection is taken. */
bool remote_join_path(struct remote *remote, struct greeter *greeter, struct greeting *reply);

/* report.c */
void remote_report(struct peer *peer, const struct report *report);
