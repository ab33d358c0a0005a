#include "providers/tandem/station.h"

#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/say.h"
#include "providers/tandem/address.h"
#include "providers/tandem/backups.h"
#include "providers/tandem/courier.h"

/* Pinning competes with the client's own, so backups wait for a pause in that; but not for ever. */
#define LULL (20 * MILLISECOND)
#define LONGEST_WAIT SECOND

/*
 * New rails get the next numbers while there are any, and all their places. The furthest NICs make
 * way for the rails that are no NIC's. Returns false if the device has none.
 */
static bool number_rails(struct station *station)
{
	const struct host *host = &station->engine->host;
	struct rail *ranked[MAX_HOST_RAILS], *ordered[MAX_HOST_RAILS];
	struct card *card = &station->card;
	unsigned int count, place = 0, others = 0;

	host_rank_rails(host, ranked);
	count = order_rails(ranked, host->rail_count, station->device,
			    &station->engine->config->backups, ordered);
	for (unsigned int i = 0; i < count; i++)
		others += !ordered[i]->port && station_rail_number(station, ordered[i]) < 0;
	for (unsigned int i = 0; i < count; i++) {
		int number = station_rail_number(station, ordered[i]);

		if (number < 0 &&
		    card->rail_count + (i && ordered[i]->port ? others : 0) >= MAX_RAILS)
			continue;
		if (number < 0) {
			number = card->rail_count++;
			station->rails[number] = ordered[i];
		}
		card->places[number] = place++;
	}
	return count;
}

/* For those from index @first on, which the host has added without an event. */
static void ask_if_drained(struct engine *engine, unsigned int first)
{
	for (unsigned int i = first; i < engine->host.rail_count; i++)
		drains_rail_appeared(engine, engine->host.rails[i]);
}

/* No peer knows the other rails' numbers yet. */
static void choose_backups(struct station *station)
{
	struct host *host = &station->engine->host;
	unsigned int known = host->rail_count;

	host_add_backups(host, station->device);
	ask_if_drained(station->engine, known);
	station->card.rail_count = 1;
	number_rails(station);
}

static void fill_in_card(struct station *station)
{
	const struct host *host = &station->engine->host;
	struct card *card = &station->card;

	for (unsigned int i = 0; i < card->rail_count; i++)
		card->rails[i] = station->rails[i]->card;
	memset(card->doors, 0, sizeof(card->doors));
	card->door_count = 0;
	for (unsigned int i = 0; i < host->door_count; i++)
		if (door_listens_on(&station->engine->door, host->doors[i]))
			card->doors[card->door_count++] = host->doors[i]->address;
}

static void review_door(struct engine *engine)
{
	if (!engine->door.port)
		return;
	door_review(&engine->door);
	for (unsigned int i = 0; i < engine->host.door_count; i++)
		door_extend(&engine->door, engine->host.doors[i]);
	herald_listen(engine);
}

/* Brings the rails and the card in line with the host. */
static void review(struct station *station)
{
	struct card before = station->card;

	number_rails(station);
	if (!station_is_open(station))
		return;
	fill_in_card(station);
	if (!memcmp(&before, &station->card, sizeof(before)))
		return;
	station->card.edition++;
	remotes_card_changed(station);
}

bool port_is_infiniband(const struct station *station)
{
	const struct rdma_port *nic = station_home(station)->port;
	enum link_layer asked = station->engine->config->link_layer;

	if (asked != LINK_LAYER_AUTOMATIC)
		return asked == LINK_LAYER_INFINIBAND;
	return nic && nic->attributes.link_layer != IBV_LINK_LAYER_ETHERNET;
}

static int start(struct station *station)
{
	struct host *host = &station->engine->host;
	struct card *card = &station->card;
	unsigned int known = host->rail_count;
	int error = host_add_home(host, station->device);
	struct rail *home;

	if (error)
		return error;
	ask_if_drained(station->engine, known);
	if (!number_rails(station))
		return ENODEV;
	card->public_key = *credentials_public_key();
	card->incarnation = incarnation_of(&card->public_key, station->engine->station_count++);
	card->host = host->guid;
	station->attached = 1;
	home = station_home(station);
	/* Only then is its link layer known. */
	error = home->ops->wake ? home->ops->wake(home) : 0;
	card->address =
		address_make((struct address_owner){ host->guid, host_device_number(host, home),
						     port_is_infiniband(station) },
			     host->doors, host->door_count);
	return error;
}

