/* Finding, meeting and forgetting other processes. */
#include "providers/tandem/remote.h"

#include <string.h>

#include "common/clock.h"
#include "common/say.h"
#include "providers/tandem/address.h"
#include "providers/tandem/claims.h"
#include "providers/tandem/cm/cm.h"
#include "providers/tandem/connection.h"
#include "providers/tandem/courier.h"
#include "providers/tandem/pairing.h"
#include "providers/tandem/resolve.h"

/* On a NIC, each step of a change of path is a call into the kernel, or several. */
#define SLOW_MOVE_WINDOW 16

void remote_schedule(struct remote *remote)
{
	timer_set(engine_loop(remote->station->engine), &remote->timer, remote->peer.deadline);
}

static void destroy(struct remote *remote)
{
	courier_destroy(remote);
	call_cancel(&remote->call);
	peer_close(&remote->peer, clock_now());
	timer_cancel(engine_loop(remote->station->engine), &remote->timer);
	list_remove(&remote->node);
	roster_remove(&remote->station->roster, &remote->entry);
	free(remote->assembly);
	free(remote->hints);
	free(remote->paths);
	free(remote);
}

/* A live peer is kept for as long as it can be reached, since it may be about to connect. */
static bool is_needed(struct remote *remote, uint64_t now)
{
	const struct peer *peer = &remote->peer;

	if (remote->courier || !list_empty(&peer->connections) || !list_empty(&peer->leaving) ||
	    !peer_cut_off(peer, now)) {
		remote->needed_at = now;
		return true;
	}
	return remote_is_met(remote) && !peer->dead &&
	       now - remote->needed_at < peer->policy->grace;
}

bool remote_path_is_internal(const struct remote *remote, int index)
{
	const struct path *path = &remote->paths[index];

	return rails_are_one(remote->station, path->local_rail, &remote->card, path->remote_rail);
}

static void tell_rail(struct remote *remote, unsigned int rail, uint64_t now)
{
	for (int i = 0; i < remote->peer.path_count; i++)
		if (remote->paths[i].local_rail == rail && remote_path_is_internal(remote, i))
			return;
	peer_rail_changed(&remote->peer, rail, station_rail_down(remote->station, rail), now);
}

static void tick(struct timer *timer)
{
	struct remote *remote = container_of(timer, struct remote, timer);
	uint64_t now = clock_now();

	for (unsigned int i = 0; i < remote->station->card.rail_count; i++)
		CALL_IF_OFFERED(remote->station->rails[i], collect, now);
	peer_tick(&remote->peer, now);
	courier_tend(remote, now);
	spares_tend(remote, now);
	remote_tell_card(remote, now);
	if (is_needed(remote, now))
		remote_schedule(remote);
	else
		destroy(remote);
}

static bool is_last_resort(const struct station *station, unsigned int number)
{
	const struct rail_patterns *patterns = &station->engine->config->last_resort;
	const struct rail *rail = station->rails[number];
	bool by_default = station_home(station)->port && !rail->port && !rail->ops->within_host;

	return config_rail_rank(patterns, rail->card.name, by_default) >= 0;
}

static bool leads(const struct station *station, const struct card *card)
{
	return station->card.incarnation <= card->incarnation;
}

int remote_list_paths(const struct station *station, const struct card *card,
		      struct path paths[MAX_PATHS])
{
	int count = pair_rails(station, card, leads(station, card), paths);

	for (struct path *path = paths; path < paths + count; path++) {
		path->last_resort = is_last_resort(station, path->local_rail);
		if (!rails_are_one(station, path->local_rail, card, path->remote_rail))
			path->blocked = station_rail_down(station, path->local_rail);
	}
	return count;
}

static struct remote *create(struct station *station, const struct card *card)
{
	struct path paths[MAX_PATHS];
	int count = remote_list_paths(station, card, paths);
	struct remote *remote = calloc(1, sizeof(*remote));
	uint64_t now = clock_now();

	if (!remote)
		return NULL;
	remote->card = *card;
	remote->paths = calloc(MAX(count, 1), sizeof(*paths));
	if (!remote->paths || !roster_add(&station->roster, &remote->entry, &remote->card)) {
		free(remote->paths);
		free(remote);
		return NULL;
	}
	remote->station = station;
	if (card->incarnation == station->card.incarnation)
		remote->verified = NAME_GID | NAME_LID;
	remote->timer.fire = tick;
	remote->needed_at = now;
	memcpy(remote->paths, paths, count * sizeof(*paths));
	/* The clock outruns the generations, so they grow even if this peer was once forgotten. */
	peer_init(&remote->peer, &remote_actions, &station->engine->policy, remote->paths, count,
		  leads(station, card), now, station->card.incarnation ^ card->incarnation, now);
	remote->peer.opens_slowly = station_home(station)->ops->connects_slowly;
	if (remote->peer.opens_slowly)
		remote->peer.move_window = SLOW_MOVE_WINDOW;
	for (unsigned int i = 0; i < station->card.rail_count; i++)
		if (station_rail_down(station, i))
			tell_rail(remote, i, now);
	drains_tell(remote, now);
	list_append(&station->remotes, &remote->node);
	remote_schedule(remote);
	return remote;
}

