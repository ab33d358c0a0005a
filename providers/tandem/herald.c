#include "providers/tandem/herald.h"

#include <string.h>

#include "common/clock.h"
#include "providers/tandem/resolve.h"

/* Doubling, the rounds outlast a switch's port that does not forward for half a minute. */
#define FIRST_INTERVAL (125 * MILLISECOND)
#define LAST_INTERVAL (32 * SECOND)
#define BROADCAST_INTERVAL (200 * MILLISECOND)
#define QUERIES_AN_INTERVAL 8

static bool leads_out(const struct interface *door)
{
	return door->state == LINK_UP && !interface_is_loopback(door);
}

/* To the peer's doors on the same network; if it has none, to all, which tells the router. */
static void greet(struct remote *remote, const struct interface *door)
{
	const struct station *station = remote->station;
	const struct beacon_message message = { .who = station->card.address };
	const struct card *card = &remote->card;
	bool on_link = false;

	for (unsigned int i = 0; i < card->door_count; i++)
		on_link |= interface_is_on_link(door, card->doors[i]);
	for (unsigned int i = 0; i < card->door_count; i++)
		if (!on_link || interface_is_on_link(door, card->doors[i]))
			beacon_send(&station->engine->beacon, &message, door, card->doors[i],
				    card->address.port);
}

static void go_round(struct timer *timer)
{
	struct station *station = container_of(timer, struct station, herald.timer);
	const struct host *host = &station->engine->host;
	struct herald *herald = &station->herald;
	struct remote *remote;

	list_for_each(remote, &station->remotes, node) {
		if (remote->peer.dead || remote_is_on_this_host(remote))
			continue;
		for (unsigned int i = 0; i < host->door_count; i++)
			if (herald->doors >> i & 1 && leads_out(host->doors[i]))
				greet(remote, host->doors[i]);
	}
	if (herald->interval > LAST_INTERVAL)
		herald->doors = 0;
	else
		timer_set(engine_loop(station->engine), timer, clock_now() + herald->interval);
	herald->interval *= 2;
}

void herald_announce(struct station *station, const struct interface *interface)
{
	const struct host *host = &station->engine->host;
	struct loop *loop = engine_loop(station->engine);
	struct herald *herald = &station->herald;

	for (unsigned int i = 0; i < host->door_count; i++) {
		if (host->doors[i] != interface)
			continue;
		herald->doors |= 1U << i;
		herald->interval = FIRST_INTERVAL;
		herald->timer.fire = go_round;
		timer_set(loop, &herald->timer, clock_now());
	}
}

static struct herald *renew_allowance(struct station *station)
{
	struct herald *herald = &station->herald;
	uint64_t now = clock_now();

	if (now - herald->broadcast_since >= BROADCAST_INTERVAL) {
		herald->broadcast_since = now;
		memset(herald->broadcast_ports, 0, sizeof(herald->broadcast_ports));
		herald->queries = 0;
	}
	return herald;
}

static void broadcast(struct engine *engine, const struct beacon_message *message, uint16_t port)
{
	const struct host *host = &engine->host;

	for (unsigned int i = 0; i < host->door_count; i++)
		if (leads_out(host->doors[i]))
			beacon_send(&engine->beacon, message, host->doors[i],
				    beacon_everybody(interface_family(host->doors[i])), port);
}

/* One broadcast serves all peers that have the same port. */
static void advertise(struct station *station, uint16_t port)
{
	uint64_t *word = &renew_allowance(station)->broadcast_ports[port / 64 % 4];
	uint64_t bit = UINT64_C(1) << port % 64;

	if (!(*word & bit))
		broadcast(station->engine, &(struct beacon_message){ .who = station->card.address },
			  port);
	*word |= bit;
}

void herald_seek(struct remote *remote)
{
	if (remote->edition_seen < remote->station->card.edition)
		advertise(remote->station, remote->card.address.port);
}

void herald_query(struct remote *remote)
{
	struct station *station = remote->station;
	const struct beacon_message query = { station->card.address, remote->card.address };

	if (renew_allowance(station)->queries++ < QUERIES_AN_INTERVAL)
		broadcast(station->engine, &query, query.sought.port);
}

static void heard(struct beacon *beacon, const struct beacon_message *message,
		  struct in6_addr source, int index)
{
	struct engine *engine = container_of(beacon, struct engine, beacon);
	struct station *station;
	unsigned int door = 0;

	while (door < engine->host.door_count && engine->host.doors[door]->index != index)
		door++;
	if (door == engine->host.door_count)
		return;
	list_for_each(station, &engine->stations, node)
		remotes_hint(station, &message->who, door, source);
	station = resolve_address(engine, &message->sought);
	if (station)
		advertise(station, message->who.port);
}

void herald_listen(struct engine *engine)
{
	const struct host *host = &engine->host;

	for (unsigned int i = 0; i < host->door_count; i++)
		if (ip_is_set(host->doors[i]->address))
			beacon_open(&engine->beacon, engine_loop(engine),
				    interface_family(host->doors[i]), engine->door.port, heard);
}

void herald_stop(struct station *station)
{
	timer_cancel(engine_loop(station->engine), &station->herald.timer);
}
