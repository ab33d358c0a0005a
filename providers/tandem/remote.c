/* Finding, meeting and forgetting other processes. */
#include "providers/tandem/remote.h"

#include <string.h>

#include "common/clock.h"
#include "common/say.h"
#include "providers/tandem/address.h"
#include "providers/tandem/pairing.h"
#include "providers/tandem/qp.h"

static bool is_met(const struct remote *remote)
{
	return remote->card.incarnation;
}

void remote_schedule(struct remote *remote)
{
	timer_set(engine_loop(remote->engine), &remote->timer, remote->peer.deadline);
}

static void destroy(struct remote *remote)
{
	call_cancel(&remote->call);
	peer_close(&remote->peer, clock_now());
	timer_cancel(engine_loop(remote->engine), &remote->timer);
	list_remove(&remote->node);
	free(remote);
}

/* A live peer is kept for as long as it can be reached, since it may be about to connect. */
static bool is_needed(struct remote *remote, uint64_t now)
{
	const struct peer *peer = &remote->peer;

	if (!list_empty(&peer->connections) || !list_empty(&peer->leaving) ||
	    !peer_cut_off(peer, now)) {
		remote->needed_at = now;
		return true;
	}
	return is_met(remote) && !peer->dead && now - remote->needed_at < peer->policy->grace;
}

static void tick(struct timer *timer)
{
	struct remote *remote = container_of(timer, struct remote, timer);
	uint64_t now = clock_now();

	peer_tick(&remote->peer, now);
	if (is_needed(remote, now))
		remote_schedule(remote);
	else
		destroy(remote);
}

static struct remote *create(struct engine *engine, const struct card *card)
{
	bool leader = engine->host.card.incarnation <= card->incarnation;
	struct path paths[MAX_PATHS];
	int count = pair_rails(&engine->host, card, leader, paths);
	struct remote *remote = calloc(1, sizeof(*remote) + count * sizeof(*paths));
	uint64_t now = clock_now();

	if (!remote)
		return NULL;
	remote->engine = engine;
	remote->card = *card;
	remote->timer.fire = tick;
	remote->needed_at = now;
	memcpy(remote->paths, paths, count * sizeof(*paths));
	/* The clock outruns the generations, so they grow even if this peer was once forgotten. */
	peer_init(&remote->peer, &remote_actions, &engine->policy, remote->paths, count, leader,
		  now, engine->host.card.incarnation ^ card->incarnation, now);
	for (unsigned int i = 0; i < engine->host.card.rail_count; i++)
		if (engine->host.rails[i]->down && !remote_is_on_this_host(remote))
			peer_rail_changed(&remote->peer, i, engine->host.rails[i]->down, now);
	list_append(&engine->remotes, &remote->node);
	remote_schedule(remote);
	return remote;
}

struct remote *remote_at(struct engine *engine, const struct address *address)
{
	struct remote *remote;

	list_for_each(remote, &engine->remotes, node)
		if (!remote->peer.dead &&
		    (is_met(remote) ? address_matches(address, &remote->card.address) :
				      !memcmp(address, &remote->card.address, sizeof(*address))))
			return remote;
	if (address_matches(address, &engine->host.card.address))
		return create(engine, &engine->host.card);
	return create(engine, &(struct card){ .address = *address });
}

/* Queue pairs that never got through to @from were meant for whoever has its address now. */
static void hand_over(struct remote *from)
{
	struct connection *connection;

	list_for_each_safe(connection, &from->peer.connections, node) {
		struct remote *to;

		if (connection->established || connection->state == CONNECTION_FAILED)
			continue;
		to = remote_at(from->engine, &qp_connection_of(connection)->address);
		if (to) {
			connection_attach(connection, &to->peer, clock_now());
			remote_schedule(to);
		}
	}
	remote_schedule(from);
}

static struct remote *meet(struct engine *engine, const struct card *card)
{
	char text[ADDRESS_TEXT_SIZE];
	struct remote *remote, *other;

	list_for_each(remote, &engine->remotes, node)
		if (remote->card.incarnation == card->incarnation && !remote->peer.dead)
			return remote;
	remote = create(engine, card);
	if (!remote)
		return NULL;
	if (!remote->peer.path_count)
		say("peer %s: none of its rails can be paired with one of this process",
		    address_text(&card->address, text));