struct remote *remote_at(struct station *station, const struct address *address)
{
	struct remote *remote;

	for_each_remote(remote, roster_at, station, address)
		if (!remote->peer.dead &&
		    (remote->verified & address_name(address) || !remote_is_met(remote)))
			return remote;
	if (address_matches(address, &station->card.address))
		return create(station, &station->card);
	return create(station, &(struct card){ .address = *address });
}

void remote_hand_over(struct remote *from, bool known)
{
	struct connection *connection;

	list_for_each_safe(connection, &from->peer.connections, node) {
		struct remote *to;

		if (connection->established || connection->state == CONNECTION_FAILED ||
		    connection->local.number == COURIER_NUMBER ||
		    !(known ||
		      remote_may_have_successor(from, qp_connection_of(connection)->opened_at)))
			continue;
		to = remote_at(from->station, &qp_connection_of(connection)->address);
		if (to) {
			connection_attach(connection, &to->peer, clock_now());
			remote_schedule(to);
		}
	}
	remote_schedule(from);
}

struct remote *remote_known(struct station *station, uint64_t incarnation)
{
	struct remote *remote;

	for_each_remote(remote, roster_with, station, incarnation)
		if (!remote->peer.dead)
			return remote;
	return NULL;
}

const struct key *remote_shared_key(struct remote *remote)
{
	remote->agreed =
		remote->agreed || credentials_agree(&remote->card.public_key, &remote->shared_key);
	return remote->agreed ? &remote->shared_key : NULL;
}

struct remote *remote_with_card(struct station *station, const struct card *card)
{
	struct remote *remote = remote_known(station, card->incarnation);

	if (!remote)
		return create(station, card);
	remote_take_card(remote, card);
	return remote;
}

void remote_greeting(const struct remote *remote, enum purpose purpose, struct greeting *greeting)
{
	*greeting = (struct greeting){
		.purpose = purpose,
		.to_incarnation = remote->card.incarnation,
		.to = remote->card.address,
		.from = remote->station->card,
	};
}

static void explain_silence(struct remote *sought)
{
	const struct host *host = &sought->station->engine->host;
	const char *obstacle =
		address_obstacle(&sought->card.address, host->doors, host->door_count);
	char text[ADDRESS_TEXT_SIZE];

	if (!obstacle || sought->peer.dead || sought->excused)
		return;
	sought->excused = true;
	say("cannot call peer %s: %s", address_text(&sought->card, text), obstacle);
}

static void called(struct call *call, enum call_result result, const struct card *card)
{
	struct remote *remote = container_of(call, struct remote, call);

	if (card && !address_matches(&remote->card.address, &card->address)) {
		result = CALL_UNREACHABLE;
		card = NULL;
	}
	if (!remote_is_met(remote) && (result == CALL_UNREACHABLE || result == CALL_DEAD)) {
		remote->out_of_reach = !call->turned_away;
		/* While somebody claims the address, a refusal may be a firewall's. */
		if (claims_ask_for_proof(remote))
			result = CALL_UNREACHABLE;
	}
	/* Its paths may not have shown it yet. */
	if (remote->rivalled && result == CALL_DEAD)
		peer_close(&remote->peer, clock_now());
	remote->rivalled &= result == CALL_ACCEPTED;
	peer_called(&remote->peer, result, clock_now());
	/* One that has been met was called at doors of its own choice, which proves no address. */
	if (card && remote_is_met(remote)) {
		remote_with_card(remote->station, card);
	} else if (card) {
		claim_confirm(remote, card);
	} else if (remote->peer.dead) {
		remote_hand_over(remote, false);
	} else if (result == CALL_UNREACHABLE && !remote_is_met(remote)) {
		explain_silence(remote);
		if (!remote->peer.dead)
			herald_query(remote);
	}
	remote_schedule(remote);
}

void remotes_hint(struct station *station, const struct address *who, unsigned int door,
		  struct in6_addr address)
{
	struct remote *remote;

	for_each_remote(remote, roster_naming, station, who) {
		remote->hints = remote->hints ?: calloc(MAX_RAILS, sizeof(*remote->hints));
		if (remote->hints)
			remote->hints[door] = address;
	}
}

/* For a process of this host: where an address is no longer the host's, it has moved too. */
static void keep_to_this_host(const struct host *host, struct call_targets *targets)
{
	struct call_targets before = *targets;
	bool moved = false;

	targets->count = 0;
	for (const struct call_target *each = before.targets; each < before.targets + before.count;
	     each++) {
		if (links_own(&host->links, each->address))
			call_targets_add(targets, each->address, each->certain);
		else
			moved = true;
		if (ip_family(each->address) == AF_INET6)
			call_targets_add(targets, inner_interface.address, each->certain);
	}
	if (!moved)
		return;
	for (unsigned int i = 0; i < host->door_count; i++)
		if (ip_is_set(host->doors[i]->address))
			call_targets_add(targets, host->doors[i]->address, false);
}