struct station *station_get(struct engine *engine, const char *name)
{
	struct station *station;
	int error;

	list_for_each(station, &engine->stations, node)
		if (!strcmp(station->device, name))
			return station;
	station = calloc(1, sizeof(*station));
	if (!station)
		return NULL;
	station->engine = engine;
	snprintf(station->device, sizeof(station->device), "%s", name);
	list_init(&station->remotes);
	list_init(&station->region_list);
	list_init(&station->postponed);
	error = start(station);
	if (error) {
		free(station);
		errno = error;
		return NULL;
	}
	list_append(&engine->stations, &station->node);
	return station;
}

void station_destroy(struct station *station)
{
	herald_stop(station);
	timer_cancel(engine_loop(station->engine), &station->lull);
	remotes_destroy(station);
	roster_destroy(&station->roster);
	station_remove_domain(station, &station->domain);
	table_destroy(&station->regions.by_key);
	table_destroy(&station->regions.held);
	list_remove(&station->node);
	free(station);
}

static int open_door(struct engine *engine)
{
	struct port_range ports = engine->config->ports;
	int error = door_open(&engine->door, engine_loop(engine), engine->host.doors,
			      engine->host.door_count, ports, remote_greeted);

	if (error)
		say("cannot listen on any port of %u-%u (`ports`; each process needs one): %s",
		    ports.first, ports.first + ports.count - 1, strerror(error));
	else
		herald_listen(engine);
	return error;
}

/* Until a region or a queue pair needs them, only the home is used. */
static void wake_backups(struct station *station)
{
	if (station->has_backups)
		return;
	station->has_backups = true;
	choose_backups(station);
	for (unsigned int i = 0; i < station->card.rail_count; i++)
		CALL_IF_OFFERED(station->rails[i], wake); /* one that cannot is down */
}

int station_open_door(struct station *station)
{
	struct engine *engine = station->engine;
	int error;

	if (loop_abandoned(engine_loop(engine)))
		return EIO;
	if (station_is_open(station))
		return 0;
	wake_backups(station);
	error = engine->door.port ? 0 : open_door(engine);
	station->card.address.port = engine->door.port;
	fill_in_card(station);
	return error;
}

int station_rail_number(const struct station *station, const struct rail *rail)
{
	for (unsigned int i = 0; i < station->card.rail_count; i++)
		if (station->rails[i] == rail)
			return i;
	return -1;
}

enum cause station_rail_down(const struct station *station, unsigned int number)
{
	return station->rails[number]->down	       ?:
		       station->unusable >> number & 1 ? CAUSE_UNREGISTERED :
							 CAUSE_NONE;
}

static void attach(struct station *station, struct region *region)
{
	list_remove(&region->node);
	list_append(&station->region_list, &region->node);
	for (unsigned int i = 0; i < station->card.rail_count; i++)
		if (station->attached >> i & 1)
			CALL_IF_OFFERED(station->rails[i], attach_region, region);
}

static void attach_postponed(struct timer *timer)
{
	struct station *station = container_of(timer, struct station, lull);
	uint64_t now = clock_now();
	struct region *region;

	if ((station->registering || now - station->postponed_at < LULL) &&
	    now - station->postponed_since < LONGEST_WAIT) {
		timer_set(engine_loop(station->engine), timer, now + LULL);
		return;
	}
	list_for_each_safe(region, &station->postponed, node)
		attach(station, region);
}

static void postpone(struct station *station, struct region *region)
{
	struct loop *loop = engine_loop(station->engine);
	uint64_t now = clock_now();
	/* To wake the thread would cost the client as much again. Under traffic it is soon up. */
	uint64_t when = MIN(MAX(now + LULL, loop->watched_until), now + LONGEST_WAIT);

	if (list_empty(&station->postponed))
		station->postponed_since = now;
	station->postponed_at = now;
	list_append(&station->postponed, &region->node);
	station->lull.fire = attach_postponed;
	if (!station->lull.when || when < station->lull.when)
		timer_set(loop, &station->lull, when);
}

int station_adopt_region(struct station *station, struct region *region)
{
	int error = regions_add(&station->regions, region);

	if (error)
		return error;
	/* Device memory decides whether channels are staged, which is best known early. */
	if (station_home(station)->port && !region->buffer)
		postpone(station, region);
	else
		attach(station, region);
	return 0;
}

/*
 * The NICs that must pin a region of host memory now, which NULL ends: the best backup that works;
 * or all, if nothing will tell later whether its pages are still the same.
 */