	/* Those who were looking for this address have found it, and its last owner is dead. */
	list_for_each(other, &engine->remotes, node) {
		if (other == remote || !address_matches(&other->card.address, &card->address))
			continue;
		call_cancel(&other->call);
		peer_close(&other->peer, clock_now());
	}
	list_for_each(other, &engine->remotes, node)
		if (other->peer.dead && address_matches(&other->card.address, &card->address))
			hand_over(other);
	return remote;
}

void remote_greeting(const struct remote *remote, enum purpose purpose, struct greeting *greeting)
{
	*greeting = (struct greeting){
		.purpose = purpose,
		.to_incarnation = remote->card.incarnation,
		.to = remote->card.address,
		.from = remote->engine->host.card,
	};
}

static void called(struct call *call, enum call_result result, const struct card *card)
{
	struct remote *remote = container_of(call, struct remote, call);

	peer_called(&remote->peer, result, clock_now());
	if (card)
		meet(remote->engine, card);
	else if (remote->peer.dead && is_met(remote))
		hand_over(remote);
	remote_schedule(remote);
}

void remote_call(struct peer *peer)
{
	struct remote *remote = remote_of(peer);
	const struct host *host = &remote->engine->host;
	struct call_targets targets = { 0 };
	struct greeting greeting;

	if (!is_met(remote))
		address_targets(&remote->card.address, host->doors, host->card.door_count,
				&targets);
	for (unsigned int i = 0; i < remote->card.door_count; i++)
		call_targets_add(&targets, remote->card.doors[i], true);
	remote_greeting(remote, PURPOSE_CALL, &greeting);
	call_cancel(&remote->call);
	call_start(&remote->call, engine_loop(remote->engine), &host->links, host->doors,
		   host->card.door_count, &targets, &greeting, called);
}

/*
 * Linux answers ARP for any of its addresses on any interface, unless told not to. So a path can
 * open to a rail and run over another's link. Between different networks that is a crossed pair
 * that does not exist. Within one, it may be all there is, and is better than nothing.
 */
static bool arrived_well(const struct remote *remote, const struct greeter *greeter,
			 const struct listener *listener)
{
	static bool said;

	if (listener->bound || interface_is_loopback(listener->interface) ||
	    remote_is_on_this_host(remote))
		return true;
	if (!interface_is_on_link(listener->interface, greeter_remote_address(greeter)))
		return false;
	if (!said)
		say("unprotected: traffic for rail %s arrives through another interface, so the two fail together; set the sysctls arp_ignore=1 and arp_announce=2",
		    listener->interface->name);
	said = true;
	return true;
}

void remote_greeted(struct door *door, struct greeter *greeter, const struct listener *listener)
{
	struct engine *engine = container_of(door, struct engine, door);
	const struct greeting *greeting = &greeter->greeting;
	const struct card *own = &engine->host.card;
	struct greeting reply = { .purpose = PURPOSE_WRONG_PROCESS, .from = *own };
	struct remote *remote;

	if (greeting->to_incarnation ? greeting->to_incarnation == own->incarnation :
				       address_matches(&greeting->to, &own->address)) {
		remote = meet(engine, &greeting->from);
		reply.purpose = PURPOSE_ACCEPTED;
		if (remote && greeting->purpose == PURPOSE_PATH &&
		    arrived_well(remote, greeter, listener) &&
		    remote_join_path(remote, greeter, &reply))
			return;
		if (!remote || greeting->purpose != PURPOSE_CALL)
			reply.purpose = PURPOSE_DECLINED;
	}
	greeting_send(greeter->source.fd, &reply);
}

void remotes_rail_changed(struct engine *engine, unsigned int rail)
{
	uint64_t now = clock_now();
	struct remote *remote;

	list_for_each(remote, &engine->remotes, node) {
		if (remote_is_on_this_host(remote))
			continue;
		peer_rail_changed(&remote->peer, rail, engine->host.rails[rail]->down, now);
		remote_schedule(remote);
	}
}

bool remotes_idle(struct engine *engine)
{
	struct remote *remote;

	list_for_each(remote, &engine->remotes, node) {
		if (!list_empty(&remote->peer.leaving))
			return false;
		for (int i = 0; i < remote->peer.path_count; i++) {
			struct rail_path *path = remote->rail_paths[i];

			if (path && !path->rail->ops->path_idle(path))
				return false;
		}
	}
	return true;
}

void remotes_destroy(struct engine *engine)
{
	struct remote *remote;

	list_for_each_safe(remote, &engine->remotes, node)
		destroy(remote);
}