void remote_targets(const struct remote *remote, struct call_targets *targets)
{
	const struct host *host = &remote->station->engine->host;
	bool met = remote_is_met(remote);
	bool nearby =
		met ? remote_is_on_this_host(remote) :
		      address_on_same_host(&remote->card.address, &remote->station->card.address);
	/* Anybody can send a beacon, and only a peer that has been met is known by its key. */
	bool hinted = remote->hints && !nearby && (met || remote->out_of_reach);

	targets->count = 0;
	/* First, so that guesses leave room for them. */
	for (unsigned int i = 0; hinted && i < host->door_count; i++)
		if (ip_is_set(remote->hints[i]))
			call_targets_add(targets, remote->hints[i], false);
	if (!met)
		address_targets(&remote->card.address, host->doors, host->door_count, targets);
	for (unsigned int i = 0; i < remote->card.door_count; i++)
		call_targets_add(targets, remote->card.doors[i], true);
	if (nearby)
		keep_to_this_host(host, targets);
}

void remote_call_for(struct remote *remote, enum purpose purpose)
{
	const struct host *host = &remote->station->engine->host;
	struct call_targets targets;
	struct greeting greeting;

	remote_targets(remote, &targets);
	herald_seek(remote);
	remote_greeting(remote, purpose, &greeting);
	call_cancel(&remote->call);
	remote->called_at = clock_now();
	call_start(&remote->call, engine_loop(remote->station->engine), &host->links, host->doors,
		   host->door_count, &targets, &greeting, called);
}

void remote_call(struct peer *peer)
{
	remote_call_for(remote_of(peer), PURPOSE_CALL);
}

/*
 * Linux answers ARP for any of its addresses on any interface, unless told not to. So a path can
 * open to a rail and run over another's link. Between different networks that is a crossed pair
 * that does not exist. Within one, it may be all there is, and is better than nothing.
 */
static bool arrived_well(const struct remote *remote, const struct greeter *greeter,
			 const struct listener *listener)
{
	if (listener->bound || interface_is_loopback(listener->interface) ||
	    remote_is_on_this_host(remote))
		return true;
	if (!interface_is_on_link(listener->interface, greeter_remote_address(greeter)))
		return false;
	report_weakness(
		remote->station->engine,
		"traffic for rail %s arrives through another interface, so the two fail together; set the sysctls arp_ignore=1 and arp_announce=2",
		listener->interface->name);
	return true;
}

void remote_greeted(struct door *door, struct greeter *greeter, const struct listener *listener)
{
	struct engine *engine = container_of(door, struct engine, door);
	const struct greeting *greeting = &greeter->greeting;
	struct station *station = resolve_greeting(engine, greeting);
	/* Any station can speak for the process. */
	struct station *speaker = station ?: list_first(&engine->stations, struct station, node);
	struct greeting reply = { .purpose = PURPOSE_WRONG_PROCESS, .from = speaker->card };
	struct remote *remote;

	if (greeting->purpose == PURPOSE_FIND_LISTENER) {
		cm_direct_visitor(speaker, greeter);
		return;
	}
	if (station) {
		remote = claim_receive(station, &greeting->from);
		reply.purpose = PURPOSE_ACCEPTED;
		if (remote && greeting->purpose == PURPOSE_PATH &&
		    arrived_well(remote, greeter, listener) &&
		    remote_join_path(remote, greeter, &reply))
			return;
		if (!remote ||
		    !(greeting->purpose == PURPOSE_CALL ||
		      (greeting->purpose == PURPOSE_PROOF && claim_take_proof(remote, greeter))))
			reply.purpose = PURPOSE_DECLINED;
	}
	greeting_send(greeter->source.fd, &reply);
}

void remotes_rail_changed(struct station *station, unsigned int rail)
{
	uint64_t now = clock_now();
	struct remote *remote;

	list_for_each(remote, &station->remotes, node) {
		tell_rail(remote, rail, now);
		remote_schedule(remote);
	}
}

void remotes_take_leave(struct station *station)
{
	struct remote *remote;

	station->leaving = true;
	list_for_each(remote, &station->remotes, node)
		courier_tend(remote, clock_now());
}

bool remotes_idle(struct station *station)
{
	struct remote *remote;

	list_for_each(remote, &station->remotes, node) {
		if (remote->courier || !list_empty(&remote->peer.leaving))
			return false;
		for (int i = 0; i < remote->peer.path_count; i++) {
			struct rail_path *path = remote->rail_paths[i];

			if (path && !path->rail->ops->path_idle(path))
				return false;
		}
	}
	return true;
}

void remotes_destroy(struct station *station)
{
	struct remote *remote;

	list_for_each_safe(remote, &station->remotes, node)
		destroy(remote);
}
