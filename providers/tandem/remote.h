/*
 * Another process's station, and the glue between its failover state and the rails. Until
 * it has been met, a remote is only an address to call. Everything here needs the engine's lock.
 */
#pragma once

#include "providers/rails/call.h"
#include "providers/tandem/station.h"

/* What its status says beyond the present state. */
struct remote_account {
	char address[RECORD_PEER_SIZE];
	struct status_moves moves;
	char no_backup[RECORD_CAUSE_SIZE]; /* why, as last reported */
	enum cause no_path;
};

struct remote {
	struct peer peer;
	struct station *station;
	struct list node;
	struct roster_entry entry;
	struct card card;  /* no more than an address while its incarnation is 0 */
	uint8_t verified;  /* a set of enum address_name, by which it is given queue pairs */
	bool out_of_reach; /* it is not met, and nothing has answered where its address leads */
	bool rivalled;	   /* another claims that address, so this one is being called */
	bool excused;	   /* it has been said why it cannot be called */
	bool agreed;	   /* on @shared_key */
	struct key shared_key;
	struct timer timer;
	struct call call;
	struct courier *courier; /* or NULL */
	struct remote_account account;
	uint64_t called_at, needed_at, swept_at, offered_at;

	uint64_t edition_seen, told_at; /* of the station's card, by the peer */
	struct card_assembly *assembly; /* of the peer's, while pieces are missing */
	struct in6_addr *hints;		/* where its last beacon at each door came from; or NULL */

	struct rail_path *rail_paths[MAX_PATHS];
	struct path *paths;
};

#define for_each_remote(each, find, station, key)                              \
	for (struct roster_entry *entry = find(&(station)->roster, key, NULL); \
	     entry && ((each) = container_of(entry, struct remote, entry));    \
	     entry = find(&(station)->roster, key, entry))

static inline struct remote *remote_of(const struct peer *peer)
{
	return container_of(peer, struct remote, peer);
}

static inline bool remote_is_met(const struct remote *remote)
{
	return remote->card.incarnation;
}

/*
 * For a remote that is gone: whether what was sent to its address at @time should be sent there
 * again. A refusal says nothing of a process that may have started after the call did.
 */
static inline bool remote_may_have_successor(const struct remote *remote, uint64_t time)
{
	return remote_is_met(remote) || time > remote->called_at;
}

static inline bool remote_is_on_this_host(const struct remote *remote)
{
	return remote->card.host == remote->station->card.host;
}

/* Whether the path never leaves the kernel, so that no link matters to it. */
bool remote_path_is_internal(const struct remote *remote, int index);

/* remote.c */
/* The station at @address, met or not; for a LID, any of that process. NULL if memory ran out. */
struct remote *remote_at(struct station *station, const struct address *address);
/* The living process of that incarnation, or NULL. */
struct remote *remote_known(struct station *station, uint64_t incarnation);
/* The station that has @card, whose address may be a mere claim. NULL if memory ran out. */
struct remote *remote_with_card(struct station *station, const struct card *card);
/*
 * Queue pairs that never got through to @from were meant for whoever has its address now. Unless
 * somebody is @known to be there, those that a refusal has answered stay, and fail.
 */
void remote_hand_over(struct remote *from, bool known);
/* What only the two know. NULL if its key is useless. */
const struct key *remote_shared_key(struct remote *remote);
/* Must follow every event given to the remote's peer. */
void remote_schedule(struct remote *remote);
void remote_greeted(struct door *door, struct greeter *greeter, const struct listener *listener);
void remotes_rail_changed(struct station *station, unsigned int rail);
/* Couriers deliver what they have, and then end. */
void remotes_take_leave(struct station *station);
/* Whether every peer has all that this process had to say. */
bool remotes_idle(struct station *station);
void remotes_destroy(struct station *station);
/* @who may be found at @address, through the host's door number @door. */
void remotes_hint(struct station *station, const struct address *who, unsigned int door,
		  struct in6_addr address);
/* What peer_set_paths() wants for the process that has @card. Returns how many. */
int remote_list_paths(const struct station *station, const struct card *card,
		      struct path paths[MAX_PATHS]);
/* Where a call to it goes. */
void remote_targets(const struct remote *remote, struct call_targets *targets);
void remote_call_for(struct remote *remote, enum purpose purpose);
void remote_call(struct peer *peer);
void remote_greeting(const struct remote *remote, enum purpose purpose, struct greeting *greeting);

/* editions.c */
/* Does nothing unless @card is a later edition of the remote's. */
void remote_take_card(struct remote *remote, const struct card *card);
void remote_hear_card(struct remote *remote, const struct message *message);
/* Sends the station's card, until the peer has it. */
void remote_tell_card(struct remote *remote, uint64_t now);
void remotes_card_changed(struct station *station);

/* actions.c */
struct qp_connection;

extern const struct actions remote_actions;
extern const struct rail_events rail_events;
struct channel *remote_open_channel(struct qp_connection *connection, int path);
/* One of its paths may be silently dead. */
void remote_send_on_all(struct remote *remote, const struct message *message);
/* The leader has dialled a path. Returns whether the connection is taken. */
bool remote_join_path(struct remote *remote, struct greeter *greeter, struct greeting *reply);

/* spares.c */
void spares_tend(struct remote *remote, uint64_t now);
void spare_offered(struct remote *remote, const struct message *message);

/* report.c */
void remote_report(struct peer *peer, const struct report *report);