static void choose_pinners(struct station *station, const struct region *region,
			   struct rail *pinners[MAX_RAILS])
{
	unsigned int count = 0, best = 0;
	bool all = !region_is_unchanged(region);

	*pinners = NULL;
	if (region->buffer || !station_home(station)->port ||
	    loop_abandoned(engine_loop(station->engine)))
		return;
	wake_backups(station);
	for (unsigned int i = 1; i < station->card.rail_count; i++) {
		if (station->rails[i]->port && all)
			pinners[count++] = station->rails[i];
		else if (station->rails[i]->port && !station->rails[i]->down &&
			 (!best || station->card.places[i] < station->card.places[best]))
			best = i;
	}
	if (best)
		pinners[count++] = station->rails[best];
	pinners[count] = NULL;
}

int station_add_region(struct station *station, struct region *region)
{
	struct rail *home = station_home(station), *pinners[MAX_RAILS];
	int error;

	choose_pinners(station, region, pinners);
	region->table = &station->regions;
	station->registering++;
	error = home->ops->register_region(home, region, pinners) ?:
			station_adopt_region(station, region);
	station->registering--;
	for (struct rail **rail = pinners; !error && *rail; rail++)
		(*rail)->ops->attach_region(*rail, region);
	for (unsigned int i = 0; error && i < station->card.rail_count; i++)
		station->rails[i]->ops->detach_region(station->rails[i], region);
	return error;
}

void station_remove_region(struct station *station, struct region *region)
{
	/* A rail that was given up for want of this region deserves another try. */
	uint32_t pardoned = station->unusable & region->refused_by;

	for (unsigned int i = 0; i < station->card.rail_count; i++)
		station->rails[i]->ops->detach_region(station->rails[i], region);
	regions_remove(&station->regions, region);
	list_remove(&region->node);

	station->unusable &= ~pardoned;
	for (unsigned int i = 0; i < station->card.rail_count; i++)
		if (pardoned >> i & 1)
			remotes_rail_changed(station, i);
}

void station_remove_domain(struct station *station, struct domain *domain)
{
	for (unsigned int i = 0; i < station->card.rail_count; i++)
		CALL_IF_OFFERED(station->rails[i], detach_domain, domain);
}

static void attach_all(struct station *station, unsigned int number)
{
	struct rail *rail = station->rails[number];
	struct region *region;

	station->attached |= 1U << number;
	list_for_each(region, &station->region_list, node)
		CALL_IF_OFFERED(rail, attach_region, region);
}

void station_attach_regions(struct station *station, unsigned int number)
{
	if (!(station->attached >> number & 1))
		attach_all(station, number);
}

void stations_link_changed(struct engine *engine, const struct interface *interface)
{
	struct station *station;

	review_door(engine);
	list_for_each(station, &engine->stations, node) {
		review(station);
		if (station_is_open(station) && interface->renewed && interface->state == LINK_UP)
			herald_announce(station, interface);
	}
}

void stations_rail_changed(struct rail *rail)
{
	struct engine *engine = rail->owner;
	struct station *station;

	report_rail(rail);
	if (!rail->down)
		drains_rail_appeared(engine, rail);
	review_door(engine);
	list_for_each(station, &engine->stations, node) {
		int number;

		review(station);
		number = station_rail_number(station, rail);
		if (number < 0 || !station_is_open(station))
			continue;
		/* A NIC that has come back knows none of them. */
		if (!rail->down && station->attached >> number & 1)
			attach_all(station, number);
		remotes_rail_changed(station, number);
	}
}

void station_region_refused(struct rail *rail, struct region *region, int error, bool needed)
{
	struct station *station = container_of(region->table, struct station, regions);
	int number = station_rail_number(station, rail);

	if (number < 0)
		return;
	region->refused_by |= 1U << number;
	if (!(station->warned >> number & 1))
		say("unprotected: rail %s cannot register a region of %zu bytes (%s%s); it backs up %s only until that region is used",
		    rail->card.name, (size_t)region->length, strerror(error),
		    error == ENOMEM ? "; each rail counts against the memlock limit" :
		    error == ESTALE ? ": it cannot be known whether its pages are still the same" :
				      "",
		    station->device);
	station->warned |= 1U << number;
	if (needed && region->domain == &station->domain) {
		courier_refused(region); /* clients' queue pairs may do well on that rail */
	} else if (needed) {
		station->unusable |= 1U << number;
		remotes_rail_changed(station, number);
	}
}
