/*
 * A rail is one local way out of the host, and a kind of rail is one table of operations. A rail
 * carries control messages and requests; it never chooses a path. Everything here runs under the
 * engine's lock. No operation raises an event before it returns: events come from the loop.
 */
#pragma once

#include "failover/failover.h"
#include "providers/queues/endpoint.h"
#include "providers/rails/greeting.h"

/* On the wire. */
enum rail_kind {
	RAIL_TCP = 1,
};

/* Whether two rails of a kind can be expected to reach each other. */
enum affinity {
	AFFINITY_NONE,
	AFFINITY_POSSIBLE,
	AFFINITY_LIKELY,
};

struct rail {
	const struct rail_ops *ops;
	struct loop *loop;
	const struct interface *interface;
	struct rail_card card;
	enum cause down; /* why, or CAUSE_NONE */
};

struct rail_path;

struct path_events {
	void (*opened)(struct rail_path *path);
	void (*failed)(struct rail_path *path, enum cause cause);
	void (*received)(struct rail_path *path, const struct message *message);
};

enum path_role {
	PATH_DIALS,
	PATH_WAITS, /* for the peer, which dials */
	PATH_LOOPS, /* the peer is this process */
};

struct path_plan {
	enum path_role role;
	bool same_host;
	const struct rail_card *remote;
	const struct greeting *greeting; /* names the path to the peer */
};

/* The caller of open_path() fills in all but @rail. */
struct rail_path {
	struct rail *rail;
	const struct path_events *events;
	void *owner;
	int index;
};

struct channel {
	const struct rail_ops *ops;
	struct endpoint *endpoint;
};

/* Those with a namesake in struct actions do what is said there. */
struct rail_ops {
	void (*destroy)(struct rail *rail);
	/* Depends on nothing but the two cards, in either order: both ends must agree. */
	enum affinity (*affinity)(const struct rail_card *one, const struct rail_card *other);
	/* A region is about to go: let go of any pointer into it. */
	void (*detach_region)(struct rail *rail, const struct region *region);

	/* Returns NULL, with errno set, if it fails at once. */
	struct rail_path *(*open_path)(struct rail *rail, const struct path_plan *plan);
	/* A connection for a path that waits has come in at the door. Returns whether it is taken.
	 */
	bool (*join_path)(struct rail_path *path, struct greeter *greeter, struct greeting *reply);
	void (*close_path)(struct rail_path *path);
	enum motion (*watch_path)(struct rail_path *path);
	/* Never queued behind data. */
	void (*send_control)(struct rail_path *path, const struct message *message);
	/* Whether all that was sent has reached the far host, so that the process may end. */
	bool (*path_idle)(struct rail_path *path);

	struct channel *(*open_channel)(struct rail_path *path, struct endpoint *endpoint,
					struct blob *blob);
	void (*start_channel)(struct channel *channel, const struct blob *remote,
			      struct position resume);
	void (*resume_channel)(struct channel *channel);
	/* The log has grown. A rail may stall, and goes on by itself. */
	void (*push_sends)(struct channel *channel);
	bool (*fence_channel)(struct channel *channel, struct token *token);
	bool (*locate)(struct channel *channel, const struct token *token,
		       struct position *position);
	void (*close_channel)(struct channel *channel);
};

/* Returns NULL if memory ran out. */
struct rail *tcp_rail_create(struct loop *loop, const struct interface *interface);
